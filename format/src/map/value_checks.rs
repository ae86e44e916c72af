//! Checks for single values that are valid, but are probably not what the sender meant.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp, tz::Offset};

use crate::{
    model::{
        codes::RowCode,
        errors::{IF_ABSENT, RowError},
        quoting::quoted,
    },
    read::resubmitted::is_error_word,
    schema::{Field, KeyType, Kind},
    value::{
        NO_VALUE,
        number::{DecimalSeparator, is_ambiguous_number},
        time::{EpochUnit, Instant, TimeFormat, TimeRules},
    },
};

/// Any time of this century falls before March 1970 if it is read in a unit 1,000 times too small.
const MISREAD_EPOCHS: SignedDuration = SignedDuration::from_hours(59 * 24);
/// A number in this range may be a date that is written as `YYYYMMDD`.
const COMPACT_DATES: Range<i64> = 19_000_101..21_000_101;
/// A two-digit year that is further ahead than this is more likely a birth than an expiry.
const YEARS_AHEAD: i16 = 10;
/// A spreadsheet keeps this many digits of a number, and turns the rest into zeros.
const CELL_DIGITS: usize = 15;

/// Checks the text that a field was read from, if the field is in a key.
pub fn of_key_part(field: &Field, text: &str) -> Option<RowError> {
    // A number is normalized in a key, whatever was sent, so only lost digits matter for it.
    let is_verbatim =
        field.in_key? == KeyType::String && !matches!(field.kind, Kind::Number | Kind::Integer);
    let as_text = "export the column as text, and send the key as it really is";
    let (sign, remedy) = match text {
        _ if is_scientific(text.trim()) => {
            ("looks like a long number that a spreadsheet has rounded", as_text)
        }
        _ if !is_verbatim => return None,
        _ if text.trim_matches(is_invisible) != text => {
            let message = format!(
                "{} has white space around it, which would make it another key; remove that",
                quoted(text)
            );
            let hint = "declare the field with `trim = true`";
            return Some(RowCode::SuspiciousKey.because(message).hint(hint));
        }
        _ if is_whole_float(text) => {
            ("looks like a whole number that has passed through a float", "send it without the .0")
        }
        _ if text.starts_with("=\"") && text.ends_with('"') => {
            ("is a spreadsheet's formula", as_text)
        }
        _ if text.strip_prefix('\'').is_some_and(is_digits) => (
            "has the apostrophe by which a spreadsheet or an error file keeps a number as text",
            "remove that",
        ),
        _ if text.len() > 3 && text.bytes().all(|byte| byte == b'#') => {
            ("is what a spreadsheet shows in a column that is too narrow", "send the real key")
        }
        _ if NO_VALUE.contains(&text) || is_error_word(text) || text == "[object Object]" => {
            ("is what a tool writes for no value", "send the real key")
        }
        _ => return None,
    };
    Some(RowCode::SuspiciousKey.because(format!("{} {sign}; {remedy}", quoted(text))))
}

/// Returns whether the text is a whole number that ends in `.0`, such as `101.0`.
pub fn is_whole_float(text: &str) -> bool {
    text.strip_suffix(".0").is_some_and(is_digits)
}

/// Returns whether the text has a fraction other than `.0`, such as `1.1`. In a column of such
/// keys, `1.0` is a version or a size, and not a damaged whole number.
pub fn has_real_fraction(text: &str) -> bool {
    text.split_once('.').is_some_and(|(whole, fraction)| {
        is_digits(whole) && fraction.split('.').all(is_digits) && fraction != "0"
    })
}

/// Checks a workbook's number cell for digits that the spreadsheet has turned into zeros.
pub fn of_number_cell(text: &str, is_in_key: bool) -> Option<RowError> {
    let digits = text.trim_start_matches(['-', '0']);
    // An amount such as 5e18 is simply round, and has not lost any digits.
    let is_round = digits.trim_end_matches('0').len() < CELL_DIGITS - 3 && !is_in_key;
    if digits.len() <= CELL_DIGITS || !digits.ends_with('0') || !is_digits(digits) || is_round {
        return None;
    }
    let code = if is_in_key { RowCode::SuspiciousKey } else { RowCode::SuspiciousNumber };
    Some(code.because(format!(
        "{} is a number cell, which keeps only {CELL_DIGITS} digits; format the column as text, \
         and enter the value again",
        quoted(text)
    )))
}

/// Checks text that has been read as a number.
pub fn of_number(
    field: &Field,
    text: &str,
    separator: Option<DecimalSeparator>,
) -> Option<RowError> {
    let text = text.trim();
    if matches!(field.kind, Kind::Integer) && separator.is_none() && is_ambiguous_number(text) {
        let message = format!(
            "{} could be {} as well as {}; write it without a point",
            quoted(text),
            text.replace('.', ""),
            text.trim_end_matches(".000")
        );
        let hint = "set the dataset's `decimal_separator`";
        return Some(RowCode::SuspiciousNumber.because(message).hint(hint));
    }
    if matches!(field.kind, Kind::Integer) && is_scientific(text) && text.contains(['.', ',']) {
        return Some(RowCode::SuspiciousNumber.because(format!(
            "{} looks like a long number that a spreadsheet has rounded; send all of its digits",
            quoted(text)
        )));
    }
    if !field.zero_padded && matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) {
        let message = format!(
            "{} would lose its leading zeros as a number; if it is an amount, send it without them",
            quoted(text)
        );
        let hint =
            "declare the field a string, or set its `zero_padded = true` if the zeros only pad it";
        return Some(RowCode::LeadingZeros.because(message).hint(hint));
    }
    None
}

pub fn is_invisible(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

/// Returns whether the text is in scientific notation, such as `4.00638E+12`. The exponent must
/// have a plus sign, because text such as `7e0` could be a code.
fn is_scientific(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once('+') else { return false };
    let mantissa = mantissa.strip_suffix(['E', 'e']).unwrap_or_default();
    is_digits(exponent) && mantissa.splitn(2, ['.', ',']).all(is_digits)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Checks a time as it was read, before `add` is applied. A field's `min` or `max` says which times
/// are intended, and so turns off the corresponding check.
pub fn of_time(
    field: &Field,
    rules: &TimeRules,
    text: &str,
    time: Instant,
    arrival: Option<Timestamp>,
) -> Option<RowError> {
    let bounds = field.steps.as_ref().map(|steps| &steps.rules);
    let (remedy, hint) = match rules.format_of(text)? {
        TimeFormat::Epoch(unit) if bounds.is_none_or(|rules| rules.min.is_none()) => {
            ("send it in the dataset's unit", misread_epoch(*unit, time.since_epoch())?)
        }
        TimeFormat::Pattern(pattern) if rules.first_year.is_none() && pattern.contains("%y") => {
            let is_far = time.utc().year() > Offset::UTC.to_datetime(arrival?).year() + YEARS_AHEAD;
            if !is_far || bounds.is_some_and(|rules| rules.max.is_some()) {
                return None;
            }
            ("check its century", "set the field's `first_year`, such as 1930")
        }
        _ => return None,
    };
    let message = format!("{} is read as {}; {remedy}", quoted(text), time.spelled(3));
    Some(RowCode::SuspiciousTime.because(message).hint(hint))
}

/// Returns a hint if an epoch time seems to be in another unit, or to mean "no time".
fn misread_epoch(unit: EpochUnit, since: SignedDuration) -> Option<&'static str> {
    let is_midnight = since.subsec_nanos() == 0 && since.as_secs() % 86_400 == 0;
    match unit {
        EpochUnit::Days => None,
        _ if (SignedDuration::from_secs(-1)..=SignedDuration::ZERO).contains(&since) => {
            Some(IF_ABSENT)
        }
        EpochUnit::Seconds if COMPACT_DATES.contains(&since.as_secs()) && !is_midnight => {
            Some("set the field's `parse` to \"%Y%m%d\" if it is a date, or give it a `min`")
        }
        _ if since.is_negative() || since > MISREAD_EPOCHS || is_midnight => None,
        EpochUnit::Seconds => {
            Some("set the field's `parse` to \"epoch_days\" if it counts days, or give it a `min`")
        }
        EpochUnit::Millis => Some(
            "set the field's `parse` to \"epoch_seconds\" if it counts seconds, or give it a `min`",
        ),
        EpochUnit::Micros | EpochUnit::Nanos => {
            Some("set the field's `parse` to the larger unit that it counts, or give it a `min`")
        }
    }
}
