//! Values as DynamoDB holds them, read from JSON without changing them.

mod absent;
pub mod currency;
pub mod json;
pub mod number;
pub mod time;

use std::{
    hash::{Hash, Hasher},
    mem::discriminant,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use compact_str::CompactString;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;

use crate::model::{codes::RowCode, errors::RowError};
pub use absent::{NO_VALUE, may_mean_absent};
use json::Node;
use number::Decimal;

/// DynamoDB counts the attribute itself as level 1.
const MAX_LEVELS: usize = 32;
const MAX_NAME_BYTES: usize = 65_535;

/// An attribute's value, known to be within DynamoDB's limits on numbers, names and depth.
#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Boolean(bool),
    Number(Decimal),
    /// A short string is stored inline, without an allocation, as a number is.
    String(CompactString),
    /// A list or a map. It stays JSON until it is sent, because a tree of SDK values takes
    /// up to 45 times the memory.
    Nested {
        json: Box<RawValue>,
        stored_bytes: usize,
    },
    Binary(Box<[u8]>),
    /// A set has at least one element. Its elements are distinct and sorted, and are all strings,
    /// all numbers or all binary.
    Set(Box<[Self]>),
    /// A map that is built from fields. Unlike JSON, it can hold sets and binary values.
    Map(Box<[(String, Self)]>),
}

impl Value {
    pub fn from_json(json: &RawValue) -> Result<Self, RowError> {
        if let Some(bytes) = json::binary(json) {
            return Ok(Self::Binary(bytes.into()));
        }
        Ok(match Node::of(json)? {
            Node::Null => Self::Null,
            Node::Boolean(value) => Self::Boolean(value),
            Node::Number(text) => Self::Number(Decimal::from_json(text)?),
            Node::String(text) => Self::String(text.into()),
            Node::List(elements) if json::is_set(json) => Self::set_from_json(&elements)?,
            nested => Self::Nested { stored_bytes: measure(nested, 1)?, json: json.to_owned() },
        })
    }

    fn set_from_json(elements: &[&RawValue]) -> Result<Self, RowError> {
        let is_single = |json: &&&RawValue| !json.get().starts_with(['[', '{', 'n', 't', 'f']);
        let values = elements.iter().filter(is_single).map(|json| Self::from_json(json));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let has_one_type = values.len() == elements.len()
            && values.windows(2).all(|pair| discriminant(&pair[0]) == discriminant(&pair[1]));
        Self::set_of(values).filter(|_| has_one_type).ok_or_else(|| {
            RowCode::WrongType.because(
                "a set has strings, numbers or binary values, and at least one; correct it",
            )
        })
    }

    /// Returns the set of these elements, or `None` if there are none, because DynamoDB has no
    /// empty sets.
    pub fn set_of(mut elements: Vec<Self>) -> Option<Self> {
        elements.sort_unstable_by(|a, b| a.bytes().cmp(b.bytes()));
        elements.dedup_by(|a, b| a.bytes() == b.bytes());
        (!elements.is_empty()).then(|| Self::Set(elements.into()))
    }

    /// Returns the bytes of a binary value, or of any other value's [`text`](Self::text).
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Binary(bytes) => bytes,
            other => other.text().unwrap_or_default().as_bytes(),
        }
    }

    /// Returns the number of bytes that DynamoDB counts for this value.
    pub fn stored_bytes(&self) -> usize {
        match self {
            Self::Null | Self::Boolean(_) => 1,
            Self::Number(number) => number.stored_bytes(),
            Self::String(text) => text.len(),
            Self::Nested { stored_bytes, .. } => *stored_bytes,
            Self::Binary(bytes) => bytes.len(),
            Self::Set(elements) => elements.iter().map(Self::stored_bytes).sum(),
            Self::Map(members) => members
                .iter()
                .fold(3, |bytes, (name, value)| bytes + 1 + name.len() + value.stored_bytes()),
        }
    }

    /// Returns the value as a template writes it, or `None` unless it is a string, a number or a
    /// boolean.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            Self::Number(number) => Some(number.as_str()),
            Self::Boolean(value) => Some(if *value { "true" } else { "false" }),
            Self::Null | Self::Nested { .. } | Self::Binary(_) | Self::Set(_) | Self::Map(_) => {
                None
            }
        }
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        discriminant(self).hash(hasher);
        match self {
            Self::Nested { json, .. } => json.get().hash(hasher),
            Self::Set(elements) => elements.hash(hasher),
            Self::Map(members) => members.hash(hasher),
            other => other.bytes().hash(hasher),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Boolean(value) => value.serialize(serializer),
            Self::String(text) => text.serialize(serializer),
            // At any depth, binary is shown as base64 and a set as a list, as for a stored item.
            Self::Nested { json, .. } if json.get().contains("\\u00") => {
                let plain = json.get().replace(json::BINARY_PREFIX, "\"");
                RawValue::from_string(plain.replace(&format!("[{},", json::SET_MARK), "["))
                    .map_err(S::Error::custom)?
                    .serialize(serializer)
            }
            Self::Nested { json, .. } => json.serialize(serializer),
            Self::Binary(bytes) => BASE64_STANDARD.encode(bytes).serialize(serializer),
            Self::Set(elements) => elements.serialize(serializer),
            Self::Map(members) => {
                serializer.collect_map(members.iter().map(|(name, value)| (name, value)))
            }
            Self::Number(number) => serde_json::from_str::<&RawValue>(number.as_str())
                .map_err(S::Error::custom)?
                .serialize(serializer),
        }
    }
}

pub fn check_name(name: &str) -> Result<(), RowError> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(RowCode::InvalidName.because(format!(
        "DynamoDB takes names of 1 to {MAX_NAME_BYTES} bytes, and one has {}; rename it",
        name.len()
    )))
}

/// Checks a value against DynamoDB's limits, and returns its stored size.
fn measure(node: Node<'_>, level: usize) -> Result<usize, RowError> {
    if level > MAX_LEVELS {
        return Err(RowCode::ItemTooDeep.because(format!(
            "DynamoDB nests at most {MAX_LEVELS} levels; flatten the value or send it as a string"
        )));
    }
    let child = |json| {
        if json::is_binary(json) || json::is_set(json) {
            return Ok(measure(Node::Null, level + 1)? + Value::from_json(json)?.stored_bytes());
        }
        Ok::<_, RowError>(1 + measure(Node::of(json)?, level + 1)?)
    };
    Ok(match node {
        Node::Null | Node::Boolean(_) => 1,
        Node::Number(text) => Decimal::from_json(text)?.stored_bytes(),
        Node::String(text) => text.len(),
        Node::List(elements) => 3 + elements.into_iter().map(child).sum::<Result<usize, _>>()?,
        Node::Map(members) => members.into_iter().try_fold(3, |bytes, (name, json)| {
            check_name(&name)?;
            Ok(bytes + name.len() + child(json)?)
        })?,
    })
}
