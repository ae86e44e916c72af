//! Converts one field's input to the field's declared type.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{advice, value_checks};
use crate::{
    model::{
        codes::RowCode,
        errors::{IF_ABSENT, RowError},
        quoting::quoted,
    },
    read::{CellKind, UNSAVED_FORMULA},
    schema::{Field, ItemSchema, Kind, Source},
    value::{
        Value, currency,
        json::{self, Node, elements_of, non_finite, not_finite},
        may_mean_absent,
        number::{Decimal, DecimalSeparator, is_ambiguous_number},
        time::{Instant, TimeRules},
    },
};

/// A field's value as it arrived.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    Json(&'a RawValue),
    /// The input is text with no type of its own, such as a CSV cell, a parameter or a filled
    /// template.
    Text(&'a str),
    /// The input is a workbook's cell that holds a number, a time or an error.
    Cell(&'a str, CellKind),
}

impl<'a> Input<'a> {
    pub fn of_cell(text: &'a str, kind: CellKind) -> Self {
        if kind == CellKind::Text { Self::Text(text) } else { Self::Cell(text, kind) }
    }

    /// Returns the input if it is text or a JSON string.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::Json(json) if json.get().starts_with('"') => match Node::of(json) {
                Ok(Node::String(text)) => Some(text),
                _ => None,
            },
            Self::Json(_) | Self::Cell(..) => None,
        }
    }
}

/// What an input means in a patch, before it is converted.
#[derive(PartialEq)]
pub enum PatchInput {
    Value,
    /// A blank cell is a table's only way to say null.
    Blank,
    Unchanged,
}

impl PatchInput {
    /// Fails for one of the `unchanged_values` in a kind that is written whole, which would store it.
    pub fn of(schema: &ItemSchema, input: Input<'_>) -> Result<Self, RowError> {
        let is_blank = || input.text().is_some_and(|text| text.trim().is_empty());
        match Self::in_a_patch(schema, input) {
            meaning if schema.is_patched() => Ok(meaning),
            Self::Unchanged if !is_blank() => Err(RowCode::MissingField
                .because("this stands for an unchanged value, but the item is written whole; send the value")
                .hint("give this kind `write = \"patch\"`")),
            _ => Ok(Self::Value),
        }
    }

    fn in_a_patch(schema: &ItemSchema, input: Input<'_>) -> Self {
        let is_listed = |input: Input<'_>| {
            let mut listed = schema.unchanged_values.iter();
            input
                .text()
                .is_some_and(|text| listed.any(|value| *value == text || value == text.trim()))
        };
        match input {
            Input::Text(text) if text.trim().is_empty() && !is_listed(input) => Self::Blank,
            _ if schema.unchanged_values.is_empty() => Self::Value,
            // Debezium puts its placeholder for an array inside a list.
            Input::Json(json) if json.get().starts_with('[') => match elements_of(json)[..] {
                [only] if is_listed(Input::Json(only)) => Self::Unchanged,
                _ => Self::Value,
            },
            _ if is_listed(input) => Self::Unchanged,
            _ => Self::Value,
        }
    }
}

/// A field's value as it is stored.
#[derive(Debug, Clone)]
pub struct TypedValue {
    pub value: Value,
    /// For a time or a date, this is the instant. It ranks rows, whatever format the value is
    /// stored in.
    pub instant: Option<Instant>,
    /// This is a number with the leading zeros of its `pad`, as templates and keys have it.
    pub padded: Option<Box<str>>,
    /// This is a check that the value has failed. It rejects the row unless the operator allows it.
    pub failed_check: Option<Box<RowError>>,
    /// This is a rule that the value breaks. Rules are checked when the value is read, so a
    /// constant is checked only once. The error counts only if the row is not skipped.
    pub broken_rule: Option<Box<RowError>>,
}

/// The options that apply when any value of one request is converted.
#[derive(Clone, Copy, Default)]
pub struct ConvertOptions<'a> {
    pub null_values: &'a [String],
    pub decimal_separator: Option<DecimalSeparator>,
    /// This is `None` for a value from the settings.
    pub arrival: Option<Timestamp>,
}

impl<'a> ConvertOptions<'a> {
    /// Returns the options for text that Forebay or the operator has written. The sender's null
    /// values and decimal separator do not apply to such text.
    pub fn plain(self) -> Self {
        Self { arrival: self.arrival, ..Self::default() }
    }

    /// Returns the options for one field, whose own `null_values` replace the dataset's.
    pub fn of_field(self, field: &'a Field) -> Self {
        Self { null_values: field.null_values.as_deref().unwrap_or(self.null_values), ..self }
    }

    pub fn is_null(self, text: &str) -> bool {
        self.null_values.iter().any(|null| null == text || null == text.trim())
    }
}

impl From<Value> for TypedValue {
    fn from(value: Value) -> Self {
        Self { value, instant: None, padded: None, failed_check: None, broken_rule: None }
    }
}

impl TypedValue {
    /// Returns the value as a time. Text is parsed, so this also works for an undeclared field.
    pub fn time(&self) -> Option<Instant> {
        let (Value::String(text), None) = (&self.value, self.instant) else { return self.instant };
        let rules = TimeRules::default();
        if Decimal::from_json(text.trim()).is_ok() {
            return None;
        }
        rules.read_instant(text).or_else(|_| rules.read_date(text)).ok()
    }

    /// Returns the number by which this value ranks as a `version`.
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

/// Returns the converted value, or `None` if the input means that the field is absent.
pub fn convert(
    field: &Field,
    input: Input<'_>,
    options: ConvertOptions<'_>,
) -> Result<Option<TypedValue>, RowError> {
    if let Kind::Object { is_expected } = field.kind {
        return find_object(field, is_expected, input, options);
    }
    let json = match input {
        Input::Text(text) => {
            // An empty cell is the only way for a spreadsheet to leave out a number or a time.
            let takes_blank = matches!(field.kind, Kind::String | Kind::Json | Kind::Undeclared);
            return if !takes_blank && text.chars().all(char::is_whitespace) {
                Ok(None)
            } else {
                from_text(field, text, options)
            };
        }
        Input::Cell(text, kind) => return from_cell(field, text, kind, options),
        Input::Json(json) => json,
    };
    let text = json.get();
    if let Some(word) = non_finite(json) {
        return absent_or_not_finite(word, options);
    }
    if text.starts_with(['[', '{']) {
        return match (&field.kind, field.in_key) {
            (Kind::Json | Kind::Undeclared, None) => Ok(Some(Value::from_json(json)?.into())),
            _ => Err(advice::not_single(field, json)),
        };
    }
    let keeps_bytes = matches!(
        (&field.kind, field.in_key),
        (Kind::Binary, _) | (Kind::Json | Kind::Undeclared, None)
    );
    if let Some(bytes) = json::binary(json).filter(|_| keeps_bytes) {
        return Ok(Some(Value::Binary(bytes.into()).into()));
    }
    match (Node::of(json)?, &field.kind) {
        (Node::Null, _) => Ok(None),
        (Node::String(text), _) => from_text(field, &text, options),
        (_, Kind::Undeclared) => Ok(Some(Value::from_json(json)?.into())),
        _ if options.null_values.iter().any(|null| null == text) => Ok(None),
        (_, Kind::Json) => Ok(Some(Value::from_json(json)?.into())),
        (_, Kind::Binary) => Err(not_base64(text)),
        // A JSON number has a decimal point, whatever the dataset's `decimal_separator` is.
        (Node::Number(_), Kind::Number | Kind::Integer) => Ok(Some(
            Value::Number(whole_if_integer(field, Decimal::from_json(text)?, text)?).into(),
        )),
        _ => from_text(field, text, options.plain()),
    }
}

/// Returns a value if the input is the object that a map reads. The map's members read what is in it.
fn find_object(
    field: &Field,
    is_expected: bool,
    input: Input<'_>,
    options: ConvertOptions<'_>,
) -> Result<Option<TypedValue>, RowError> {
    let is_object = matches!(input, Input::Json(json) if json.get().starts_with('{'));
    let is_absent = matches!(input, Input::Json(json) if json.get() == "null")
        || input.text().is_some_and(|text| text.trim().is_empty() || options.is_null(&text));
    let is_written_as_one = input.text().is_some_and(|text| text.starts_with('{'));
    match (is_object || (is_written_as_one && !is_expected), is_expected) {
        (true, true) => Ok(Some(Value::Null.into())),
        (true, false) => Err(RowCode::WrongType
            .because("this is an object, but the map's members are read beside it; send them there")
            .hint(format!("give the map a `from` that points to `{}`", field.name))),
        (false, true) if !is_absent => {
            Err(RowCode::WrongType.because("this is not an object; send one"))
        }
        (false, _) => Ok(None),
    }
}

/// Decodes base64. Some tools break it into lines, and some leave out its padding.
fn binary(text: &str) -> Result<Value, RowError> {
    // A program that rewrites a rejected Parquet row turns its binary into text with this prefix.
    let joined = String::from_iter(text.trim_start_matches("base64:").split_ascii_whitespace());
    let decoded = BASE64_STANDARD_NO_PAD.decode(joined.trim_end_matches('='));
    decoded.map(|bytes| Value::Binary(bytes.into())).map_err(|_| not_base64(text))
}

fn not_base64(text: &str) -> RowError {
    RowCode::WrongType.because(format!(
        "{} is not base64; send the bytes as a string of letters, digits, + and /",
        quoted(text)
    ))
}

/// Returns `None` if `null_values` lists a word such as `NaN`, and otherwise an error. DynamoDB
/// cannot store such a number, so `null_values` applies even if no field is declared.
pub fn absent_or_not_finite<T>(
    word: &str,
    options: ConvertOptions<'_>,
) -> Result<Option<T>, RowError> {
    if options.null_values.iter().any(|null| null == word) {
        return Ok(None);
    }
    Err(not_finite(word).hint(IF_ABSENT))
}

/// Returns `None` if `null_values` lists the error that a cell shows, and otherwise an error. This
/// applies even if no field is declared for the cell.
pub fn absent_or_error_cell<T>(
    text: &str,
    options: ConvertOptions<'_>,
) -> Result<Option<T>, RowError> {
    if options.is_null(text) {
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

/// Converts a workbook's typed cell. `decimal_separator` and `parse` describe text, so they do not
/// apply to a number cell or a time cell.
fn from_cell(
    field: &Field,
    text: &str,
    cell: CellKind,
    options: ConvertOptions<'_>,
) -> Result<Option<TypedValue>, RowError> {
    let options = ConvertOptions { decimal_separator: None, ..options };
    match (cell, &field.kind) {
        (CellKind::Error, _) => absent_or_error_cell(text, options),
        (CellKind::Time, Kind::Timestamp(rules)) => {
            as_kind(field, &Kind::Timestamp(rules.without_parse()), text, options)
        }
        (CellKind::Time, Kind::Date(rules)) => {
            as_kind(field, &Kind::Date(rules.without_parse()), text, options)
        }
        (CellKind::Number, kind) => {
            let typed = match kind {
                Kind::Number | Kind::Integer if !options.is_null(text) => {
                    let number = whole_if_integer(field, number_in_cell(text)?, text)?;
                    Some(Value::Number(number).into())
                }
                _ => from_text(field, text, options)?,
            };
            let lost_digits =
                value_checks::of_number_cell(text, field.in_key.is_some()).map(Box::new);
            Ok(typed.map(|typed| TypedValue {
                failed_check: lost_digits.or(typed.failed_check),
                ..typed
            }))
        }
        _ => from_text(field, text, options),
    }
}

/// Parses a number cell. The cell's format may have put text around the number, as in `A-0042`.
fn number_in_cell(text: &str) -> Result<Decimal, RowError> {
    let digits = text.trim_matches(|character: char| !character.is_ascii_digit());
    Decimal::from_json(text).or_else(|error| Decimal::from_json(digits).or(Err(error)))
}

fn from_text(
    field: &Field,
    text: &str,
    options: ConvertOptions<'_>,
) -> Result<Option<TypedValue>, RowError> {
    as_kind(field, &field.kind, text, options)
}

fn as_kind(
    field: &Field,
    kind: &Kind,
    text: &str,
    options: ConvertOptions<'_>,
) -> Result<Option<TypedValue>, RowError> {
    let (value, instant, failed_check) = match kind {
        Kind::Undeclared => (Value::String(text.into()), None, None),
        _ if options.is_null(text) => return Ok(None),
        Kind::String | Kind::Json => (Value::String(text.into()), None, None),
        Kind::Binary => (binary(text)?, None, None),
        // A map is built from its members, and reads no text of its own.
        Kind::Map | Kind::Object { .. } => return Ok(None),
        Kind::Number | Kind::Integer => {
            let digits = field.without_currency(text);
            let separator = options.decimal_separator.or(separator_of_amount(field, &digits));
            let number = whole_if_integer(field, Decimal::from_text(&digits, separator)?, text)?;
            (Value::Number(number), None, value_checks::of_number(field, &digits, separator))
        }
        Kind::Boolean => return Ok(Some(Value::Boolean(boolean(text)?).into())),
        Kind::Timestamp(rules) => {
            let read = rules.read_instant(text)?;
            let instant = rules.adjust(read)?;
            if field.in_key.is_some() {
                rules.check_for_key(instant)?;
            }
            let failed_check = value_checks::of_time(field, rules, text, read, options.arrival);
            (rules.format_instant(instant)?, Some(instant), failed_check)
        }
        Kind::Date(rules) => {
            let read = rules.read_date(text)?;
            let midnight = rules.adjust(read)?;
            let failed_check = value_checks::of_time(field, rules, text, read, options.arrival);
            (rules.format_date(midnight)?, Some(midnight), failed_check)
        }
    };
    // The text of a template or of `meta` does not come from the sender, and a template's inputs
    // are checked separately.
    let failed_check = match &field.source {
        _ if instant.is_some() => failed_check,
        Source::Template(_) | Source::Meta(_) => None,
        _ => value_checks::of_key_part(field, text).or(failed_check),
    };
    Ok(Some(TypedValue { instant, failed_check: failed_check.map(Box::new), ..value.into() }))
}

impl Field {
    pub fn without_currency<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.currency {
            Some(sign) => currency::without_sign(text, sign).into(),
            None => text.into(),
        }
    }
}

/// Infers the decimal separator of an amount of money. Amounts often have grouped digits, and
/// `1,299.00` shows by itself which mark is the decimal one.
fn separator_of_amount(field: &Field, digits: &str) -> Option<DecimalSeparator> {
    let is_grouped = field.currency.is_some() && digits.contains(',') && digits.contains('.');
    let point = DecimalSeparator::Point;
    if is_grouped && point.read(digits).is_some() { Some(point) } else { None }
}

fn whole_if_integer(field: &Field, number: Decimal, text: &str) -> Result<Decimal, RowError> {
    if number.is_whole() || !matches!(field.kind, Kind::Integer) {
        return Ok(number);
    }
    let hint = if is_ambiguous_number(text) {
        "set the dataset's `decimal_separator` if the mark groups digits, or else declare the \
         field a number"
    } else {
        "declare the field a number"
    };
    let message = format!("{} has a fraction; send a whole number", quoted(text));
    Err(RowCode::WrongType.because(message).hint(hint))
}

fn boolean(text: &str) -> Result<bool, RowError> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "0" => Ok(false),
        _ => {
            let message = format!("{} is not a boolean; send true or false", quoted(text));
            let hint = if may_mean_absent(text) {
                IF_ABSENT
            } else {
                "give the field a `map` from each such word to true or false"
            };
            Err(RowCode::WrongType.because(message).hint(hint))
        }
    }
}
