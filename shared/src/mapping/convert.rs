//! Gives one field's input its declared type.

use serde_json::value::RawValue;

use super::{
    advice,
    schema::{Field, Kind, Source},
    suspicions,
};
use crate::{
    model::{
        codes::{IF_ABSENT, RowCode, RowError, quoted},
        warnings::Warning,
    },
    payload::CellKind,
    value::{
        Value,
        json::{Node, non_finite, not_finite},
        number::{Decimal, DecimalSeparator},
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
    pub warning: Option<Box<Warning>>,
    /// Found as the value is read, so once for a constant. It counts only for a row that is not skipped.
    pub broken_rule: Option<Box<RowError>>,
}

/// The dataset's conventions for text.
#[derive(Clone, Copy, Default)]
pub struct Spelling<'a> {
    pub null_values: &'a [String],
    pub decimal_separator: Option<DecimalSeparator>,
}

impl Spelling<'_> {
    pub fn is_null(self, text: &str) -> bool {
        self.null_values.iter().any(|null| null == text || null == text.trim())
    }
}

impl From<Value> for Typed {
    fn from(value: Value) -> Self {
        Self { value, instant: None, warning: None, broken_rule: None }
    }
}

impl Typed {
    /// The number by which this value ranks as a `version`.
    pub fn rank(&self) -> Result<Decimal, RowError> {
        match (&self.value, self.instant) {
            (_, Some(instant)) => instant.seconds(),
            (Value::Number(number), _) => Ok(number.clone()),
            (other, _) => {
                let (text, rules) = (other.text().unwrap_or_default(), TimeRules::default());
                let time = || {
                    rules
                        .read_instant(text)
                        .or_else(|_| rules.read_date(text))
                        .and_then(Instant::seconds)
                };
                Decimal::from_text(text, None).or_else(|_| time()).map_err(|_| {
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
    spelling: Spelling<'_>,
) -> Result<Option<Typed>, RowError> {
    let json = match input {
        Input::Text(text) => {
            // An empty cell is the only way for a spreadsheet to leave out a number or a time.
            let takes_blank = matches!(field.kind, Kind::String | Kind::Json | Kind::Undeclared);
            return if text.trim().is_empty() && !takes_blank {
                Ok(None)
            } else {
                from_text(field, text, spelling)
            };
        }
        Input::Cell(text, kind) => return from_cell(field, text, kind, spelling),
        Input::Json(json) => json,
    };
    let text = json.get();
    if let Some(word) = non_finite(json) {
        return absent_or_not_finite(word, spelling);
    }
    if text.starts_with(['[', '{']) {
        return match (&field.kind, field.in_key) {
            (Kind::Json | Kind::Undeclared, None) => Ok(Some(Value::from_json(json)?.into())),
            _ => Err(advice::not_single(field, json)),
        };
    }
    match (Node::of(json)?, &field.kind) {
        (Node::Null, _) => Ok(None),
        (Node::String(text), _) => from_text(field, &text, spelling),
        (_, Kind::Undeclared) => Ok(Some(Value::from_json(json)?.into())),
        _ if spelling.null_values.iter().any(|null| null == text) => Ok(None),
        (_, Kind::Json) => Ok(Some(Value::from_json(json)?.into())),
        // A JSON number has a decimal point, whatever the dataset says of text.
        _ => from_text(field, text, Spelling::default()),
    }
}

/// DynamoDB holds no `NaN`, so `null_values` applies to one even where no field is declared.
pub fn absent_or_not_finite<T>(word: &str, spelling: Spelling<'_>) -> Result<Option<T>, RowError> {
    if spelling.null_values.iter().any(|null| null == word) {
        return Ok(None);
    }
    Err(not_finite(word).hint(IF_ABSENT))
}

/// The same goes for a cell that shows an error.
pub fn absent_or_error_cell<T>(text: &str, spelling: Spelling<'_>) -> Result<Option<T>, RowError> {
    if spelling.is_null(text) {
        return Ok(None);
    }
    let message =
        format!("the cell shows the error {}; put a value in it, or empty it", quoted(text));
    Err(RowCode::ErrorCell.because(message).hint(IF_ABSENT))
}

/// What the settings say of how numbers and times are written holds for text only.
fn from_cell(
    field: &Field,
    text: &str,
    cell: CellKind,
    spelling: Spelling<'_>,
) -> Result<Option<Typed>, RowError> {
    let spelling = Spelling { decimal_separator: None, ..spelling };
    match (cell, &field.kind) {
        (CellKind::Error, _) => absent_or_error_cell(text, spelling),
        (CellKind::Time, Kind::Timestamp(rules)) => {
            as_kind(field, &Kind::Timestamp(rules.without_parse()), text, spelling)
        }
        (CellKind::Time, Kind::Date(rules)) => {
            as_kind(field, &Kind::Date(rules.without_parse()), text, spelling)
        }
        (CellKind::Number, _) => Ok(from_text(field, text, spelling)?.map(|mut typed| {
            typed.warning = typed.warning.or(suspicions::of_number_cell(field, text).map(Box::new));
            typed
        })),
        _ => from_text(field, text, spelling),
    }
}

fn from_text(field: &Field, text: &str, spelling: Spelling<'_>) -> Result<Option<Typed>, RowError> {
    as_kind(field, &field.kind, text, spelling)
}

fn as_kind(
    field: &Field,
    kind: &Kind,
    text: &str,
    spelling: Spelling<'_>,
) -> Result<Option<Typed>, RowError> {
    let (value, instant, warning) = match kind {
        Kind::Undeclared => (Value::String(text.into()), None, None),
        _ if spelling.is_null(text) => return Ok(None),
        Kind::String | Kind::Json => (Value::String(text.into()), None, None),
        Kind::Number => {
            (Value::Number(Decimal::from_text(text, spelling.decimal_separator)?), None, None)
        }
        Kind::Integer => (Value::Number(integer(text, spelling)?), None, None),
        Kind::Boolean => return Ok(Some(Value::Boolean(boolean(text)?).into())),
        Kind::Timestamp(rules) => {
            let read = rules.read_instant(text)?;
            let instant = rules.adjust(read)?;
            if field.in_key.is_some() {
                rules.check_for_key(instant)?;
            }
            (
                rules.spell_instant(instant)?,
                Some(instant),
                suspicions::of_epoch(field, rules, text, read),
            )
        }
        Kind::Date(rules) => {
            let read = rules.read_date(text)?;
            let midnight = rules.adjust(read)?;
            (
                rules.spell_date(midnight)?,
                Some(midnight),
                suspicions::of_epoch(field, rules, text, read),
            )
        }
    };
    // A template's text is the owner's, and its inputs are looked at by themselves.
    let warning = match (instant, &field.source) {
        (Some(_), _) | (_, Source::Template(_)) => warning,
        _ => suspicions::of_key_part(field, text),
    };
    Ok(Some(Typed { value, instant, warning: warning.map(Box::new), broken_rule: None }))
}

fn integer(text: &str, spelling: Spelling<'_>) -> Result<Decimal, RowError> {
    Some(Decimal::from_text(text, spelling.decimal_separator)?)
        .filter(Decimal::is_whole)
        .ok_or_else(|| {
            RowCode::WrongType
                .because(format!("{} has a fraction; send a whole number", quoted(text)))
                .hint("declare the field a number")
        })
}

fn boolean(text: &str) -> Result<bool, RowError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => Err(RowCode::WrongType
            .because(format!("{} is not a boolean; send true or false", quoted(text)))
            .hint(IF_ABSENT)),
    }
}
