//! Reads times and dates without guessing, and spells them for storage.

mod everyday;
mod instant;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use jiff::{
    SignedDuration, Span, SpanRelativeTo, Timestamp, Unit,
    civil::{DateTime, Time},
    fmt::strtime::BrokenDownTime,
    tz::{AmbiguousOffset, Offset, TimeZone},
};

pub use instant::Instant;

use super::{Value, number::Decimal};
use crate::model::codes::{IF_ABSENT, RowCode, RowError, quoted};

/// A spelling of times other than the default, for `parse` and `format`.
#[derive(Debug, Clone)]
pub enum TimeFormat {
    Epoch(EpochUnit),
    Pattern(String),
}

/// What a number counts since 1970.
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
    /// Nothing for a part of a day, or of a nanosecond.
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
    pub parse: Option<TimeFormat>,
    pub timezone: Option<TimeZone>,
    pub add: Option<Span>,
    pub truncate: Option<Unit>,
    pub format: Option<TimeFormat>,
    pub format_timezone: Option<TimeZone>,
}

/// One of Forebay's own times, as a stored timestamp is spelled.
pub fn fixed_width(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Such as `45d` or `1h 30m`. Months and years have no fixed length.
pub fn duration(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

impl Instant {
    /// Since 1970, exactly.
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

    /// A date, as its midnight in UTC. Spreadsheets add `00:00:00`, which changes nothing.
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

    fn read(&self, text: &str) -> Result<(DateTime, Option<Offset>), RowError> {
        let epoch = |unit: EpochUnit| {
            let time = Instant::from_epoch_nanos(unit.nanos(&Decimal::from_json(text).ok()?)?)?;
            Some((time.utc(), Some(Offset::UTC)))
        };
        let read = match &self.parse {
            None => return everyday::read(&plain_spaces(text)).ok_or_else(|| unreadable(text)),
            Some(TimeFormat::Epoch(unit)) => epoch(*unit),
            Some(TimeFormat::Pattern(pattern)) => {
                by_pattern(&plain_spaces(pattern), &plain_spaces(text)).transpose()?
            }
        };
        read.ok_or_else(|| {
            placeholder(text).unwrap_or_else(|| {
                RowCode::InvalidTime
                    .because(format!(
                        "{} is not a time or a date as they are written here; write it like {}",
                        quoted(text),
                        self.example()
                    ))
                    .hint("correct the field's `parse`")
            })
        })
    }

    /// The last day of March 2026, as `parse` reads it.
    fn example(&self) -> String {
        let time = Instant::at(jiff::civil::date(2026, 3, 31).at(14, 0, 0, 0), Offset::UTC).ok();
        let spelled = time
            .zip(self.parse.as_ref())
            .and_then(|(time, parse)| Self::default().spell(time, parse).ok());
        spelled.as_ref().and_then(Value::text).unwrap_or("2026-03-31").into()
    }

    /// For a spreadsheet's date, which has no spelling for `parse` to describe.
    pub fn without_parse(&self) -> Self {
        Self { parse: None, ..self.clone() }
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

    pub fn spell_instant(&self, time: Instant) -> Result<Value, RowError> {
        match &self.format {
            Some(format) => self.spell(time, format),
            None => {
                Ok(Value::String(time.spelled(time.decimals().max(self.usual_decimals())).into()))
            }
        }
    }

    /// Keys sort as text, so every time in one must have the same width.
    pub fn check_for_key(&self, time: Instant) -> Result<(), RowError> {
        if self.format.is_some() || time.decimals() <= self.usual_decimals() {
            return Ok(());
        }
        Err(RowCode::InvalidTime.because(format!(
            "{} is finer than a millisecond, and times of mixed widths would not sort in a key; \
             send at most three decimals",
            time.spelled(time.decimals())
        )).hint("set the field's `truncate` to \"millisecond\" or \"microsecond\""))
    }

    fn usual_decimals(&self) -> usize {
        if self.truncate == Some(Unit::Microsecond) { 6 } else { 3 }
    }

    pub fn spell_date(&self, midnight: Instant) -> Result<Value, RowError> {
        match &self.format {
            Some(format) => self.spell(midnight, format),
            None => Ok(Value::String(midnight.utc().date().to_string().into())),
        }
    }

    fn spell(&self, time: Instant, format: &TimeFormat) -> Result<Value, RowError> {
        match format {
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

/// Locales put spaces that do not break into times, as U+202F before `AM`.
fn plain_spaces(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    text.replace(|letter: char| letter.is_whitespace() && !letter.is_ascii(), " ").into()
}

/// Text such as `""`, `NaT` or `0000-00-00` is no time in any spelling, so `parse` would not help.
fn placeholder(text: &str) -> Option<RowError> {
    (!text.bytes().any(|byte| (b'1'..=b'9').contains(&byte))).then(|| {
        RowCode::InvalidTime
            .because(format!(
                "{} is not a time or a date; send one, or leave the field out",
                quoted(text)
            ))
            .hint(IF_ABSENT)
    })
}

/// Nothing if the text does not match.
fn by_pattern(pattern: &str, text: &str) -> Option<Result<(DateTime, Option<Offset>), RowError>> {
    let parts = BrokenDownTime::parse(pattern, text).ok()?;
    // `%Y` also takes "26", which would silently be the year 26.
    let local = parts.to_datetime().ok().filter(|local| local.year() >= 1000)?;
    Some(match (parts.offset(), parts.iana_time_zone()) {
        (None, Some(name)) => {
            offset_in(&TimeZone::get(name).ok()?, local, text).map(|offset| (local, Some(offset)))
        }
        (offset, _) => Ok((local, offset)),
    })
}

fn offset_in(zone: &TimeZone, local: DateTime, text: &str) -> Result<Offset, RowError> {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(offset),
        _ => Err(RowCode::AmbiguousValue.because(format!(
            "clocks in {} skip or repeat {}; send it with its UTC offset",
            zone.iana_name().unwrap_or("its zone"),
            quoted(text)
        ))),
    }
}

fn out_of_range(cause: impl std::fmt::Display) -> RowError {
    RowCode::InvalidTime
        .because(format!("the time cannot be stored ({cause}); send one in the years 0 to 9999"))
}

fn unreadable(text: &str) -> RowError {
    let leading_digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let (code, problem, hint) = if Decimal::from_json(text).is_ok() {
        (
            RowCode::AmbiguousValue,
            "is a bare number; send a time such as 2026-03-01T10:00:00Z, or if it is a \
             spreadsheet's count of days, format the cell as a date",
            "set the field's `parse` to its unit, such as \"epoch_seconds\" or \"epoch_millis\"",
        )
    } else if let Some(error) = placeholder(text) {
        return error;
    } else if (1..=2).contains(&leading_digits)
        && text[leading_digits..].starts_with(['/', '.', '-'])
    {
        (
            RowCode::AmbiguousValue,
            "does not say which part is the day, month or year; put the year first, as in 2026-03-01",
            "set the field's `parse`, such as \"%d/%m/%Y\"",
        )
    } else {
        (
            RowCode::InvalidTime,
            "is not a valid time or date; write it like 2026-03-01 or 2026-03-01T10:00:00Z",
            "set the field's `parse`",
        )
    };
    code.because(format!("{} {problem}", quoted(text))).hint(hint)
}
