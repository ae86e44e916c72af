//! Hashes by which a row and a stored item are compared without holding both.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::{map::Item, value::number::Decimal};

use crate::store::attributes::attribute;

/// A hasher with a random key, so that no sender can make two values collide. Two values collide by
/// chance once in 2^64.
#[derive(Default)]
pub struct Fingerprints(RandomState);

/// The fingerprints of the values that a request's rows share, by attribute name. Such a value can
/// be far larger than a row, and is the same for every row that borrows it, so it is hashed once.
#[derive(Default)]
pub struct SharedValues(HashMap<String, u64>);

impl Fingerprints {
    pub fn of_key<'a>(&self, texts: impl Iterator<Item = &'a str>) -> u64 {
        texts.fold(0, |hash, text| self.0.hash_one((hash, text)))
    }

    pub fn of_item(&self, item: &Item<'_>, shared: &mut SharedValues) -> u64 {
        let hashes = item.attributes.iter().map(|(name, value)| {
            let hash = || self.of_member(name, &attribute(value));
            match value {
                Cow::Borrowed(_) => *shared.0.entry(name.to_string()).or_insert_with(hash),
                Cow::Owned(_) => hash(),
            }
        });
        hashes.fold(0, u64::wrapping_add)
    }

    /// Returns the sum of the members' hashes, because the order of members has no meaning.
    pub(super) fn of_members<'a>(
        &self,
        members: impl Iterator<Item = (&'a String, &'a AttributeValue)>,
    ) -> u64 {
        members.map(|(name, value)| self.of_member(name, value)).fold(0, u64::wrapping_add)
    }

    fn of_member(&self, name: &str, value: &AttributeValue) -> u64 {
        self.0.hash_one((name, self.of_value(value)))
    }

    fn of_value(&self, value: &AttributeValue) -> u64 {
        let hasher = &self.0;
        let content = match value {
            AttributeValue::S(text) => hasher.hash_one(text),
            // DynamoDB may return a number in a different format from the one that was sent.
            AttributeValue::N(text) => hasher
                .hash_one(Decimal::from_json(text).as_ref().map_or(text.as_str(), Decimal::as_str)),
            AttributeValue::Bool(value) => u64::from(*value),
            AttributeValue::L(list) => {
                list.iter().fold(0, |hash, value| hasher.hash_one((hash, self.of_value(value))))
            }
            AttributeValue::M(map) => self.of_members(map.iter()),
            // No row has a set or a binary value, so the type alone tells such a value from a
            // row's.
            _ => 0,
        };
        hasher.hash_one((std::mem::discriminant(value), content))
    }
}
