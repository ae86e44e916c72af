//! The time formats that are accepted without a `parse` setting.

use jiff::{
    civil::{Date, DateTime},
    fmt::{strtime::BrokenDownTime, temporal::Pieces},
    tz::Offset,
};

// These formats are unambiguous, because the year comes first or the month is a word.
const DATES: &[&str] = &[
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y. %m. %d.",
    "%Y. %m. %d",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%a, %d %b %Y",
];
const TIMES: &[&str] = &["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

pub fn read(text: &str) -> Option<(DateTime, Option<Offset>)> {
    if let Ok(pieces) = Pieces::parse(text) {
        // A zone in brackets with no offset must not be read in the field's zone instead.
        let offset = pieces.to_numeric_offset();
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        return (offset.is_some() || pieces.time_zone_annotation().is_none())
            .then_some((local, offset));
    }
    let (date, rest) = prefix(DATES, text, |parts| {
        parts.to_date().ok().filter(|date: &Date| date.year() >= 1000)
    })?;
    if rest.is_empty() {
        return Some((date.into(), None));
    }
    let rest = rest.strip_prefix(['T', ' ', ','])?.trim_start();
    let (time, rest) = prefix(TIMES, rest, |parts| parts.to_time().ok())?;
    let offset = match rest.trim_start() {
        "" => None,
        "Z" | "UTC" | "GMT" => Some(Offset::UTC),
        offset => ["%z", "%:z"]
            .iter()
            .find_map(|pattern| BrokenDownTime::parse(pattern, offset).ok())?
            .offset(),
    };
    Some((date.to_datetime(time), offset))
}

/// Parses the start of the text with the first pattern whose result `finish` accepts. Returns that
/// result and the rest of the text.
fn prefix<'a, T>(
    patterns: &[&str],
    text: &'a str,
    finish: impl Fn(BrokenDownTime) -> Option<T>,
) -> Option<(T, &'a str)> {
    patterns.iter().find_map(|pattern| {
        let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
        Some((finish(parts)?, text.get(length..)?))
    })
}
