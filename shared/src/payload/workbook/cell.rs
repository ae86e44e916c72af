//! A cell's value as the text that a person typed.

use std::borrow::Cow;

use calamine::DataRef;
use jiff::{SignedDuration, civil::date};

use crate::{payload::CellKind, value::number::Decimal};

/// Up to here a float holds every whole number.
const EXACT_WHOLE: f64 = 9_007_199_254_740_992.0;
const DAY_MILLIS: f64 = 86_400_000.0;
/// The day count of 1 March 1900. Excel counts a 29 February before it, which never was.
const AFTER_FALSE_LEAP_DAY: f64 = 61.0;
/// Excel allows no longer format, and each cell's is looked through.
const FORMAT_BYTES: usize = 255;

/// `format` is the cell's number format.
pub fn spell<'a>(value: DataRef<'a>, format: &str, is_1904: bool) -> (Cow<'a, str>, CellKind) {
    let format = &format[..format.floor_char_boundary(FORMAT_BYTES)];
    match value {
        DataRef::Empty => ("".into(), CellKind::Text),
        DataRef::SharedString(text) => (text.into(), CellKind::Text),
        DataRef::String(text) | DataRef::DurationIso(text) => (text.into(), CellKind::Text),
        DataRef::Bool(value) => (if value { "TRUE" } else { "FALSE" }.into(), CellKind::Text),
        DataRef::Error(error) => (error.to_string().into(), CellKind::Error),
        DataRef::Int(whole) => (whole.to_string().into(), CellKind::Number),
        DataRef::Float(float) => (number(float, format).into(), CellKind::Number),
        DataRef::DateTimeIso(text) => (text.replace('T', " ").into(), CellKind::Time),
        DataRef::DateTime(time) => {
            let marks = marks_of(format);
            let (days, shows_time) = (time.as_f64(), marks.contains(['h', 's', ':']));
            // 24:00 is day 1, which only a format with a date means as 1 January 1900.
            let is_time_of_day = match shows_time && !marks.contains(['y', 'd']) {
                true => (0.0..AFTER_FALSE_LEAP_DAY).contains(&days),
                false => (0.0..1.0).contains(&days) && (shows_time || days > 0.0),
            };
            let spelled = match time.is_duration() || is_time_of_day {
                true => Some((hours(days), CellKind::Text)),
                false => {
                    date_and_time(days, shows_time, is_1904).map(|text| (text, CellKind::Time))
                }
            };
            let (text, kind) = spelled.unwrap_or(("#NUM!".into(), CellKind::Error));
            (text.into(), kind)
        }
    }
}

/// A format in lower case, without its literal text and what it has in brackets, such as a locale.
fn marks_of(format: &str) -> String {
    let (mut letters, mut marks) = (format.chars(), String::new());
    while let Some(letter) = letters.next() {
        match letter {
            '"' => drop(letters.find(|next| *next == '"')),
            '[' => drop(letters.find(|next| *next == ']')),
            '\\' => drop(letters.next()),
            mark => marks.push(mark.to_ascii_lowercase()),
        }
    }
    marks
}

/// A spreadsheet shows 15 digits, and what lies beyond is the float's and not the person's.
fn number(float: f64, format: &str) -> String {
    if float.fract() == 0.0 && float.abs() <= EXACT_WHOLE {
        // A format such as `00000` or `000-00-0000` keeps the leading zeros of a code.
        let marks = if format.contains("00") { marks_of(format) } else { String::new() };
        let pads = float >= 0.0 && marks.chars().all(|mark| "0- ".contains(mark));
        let width = if pads { marks.matches('0').count().min(38) } else { 0 };
        return format!("{:0width$}", float as i64);
    }
    let rounded = format!("{float:.14e}");
    Decimal::from_json(&rounded).map_or(rounded, |plain| plain.as_str().into())
}

fn date_and_time(days: f64, shows_time: bool, is_1904: bool) -> Option<String> {
    let epoch = match is_1904 {
        true => date(1904, 1, 1),
        false if (1.0..AFTER_FALSE_LEAP_DAY).contains(&days) => date(1899, 12, 31),
        false => date(1899, 12, 30),
    };
    let since = SignedDuration::from_millis((days * DAY_MILLIS).round() as i64);
    let time = epoch.at(0, 0, 0, 0).checked_add(since).ok().filter(|_| days.is_finite())?;
    Some(match (time.time(), time.millisecond()) {
        (of_day, _) if of_day == jiff::civil::Time::midnight() && !shows_time => {
            time.date().to_string()
        }
        (of_day, 0) => format!("{} {of_day}", time.date()),
        (of_day, _) => format!("{} {of_day:.3}", time.date()),
    })
}

/// A time of day or a duration, which no type of field holds.
fn hours(days: f64) -> String {
    let millis = (days.abs() * DAY_MILLIS).round() as u64;
    let (sign, seconds) = (if days < 0.0 { "-" } else { "" }, millis / 1000);
    let fraction = Some(millis % 1000).filter(|part| *part > 0).map(|part| format!(".{part:03}"));
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{sign}{hours:02}:{minutes:02}:{:02}{}", seconds % 60, fraction.unwrap_or_default())
}
