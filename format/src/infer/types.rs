//! Guesses the type that fits every value of a column, using the same conversions as mapping.

use std::{collections::HashMap, net::Ipv4Addr};

use jiff::tz::TimeZone;

use super::{sample::SampleColumn, shapes::ValueOrigin};
use crate::{
    map::is_invisible,
    value::{
        number::{Decimal, DecimalSeparator},
        time::{Instant, TimeFormat, TimeRules, patterns},
    },
};

/// Tools write these words where a number or a time is missing.
pub const NULL_WORDS: [&str; 12] =
    ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "NaT", "\\N", "-"];

#[derive(Debug, Clone, PartialEq)]
pub enum Guess {
    /// The column has no value in the sample.
    Unknown,
    Text,
    Boolean,
    Number(Numbers),
    Time(Times),
    Json,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Numbers {
    pub are_whole: bool,
    /// The numbers can be read with no `decimal_separator`.
    pub are_plain: bool,
    /// Each of these separators reads all of the numbers.
    pub separators: Vec<DecimalSeparator>,
    /// Each point in the numbers could also group thousands, as in `1.200`.
    pub may_be_grouped: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Times {
    pub are_dates: bool,
    pub lack_zone: bool,
    pub are_finer_than_millis: bool,
    /// Each of these `parse` patterns reads all of the times. The list is empty if none is needed.
    pub patterns: Vec<String>,
}

type Values<'a> = [(ValueOrigin, &'a str)];

/// Returns the words among a column's values that may mean "no value".
pub fn null_words(column: &SampleColumn) -> impl Iterator<Item = &'static str> {
    let has = |word: &&str| column.values.keys().any(|(_, text)| text.trim() == *word);
    NULL_WORDS.into_iter().filter(has)
}

pub fn guess(column: &SampleColumn, is_named_like_a_code: bool) -> Guess {
    let values = column.values.keys().map(|(origin, text)| (*origin, text.trim()));
    let values = Vec::from_iter(values.filter(|(_, text)| !NULL_WORDS.contains(text)));
    let all_from =
        |origins: &[ValueOrigin]| values.iter().all(|(origin, _)| origins.contains(origin));
    if values.is_empty() {
        Guess::Unknown
    } else if all_from(&[ValueOrigin::JsonBoolean])
        || (all_from(&[ValueOrigin::TextCell]) && are_booleans(&values))
    {
        Guess::Boolean
    } else if all_from(&[ValueOrigin::JsonNumber]) {
        numbers(&values).map_or(Guess::Text, Guess::Number)
    } else if all_from(&[ValueOrigin::JsonString]) {
        times(&values).map_or(Guess::Text, Guess::Time)
    } else if all_from(&[ValueOrigin::TextCell, ValueOrigin::NumberCell, ValueOrigin::TimeCell]) {
        // Among fractions, `1e3` is how a statistics program writes 1000.
        let has_fraction = values.iter().any(|(_, text)| text.contains('.'));
        let is_exponent = |text: &str| has_fraction && text.contains(['e', 'E']);
        let are_codes = is_named_like_a_code
            || values.iter().any(|(_, text)| is_code(text) && !is_exponent(text));
        let number = if are_codes { None } else { numbers(&values).map(Guess::Number) };
        number.or_else(|| times(&values).map(Guess::Time)).unwrap_or(Guess::Text)
    } else {
        Guess::Json
    }
}

/// Returns an id for each row's value, such that values which produce the same key have the same
/// id.
pub fn stored_value_ids(column: &SampleColumn, guess: &Guess) -> Vec<u32> {
    let mut firsts = HashMap::new();
    let mut numbers = vec![0; column.values.len()];
    for ((origin, text), number) in &column.values {
        let stored = match (guess, origin) {
            (Guess::Time(times), _) => {
                let time = instant(
                    *origin,
                    text,
                    times.patterns.first().map(String::as_str),
                    Some(TimeZone::UTC),
                );
                time.map(|time| time.since_epoch().as_micros().to_string())
            }
            (_, ValueOrigin::JsonNumber) => {
                Decimal::from_json(text).ok().map(|number| number.sortable())
            }
            _ => None,
        };
        numbers[*number as usize] = *firsts
            .entry(stored.unwrap_or_else(|| text.trim_matches(is_invisible).into()))
            .or_insert(*number);
    }
    column.rows.iter().map(|number| numbers[*number as usize]).collect()
}

fn instant(
    origin: ValueOrigin,
    text: &str,
    pattern: Option<&str>,
    timezone: Option<TimeZone>,
) -> Option<Instant> {
    let parse = match pattern {
        Some(pattern) if origin != ValueOrigin::TimeCell => {
            vec![TimeFormat::Pattern(pattern.into())]
        }
        _ => Vec::new(),
    };
    TimeRules { parse, timezone, ..TimeRules::default() }.read_instant(text).ok()
}

/// Returns whether the values are booleans. Except for `true` and `false`, both words of a pair
/// must occur, because a column of only `N` or only `F` could be anything.
fn are_booleans(values: &Values<'_>) -> bool {
    let has = |word: &str| values.iter().any(|(_, text)| text.eq_ignore_ascii_case(word));
    let are_all = |pair: [&str; 2]| {
        values.iter().all(|(_, text)| pair.iter().any(|word| text.eq_ignore_ascii_case(word)))
    };
    are_all(["true", "false"])
        || [["yes", "no"], ["y", "n"], ["t", "f"]]
            .into_iter()
            .any(|pair| are_all(pair) && pair.into_iter().all(has))
}

/// Returns whether text that looks like a number is really a code: it has a leading zero or a plus
/// sign, is an IP address, is too long for an amount, or is like `7e0`.
pub fn is_code(text: &str) -> bool {
    let has_no_point = !text.contains(['.', ',']);
    matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
        || text.parse::<Ipv4Addr>().is_ok()
        || (has_no_point && (text.len() > 15 || text.contains(['e', 'E']) && !text.contains('-')))
}

pub fn numbers(values: &Values<'_>) -> Option<Numbers> {
    let read = |separator| {
        let read = |&(origin, text): &(ValueOrigin, &str)| {
            Decimal::from_text(text, separator_for(origin, separator)).ok()
        };
        values.iter().map(read).collect::<Option<Vec<_>>>()
    };
    let plain = read(None);
    let separators = [DecimalSeparator::Point, DecimalSeparator::Comma];
    let separators =
        Vec::from_iter(separators.into_iter().filter(|separator| read(Some(*separator)).is_some()));
    let are_whole = plain.as_ref().is_some_and(|all| all.iter().all(Decimal::is_whole));
    let has_point = |(origin, text): &(ValueOrigin, &str)| {
        *origin == ValueOrigin::TextCell && text.contains('.')
    };
    let may_be_grouped = separators.len() > 1 && values.iter().any(has_point);
    (plain.is_some() || !separators.is_empty()).then_some(Numbers {
        may_be_grouped,
        are_whole,
        are_plain: plain.is_some(),
        separators,
    })
}

pub fn separator_for(
    origin: ValueOrigin,
    separator: Option<DecimalSeparator>,
) -> Option<DecimalSeparator> {
    if origin == ValueOrigin::TextCell { separator } else { None }
}

fn times(values: &Values<'_>) -> Option<Times> {
    let read = |pattern: Option<&str>, zone: Option<TimeZone>| {
        let read =
            |&(origin, text): &(ValueOrigin, &str)| instant(origin, text, pattern, zone.clone());
        values.iter().map(read).collect::<Option<Vec<_>>>()
    };
    let fits = |pattern: Option<&str>| read(pattern, Some(TimeZone::UTC));
    // A number such as 20260301 could be a date, but the sample cannot show that.
    if values.iter().any(|(_, text)| Decimal::from_json(text).is_ok()) {
        return None;
    }
    let mut patterns = Vec::new();
    if fits(None).is_none() {
        patterns.extend(patterns::all().filter(|pattern| fits(Some(pattern)).is_some()));
    }
    let first = patterns.first().map(String::as_str);
    let instants = fits(first)?;
    let are_dates = values.iter().all(|(_, text)| !text.contains(':'));
    Some(Times {
        are_dates,
        lack_zone: !are_dates && read(first, None).is_none(),
        are_finer_than_millis: instants.iter().any(|time| time.decimals() > 3),
        patterns,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells<'a>(texts: &[&'a str]) -> Vec<(ValueOrigin, &'a str)> {
        texts.iter().map(|text| (ValueOrigin::TextCell, *text)).collect()
    }

    #[test]
    fn short_words_are_booleans_only_if_both_of_a_pair_occur() {
        for texts in [&["true"][..], &["Yes", "no"], &["Y", "N", "y"], &["t", "F"]] {
            assert!(are_booleans(&cells(texts)), "{texts:?}");
        }
        for texts in [&["N"][..], &["F", "F"], &["yes", "n"], &["yes", "no", "maybe"]] {
            assert!(!are_booleans(&cells(texts)), "{texts:?}");
        }
    }

    #[test]
    fn digits_that_a_number_would_change_are_a_code() {
        for text in ["007", "+4930123", "10.100.100.101", "1234567890123456", "7e0"] {
            assert!(is_code(text), "{text}");
        }
        for text in ["0", "0.75", "-3", "1,200", "123456789012345", "1e-5", "1.5E3"] {
            assert!(!is_code(text), "{text}");
        }
    }

    #[test]
    fn a_point_before_three_digits_may_group_thousands_unless_another_value_rules_that_out() {
        assert!(numbers(&cells(&["1.200", "30"])).unwrap().may_be_grouped);
        assert!(!numbers(&cells(&["1.200", "1.5"])).unwrap().may_be_grouped);
        assert!(!numbers(&[(ValueOrigin::NumberCell, "1.200")]).unwrap().may_be_grouped);
    }

    #[test]
    fn decimal_commas_need_a_separator_and_words_are_not_numbers() {
        let found = numbers(&cells(&["1,5", "2"])).unwrap();
        assert_eq!((found.are_plain, found.separators), (false, vec![DecimalSeparator::Comma]));
        assert_eq!(numbers(&cells(&["1", "two"])), None);
    }

    #[test]
    fn every_order_of_day_and_month_that_fits_is_kept() {
        let patterns = |texts: &[&str]| times(&cells(texts)).unwrap().patterns;
        assert_eq!(patterns(&["2026-03-01"]), [""; 0]);
        assert_eq!(patterns(&["01/02/2026", "31/03/2026"]), ["%d/%m/%Y"]);
        let mut ambiguous = patterns(&["01/02/2026"]);
        ambiguous.sort();
        assert_eq!(ambiguous, ["%d/%m/%Y", "%m/%d/%Y"]);
    }

    #[test]
    fn a_missing_zone_and_microseconds_are_noticed_and_a_number_is_not_a_date() {
        let of = |text| times(&cells(&[text]));
        assert!(of("2026-03-01 10:00:00").unwrap().lack_zone);
        assert!(!of("2026-03-01T10:00:00Z").unwrap().lack_zone);
        assert!(of("2026-03-01T10:00:00.000001Z").unwrap().are_finer_than_millis);
        assert_eq!(of("20260301"), None);
    }
}
