//! The entries in which a patched item keeps the ranks of its attributes.
//!
//! An entry is a tag, a space, and the hashes of the names that the tag's row has named. No tag holds a
//! space or a line break. `docs/internals/patches.md` says where the entries are stored.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use super::{item::Item, tag::Tag};
use crate::schema::ItemSchema;

/// In an entry, this stands for every name.
const ALL_NAMES: &str = "*";

const HASH_LENGTH: usize = 8;
const ID_LENGTH: usize = 12;

/// Eight characters that stand for an attribute's name. Two of an item's thousand names have the same
/// hash once in 500 million times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameHash([u8; HASH_LENGTH]);

impl NameHash {
    pub fn of(name: &str) -> Self {
        let mut characters = [0; HASH_LENGTH];
        // This cannot fail, because six bytes take exactly eight characters.
        let _ = BASE64_URL_SAFE_NO_PAD.encode_slice(&Sha256::digest(name)[..6], &mut characters);
        Self(characters)
    }
}

/// The set of names that one row has.
#[derive(Debug)]
pub struct NameSet {
    /// This is the same for every row with these names, so each of them replaces the last one's entry.
    pub id: String,
    hashes: String,
}

impl NameSet {
    pub fn of(item: &Item<'_>) -> Self {
        let mut hashes = Vec::from_iter(item.ranked_names().map(NameHash::of));
        hashes.sort_unstable();
        let hashes = joined(&hashes);
        Self { id: hex::encode(&Sha256::digest(&hashes)[..ID_LENGTH / 2]), hashes }
    }

    pub fn entry(&self, tag: &Tag) -> String {
        [tag.as_str(), " ", &self.hashes].concat()
    }
}

fn joined(hashes: &[NameHash]) -> String {
    hashes.iter().flat_map(|hash| hash.0).map(char::from).collect()
}

/// Returns the entry for some names, or with `None` for all.
pub fn entry(tag: &Tag, names: Option<&[NameHash]>) -> String {
    format!("{} {}", tag.as_str(), names.map_or(ALL_NAMES.into(), joined))
}

/// Reverses [`entry`]. Returns `None` if the text is not an entry.
pub fn parse(entry: &str) -> Option<(Tag, Option<Vec<NameHash>>)> {
    let (tag, names) = entry.split_once(' ')?;
    let hashes = names.as_bytes().chunks(HASH_LENGTH).filter_map(|hash| hash.try_into().ok());
    Some((Tag::stored(tag), (names != ALL_NAMES).then(|| hashes.map(NameHash).collect())))
}

/// Returns the bytes that ranks add to an item that has only this row's attributes.
pub(super) fn stored_bytes(kind: &ItemSchema, tag: &Tag, names: usize) -> usize {
    2 * (kind.tag_attribute.len() + 1 + ID_LENGTH) + tag.as_str().len() + 1 + names * HASH_LENGTH
}

impl ItemSchema {
    /// Returns the name of the attribute that holds the entry with this id.
    pub fn entry_attribute(&self, id: &str) -> String {
        [&self.tag_attribute, ":", id].concat()
    }

    /// Returns the name of the attribute that holds the set of the entries' ids.
    pub fn entry_ids_attribute(&self) -> String {
        self.entry_attribute("")
    }

    /// Returns whether an attribute is this dataset's tag, one of its entries, or the set of their ids.
    pub fn holds_ranks(&self, attribute: &str) -> bool {
        let rest = attribute.strip_prefix(&self.tag_attribute);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
    }
}
