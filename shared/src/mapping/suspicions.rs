//! Values that are valid, and probably not what the sender meant.

use super::schema::{Field, KeyType, Kind};
use crate::{
    model::{
        codes::quoted,
        warnings::{Warning, WarningCode},
    },
    value::time::{EpochUnit, Instant, TimeFormat, TimeRules},
};

/// What tools write where they have no value. `NA` is Namibia.
const NO_VALUE: &[&str] = &[
    "NULL",
    "null",
    "NaN",
    "nan",
    "None",
    "NaT",
    "<NA>",
    "N/A",
    "#N/A",
    "#REF!",
    "#VALUE!",
    "#NAME?",
    "\\N",
    "undefined",
    "[object Object]",
];

/// About the text that a field was read from, if the field is in a key.
pub fn of_key_part(field: &Field, text: &str) -> Option<Warning> {
    // A number has one spelling in a key, whatever was sent. Only lost digits stay lost.
    let is_verbatim =
        field.in_key? == KeyType::String && !matches!(field.kind, Kind::Number | Kind::Integer);
    let sign = match text {
        _ if is_scientific(text.trim()) => {
            "looks like a long number that a spreadsheet has rounded"
        }
        _ if !is_verbatim => return None,
        _ if text.trim_matches(is_invisible) != text => {
            "has white space around it, which `trim` would drop"
        }
        _ if text.strip_suffix(".0").is_some_and(is_digits) => {
            "looks like a whole number that has passed through a float"
        }
        _ if text.starts_with("=\"") && text.ends_with('"') => "is a spreadsheet's formula",
        _ if text.strip_prefix('\'').is_some_and(is_digits) => {
            "has the apostrophe by which a spreadsheet or an error file keeps a number as text"
        }
        _ if NO_VALUE.contains(&text) => "is what a tool writes for no value",
        _ => return None,
    };
    Some(WarningCode::SuspiciousKey.because(format!(
        "{} in `{}` {sign}, and is in the key as it is; if that is not the key, export the field \
         as plain text and send the row again",
        quoted(text),
        field.name
    )))
}

/// A spreadsheet keeps 15 digits of a number, and turns the rest into zeros.
pub fn of_number_cell(field: &Field, text: &str) -> Option<Warning> {
    (field.in_key.is_some() && text.len() > 15 && text.ends_with('0') && is_digits(text)).then(|| {
        WarningCode::SuspiciousKey.because(format!(
            "{} in `{}` is a number cell, which keeps only 15 digits; format the column as text, and \
             enter the key again",
            quoted(text),
            field.name
        ))
    })
}

pub fn is_invisible(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '\u{feff}' | '\u{200b}')
}

/// As in `4.00638E+12`. Without its sign, it could be a code such as `7e0`.
fn is_scientific(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once('+') else { return false };
    let mantissa = mantissa.strip_suffix(['E', 'e']).unwrap_or_default();
    is_digits(exponent) && mantissa.splitn(2, ['.', ',']).all(is_digits)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// About a time as it was read, before `add`.
pub fn of_epoch(field: &Field, rules: &TimeRules, text: &str, time: Instant) -> Option<Warning> {
    let remedy = match rules.parse.as_ref().filter(|_| time.utc().year() == 1970)? {
        TimeFormat::Pattern(_) => return None,
        _ if time.since_epoch().is_zero() => "if it means absent, list it in `null_values`",
        TimeFormat::Epoch(EpochUnit::Days) => return None,
        TimeFormat::Epoch(EpochUnit::Micros | EpochUnit::Nanos) => {
            "if it counts a larger unit, set the field's `parse` to that"
        }
        TimeFormat::Epoch(EpochUnit::Millis) => {
            "if it counts seconds, set the field's `parse` to \"epoch_seconds\""
        }
        TimeFormat::Epoch(EpochUnit::Seconds) => {
            "send seconds since 1970, or if it counts days, set the field's `parse` to \"epoch_days\""
        }
    };
    Some(WarningCode::SuspiciousTime.because(format!(
        "{} in `{}` is {}; {remedy}",
        quoted(text),
        field.name,
        time.spelled(3)
    )))
}
