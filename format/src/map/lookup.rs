//! Builds a key from values that an operator has typed, in the same way as a row's key.

use super::{
    convert::{ConvertOptions, Input},
    item_key::{ItemKey, key_text},
    key,
    slot::FieldSlot,
    steps,
};
use crate::{
    model::{errors::RowError, quoting::quoted},
    read::CellKind,
    schema::{Dependencies, ItemSchema, KeyType, Kind, Schema, Source},
    value::{Value, number::Decimal},
};

/// The given values do not make a key of the dataset. The message says which values are needed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongKey(pub String);

/// The keys that an operator's values can stand for. There are two readings only if a key attribute
/// has the name of a field, and the field changes its value.
#[derive(Debug)]
pub enum KeyReadings {
    One(Vec<Value>),
    Two { as_stored: Vec<Value>, as_sent: Vec<Value> },
}

/// Says how to read a name that belongs both to a key attribute and to a field.
#[derive(Clone, Copy, PartialEq)]
enum SharedName {
    IsTheAttribute,
    IsTheField,
}

impl Schema {
    /// Returns the name under which an operator gives a kind beside the fields of a key. That is
    /// `kind`, with underscores in front if a key needs that name for itself.
    pub fn name_for_kind(&self) -> String {
        let mut taken = Vec::new();
        for kind in self.all_kinds() {
            taken.extend(kind.key_fields(kind.keys.len()));
            taken.extend(kind.keys.iter().map(|key| key.name.clone()));
        }
        let mut name = String::from("kind");
        while taken.contains(&name) {
            name.insert(0, '_');
        }
        name
    }

    pub fn kind_named(&self, name: &str) -> Result<&ItemSchema, WrongKey> {
        self.all_kinds().find(|kind| kind.name.as_deref() == Some(name)).ok_or_else(|| {
            WrongKey(format!(
                "there is no kind {}; give one of {}",
                quoted(name),
                self.kind_names()
            ))
        })
    }

    fn kind_names(&self) -> String {
        Vec::from_iter(self.all_kinds().filter_map(|kind| kind.name.as_deref())).join(", ")
    }

    /// Finds the kind whose whole key the values make, and returns it with the readings of that key.
    /// The values need not name the kind if they fit only one.
    pub fn readings_of_key(
        &self,
        given: &[(String, String)],
    ) -> Result<(&ItemSchema, KeyReadings), WrongKey> {
        let read = |kind: &ItemSchema, given: &[_]| kind.readings_of_key(given, kind.keys.len());
        if self.first_kind().name.is_none() {
            return Ok((self.first_kind(), read(self.first_kind(), given)?));
        }
        let selector = self.name_for_kind();
        let (named, given): (Vec<_>, Vec<_>) =
            given.iter().cloned().partition(|(name, _)| *name == selector);
        if let Some((_, name)) = named.first() {
            let kind = self.kind_named(name)?;
            return Ok((kind, read(kind, &given)?));
        }

        let fitting = self.all_kinds().filter_map(|kind| {
            let readings = read(kind, &given).ok()?;
            let (KeyReadings::One(values) | KeyReadings::Two { as_sent: values, .. }) = &readings;
            let owner = self.key_from(&ItemKey { kind, values: values.clone() }.stored())?;
            (owner.kind.index == kind.index).then_some((kind, readings))
        });
        match <[_; 1]>::try_from(Vec::from_iter(fitting)) {
            Ok([only]) => Ok(only),
            Err(fitting) => Err(WrongKey(format!(
                "these values fit {} of item; add {selector}=NAME, with one of {}",
                if fitting.is_empty() { "no kind" } else { "several kinds" },
                self.kind_names()
            ))),
        }
    }
}

impl ItemSchema {
    /// Returns the names of the fields that the first `count` keys are built from.
    pub fn key_fields(&self, count: usize) -> Vec<String> {
        let mut names = Vec::new();
        for key in self.keys.iter().take(count) {
            for field in Dependencies::of(key.template.inputs(), &self.fields).fields(&self.fields)
            {
                let is_new =
                    !matches!(field.source, Source::Template(_)) && !names.contains(&field.name);
                if is_new {
                    names.push(field.name.clone());
                }
            }
        }
        names
    }

    /// Builds the first `count` keys. For each key, `given` holds either the fields that the key is
    /// built from, or the whole key under the key's own name.
    pub fn readings_of_key(
        &self,
        given: &[(String, String)],
        count: usize,
    ) -> Result<KeyReadings, WrongKey> {
        let as_stored = self.keys_of_values(given, count, SharedName::IsTheAttribute);
        let as_sent = self.keys_of_values(given, count, SharedName::IsTheField);
        match (as_stored, as_sent) {
            (Ok(as_stored), Ok(as_sent)) => {
                let is_a_stored_time =
                    given.iter().any(|(name, text)| self.is_a_formatted_key(name, text));
                if is_a_stored_time || key_text(&as_stored) == key_text(&as_sent) {
                    return Ok(KeyReadings::One(as_stored));
                }
                Ok(KeyReadings::Two { as_stored, as_sent })
            }
            (Ok(keys), Err(_)) | (Err(_), Ok(keys)) => Ok(KeyReadings::One(keys)),
            (Err(_), Err(wrong)) => Err(wrong),
        }
    }

    /// Returns whether a key attribute has this name, and the text is in the `format` that its time
    /// is stored in.
    fn is_a_formatted_key(&self, name: &str, text: &str) -> bool {
        let field = self.fields.iter().find(|field| field.name == name);
        let Some(Kind::Timestamp(rules) | Kind::Date(rules)) = field.map(|field| &field.kind)
        else {
            return false;
        };
        self.keys.iter().any(|key| key.name == name)
            && rules.format.as_ref().is_some_and(|format| rules.local_time(format, text).is_some())
    }

    fn keys_of_values(
        &self,
        given: &[(String, String)],
        count: usize,
        shared_name: SharedName,
    ) -> Result<Vec<Value>, WrongKey> {
        let keys = &self.keys[..count];
        let needs =
            Dependencies::of(keys.iter().flat_map(|key| key.template.inputs()), &self.fields);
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
        let whole_key = |name: &str| {
            let is_key = keys.iter().any(|key| key.name == name);
            value_of(name).filter(|_| {
                is_key && (shared_name == SharedName::IsTheAttribute || !is_field(name))
            })
        };
        let built = keys.iter().filter(|key| whole_key(&key.name).is_none());
        let used = Dependencies::of(built.flat_map(|key| key.template.inputs()), &self.fields);
        if let Some((name, _)) = given.iter().find(|(name, _)| {
            whole_key(name).is_none() && used.fields(&self.fields).all(|field| field.name != *name)
        }) {
            return Err(wrong(format!(
                "{} is given beside the whole key that it is part of",
                quoted(name)
            )));
        }
        let invalid_value =
            |name: &str, error: RowError| WrongKey(format!("{name}: {}", error.message));

        let options = ConvertOptions::default();
        let mut slots = Vec::new();
        for (index, field) in self.fields.iter().enumerate() {
            let slot = match (value_of(&field.name), &field.source, &field.default) {
                _ if !used.has(index) => Ok(FieldSlot::Absent),
                (Some(text), ..) => {
                    let is_time = matches!(field.kind, Kind::Timestamp(_) | Kind::Date(_));
                    let as_sent = steps::read(field, Input::Text(text), options);
                    let as_stored = |error| {
                        if is_time {
                            steps::read(field, Input::Cell(text, CellKind::Time), options)
                                .or(Err(error))
                        } else {
                            Err(error)
                        }
                    };
                    as_sent.or_else(as_stored).map(FieldSlot::from)
                }
                (None, Source::Template(template), _) => {
                    FieldSlot::from_template(self, field, template, &slots, options)
                }
                (None, _, Some(default)) => {
                    steps::read_default(field, default).map(FieldSlot::from)
                }
                (None, _, None) => Ok(FieldSlot::Absent),
            };
            slots.push(slot.map_err(|error| invalid_value(&field.name, error))?);
        }

        let build = |index: usize| {
            let key = &keys[index];
            let inputs = Dependencies::of(key.template.inputs(), &self.fields);
            let is_absent = |at: &usize| inputs.has(*at) && matches!(slots[*at], FieldSlot::Absent);
            let lacks_input = key.template.inputs().any(|input| is_absent(&input));
            let first_absent = if lacks_input { (0..slots.len()).find(is_absent) } else { None };
            match (whole_key(&key.name), key.kind) {
                (Some(""), _) => Err(wrong(format!("{} is empty", key.name))),
                (Some(whole), KeyType::String) => Ok(Value::String(whole.into())),
                (Some(whole), KeyType::Number) => Decimal::from_text(whole, None)
                    .map(Value::Number)
                    .map_err(|error| invalid_value(&key.name, error)),
                _ => match first_absent {
                    Some(absent) => {
                        Err(wrong(format!("the key needs {}", quoted(&self.fields[absent].name))))
                    }
                    None => key::build(self, index, &slots)
                        .map_err(|error| invalid_value(&key.name, error)),
                },
            }
        };
        (0..count).map(build).collect()
    }
}
