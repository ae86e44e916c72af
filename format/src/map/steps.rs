//! Takes one field's input through its steps: parse, split, trim, map, convert, case, pad, and rules.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{
    advice,
    convert::{ConvertOptions, Input, TypedValue, absent_or_not_finite, convert},
    item::MAX_ITEM_BYTES,
    rules, spelling,
    value_checks::is_invisible,
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        quoting::{listed, quoted},
    },
    read::CellKind,
    schema::{Field, Kind, Steps},
    value::{
        Value,
        json::{Node, elements_of, is_binary, non_finite, to_raw_json},
    },
};

/// The reason why a value did not get through all of its steps.
enum StepError {
    /// The field's `map` does not list the value. The field takes its default if it has one.
    Unmapped(RowError),
    Wrong(RowError),
}

impl From<RowError> for StepError {
    fn from(error: RowError) -> Self {
        Self::Wrong(error)
    }
}

/// Returns the field's value, or `None` if the field is absent and should take its default.
pub fn read(
    field: &Field,
    input: Input<'_>,
    options: ConvertOptions<'_>,
) -> Result<Option<TypedValue>, RowError> {
    let options = options.of_field(field);
    let Some(steps) = &field.steps else { return convert(field, input, options) };
    match (StepRunner { field, steps, map: steps.map.as_ref(), options }).whole(input) {
        Ok(typed) => Ok(typed),
        Err(StepError::Unmapped(_)) if field.default.is_some() => Ok(None),
        Err(StepError::Unmapped(error) | StepError::Wrong(error)) => Err(error),
    }
}

/// Converts a field's default. A default stands for a result of `map`, so it is not mapped.
pub fn read_default(field: &Field, json: &RawValue) -> Result<Option<TypedValue>, RowError> {
    let input = Input::Json(json);
    let options = ConvertOptions::default();
    let Some(steps) = &field.steps else { return convert(field, input, options).map(trusted) };
    let typed = StepRunner { field, steps, map: None, options }.whole(input);
    match typed.map_err(|(StepError::Unmapped(error) | StepError::Wrong(error))| error)? {
        Some(TypedValue { broken_rule: Some(error), .. }) => Err(*error),
        typed => Ok(trusted(typed)),
    }
}

/// Parses the JSON that a cell or a string holds.
pub fn json_in(text: &str) -> Result<&RawValue, RowError> {
    serde_json::from_str(text).map_err(|error| {
        RowCode::WrongType
            .because(format!("{} is not valid JSON ({error}); correct it", quoted(text)))
    })
}

/// Clears the failed check of a value from the settings, because the operator means that value,
/// however suspicious it looks.
fn trusted(typed: Option<TypedValue>) -> Option<TypedValue> {
    typed.map(|typed| TypedValue { failed_check: None, ..typed })
}

fn has_parts(list: &TypedValue) -> bool {
    !matches!(&list.value, Value::Nested { json, .. } if json.get() == "[]")
}

/// Runs the steps of one field.
struct StepRunner<'a> {
    field: &'a Field,
    steps: &'a Steps,
    map: Option<&'a BTreeMap<String, Box<RawValue>>>,
    options: ConvertOptions<'a>,
}

impl StepRunner<'_> {
    /// Reads the whole input, and first parses the JSON in it if the field asks for that.
    fn whole(&self, input: Input<'_>) -> Result<Option<TypedValue>, StepError> {
        let text = match input {
            _ if !self.steps.parses_json => None,
            Input::Cell(text, CellKind::Number) => Some(text.into()),
            _ => input.text(),
        };
        match text {
            None => self.parsed(input),
            Some(text) if self.is_absent(&text) => Ok(None),
            Some(text) => self.parsed(Input::Json(json_in(&text)?)),
        }
    }

    fn is_absent(&self, text: &str) -> bool {
        text.trim().is_empty() || self.options.is_null(text)
    }

    /// Reads an input that becomes a list or a set if the field gives many values.
    fn parsed(&self, input: Input<'_>) -> Result<Option<TypedValue>, StepError> {
        if !self.steps.gives_many() {
            return self.single(input);
        }
        let Some(separator) = &self.steps.split else { return self.set_from_list(input) };
        let json = match input {
            Input::Text(text) if self.options.is_null(text) => return Ok(None),
            Input::Text(text) => {
                let list = self.list(text.split(separator.as_str()).map(Input::Text))?;
                return Ok(list.filter(has_parts));
            }
            Input::Cell(..) => return Ok(self.list([input].into_iter())?.filter(has_parts)),
            Input::Json(json) => json,
        };
        if let Some(word) = non_finite(json) {
            return Ok(absent_or_not_finite(word, self.options)?);
        }
        match Node::of(json)? {
            Node::Null => Ok(None),
            Node::String(text) => self.parsed(Input::Text(&text)),
            Node::List(parts) => self.list(parts.into_iter().map(Input::Json)),
            _ => self.list([input].into_iter()),
        }
    }

    /// Reads a set that has no `split`. Text could have any separator, so only a list will do.
    fn set_from_list(&self, input: Input<'_>) -> Result<Option<TypedValue>, StepError> {
        if input.text().is_some_and(|text| self.is_absent(&text)) {
            return Ok(None);
        }
        match input {
            Input::Json(json) if json.get() == "null" => Ok(None),
            Input::Json(json) if json.get().starts_with('[') => {
                self.list(elements_of(json).into_iter().map(Input::Json))
            }
            _ => Err(StepError::Wrong(
                RowCode::WrongType
                    .because("a set is read from a list; send one")
                    .hint("give the field a `split`, or `parse = \"json\"` for a list inside text"),
            )),
        }
    }

    fn list<'i>(
        &self,
        parts: impl Iterator<Item = Input<'i>>,
    ) -> Result<Option<TypedValue>, StepError> {
        let mut values = Vec::new();
        let mut bytes = 0;
        let mut failed_check = None;
        for part in parts {
            let Some(typed) = self.single(part)? else { continue };
            if typed.broken_rule.is_some() {
                return Ok(Some(typed));
            }
            // When it is written out in full, a number can be twenty times as long as it was sent.
            bytes += 1 + typed.value.text().map_or(typed.value.stored_bytes(), str::len);
            if bytes > MAX_ITEM_BYTES {
                return Err(StepError::Wrong(RowCode::ItemTooLarge.because(format!(
                    "the list has over {MAX_ITEM_BYTES} bytes when it is written out; send fewer \
                     parts"
                ))));
            }
            values.push(typed.value);
            failed_check = failed_check.or(typed.failed_check);
        }
        let all = if self.steps.is_set {
            Value::set_of(values)
        } else {
            // Serialising a nested value would turn its binary into text.
            let exact = values.iter().map(|value| match value {
                Value::Nested { json, .. } => json.clone(),
                single => to_raw_json(single),
            });
            Some(Value::from_json(&to_raw_json(&Vec::from_iter(exact)))?)
        };
        Ok(all.map(|all| TypedValue { failed_check, ..all.into() }))
    }

    /// Reads one value, which is either the whole input or one part of a list.
    fn single(&self, input: Input<'_>) -> Result<Option<TypedValue>, StepError> {
        let node = match input {
            Input::Text(text) => Node::String(text.into()),
            Input::Cell(..) => Node::Null,
            Input::Json(json) if non_finite(json).is_some() => Node::Null,
            Input::Json(json) if matches!(self.field.kind, Kind::Binary) && is_binary(json) => {
                Node::Null
            }
            Input::Json(json) => Node::of(json)?,
        };
        let options = self.options;
        let typed = match (node, input, self.map) {
            (Node::String(text), ..)
                if self.steps.split.is_some() && text.chars().all(is_invisible) =>
            {
                None
            }
            (Node::String(text), _, map) => {
                let text = if self.steps.trim { text.trim_matches(is_invisible) } else { &text };
                match (map, input) {
                    (Some(map), _) => self.mapped(map, text)?,
                    (None, Input::Text(_)) => convert(self.field, Input::Text(text), options)?,
                    (None, _) => convert(self.field, Input::Json(&to_raw_json(text)), options)?,
                }
            }
            (Node::Number(_) | Node::Boolean(_), Input::Json(json), Some(map)) => {
                self.mapped(map, json.get())?
            }
            (_, Input::Cell(text, CellKind::Number | CellKind::Time), Some(map)) => {
                self.mapped(map, text)?
            }
            (Node::List(_) | Node::Map(_), Input::Json(json), Some(_)) => {
                return Err(advice::not_single(self.field, json).into());
            }
            _ => convert(self.field, input, options)?,
        };
        let Some(typed) = typed else { return Ok(None) };
        let mut typed = spelling::apply(self.steps, typed)?;
        typed.broken_rule =
            rules::check(&self.steps.rules, &typed, self.options.arrival).err().map(Box::new);
        Ok(Some(typed))
    }

    fn mapped(
        &self,
        map: &BTreeMap<String, Box<RawValue>>,
        text: &str,
    ) -> Result<Option<TypedValue>, StepError> {
        match map.get(text) {
            Some(json) => {
                Ok(trusted(convert(self.field, Input::Json(json), ConvertOptions::default())?))
            }
            None if self.is_absent(text) => Ok(None),
            None => Err(StepError::Unmapped(
                RowCode::RuleBroken
                    .because(format!(
                        "{} is not a known value; send one of {}",
                        quoted(text),
                        listed(map.keys().map(String::as_str))
                    ))
                    .hint("add it to the field's `map`, or set a `default`"),
            )),
        }
    }
}
