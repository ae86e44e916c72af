//! What mapping makes of a record.

use sha2::{Digest, Sha256};

use super::{row::Attribute, tag::Tag};
use crate::{
    model::codes::RowError,
    schema::{KeyType, Schema},
    value::{Value, number::Decimal},
};

/// A row that is ready to write.
#[derive(Debug)]
pub struct Item<'a> {
    pub action: Action,
    /// In the order of the dataset's keys.
    pub keys: Vec<Value>,
    pub attributes: Vec<Attribute<'a>>,
    pub tag: Tag,
    pub stored_bytes: usize,
    /// It changes only an item that has the dataset's tag, and so none that the table's owner has
    /// deleted or replaced.
    pub needs_tag: bool,
}

/// Why a record gives no item.
#[derive(Debug)]
pub enum NoItem {
    Skipped,
    Rejected(RowError),
}

impl From<RowError> for NoItem {
    fn from(error: RowError) -> Self {
        Self::Rejected(error)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Upsert,
    /// A row that meets `delete_when`. Like any row, it beats an item that has no tag.
    Delete,
    /// Forebay's own delete, for a snapshot or a second look. It spares an item that has no tag.
    Remove,
}

/// An item's keys as text, in the order of the dataset's.
pub type KeyText = Vec<String>;

/// Stands for an item's keys, or a part of them, where they would be too long.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyHash(pub [u8; 16]);

impl KeyHash {
    pub fn of(keys: &[Value]) -> Self {
        let texts = keys.iter().map(|key| key.text().unwrap_or_default());
        let hasher = texts.fold(Sha256::new(), |hasher, text| {
            hasher.chain_update((text.len() as u32).to_be_bytes()).chain_update(text)
        });
        let digest = hasher.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

/// Three bytes that tell whether a row still has the key that it was written under. They are
/// stored for every row, and two keys share them once in 16 million.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct KeyDigest(pub [u8; 3]);

impl KeyDigest {
    /// This stands for a settled row that never met an item.
    pub const NOT_TRIED: Self = Self([0; 3]);

    /// The same key counts as another in another `table`, or once a delete has become an upsert.
    pub fn of(table: Option<&str>, action: Action, keys: &[Value]) -> Self {
        let mut checksum = crc32fast::Hasher::new_with_initial(u32::from(action == Action::Delete));
        for text in keys.iter().map(Value::text).chain([table]).map(Option::unwrap_or_default) {
            checksum.update(text.as_bytes());
            // No UTF-8 has this byte, so it marks the end of each text.
            checksum.update(&[0xff]);
        }
        let [first, second, third, _] = checksum.finalize().to_be_bytes();
        Self([first, second, third])
    }
}

impl Item<'_> {
    pub fn new(action: Action, keys: Vec<Value>, tag: Tag) -> Self {
        Self { action, keys, attributes: Vec::new(), tag, stored_bytes: 0, needs_tag: false }
    }

    pub fn removal(keys: Vec<Value>, rank: Tag) -> Self {
        Self { stored_bytes: 1024, needs_tag: true, ..Self::new(Action::Remove, keys, rank) }
    }

    /// Equal for two items exactly when they have the same key.
    pub fn identity(&self) -> [Option<&str>; 2] {
        [0, 1].map(|index| self.keys.get(index).and_then(Value::text))
    }

    pub fn write_units(&self) -> u32 {
        self.stored_bytes.div_ceil(1024) as u32
    }
}

pub fn key_text(keys: &[Value]) -> KeyText {
    keys.iter().map(|key| key.text().unwrap_or_default().into()).collect()
}

impl Schema {
    /// The reverse of [`key_text`]. Nothing if the text is no key of this dataset's table.
    pub fn keys_from(&self, texts: &[String]) -> Option<Vec<Value>> {
        let keys = self.keys.iter().zip(texts).map(|(key, text)| match key.kind {
            KeyType::String => Some(Value::String(text.into())),
            KeyType::Number => Decimal::from_json(text).ok().map(Value::Number),
        });
        keys.collect::<Option<Vec<_>>>().filter(|_| texts.len() == self.keys.len())
    }
}
