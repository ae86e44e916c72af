//! Formats a cell's value as the text that a person typed.

use std::borrow::Cow;

use calamine::DataRef;
use jiff::{SignedDuration, civil::date};

use crate::{
    read::CellKind,
    value::{number::Decimal, time::duration},
};

/// The error that a formula with no saved value is read as.
pub const UNSAVED_FORMULA: &str = "#UNSAVED!";

/// A float holds every whole number up to this one exactly.
const EXACT_WHOLE: f64 = 9_007_199_254_740_992.0;
const DAY_MILLIS: f64 = 86_400_000.0;
/// The serial number of 1 March 1900. Excel counts a 29 February before it, which did not exist.
const AFTER_FALSE_LEAP_DAY: f64 = 61.0;
/// Excel allows no longer number format. The limit matters because each cell's format is scanned.
const FORMAT_BYTES: usize = 255;
/// A time that is this close to a whole second differs from it only by floating-point error.
const FLOAT_ERROR_MILLIS: f64 = 10.0;

/// Returns a cell's text and kind. `format` is the cell's number format.
pub fn text_and_kind<'a>(
    value: DataRef<'a>,
    format: &str,
    is_1904: bool,
) -> (Cow<'a, str>, CellKind) {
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
            let tokens = format_tokens(format);
            let days = time.as_f64();
            let shows_time = tokens.contains(['h', 's', ':']);
            // 24:00 is day 1, which only a format with a date means as 1 January 1900.
            let is_time_of_day = if shows_time && !tokens.contains(['y', 'd']) {
                (0.0..AFTER_FALSE_LEAP_DAY).contains(&days)
            } else {
                (0.0..1.0).contains(&days) && (shows_time || days > 0.0)
            };
            let millis = millis_as_shown(days, tokens.contains(".0"));
            let formatted = if time.is_duration() || is_time_of_day {
                Some((hours(millis), CellKind::Text))
            } else {
                date_and_time(days, millis, shows_time, is_1904).map(|text| (text, CellKind::Time))
            };
            let (text, kind) = formatted.unwrap_or(("#NUM!".into(), CellKind::Error));
            (text.into(), kind)
        }
    }
}

/// Converts the ISO 8601 text in which Strict Open XML stores dates, times of day and durations.
fn iso_time(text: String) -> (String, CellKind) {
    if let Some(length) = duration(&text) {
        return (hours(length.as_millis() as i64), CellKind::Text);
    }
    let kind = if text.contains('-') { CellKind::Time } else { CellKind::Text };
    (text.replace('T', " ").trim_start().into(), kind)
}

/// Converts days to milliseconds, and rounds to the whole second that the sheet shows. A program
/// that writes the days with few decimals misses that second slightly.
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

/// Returns a number format in lower case, without its literal text or its bracketed parts, such as
/// a locale.
fn format_tokens(format: &str) -> String {
    let mut characters = format.chars();
    let mut tokens = String::new();
    while let Some(character) = characters.next() {
        match character {
            '"' => drop(characters.find(|next| *next == '"')),
            '[' => drop(characters.find(|next| *next == ']')),
            '\\' => drop(characters.next()),
            mark => tokens.push(mark.to_ascii_lowercase()),
        }
    }
    tokens
}

/// Formats a number with at most the 15 digits that a spreadsheet shows, unless it is an exact
/// whole number. Further digits are floating-point noise that nobody typed.
fn number(float: f64, format: &str) -> String {
    if float.fract() == 0.0 && float.abs() <= EXACT_WHOLE {
        return as_a_code(float as i64, format).unwrap_or_else(|| (float as i64).to_string());
    }
    let rounded = format!("{float:.14e}");
    Decimal::from_json(&rounded).map_or(rounded, |plain| plain.as_str().into())
}

/// Formats a whole number as the sheet shows it, if its format makes it a code. Such a format pads
/// the number, as `00000` and `0#########` do, or puts letters directly before it, as `"A-"0` does.
fn as_a_code(number: i64, format: &str) -> Option<String> {
    if number < 0 || !format.contains('0') {
        return None;
    }
    let mut prefix = String::new();
    let mut places = String::new();
    let mut suffix = String::new();
    let mut characters = format.split(';').next()?.chars();
    while let Some(character) = characters.next() {
        let literal = if places.is_empty() { &mut prefix } else { &mut suffix };
        match character {
            '"' => literal.extend(characters.by_ref().take_while(|next| *next != '"')),
            '\\' => literal.extend(characters.next()),
            // Brackets hold a locale or a colour.
            '[' => drop(characters.find(|next| *next == ']')),
            '-' | ' ' | '(' | ')' | '/' | '+' => literal.push(character),
            '0' | '#' => {
                places.push(character);
                // Separators between the digits, as in `000-00-0000`, only group them.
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

/// Formats a serial date, or returns `None` if it is out of range.
///
/// calamine's `to_ymd_hms_milli` is not used, because its results differ. It returns 29 February
/// 1900 for day 60, and it clamps negative, huge and non-finite serials to a valid date, which
/// would store a wrong date silently. It also rounds only to the millisecond, and not to the second
/// that the sheet shows.
fn date_and_time(days: f64, millis: i64, shows_time: bool, is_1904: bool) -> Option<String> {
    if !days.is_finite() {
        return None;
    }
    let epoch = if is_1904 {
        date(1904, 1, 1)
    } else if (1.0..AFTER_FALSE_LEAP_DAY).contains(&days) {
        date(1899, 12, 31)
    } else {
        date(1899, 12, 30)
    };
    let since = SignedDuration::from_millis(millis);
    let time = epoch.at(0, 0, 0, 0).checked_add(since).ok()?;
    Some(match (time.time(), time.millisecond()) {
        (of_day, _) if of_day == jiff::civil::Time::midnight() && !shows_time => {
            time.date().to_string()
        }
        (of_day, 0) => format!("{} {of_day}", time.date()),
        (of_day, _) => format!("{} {of_day:.3}", time.date()),
    })
}

/// Formats a time of day or a duration as `HH:MM:SS`. No field type holds those, so they are text.
fn hours(millis: i64) -> String {
    let sign = if millis < 0 { "-" } else { "" };
    let millis = millis.unsigned_abs();
    let seconds = millis / 1000;
    let fraction = match millis % 1000 {
        0 => String::new(),
        part => format!(".{part:03}"),
    };
    let hours = seconds / 3600;
    let minutes = seconds / 60 % 60;
    format!("{sign}{hours:02}:{minutes:02}:{:02}{fraction}", seconds % 60)
}

#[cfg(test)]
mod tests {
    use calamine::{ExcelDateTime, ExcelDateTimeType};

    use super::*;

    fn date_cell(days: f64, format: &str, is_1904: bool) -> String {
        let time = ExcelDateTime::new(days, ExcelDateTimeType::DateTime, is_1904);
        text_and_kind(DataRef::DateTime(time), format, is_1904).0.into()
    }

    #[test]
    fn serial_dates_count_from_the_workbooks_epoch() {
        assert_eq!(date_cell(46_082.0, "yyyy-mm-dd", false), "2026-03-01");
        assert_eq!(date_cell(44_620.0, "yyyy-mm-dd", true), "2026-03-01");
    }

    #[test]
    fn serial_dates_are_neither_clamped_nor_given_a_false_leap_day() {
        assert_eq!(date_cell(60.0, "yyyy-mm-dd", false), "1900-03-01");
        assert_eq!(date_cell(-1.0, "yyyy-mm-dd", false), "1899-12-29");
        assert_eq!(date_cell(1e9, "yyyy-mm-dd", false), "#NUM!");
        assert_eq!(date_cell(f64::NAN, "yyyy-mm-dd", false), "#NUM!");
    }

    #[test]
    fn a_time_is_rounded_to_the_second_unless_its_format_shows_fractions() {
        assert_eq!(date_cell(46_082.416_67, "d/m/y h:mm:ss", false), "2026-03-01 10:00:00");
        assert_eq!(date_cell(46_082.416_67, "d/m/y h:mm:ss.000", false), "2026-03-01 10:00:00.288");
    }
}
