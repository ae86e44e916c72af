//! Gives one field's input its declared type.

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{advice, suspicions};
use crate::{
    model::codes::{IF_ABSENT, RowCode, RowError, quoted},
    read::{CellKind, UNSAVED_FORMULA},
    schema::{Field, Kind, Source},
    value::{
        Value, currency,
        json::{Node, non_finite, not_finite},
        may_mean_absent,
        number::{Decimal, DecimalSeparator, has_two_readings},
        time::{Instant, TimeRules},
    },
};

/// A field's value as it arrived.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Json(&'a RawValue),
    /// A CSV cell, a parameter or a filled template: text with no type of its own.
    Text(&'a str),
    /// A workbook's cell that is more than text.
    Cell(&'a str, CellKind),
}

impl<'a> Input<'a> {
    pub fn of_cell(text: &'a str, kind: CellKind) -> Self {
        if kind == CellKind::Text { Self::Text(text) } else { Self::Cell(text, kind) }
    }
}

/// A field's value as it is stored.
#[derive(Debug, Clone)]
pub struct Typed {
    pub value: Value,
    /// For a time or a date, the instant, which ranks rows whatever its stored spelling.
    pub instant: Option<Instant>,
    /// This is a check that the value has failed, which rejects its row unless the owner allows it.
    pub doubt: Option<Box<RowError>>,
    /// Found as the value is read, so once for a constant. It counts only for a row that is not skipped.
    pub broken_rule: Option<Box<RowError>>,
}

/// What holds for all values of one request.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub null_values: &'a [String],
    pub decimal_separator: Option<DecimalSeparator>,
    /// This is `None` for a value from the settings.
    pub arrival: Option<Timestamp>,
}

impl<'a> Terms<'a> {
    /// For text that Forebay or the dataset's owner has written.
    pub fn plain(self) -> Self {
        Self { arrival: self.arrival, ..Self::default() }
    }

    /// A field's own `null_values` replace the dataset's.
    pub fn of_field(self, field: &'a Field) -> Self {
        Self { null_values: field.null_values.as_deref().unwrap_or(self.null_values), ..self }
    }
    pub fn is_null(self, text: &str) -> bool {
        self.null_values.iter().any(|null| null == text || null == text.trim())
    }
}

impl From<Value> for Typed {
    fn from(value: Value) -> Self {
        Self { value, instant: None, doubt: None, broken_rule: None }
    }
}

impl Typed {
    /// The time that it is, also if its field is not declared.
    pub fn time(&self) -> Option<Instant> {
        let (Value::String(text), None) = (&self.value, self.instant) else { return self.instant };
        let rules = TimeRules::default();
        let is_number = Decimal::from_json(text.trim()).is_ok();
        rules.read_instant(text).or_else(|_| rules.read_date(text)).ok().filter(|_| !is_number)
    }

    /// The number by which this value ranks as a `version`.
    pub fn rank(&self) -> Result<Decimal, RowError> {
        match (&self.value, self.time()) {
            (_, Some(instant)) => instant.seconds(),
            (Value::Number(number), _) => Ok(number.clone()),
            (other, _) => {
                Decimal::from_text(other.text().unwrap_or_default(), None).map_err(|_| {
                    RowCode::WrongType
                        .because(
                            "a version is a number, a date or a time with its offset; send one",
                        )
                        .hint("declare the field")
                })
            }
        }
    }
}

/// The typed value, or nothing if the input means that the field is absent.
pub fn convert(
    field: &Field,
    input: Input<'_>,
    terms: Terms<'_>,
) -> Result<Option<Typed>, RowError> {
    let json = match input {
        Input::Text(text) => {
            // An empty cell is the only way for a spreadsheet to leave out a number or a time.
            let takes_blank = matches!(field.kind, Kind::String | Kind::Json | Kind::Undeclared);
            return if !takes_blank && text.chars().all(char::is_whitespace) {
                Ok(None)
            } else {
                from_text(field, text, terms)
            };
        }
        Input::Cell(text, kind) => return from_cell(field, text, kind, terms),
        Input::Json(json) => json,
    };
    let text = json.get();
    if let Some(word) = non_finite(json) {
        return absent_or_not_finite(word, terms);
    }
    if text.starts_with(['[', '{']) {
        return match (&field.kind, field.in_key) {
            (Kind::Json | Kind::Undeclared, None) => Ok(Some(Value::from_json(json)?.into())),
            _ => Err(advice::not_single(field, json)),
        };
    }
    match (Node::of(json)?, &field.kind) {
        (Node::Null, _) => Ok(None),
        (Node::String(text), _) => from_text(field, &text, terms),
        (_, Kind::Undeclared) => Ok(Some(Value::from_json(json)?.into())),
        _ if terms.null_values.iter().any(|null| null == text) => Ok(None),
        (_, Kind::Json) => Ok(Some(Value::from_json(json)?.into())),
        // A JSON number has a decimal point, whatever the dataset says of text.
        (Node::Number(_), Kind::Number | Kind::Integer) => Ok(Some(
            Value::Number(whole_if_integer(field, Decimal::from_json(text)?, text)?).into(),
        )),
        _ => from_text(field, text, terms.plain()),
    }
}

/// DynamoDB holds no `NaN`, so `null_values` applies to one even where no field is declared.
pub fn absent_or_not_finite<T>(word: &str, terms: Terms<'_>) -> Result<Option<T>, RowError> {
    if terms.null_values.iter().any(|null| null == word) {
        return Ok(None);
    }
    Err(not_finite(word).hint(IF_ABSENT))
}

/// The same goes for a cell that shows an error.
pub fn absent_or_error_cell<T>(text: &str, terms: Terms<'_>) -> Result<Option<T>, RowError> {
    if terms.is_null(text) {
        return Ok(None);
    }
    if text == UNSAVED_FORMULA {
        return Err(RowCode::ErrorCell.because(
            "the cell's formula has no saved value, as when a program has written the workbook; \
             recalculate and save it in a spreadsheet, or write the value itself",
        ));
    }
    let message = format!("the cell shows the error {}; put a value in it", quoted(text));
    Err(RowCode::ErrorCell.because(message).hint(IF_ABSENT))
}

/// What the settings say of how numbers and times are written holds for text only.
fn from_cell(
    field: &Field,
    text: &str,
    cell: CellKind,
    terms: Terms<'_>,
) -> Result<Option<Typed>, RowError> {
    let terms = Terms { decimal_separator: None, ..terms };
    match (cell, &field.kind) {
        (CellKind::Error, _) => absent_or_error_cell(text, terms),
        (CellKind::Time, Kind::Timestamp(rules)) => {
            as_kind(field, &Kind::Timestamp(rules.without_parse()), text, terms)
        }
        (CellKind::Time, Kind::Date(rules)) => {
            as_kind(field, &Kind::Date(rules.without_parse()), text, terms)
        }
        (CellKind::Number, kind) => {
            let typed = match kind {
                Kind::Number | Kind::Integer if !terms.is_null(text) => {
                    let number = whole_if_integer(field, number_in_cell(text)?, text)?;
                    Some(Value::Number(number).into())
                }
                _ => from_text(field, text, terms)?,
            };
            let lost_digits =
                suspicions::of_number_cell(text, field.in_key.is_some()).map(Box::new);
            Ok(typed.map(|typed| Typed { doubt: lost_digits.or(typed.doubt), ..typed }))
        }
        _ => from_text(field, text, terms),
    }
}

/// A cell's format can have put letters around its number, as in `A-0042`.
fn number_in_cell(text: &str) -> Result<Decimal, RowError> {
    let digits = text.trim_matches(|letter: char| !letter.is_ascii_digit());
    Decimal::from_json(text).or_else(|error| Decimal::from_json(digits).or(Err(error)))
}

fn from_text(field: &Field, text: &str, terms: Terms<'_>) -> Result<Option<Typed>, RowError> {
    as_kind(field, &field.kind, text, terms)
}

fn as_kind(
    field: &Field,
    kind: &Kind,
    text: &str,
    terms: Terms<'_>,
) -> Result<Option<Typed>, RowError> {
    let (value, instant, doubt) = match kind {
        Kind::Undeclared => (Value::String(text.into()), None, None),
        _ if terms.is_null(text) => return Ok(None),
        Kind::String | Kind::Json => (Value::String(text.into()), None, None),
        Kind::Number | Kind::Integer => {
            let digits = field.without_currency(text);
            let separator = terms.decimal_separator.or(separator_of_amount(field, &digits));
            let number = whole_if_integer(field, Decimal::from_text(&digits, separator)?, text)?;
            (Value::Number(number), None, suspicions::of_number(field, &digits, separator))
        }
        Kind::Boolean => return Ok(Some(Value::Boolean(boolean(text)?).into())),
        Kind::Timestamp(rules) => {
            let read = rules.read_instant(text)?;
            let instant = rules.adjust(read)?;
            if field.in_key.is_some() {
                rules.check_for_key(instant)?;
            }
            let doubt = suspicions::of_time(field, rules, text, read, terms.arrival);
            (rules.spell_instant(instant)?, Some(instant), doubt)
        }
        Kind::Date(rules) => {
            let read = rules.read_date(text)?;
            let midnight = rules.adjust(read)?;
            let doubt = suspicions::of_time(field, rules, text, read, terms.arrival);
            (rules.spell_date(midnight)?, Some(midnight), doubt)
        }
    };
    // The text of a template or of `meta` is not the sender's, and a template's inputs are checked
    // by themselves.
    let doubt = match &field.source {
        _ if instant.is_some() => doubt,
        Source::Template(_) | Source::Meta(_) => None,
        _ => suspicions::of_key_part(field, text).or(doubt),
    };
    Ok(Some(Typed { value, instant, doubt: doubt.map(Box::new), broken_rule: None }))
}

impl Field {
    pub fn without_currency<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.currency {
            Some(sign) => currency::without_sign(text, sign).into(),
            None => text.into(),
        }
    }
}

/// Money is often grouped, and `1,299.00` says itself which mark is which.
fn separator_of_amount(field: &Field, digits: &str) -> Option<DecimalSeparator> {
    let is_grouped = field.currency.is_some() && digits.contains(',') && digits.contains('.');
    is_grouped.then_some(DecimalSeparator::Point).filter(|point| point.read(digits).is_some())
}

fn whole_if_integer(field: &Field, number: Decimal, text: &str) -> Result<Decimal, RowError> {
    if number.is_whole() || !matches!(field.kind, Kind::Integer) {
        return Ok(number);
    }
    let hint = match has_two_readings(text) {
        true => {
            "set the dataset's `decimal_separator` if the mark groups digits, or else declare the field a number"
        }
        false => "declare the field a number",
    };
    let message = format!("{} has a fraction; send a whole number", quoted(text));
    Err(RowCode::WrongType.because(message).hint(hint))
}

fn boolean(text: &str) -> Result<bool, RowError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err(RowCode::WrongType
            .because(format!("{} is not a boolean; send true or false", quoted(text)))
            .hint(match may_mean_absent(text) {
                true => IF_ABSENT,
                false => "give the field a `map` from each such word to true or false",
            })),
    }
}
