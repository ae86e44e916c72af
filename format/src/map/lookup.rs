//! A key from values that an operator has typed, built as a row's would be.

use super::{
    convert::{Input, Terms},
    key,
    slot::Slot,
    steps,
};
use crate::{
    model::codes::{RowError, quoted},
    read::CellKind,
    schema::{KeyType, Kind, Needs, Schema, Source},
    value::{Value, number::Decimal},
};

/// Values that give no key of the dataset. The text says what to give.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongKey(pub String);

impl Schema {
    /// The fields that the first `count` keys are built from.
    pub fn key_fields(&self, count: usize) -> Vec<String> {
        let mut names = Vec::new();
        for key in self.keys.iter().take(count) {
            for field in Needs::of(key.template.inputs(), &self.fields).fields(&self.fields) {
                let is_new =
                    !matches!(field.source, Source::Template(_)) && !names.contains(&field.name);
                names.extend(is_new.then(|| field.name.clone()));
            }
        }
        names
    }

    /// The first `count` keys. Each is given by the fields that it is built from, or whole under its own name.
    pub fn keys_of_values(
        &self,
        given: &[(String, String)],
        count: usize,
    ) -> Result<Vec<Value>, WrongKey> {
        let keys = &self.keys[..count];
        let needs = Needs::of(keys.iter().flat_map(|key| key.template.inputs()), &self.fields);
        let is_field = |name: &str| needs.fields(&self.fields).any(|field| field.name == name);
        let wrong = |problem: String| {
            let wanted =
                Vec::from_iter(self.key_fields(count).iter().map(|name| format!("{name}=VALUE")));
            WrongKey(format!(
                "{problem}; give {}",
                if wanted.is_empty() { "no field".into() } else { wanted.join(" ") }
            ))
        };
        for (at, (name, _)) in given.iter().enumerate() {
            if !is_field(name) && keys.iter().all(|key| key.name != *name) {
                return Err(wrong(format!("{} is no part of the key", quoted(name))));
            } else if given[..at].iter().any(|(earlier, _)| earlier == name) {
                return Err(wrong(format!("{} is given twice", quoted(name))));
            }
        }
        let value_of = |name: &str| {
            given.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
        };
        let built = keys.iter().filter(|key| is_field(&key.name) || value_of(&key.name).is_none());
        let used = Needs::of(built.flat_map(|key| key.template.inputs()), &self.fields);
        if let Some((name, _)) = given.iter().find(|(name, _)| {
            is_field(name) && used.fields(&self.fields).all(|field| field.name != *name)
        }) {
            return Err(wrong(format!(
                "{} is given beside the whole key that it is part of",
                quoted(name)
            )));
        }
        let unfit = |name: &str, error: RowError| WrongKey(format!("{name}: {}", error.message));

        let terms = Terms::default();
        let mut slots = Vec::new();
        for (index, field) in self.fields.iter().enumerate() {
            let slot = match (value_of(&field.name), &field.source, &field.default) {
                _ if !needs.has(index) => Ok(Slot::Absent),
                (Some(text), ..) => {
                    let is_time = matches!(field.kind, Kind::Timestamp(_) | Kind::Date(_));
                    let as_sent = steps::read(field, Input::Text(text), terms);
                    let as_stored = |error| {
                        if is_time {
                            steps::read(field, Input::Cell(text, CellKind::Time), terms)
                                .or(Err(error))
                        } else {
                            Err(error)
                        }
                    };
                    as_sent.or_else(as_stored).map(Slot::from)
                }
                (None, Source::Template(template), _) => {
                    Slot::filled(self, field, template, &slots, terms)
                }
                (None, _, Some(default)) => steps::read_default(field, default).map(Slot::from),
                (None, _, None) => Ok(Slot::Absent),
            };
            slots.push(slot.map_err(|error| unfit(&field.name, error))?);
        }
        let build = |index: usize| {
            let key = &keys[index];
            let inputs = Needs::of(key.template.inputs(), &self.fields);
            let is_absent = |at: &usize| inputs.has(*at) && matches!(slots[*at], Slot::Absent);
            let lacks = key.template.inputs().any(|input| is_absent(&input));
            match (value_of(&key.name).filter(|_| !is_field(&key.name)), key.kind) {
                (Some(""), _) => Err(wrong(format!("{} is empty", key.name))),
                (Some(whole), KeyType::String) => Ok(Value::String(whole.into())),
                (Some(whole), KeyType::Number) => Decimal::from_text(whole, None)
                    .map(Value::Number)
                    .map_err(|error| unfit(&key.name, error)),
                _ => match (0..slots.len()).find(is_absent).filter(|_| lacks) {
                    Some(absent) => {
                        Err(wrong(format!("the key needs {}", quoted(&self.fields[absent].name))))
                    }
                    None => {
                        key::build(self, index, &slots).map_err(|error| unfit(&key.name, error))
                    }
                },
            }
        };
        (0..count).map(build).collect()
    }
}
