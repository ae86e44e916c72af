//! A cell's value as the text that a person typed.

use std::borrow::Cow;

use calamine::DataRef;
use jiff::{SignedDuration, civil::date};

use crate::{
    read::CellKind,
    value::{number::Decimal, time::duration},
};

/// Up to here a float holds every whole number.
const EXACT_WHOLE: f64 = 9_007_199_254_740_992.0;
const DAY_MILLIS: f64 = 86_400_000.0;
/// The day count of 1 March 1900. Excel counts a 29 February before it, which never was.
const AFTER_FALSE_LEAP_DAY: f64 = 61.0;
/// Excel allows no longer format, and each cell's is looked through.
const FORMAT_BYTES: usize = 255;
/// A time this near to a whole second has only missed it by the arithmetic of floats.
const FLOAT_ERROR_MILLIS: f64 = 10.0;

/// `format` is the cell's number format.
pub fn spell<'a>(value: DataRef<'a>, format: &str, is_1904: bool) -> (Cow<'a, str>, CellKind) {
    let format = &format[..format.floor_char_boundary(FORMAT_BYTES)];
    match value {
        DataRef::Empty => ("".into(), CellKind::Text),
        DataRef::SharedString(text) => (text.into(), CellKind::Text),
        DataRef::String(text) => (text.into(), CellKind::Text),
        DataRef::Bool(value) => (if value { "TRUE" } else { "FALSE" }.into(), CellKind::Text),
        DataRef::Error(error) => (error.to_string().into(), CellKind::Error),
        DataRef::Int(whole) => (whole.to_string().into(), CellKind::Number),
        DataRef::Float(float) => (number(float, format).into(), CellKind::Number),
        DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            let (text, kind) = iso_time(text);
            (text.into(), kind)
        }
        DataRef::DateTime(time) => {
            let marks = marks_of(format);
            let (days, shows_time) = (time.as_f64(), marks.contains(['h', 's', ':']));
            // 24:00 is day 1, which only a format with a date means as 1 January 1900.
            let is_time_of_day = match shows_time && !marks.contains(['y', 'd']) {
                true => (0.0..AFTER_FALSE_LEAP_DAY).contains(&days),
                false => (0.0..1.0).contains(&days) && (shows_time || days > 0.0),
            };
            let millis = millis_as_shown(days, marks.contains(".0"));
            let spelled = if time.is_duration() || is_time_of_day {
                Some((hours(millis), CellKind::Text))
            } else {
                date_and_time(days, millis, shows_time, is_1904).map(|text| (text, CellKind::Time))
            };
            let (text, kind) = spelled.unwrap_or(("#NUM!".into(), CellKind::Error));
            (text.into(), kind)
        }
    }
}

/// Strict Open XML has dates, times of day and durations as ISO 8601 text.
fn iso_time(text: String) -> (String, CellKind) {
    if let Some(length) = duration(&text) {
        return (hours(length.as_millis() as i64), CellKind::Text);
    }
    let kind = if text.contains('-') { CellKind::Time } else { CellKind::Text };
    (text.replace('T', " ").trim_start().into(), kind)
}

/// A program that writes a count of days with few decimals misses the second that the sheet shows.
fn millis_as_shown(days: f64, shows_fractions: bool) -> i64 {
    let millis = days * DAY_MILLIS;
    let whole_second = (millis / 1000.0).round() * 1000.0;
    let missed_by = (millis - whole_second).abs();
    let last_decimal = || {
        let decimals = days.to_string().split_once('.').map_or(0, |(_, digits)| digits.len());
        DAY_MILLIS / 10_f64.powi(decimals as i32)
    };
    let is_whole =
        !shows_fractions && (missed_by <= FLOAT_ERROR_MILLIS || missed_by <= last_decimal());
    if is_whole { whole_second as i64 } else { millis.round() as i64 }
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
        return as_a_code(float as i64, format).unwrap_or_else(|| (float as i64).to_string());
    }
    let rounded = format!("{float:.14e}");
    Decimal::from_json(&rounded).map_or(rounded, |plain| plain.as_str().into())
}

/// Spells a whole number as the sheet shows it, if its format is that of a code: one that pads it,
/// as `00000` and `0#########` do, or puts letters right before it, as `"A-"0` does.
fn as_a_code(number: i64, format: &str) -> Option<String> {
    if number < 0 || !format.contains('0') {
        return None;
    }
    let (mut prefix, mut places, mut suffix) = (String::new(), String::new(), String::new());
    let mut letters = format.split(';').next()?.chars();
    while let Some(letter) = letters.next() {
        let literal = if places.is_empty() { &mut prefix } else { &mut suffix };
        match letter {
            '"' => literal.extend(letters.by_ref().take_while(|next| *next != '"')),
            '\\' => literal.extend(letters.next()),
            // Brackets hold a locale or a colour.
            '[' => drop(letters.find(|next| *next == ']')),
            '-' | ' ' | '(' | ')' | '/' | '+' => literal.push(letter),
            '0' | '#' => {
                places.push(letter);
                // Marks between the digits, as in `000-00-0000`, only group them.
                suffix.clear();
            }
            _ => return None,
        }
    }
    let width = places.trim_start_matches('#').len().min(38);
    let has_letters = prefix.contains(char::is_alphabetic);
    if !has_letters && !prefix.contains(char::is_numeric) {
        prefix.clear();
    }
    let is_code = width > 1 || (has_letters && !prefix.ends_with(' '));
    is_code.then(|| format!("{prefix}{number:0width$}{}", suffix.trim_end()))
}

fn date_and_time(days: f64, millis: i64, shows_time: bool, is_1904: bool) -> Option<String> {
    let epoch = match is_1904 {
        true => date(1904, 1, 1),
        false if (1.0..AFTER_FALSE_LEAP_DAY).contains(&days) => date(1899, 12, 31),
        false => date(1899, 12, 30),
    };
    let since = SignedDuration::from_millis(millis);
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
fn hours(millis: i64) -> String {
    let sign = if millis < 0 { "-" } else { "" };
    let millis = millis.unsigned_abs();
    let seconds = millis / 1000;
    let fraction = Some(millis % 1000).filter(|part| *part > 0).map(|part| format!(".{part:03}"));
    let (hours, minutes) = (seconds / 3600, seconds / 60 % 60);
    format!("{sign}{hours:02}:{minutes:02}:{:02}{}", seconds % 60, fraction.unwrap_or_default())
}
