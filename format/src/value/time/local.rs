//! Parses wall-clock times, and finds their UTC offsets.

use jiff::{
    civil::DateTime,
    fmt::strtime::BrokenDownTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

use crate::model::{codes::RowCode, errors::RowError, quoting::quoted};

/// A wall-clock time, and its UTC offset if it has one.
pub type Local = (DateTime, Option<Offset>);

/// Parses text with a strftime pattern. Returns `None` if the text does not match.
pub fn by_pattern(
    pattern: &str,
    text: &str,
    first_year: Option<i16>,
) -> Option<Result<Local, RowError>> {
    let mut parts = BrokenDownTime::parse(pattern, text).ok()?;
    if let Some(first_year) = first_year
        && pattern.contains("%y")
    {
        parts.set_year(Some(first_year + (parts.year()? - first_year).rem_euclid(100))).ok()?;
    }
    // `%Y` also takes "26", which would silently be the year 26.
    let local = parts.to_datetime().ok().filter(|local| local.year() >= 1000)?;
    Some(match (parts.offset(), parts.iana_time_zone()) {
        (None, Some(name)) => {
            offset_in(&TimeZone::get(name).ok()?, local, text).map(|offset| (local, Some(offset)))
        }
        (offset, _) => Ok((local, offset)),
    })
}

/// Returns the zone's offset at a wall-clock time. Fails if the zone's clocks skip or repeat that
/// time.
pub fn offset_in(zone: &TimeZone, local: DateTime, text: &str) -> Result<Offset, RowError> {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(offset),
        _ => Err(RowCode::AmbiguousValue.because(format!(
            "clocks in {} skip or repeat {}; send it with its UTC offset",
            zone.iana_name().unwrap_or("its zone"),
            quoted(text)
        ))),
    }
}
