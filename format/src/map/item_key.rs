//! The key of one item, its short forms, and how the keys of parents and children follow from each
//! other.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::key;
use crate::{
    model::{codes::RowCode, errors::RowError},
    schema::{ChildKind, ItemSchema, KeyType, Schema},
    value::{Value, number::Decimal},
};

#[derive(Debug, Clone)]
pub struct ItemKey<'a> {
    pub kind: &'a ItemSchema,
    /// These values are in the order of the kind's keys.
    pub values: Vec<Value>,
}

/// An item's keys as text, in the order of its table's keys.
pub type KeyText = Vec<String>;

/// A key as a list in the bucket holds it. It names no kind, so it survives the renaming of one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredKey {
    InTheDatasetsTable(KeyText),
    InAnotherTable { table: String, key: KeyText },
}

/// A hash that replaces an item's keys, or some of them, where the keys would be too long.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyHash(pub [u8; 16]);

/// Three bytes that show whether a row still has the key that it was written under. A digest is
/// stored for every row, and two keys have the same digest once in 16 million times.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct KeyDigest(pub [u8; 3]);

impl KeyDigest {
    /// This is the digest of a settled row that was never compared with a stored item.
    pub const NOT_TRIED: Self = Self([0; 3]);
}

impl KeyHash {
    pub fn of(keys: &[Value]) -> Self {
        Self::of_parts(keys.iter().map(Value::bytes))
    }

    fn of_parts<'p>(parts: impl Iterator<Item = &'p [u8]>) -> Self {
        let hasher = parts.fold(Sha256::new(), |hasher, part| {
            hasher.chain_update((part.len() as u32).to_be_bytes()).chain_update(part)
        });
        let digest = hasher.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

pub fn key_text(keys: &[Value]) -> KeyText {
    keys.iter().map(|key| key.text().unwrap_or_default().into()).collect()
}

impl<'a> ItemKey<'a> {
    pub fn text(&self) -> KeyText {
        key_text(&self.values)
    }

    /// Returns a value that is equal for two keys of a dataset exactly when they name the same item.
    pub fn identity(&self) -> (usize, [Option<&str>; 2]) {
        (self.kind.index, [0, 1].map(|index| self.values.get(index).and_then(Value::text)))
    }

    pub fn stored(&self) -> StoredKey {
        match own_table(self.kind) {
            Some(table) => StoredKey::InAnotherTable { table: table.into(), key: self.text() },
            None => StoredKey::InTheDatasetsTable(self.text()),
        }
    }

    /// Returns a hash that differs for any two items of the dataset, even in different tables.
    pub fn hash(&self) -> KeyHash {
        // No key is empty, so the empty part keeps a table's name from being taken for a key.
        let table = own_table(self.kind).into_iter().flat_map(|table| [&[], table.as_bytes()]);
        KeyHash::of_parts(self.values.iter().map(Value::bytes).chain(table))
    }

    /// Returns the key's digest, which also depends on the table, and on whether the row is a delete.
    pub fn digest(&self, is_delete: bool) -> KeyDigest {
        let mut checksum = crc32fast::Hasher::new_with_initial(u32::from(is_delete));
        let table = self.kind.table.as_deref().unwrap_or_default();
        for part in self.values.iter().map(Value::bytes).chain([table.as_bytes()]) {
            checksum.update(part);
            // This byte never occurs in UTF-8, so it can mark the end of each text.
            checksum.update(&[0xff]);
        }
        let [first, second, third, _] = checksum.finalize().to_be_bytes();
        KeyDigest([first, second, third])
    }

    /// Returns the text with which the sort keys of this item's children of one kind start. Fails if
    /// the children of another parent could start with it too.
    pub fn children_prefix(&self, child: &ChildKind) -> Result<String, RowError> {
        let values = self.field_values().ok_or_else(|| {
            RowCode::WrongParent.because("the key does not fit its template; change its values")
        })?;
        let mut prefix = child.prefix.prefix.clone();
        for (position, (input, _)) in child.prefix.parts.iter().enumerate() {
            key::push_key_part(&mut prefix, &child.schema.keys[1], position, values[*input])?;
        }
        if prefix.len() >= key::MAX_BYTES[1] {
            return Err(RowCode::KeyTooLong.because(format!(
                "the children's sort keys would have over {} bytes; shorten the key",
                key::MAX_BYTES[1]
            )));
        }
        Ok(prefix)
    }

    /// Returns the key of this item's parent, or `None` if the item is not a child.
    pub fn parent(&self, schema: &'a Schema) -> Option<Self> {
        let (kind, child) = schema.kinds.iter().find_map(|kind| {
            Some((kind, kind.children.iter().find(|child| child.schema.index == self.kind.index)?))
        })?;
        let values = self.field_values()?;
        let mut sort_key = child.parent_sort_key.prefix.clone();
        for (input, following) in &child.parent_sort_key.parts {
            sort_key.extend([values[*input], following]);
        }
        Some(Self { kind, values: vec![self.values[0].clone(), Value::String(sort_key.into())] })
    }

    /// Returns the values of the fields in the keys, or `None` if the kind cannot have built them.
    fn field_values(&self) -> Option<Vec<&str>> {
        let mut all = Vec::new();
        for (key, value) in self.kind.keys.iter().zip(&self.values) {
            let values = key.template.values_in(value.text()?)?;
            if key.reserved.iter().any(|(position, reserved)| values[*position].contains(*reserved))
            {
                return None;
            }
            all.extend(values);
        }
        Some(all)
    }
}

fn own_table(kind: &ItemSchema) -> Option<&str> {
    kind.table.as_deref().filter(|_| kind.has_own_table)
}

impl ItemSchema {
    /// Reverses [`ItemKey::text`]. Returns `None` if the texts are not a key of this kind's table.
    pub fn key_from(&self, texts: &[String]) -> Option<ItemKey<'_>> {
        if texts.len() != self.keys.len() {
            return None;
        }
        let values = self.keys.iter().zip(texts).map(|(key, text)| match key.kind {
            KeyType::String => Some(Value::String(text.into())),
            KeyType::Number => Decimal::from_json(text).ok().map(Value::Number),
        });
        Some(ItemKey { kind: self, values: values.collect::<Option<_>>()? })
    }
}

impl Schema {
    /// Reverses [`ItemKey::stored`]. Returns `None` if no kind has such keys any more.
    pub fn key_from(&self, stored: &StoredKey) -> Option<ItemKey<'_>> {
        let (table, texts) = match stored {
            StoredKey::InTheDatasetsTable(texts) => (None, texts),
            StoredKey::InAnotherTable { table, key } => (Some(table.as_str()), key),
        };
        let in_table = Vec::from_iter(self.all_kinds().filter(|kind| own_table(kind) == table));
        match in_table.as_slice() {
            // The only kind in a table also owns the keys that an earlier template has built.
            [only] => only.key_from(texts),
            several => (several.iter().filter_map(|kind| kind.key_from(texts)))
                .find(|key| key.field_values().is_some()),
        }
    }
}
