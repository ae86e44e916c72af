//! The item that mapping produces from a record, and the short forms of its keys.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::tag::Tag;
use crate::{
    model::errors::RowError,
    schema::{KeyType, Schema},
    value::{Value, number::Decimal},
};

/// This is DynamoDB's limit on the size of an item.
pub const MAX_ITEM_BYTES: usize = 409_600;

/// A name and a value, either of which may be shared by all rows of the request.
pub type Attribute<'a> = (Cow<'a, str>, Cow<'a, Value>);

/// A row that is ready to write.
#[derive(Debug)]
pub struct Item<'a> {
    pub action: Action,
    /// These values are in the order of the dataset's keys.
    pub keys: Vec<Value>,
    pub attributes: Vec<Attribute<'a>>,
    pub tag: Tag,
    pub stored_bytes: usize,
    /// The write applies only if the stored item has the dataset's tag. It therefore leaves alone
    /// an item that the table's owner has deleted or replaced.
    pub only_if_tagged: bool,
    /// The write also applies if the stored item has exactly this tag, however high it ranks. An
    /// undo uses this to replace what the undone request has written.
    pub replaces: Option<Tag>,
}

/// The reason why a record produces no item.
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
    /// The row meets `delete_when`. Like any row, it beats an item that has no tag.
    DeleteByRow,
    /// Forebay itself deletes the item, for a snapshot or a delete recheck. An item that has no tag
    /// is left alone.
    DeleteByForebay,
}

/// An item's keys as text, in the order of the dataset's keys.
pub type KeyText = Vec<String>;

/// A hash that replaces an item's keys, or some of them, where the keys would be too long.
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

/// Three bytes that show whether a row still has the key that it was written under. A digest is
/// stored for every row, and two keys have the same digest once in 16 million times.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct KeyDigest(pub [u8; 3]);

impl KeyDigest {
    /// This is the digest of a settled row that was never compared with a stored item.
    pub const NOT_TRIED: Self = Self([0; 3]);

    /// Returns the digest of a key. The digest also depends on the `table`, and on whether the row
    /// is a delete.
    pub fn of(table: Option<&str>, action: Action, keys: &[Value]) -> Self {
        let mut checksum =
            crc32fast::Hasher::new_with_initial(u32::from(action == Action::DeleteByRow));
        for text in keys.iter().map(Value::text).chain([table]).map(Option::unwrap_or_default) {
            checksum.update(text.as_bytes());
            // This byte never occurs in UTF-8, so it can mark the end of each text.
            checksum.update(&[0xff]);
        }
        let [first, second, third, _] = checksum.finalize().to_be_bytes();
        Self([first, second, third])
    }
}

impl Item<'_> {
    pub fn new(action: Action, keys: Vec<Value>, tag: Tag) -> Self {
        Self {
            action,
            keys,
            attributes: Vec::new(),
            tag,
            stored_bytes: 0,
            only_if_tagged: false,
            replaces: None,
        }
    }

    pub fn removal(keys: Vec<Value>, rank: Tag) -> Self {
        // The item's size is unknown, so its removal is paced as one write unit.
        Self {
            stored_bytes: 1024,
            only_if_tagged: true,
            ..Self::new(Action::DeleteByForebay, keys, rank)
        }
    }

    /// Returns a value that is equal for two items exactly when they have the same key.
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
    /// Reverses [`key_text`]. Returns `None` if the texts are not a key of this dataset's table.
    pub fn keys_from(&self, texts: &[String]) -> Option<Vec<Value>> {
        if texts.len() != self.keys.len() {
            return None;
        }
        let keys = self.keys.iter().zip(texts).map(|(key, text)| match key.kind {
            KeyType::String => Some(Value::String(text.into())),
            KeyType::Number => Decimal::from_json(text).ok().map(Value::Number),
        });
        keys.collect()
    }
}
