//! Hashes by which a row and a stored item are compared without holding both.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::{map::Item, schema::ItemSchema, value::number::Decimal};

use crate::store::attributes::attribute;

/// A hasher with a random key, so that no sender can make two values collide. Two values collide by
/// chance once in 2^64.
#[derive(Default)]
pub struct Fingerprints(RandomState);

/// The fingerprints of the values that a request's rows share, by attribute name. Such a value can
/// be far larger than a row, and is the same for every row that borrows it, so it is hashed once.
#[derive(Default)]
pub struct SharedValues(HashMap<String, u64>);

fn in_any_order(hashes: impl Iterator<Item = u64>) -> u64 {
    hashes.fold(0, u64::wrapping_add)
}

fn set_once(kind: &ItemSchema) -> Vec<&str> {
    kind.fields.iter().filter(|field| field.once).map(|field| field.name.as_str()).collect()
}

impl Fingerprints {
    pub fn of_key<'a>(&self, texts: impl Iterator<Item = &'a str>) -> u64 {
        texts.fold(0, |hash, text| self.0.hash_one((hash, text)))
    }

    pub fn of_item(&self, item: &Item<'_>, shared: &mut SharedValues) -> u64 {
        let once = set_once(item.key.kind);
        let hashes = item.attributes.iter().map(|(name, value)| {
            let hash = || self.of_attribute(name, &attribute(value), &once);
            match value {
                Cow::Borrowed(_) => *shared.0.entry(name.to_string()).or_insert_with(hash),
                Cow::Owned(_) => hash(),
            }
        });
        in_any_order(hashes)
    }

    pub(super) fn of_stored<'a>(
        &self,
        kind: &ItemSchema,
        attributes: impl Iterator<Item = (&'a String, &'a AttributeValue)>,
    ) -> u64 {
        let once = set_once(kind);
        in_any_order(attributes.map(|(name, value)| self.of_attribute(name, value, &once)))
    }

    /// A write never changes an attribute that is set once, so only its presence counts.
    fn of_attribute(&self, name: &str, value: &AttributeValue, once: &[&str]) -> u64 {
        self.0.hash_one((name, (!once.contains(&name)).then(|| self.of_value(value))))
    }

    /// DynamoDB may return a number in a different format from the one that was sent.
    fn of_number(&self, text: &str) -> u64 {
        self.0.hash_one(Decimal::from_json(text).as_ref().map_or(text, Decimal::as_str))
    }

    fn of_value(&self, value: &AttributeValue) -> u64 {
        let hasher = &self.0;
        let content = match value {
            AttributeValue::S(text) => hasher.hash_one(text),
            AttributeValue::N(text) => self.of_number(text),
            AttributeValue::B(bytes) => hasher.hash_one(bytes.as_ref()),
            AttributeValue::Ss(set) => in_any_order(set.iter().map(|text| hasher.hash_one(text))),
            AttributeValue::Ns(set) => in_any_order(set.iter().map(|text| self.of_number(text))),
            AttributeValue::Bs(set) => {
                in_any_order(set.iter().map(|bytes| hasher.hash_one(bytes.as_ref())))
            }
            AttributeValue::Bool(value) => u64::from(*value),
            AttributeValue::L(list) => {
                list.iter().fold(0, |hash, value| hasher.hash_one((hash, self.of_value(value))))
            }
            AttributeValue::M(map) => {
                in_any_order(map.iter().map(|(name, value)| self.of_attribute(name, value, &[])))
            }
            _ => 0,
        };
        hasher.hash_one((std::mem::discriminant(value), content))
    }
}
