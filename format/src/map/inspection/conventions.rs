//! Notices numbers and dates that would be read by the wrong convention.
//!
//! `1.234` and `03/04/2026` have two readings each, and the settings choose one. A value such as
//! `19.90` or `12/31/2026` has only one, and so shows which convention its column really has.

use serde::{Deserialize, Serialize};

use crate::{
    map::{mapper::ItemMapper, row::RowInput},
    model::{
        quoting::{place, quoted},
        warnings::{Warning, WarningCode},
    },
    schema::{Field, ItemSchema, Kind},
    value::{
        number::{DecimalSeparator, is_ambiguous_number},
        time::{TimeFormat, TimeRules, patterns},
    },
};

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Conventions(Vec<ColumnEvidence>);

/// What the values of one number or date column have shown so far.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ColumnEvidence {
    field: usize,
    /// For a date, this is its pattern with the day and the month swapped. It is `None` for a
    /// number.
    swapped: Option<String>,
    /// This is the first value with two readings.
    ambiguous: Option<Example>,
    /// This is the first value that only the other convention reads.
    foreign: Option<Example>,
    /// At least one value can be read only by the convention that the settings state.
    is_confirmed: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Example {
    place: String,
    column: String,
    text: String,
}

/// What one value shows about the convention of its column.
#[derive(PartialEq)]
enum Evidence {
    Nothing,
    TwoReadings,
    OwnConvention,
    OtherConvention,
}

impl Conventions {
    pub fn of(schema: &ItemSchema) -> Self {
        let fields =
            schema.fields.iter().enumerate().filter(|(_, field)| !field.paths().is_empty());
        let columns = fields.filter_map(|(index, field)| {
            let swapped = match &field.kind {
                Kind::Number | Kind::Integer => None,
                Kind::Timestamp(rules) | Kind::Date(rules) => Some(swapped_pattern(rules)?),
                _ => return None,
            };
            Some(ColumnEvidence {
                field: index,
                swapped,
                ambiguous: None,
                foreign: None,
                is_confirmed: false,
            })
        });
        Self(columns.collect())
    }

    /// Returns whether a JSON record may have a number or a date in a string. Most JSON has no
    /// quoted numbers, and this quick test saves parsing such a record once more.
    pub fn may_learn_from(&self, schema: &ItemSchema, json: &str) -> bool {
        let bytes = json.as_bytes();
        let ends_a_quoted_number = |mark: usize| {
            let digits = bytes[mark + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            digits > 0 && bytes.get(mark + 1 + digits) == Some(&b'"')
        };
        let reads_other_text = |column: &ColumnEvidence| {
            column.swapped.is_some() || schema.fields[column.field].currency.is_some()
        };
        self.0.iter().any(reads_other_text)
            || !self.0.is_empty()
                && memchr::memchr2_iter(b'.', b',', bytes).any(ends_a_quoted_number)
    }

    pub(super) fn add(
        &mut self,
        mapper: ItemMapper<'_>,
        input: &mut RowInput<'_>,
        line: Option<u32>,
    ) {
        let schema = mapper.schema;
        for column in &mut self.0 {
            let field = &schema.fields[column.field];
            let Some(text) = input.text(schema, column.field) else { continue };
            let evidence = match (&field.kind, &column.swapped) {
                (Kind::Timestamp(rules) | Kind::Date(rules), Some(swapped)) => of_date(
                    rules,
                    swapped,
                    &text,
                    column.ambiguous.is_some() && column.is_confirmed,
                ),
                _ => of_number(field, &text, mapper.options.decimal_separator),
            };
            column.is_confirmed |= evidence == Evidence::OwnConvention;
            let first = match evidence {
                Evidence::TwoReadings => &mut column.ambiguous,
                Evidence::OtherConvention => &mut column.foreign,
                Evidence::Nothing | Evidence::OwnConvention => continue,
            };
            if first.is_none() {
                let text = quoted(&text);
                let name = input.column_of(column.field).unwrap_or(&field.paths()[0].top);
                let place = place(line.unwrap_or_default(), mapper.part);
                *first = Some(Example { place, column: quoted(name), text });
            }
        }
    }

    /// Adds what the body's next part has shown.
    pub fn extend(&mut self, later: Self) {
        if self.0.is_empty() {
            *self = later;
            return;
        }
        for (ours, theirs) in self.0.iter_mut().zip(later.0) {
            ours.ambiguous = ours.ambiguous.take().or(theirs.ambiguous);
            ours.foreign = ours.foreign.take().or(theirs.foreign);
            ours.is_confirmed |= theirs.is_confirmed;
        }
    }

    pub fn failed_check(
        &self,
        separator: Option<DecimalSeparator>,
        has_semicolons: bool,
    ) -> Option<Warning> {
        self.failed_check_among(false, separator, has_semicolons)
            .or_else(|| self.failed_check_among(true, separator, has_semicolons))
    }

    /// Checks the date columns if `are_dates` is set, and otherwise the number columns.
    fn failed_check_among(
        &self,
        are_dates: bool,
        separator: Option<DecimalSeparator>,
        has_semicolons: bool,
    ) -> Option<Warning> {
        let columns = || self.0.iter().filter(move |column| column.swapped.is_some() == are_dates);
        // A column that shows no convention itself is taken to follow the file's other columns.
        let is_confirmed = columns().any(|column| column.is_confirmed);
        let elsewhere =
            if is_confirmed { None } else { columns().find_map(|column| column.foreign.as_ref()) };
        let is_european = has_semicolons && separator.is_none() && !is_confirmed && !are_dates;

        columns().find_map(|column| {
            let Example { place, column: name, text } = column.ambiguous.as_ref()?;
            let evidence = match column.foreign.as_ref().or(elsewhere) {
                Some(Example { place, column, text }) => {
                    format!("{text} in {column} on {place} is not written as the settings say")
                }
                None if is_european => "a file with semicolons usually has decimal commas".into(),
                None => return None,
            };
            let remedy = match (are_dates, separator) {
                (true, _) => {
                    "write all dates as the field's `parse` says, or have that corrected".into()
                }
                (false, None) => {
                    "write all numbers like 1234.5, or have the `decimal_separator` set".into()
                }
                (false, Some(separator)) => format!(
                    "write all numbers like 1234{}5, or have the `decimal_separator` corrected",
                    separator.mark()
                ),
            };
            Some(WarningCode::MixedFormats.because(format!(
                "{text} in the column {name} on {place} has two readings, and {evidence}; \
                 {remedy}"
            )))
        })
    }
}

fn swapped_pattern(rules: &TimeRules) -> Option<String> {
    rules.parse.iter().find_map(|format| match format {
        TimeFormat::Pattern(pattern) => patterns::swapped(pattern),
        _ => None,
    })
}

fn of_number(field: &Field, text: &str, separator: Option<DecimalSeparator>) -> Evidence {
    let text = field.without_currency(text);
    let own = separator.unwrap_or(DecimalSeparator::Point);
    if !text.contains(['.', ',']) {
        return Evidence::Nothing;
    }
    if is_ambiguous_number(&text) {
        // If no separator is set, such a value rejects its row, so it cannot be stored wrongly.
        let is_rejected =
            separator.is_none() && (text.contains(',') || matches!(field.kind, Kind::Integer));
        return if is_rejected { Evidence::Nothing } else { Evidence::TwoReadings };
    }
    let is_plain = |(whole, fraction): (&str, &str)| {
        whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
            && !fraction.is_empty()
    };
    if text.split_once(own.mark()).is_some_and(is_plain) || own.read(&text).is_some() {
        Evidence::OwnConvention
    } else if own.other().read(&text).is_some() {
        Evidence::OtherConvention
    } else {
        Evidence::Nothing
    }
}

/// Classifies a date. `is_known` says that the column has already shown both an ambiguous date and
/// a confirming date, so only a date in the other convention still matters.
fn of_date(rules: &TimeRules, swapped: &str, text: &str, is_known: bool) -> Evidence {
    let own = rules.parse.iter().find_map(|format| rules.local_time(format, text));
    if own.is_some() && is_known {
        return Evidence::Nothing;
    }
    match (own, rules.local_time(&TimeFormat::Pattern(swapped.into()), text)) {
        (Some(own), Some(other)) if own != other => Evidence::TwoReadings,
        (Some(_), None) => Evidence::OwnConvention,
        (None, Some(_)) => Evidence::OtherConvention,
        _ => Evidence::Nothing,
    }
}
