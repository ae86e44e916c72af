//! What is remembered of a request's rows, so that the rows that share a key can be compared.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::FixedState};
use serde::{Deserialize, Serialize};

use super::item_key::ItemKey;
use crate::model::limits::REMEMBERED_KEYS;

/// The last valid row of each key that may have several rows, indexed by [`key_hash`].
pub type LastRows = HashMap<u64, SeenRow>;

/// A row's position, its line, and a hash of its content. Checkpoints store it as a JSON array.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SeenRow(pub(super) u32, pub(super) u32, pub(super) u32);

pub fn key_hash(key: &ItemKey<'_>) -> u64 {
    FixedState::default().hash_one(key.identity())
}

/// The latest rows of a list of changes, indexed by a hash of their key and version. The older half
/// is forgotten whenever the newer half is full, which limits the memory to about 3 MB.
#[derive(Debug, Default)]
pub struct RecentRows {
    newer: HashMap<u64, SeenRow>,
    older: HashMap<u64, SeenRow>,
}

impl RecentRows {
    /// Returns the first row that is still remembered under `hash`. If there is no such row, this
    /// remembers `row` and returns it.
    pub fn first_or_insert(&mut self, hash: u64, row: SeenRow) -> SeenRow {
        if self.newer.len() == REMEMBERED_KEYS {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        *self.newer.entry(hash).or_insert_with(|| *self.older.get(&hash).unwrap_or(&row))
    }
}
