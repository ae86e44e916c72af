//! Takes one field's input through its steps: split, trim, map, type, and a look at its rules.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::{
    MAX_ITEM_BYTES, advice,
    convert::{Input, Terms, Typed, absent_or_not_finite, convert},
    rules::Rules,
    suspicions::is_invisible,
};
use crate::{
    model::codes::{RowCode, RowError, listed, quoted},
    read::CellKind,
    schema::Field,
    value::{
        Value,
        json::{Node, non_finite, to_raw_json},
    },
};

/// What a field does besides having a type.
#[derive(Debug, Default)]
pub struct Steps {
    pub split: Option<String>,
    pub trim: bool,
    pub map: Option<BTreeMap<String, Box<RawValue>>>,
    pub rules: Rules,
}

/// Why a value was not read to the end.
enum Stop {
    Unmapped(RowError),
    Wrong(RowError),
}

impl From<RowError> for Stop {
    fn from(error: RowError) -> Self {
        Self::Wrong(error)
    }
}

/// The field's value, or nothing if it is to take its default.
pub fn read(field: &Field, input: Input<'_>, terms: Terms<'_>) -> Result<Option<Typed>, RowError> {
    let terms = terms.of_field(field);
    let Some(steps) = &field.steps else { return convert(field, input, terms) };
    match (Reading { field, steps, map: steps.map.as_ref(), terms }).whole(input) {
        Ok(typed) => Ok(typed),
        Err(Stop::Unmapped(_)) if field.default.is_some() => Ok(None),
        Err(Stop::Unmapped(error) | Stop::Wrong(error)) => Err(error),
    }
}

/// A default stands for what `map` would give, so it is not mapped.
pub fn read_default(field: &Field, json: &RawValue) -> Result<Option<Typed>, RowError> {
    let (input, terms) = (Input::Json(json), Terms::default());
    let Some(steps) = &field.steps else { return convert(field, input, terms).map(trusted) };
    let typed = Reading { field, steps, map: None, terms }.whole(input);
    match typed.map_err(|(Stop::Unmapped(error) | Stop::Wrong(error))| error)? {
        Some(Typed { broken_rule: Some(error), .. }) => Err(*error),
        typed => Ok(trusted(typed)),
    }
}

/// A value from the settings is what the owner means, whatever it looks like.
fn trusted(typed: Option<Typed>) -> Option<Typed> {
    typed.map(|typed| Typed { doubt: None, ..typed })
}

fn has_parts(list: &Typed) -> bool {
    !matches!(&list.value, Value::Nested { json, .. } if json.get() == "[]")
}

struct Reading<'a> {
    field: &'a Field,
    steps: &'a Steps,
    map: Option<&'a BTreeMap<String, Box<RawValue>>>,
    terms: Terms<'a>,
}

impl Reading<'_> {
    fn whole(&self, input: Input<'_>) -> Result<Option<Typed>, Stop> {
        let Some(separator) = &self.steps.split else { return self.single(input) };
        let json = match input {
            Input::Text(text) if self.terms.is_null(text) => return Ok(None),
            Input::Text(text) => {
                let list = self.list(text.split(separator.as_str()).map(Input::Text))?;
                return Ok(list.filter(has_parts));
            }
            Input::Cell(..) => return Ok(self.list([input].into_iter())?.filter(has_parts)),
            Input::Json(json) => json,
        };
        if let Some(word) = non_finite(json) {
            return Ok(absent_or_not_finite(word, self.terms)?);
        }
        match Node::of(json)? {
            Node::Null => Ok(None),
            Node::String(text) => self.whole(Input::Text(&text)),
            Node::List(parts) => self.list(parts.into_iter().map(Input::Json)),
            _ => self.list([input].into_iter()),
        }
    }

    fn list<'i>(&self, parts: impl Iterator<Item = Input<'i>>) -> Result<Option<Typed>, Stop> {
        let (mut values, mut bytes, mut doubt) = (Vec::new(), 0, None);
        for part in parts {
            let Some(typed) = self.single(part)? else { continue };
            if typed.broken_rule.is_some() {
                return Ok(Some(typed));
            }
            // Spelled out, a number can be twenty times as long as it was sent.
            bytes += 1 + typed.value.text().map_or(typed.value.stored_bytes(), str::len);
            if bytes > MAX_ITEM_BYTES {
                return Err(Stop::Wrong(RowCode::ItemTooLarge.because(format!(
                    "the list has over {MAX_ITEM_BYTES} bytes when it is spelled out; send fewer parts"
                ))));
            }
            values.push(typed.value);
            doubt = doubt.or(typed.doubt);
        }
        Ok(Some(Typed { doubt, ..Value::from_json(&to_raw_json(&values))?.into() }))
    }

    fn single(&self, input: Input<'_>) -> Result<Option<Typed>, Stop> {
        let node = match input {
            Input::Text(text) => Node::String(text.into()),
            Input::Cell(..) => Node::Null,
            Input::Json(json) if non_finite(json).is_some() => Node::Null,
            Input::Json(json) => Node::of(json)?,
        };
        let terms = self.terms;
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
                    (None, Input::Text(_)) => convert(self.field, Input::Text(text), terms)?,
                    (None, _) => convert(self.field, Input::Json(&to_raw_json(text)), terms)?,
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
            _ => convert(self.field, input, terms)?,
        };
        Ok(typed.map(|mut typed| {
            typed.broken_rule =
                self.steps.rules.check(&typed, self.terms.arrival).err().map(Box::new);
            typed
        }))
    }

    fn mapped(
        &self,
        map: &BTreeMap<String, Box<RawValue>>,
        text: &str,
    ) -> Result<Option<Typed>, Stop> {
        match map.get(text) {
            Some(json) => Ok(trusted(convert(self.field, Input::Json(json), Terms::default())?)),
            None if text.trim().is_empty() || self.terms.is_null(text) => Ok(None),
            None => Err(Stop::Unmapped(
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
