//! Reads times and dates without guessing, and formats them for storage.

mod everyday;
mod instant;
mod local;
pub mod patterns;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use jiff::{
    SignedDuration, Span, SpanRelativeTo, Timestamp, Unit,
    civil::{DateTime, Time},
    tz::{Offset, TimeZone},
};

use super::{Value, may_mean_absent, number::Decimal};
use crate::model::{
    codes::RowCode,
    errors::{IF_ABSENT, RowError},
    quoting::quoted,
};
pub use instant::Instant;
use local::{Local, by_pattern, offset_in};

/// A time format that the `parse` or `format` setting names.
#[derive(Debug, Clone, PartialEq)]
pub enum TimeFormat {
    Epoch(EpochUnit),
    Pattern(String),
    /// RFC 3339 and the other formats that are accepted without `parse`, as one entry of a list.
    Usual,
}

/// The unit of a time that is a number counted from 1970.
#[derive(Debug, Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum EpochUnit {
    Days,
    Seconds,
    Millis,
    Micros,
    Nanos,
}

const DAY_NANOS: i128 = 86_400_000_000_000;

impl EpochUnit {
    /// Converts a count to nanoseconds. Returns `None` for a fraction of a day or of a nanosecond.
    fn nanos(self, count: &Decimal) -> Option<i128> {
        match self {
            Self::Days => count.scaled(0)?.checked_mul(DAY_NANOS),
            Self::Seconds => count.scaled(9),
            Self::Millis => count.scaled(6),
            Self::Micros => count.scaled(3),
            Self::Nanos => count.scaled(0),
        }
    }

    fn count(self, since: SignedDuration) -> i128 {
        match self {
            Self::Days => since.as_nanos().div_euclid(DAY_NANOS),
            Self::Seconds => since.as_secs().into(),
            Self::Millis => since.as_millis(),
            Self::Micros => since.as_micros(),
            Self::Nanos => since.as_nanos(),
        }
    }
}

/// How one field's times or dates are read and stored.
#[derive(Debug, Clone, Default)]
pub struct TimeRules {
    /// The accepted formats. If this is empty, the usual formats are accepted.
    pub parse: Vec<TimeFormat>,
    /// A year of two digits falls in the hundred years from this one.
    pub first_year: Option<i16>,
    pub timezone: Option<TimeZone>,
    pub add: Option<Span>,
    pub truncate: Option<Unit>,
    pub format: Option<TimeFormat>,
    pub format_timezone: Option<TimeZone>,
}

/// Formats one of Forebay's own times in the same way as a stored timestamp.
pub fn fixed_width(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Parses a duration such as `45d` or `1h 30m`. Returns `None` for months and years, which have no
/// fixed length.
pub fn duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

impl Instant {
    /// Returns the exact number of seconds since 1970.
    pub fn seconds(self) -> Result<Decimal, RowError> {
        Decimal::from_json(&format!("{}e-9", self.since_epoch().as_nanos()))
    }
}

impl TimeRules {
    pub fn read_instant(&self, text: &str) -> Result<Instant, RowError> {
        let (local, offset) = self.read(text.trim())?;
        if let Some(offset) = offset {
            return Instant::at(local, offset).map_err(out_of_range);
        }
        let zone = self.timezone.as_ref().ok_or_else(|| {
            RowCode::AmbiguousValue
                .because(format!(
                    "{} has no UTC offset; send one, as in 2026-03-01T10:00:00+09:00",
                    quoted(text)
                ))
                .hint("set the field's `timezone`")
        })?;
        Instant::at(local, offset_in(zone, local, text)?).map_err(out_of_range)
    }

    /// Reads a date as its midnight in UTC. The `00:00:00` that spreadsheets add is accepted.
    pub fn read_date(&self, text: &str) -> Result<Instant, RowError> {
        match self.read(text.trim())? {
            (local, None | Some(Offset::UTC)) if local.time() == Time::midnight() => {
                Instant::at(local, Offset::UTC).map_err(out_of_range)
            }
            _ => Err(RowCode::InvalidTime
                .because(format!("{} has a time of day or a zone; send a date alone", quoted(text)))
                .hint("declare the field a timestamp")),
        }
    }

    /// Returns the entry of `parse` that matches the text. A sole entry is returned without being
    /// tried.
    pub fn format_of(&self, text: &str) -> Option<&TimeFormat> {
        match self.parse.as_slice() {
            [only] => Some(only),
            all => all.iter().find(|format| self.read_as(format, text.trim()).is_some()),
        }
    }

    /// Returns the wall-clock time in the text, or `None` if the text is not in this format.
    pub fn local_time(&self, format: &TimeFormat, text: &str) -> Option<DateTime> {
        Some(self.read_as(format, text.trim())?.ok()?.0)
    }

    fn read_as(&self, format: &TimeFormat, text: &str) -> Option<Result<Local, RowError>> {
        match format {
            TimeFormat::Usual => everyday::read(&plain_spaces(text)).map(Ok),
            TimeFormat::Epoch(unit) => {
                let time = Instant::from_epoch_nanos(unit.nanos(&Decimal::from_json(text).ok()?)?)?;
                Some(Ok((time.utc(), Some(Offset::UTC))))
            }
            TimeFormat::Pattern(pattern) => {
                by_pattern(&plain_spaces(pattern), &plain_spaces(text), self.first_year)
            }
        }
    }

    fn read(&self, text: &str) -> Result<Local, RowError> {
        if self.parse.is_empty() {
            return self.read_as(&TimeFormat::Usual, text).unwrap_or_else(|| Err(unreadable(text)));
        }
        let mut readings = self.parse.iter().filter_map(|format| self.read_as(format, text));
        let read = readings.next().transpose()?;
        if readings.any(|other| other.ok() != read) {
            let message = format!(
                "{} can be read as two different times; write it in a way that has one reading",
                quoted(text)
            );
            return Err(RowCode::AmbiguousValue
                .because(message)
                .hint("shorten the field's `parse`"));
        }
        read.ok_or_else(|| {
            placeholder(text).unwrap_or_else(|| {
                RowCode::InvalidTime
                    .because(format!(
                        "{} is not a time or a date as they are written here; write it like {}",
                        quoted(text),
                        self.example()
                    ))
                    .hint(
                        "correct the field's `parse`, or make it a list that has this spelling too",
                    )
            })
        })
    }

    /// Returns 31 March 2026 in the first format of `parse`, as an example for a message.
    pub fn example(&self) -> String {
        let time = Instant::at(jiff::civil::date(2026, 3, 31).at(14, 0, 0, 0), Offset::UTC).ok();
        let spelled = time
            .zip(self.parse.first())
            .and_then(|(time, parse)| Self::default().format_as(time, parse).ok());
        spelled.as_ref().and_then(Value::text).unwrap_or("2026-03-31").into()
    }

    /// Returns the rules for a spreadsheet's date cell, which has no format for `parse` to
    /// describe.
    pub fn without_parse(&self) -> Self {
        Self { parse: Vec::new(), ..self.clone() }
    }

    /// Applies `add`, then `truncate`. A day starts in the zone that the time is shown or read in.
    pub fn adjust(&self, mut time: Instant) -> Result<Instant, RowError> {
        if let Some(span) = self.add {
            time = time.plus(span).map_err(out_of_range)?;
        }
        if let Some(unit) = self.truncate {
            let zone = self.format_timezone.as_ref().or(self.timezone.as_ref());
            time = (time.truncated(unit, zone.cloned().unwrap_or(TimeZone::UTC)))
                .map_err(out_of_range)?;
        }
        if time.utc().year() < 0 {
            return Err(out_of_range("it is before the year 0"));
        }
        Ok(time)
    }

    pub fn format_instant(&self, time: Instant) -> Result<Value, RowError> {
        match &self.format {
            Some(format) => self.format_as(time, format),
            None => {
                Ok(Value::String(time.spelled(time.decimals().max(self.usual_decimals())).into()))
            }
        }
    }

    /// Checks that a time has the usual width. Keys sort as text, so all times in a key must be
    /// equally wide.
    pub fn check_for_key(&self, time: Instant) -> Result<(), RowError> {
        if self.format.is_some() || time.decimals() <= self.usual_decimals() {
            return Ok(());
        }
        Err(RowCode::InvalidTime.because(format!(
            "{} is finer than a millisecond, and times of mixed widths would not sort in a key; \
             send at most three decimals",
            time.spelled(time.decimals())
        )).hint("set the field's `truncate` to \"microsecond\""))
    }

    fn usual_decimals(&self) -> usize {
        if self.truncate == Some(Unit::Microsecond) { 6 } else { 3 }
    }

    pub fn format_date(&self, midnight: Instant) -> Result<Value, RowError> {
        match &self.format {
            Some(format) => self.format_as(midnight, format),
            None => Ok(Value::String(midnight.utc().date().to_string().into())),
        }
    }

    fn format_as(&self, time: Instant, format: &TimeFormat) -> Result<Value, RowError> {
        match format {
            TimeFormat::Usual => Ok(Value::String(time.spelled(time.decimals()).into())),
            TimeFormat::Epoch(unit) => {
                Decimal::from_json(&unit.count(time.since_epoch()).to_string()).map(Value::Number)
            }
            TimeFormat::Pattern(pattern) => {
                let zone = self.format_timezone.clone().unwrap_or(TimeZone::UTC);
                time.formatted(pattern, zone)
                    .map(|text| Value::String(text.into()))
                    .map_err(out_of_range)
            }
        }
    }
}

/// Replaces non-ASCII spaces by plain spaces. Locales put such spaces into times, as U+202F before
/// `AM`.
fn plain_spaces(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.replace(|character: char| character.is_whitespace() && !character.is_ascii(), " ").into()
}

/// Returns the error for text such as `""`, `NaT` or `0000-00-00`, which is not a time in any
/// format, so that `parse` would not help.
fn placeholder(text: &str) -> Option<RowError> {
    // PostgreSQL writes `infinity` for a time that never comes.
    (may_mean_absent(text) || text.trim_start_matches('-') == "infinity").then(|| {
        RowCode::InvalidTime
            .because(format!("{} is not a time or a date; send a real one", quoted(text)))
            .hint(IF_ABSENT)
    })
}

fn out_of_range(cause: impl std::fmt::Display) -> RowError {
    RowCode::InvalidTime
        .because(format!("the time cannot be stored ({cause}); send one in the years 0 to 9999"))
}

/// Returns the error for text that has none of the usual formats, with advice that fits the text.
fn unreadable(text: &str) -> RowError {
    let starts_with_day_or_month =
        text.find(['/', '.', '-']).is_some_and(|at| (1..=2).contains(&at));
    let fitting = if starts_with_day_or_month { patterns::fitting(text) } else { Vec::new() };
    let set_parse = || {
        let choices = Vec::from_iter(fitting.iter().map(|pattern| format!("\"{pattern}\"")));
        if choices.is_empty() {
            "set the field's `parse` to a strftime pattern for it".into()
        } else {
            format!("set the field's `parse` to {}", choices.join(" or "))
        }
    };
    let has_two_orders = starts_with_day_or_month
        && text.split(' ').next().is_some_and(|date| patterns::fitting(date).len() > 1);

    let (code, problem, hint) = if Decimal::from_json(text).is_ok() {
        (
            RowCode::AmbiguousValue,
            "is a bare number; send a time such as 2026-03-01T10:00:00Z, or if it is a \
             spreadsheet's count of days, format the cell as a date",
            "set the field's `parse` to its unit, such as \"epoch_seconds\" or \"epoch_millis\""
                .into(),
        )
    } else if let Some(error) = placeholder(text) {
        return error;
    } else if fitting.len() > 1 || has_two_orders {
        (
            RowCode::AmbiguousValue,
            "does not say which part is the day, month or year; put the year first, as in \
             2026-03-01",
            set_parse(),
        )
    } else if fitting.len() == 1 {
        (
            RowCode::InvalidTime,
            "does not start with its year; write it like 2026-03-01",
            set_parse(),
        )
    } else {
        (
            RowCode::InvalidTime,
            "is not a valid time or date; write it like 2026-03-01 or 2026-03-01T10:00:00Z",
            "set the field's `parse` to its spelling".into(),
        )
    };
    code.because(format!("{} {problem}", quoted(text))).hint(hint)
}
