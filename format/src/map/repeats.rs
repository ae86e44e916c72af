//! Compares the rows of one request that share a key.
//!
//! A table or a snapshot has one row for each key, so all but the last are rejected if they differ
//! from it. In a list of changes the later row is meant to win, and the receipt only remarks on it.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::{HashMap, quality::FixedState};
use serde::{Deserialize, Serialize};

use super::{Checked, Mapper};
use crate::{
    model::{
        codes::{RowCode, RowError, listed},
        limits::REMEMBERED_KEYS,
        warnings::{Warning, WarningCode},
    },
    read::{Record, RecordStyle},
    value::Value,
};

/// The last valid row of each key that may have several, by the [`key_hash`].
pub type LastRows = HashMap<u64, Seen>;

/// A row's position, its line, and a hash of its content.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Seen(u32, u32, u32);

pub fn key_hash(keys: &[Value]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    keys.iter().for_each(|key| key.text().hash(&mut hasher));
    hasher.finish()
}

impl<'a> Mapper<'a> {
    /// Gives `None` for a row that is skipped or rejected, and so replaces no other.
    pub fn as_seen(self, row: u32, record: &'a Record) -> Option<Seen> {
        let checked = self.check(row, record).ok()?;
        Some(Seen(row, record.line.unwrap_or_default(), self.content(&checked)))
    }

    /// Gives the error of a row that a later one would replace with other values.
    pub(super) fn replaced(self, row: u32, checked: &Checked<'_>) -> Option<RowError> {
        let last_rows = self.context.other_rows.last_rows.as_ref().filter(|all| !all.is_empty())?;
        let Seen(last_row, line, content) = *last_rows.get(&key_hash(&checked.item.keys))?;
        if last_row <= row || content == self.content(checked) {
            return None;
        }
        let message = format!(
            "the row on line {line} has the same key ({}) and other values, and only that one is \
             stored; if they are different things, give each its own key",
            keys_of(checked)
        );
        let hint = "add the column that tells them apart to the key and replay, or set a `version`";
        Some(RowCode::RepeatedKey.because(message).hint(hint))
    }

    /// A hash of what the row has brought itself. Constants and a header's names can be far longer
    /// than the row, and are the same in every one.
    fn content(self, checked: &Checked<'_>) -> u32 {
        let mut hasher = FixedState::default().build_hasher();
        for (index, slot) in checked.slots.iter().enumerate() {
            if !self.constants.has_field(index) {
                slot.typed().map(|typed| &typed.value).hash(&mut hasher);
            }
        }
        let has_own_names = self.context.format.record_style() == RecordStyle::Json;
        for (name, value) in &checked.item.attributes {
            (has_own_names.then_some(name), value).hash(&mut hasher);
        }
        hasher.finish() as u32
    }
}

fn keys_of(checked: &Checked<'_>) -> String {
    listed(checked.item.keys.iter().map(|key| key.text().unwrap_or_default()))
}

/// The latest rows of a list of changes, by a hash of their key and version. The older half is
/// forgotten whenever the newer one is full, which bounds the memory at about 3 MB.
#[derive(Debug, Default)]
pub struct RecentRows {
    newer: HashMap<u64, Seen>,
    older: HashMap<u64, Seen>,
}

impl RecentRows {
    pub(super) fn compare(
        &mut self,
        mapper: Mapper<'_>,
        (row, line): (u32, Option<u32>),
        checked: &Checked<'_>,
    ) -> Option<Warning> {
        let key = FixedState::default().hash_one((checked.item.identity(), &checked.version));
        let ours = Seen(row, line.unwrap_or_default(), mapper.content(checked));
        if self.newer.len() == REMEMBERED_KEYS {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        let Seen(_, first_line, content) =
            *self.newer.entry(key).or_insert_with(|| *self.older.get(&key).unwrap_or(&ours));
        (content != ours.2).then(|| {
            WarningCode::RepeatedKey.because(format!(
                "an earlier row, on line {first_line}, has the same key ({}) and other values, and \
                 the last of them wins; if they are different things, give each its own key",
                keys_of(checked)
            ))
        })
    }
}
