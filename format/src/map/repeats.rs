//! Compares the rows of one request that share a key.
//!
//! A table or a snapshot should have one row for each key, so an earlier row is rejected if it
//! differs from the last row with its key. In a list of changes, the later row is meant to win, so
//! the receipt only has a warning.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::quality::FixedState;

use super::{
    mapper::{CheckedItem, ItemMapper},
    seen_rows::{SeenRow, key_hash},
};
use crate::{
    model::{
        codes::RowCode,
        errors::RowError,
        quoting::listed,
        warnings::{Warning, WarningCode},
    },
    read::RecordStyle,
};

impl ItemMapper<'_> {
    /// Returns a failed check if a later row would replace this row with other values.
    pub(super) fn replacement_check(self, row: u32, checked: &CheckedItem<'_>) -> Option<RowError> {
        let last_rows =
            self.context.whole_body_facts.last_rows.as_ref().filter(|all| !all.is_empty())?;
        let SeenRow(last_row, line, content) = *last_rows.get(&key_hash(&checked.item.key))?;
        if last_row <= row || content == self.content(checked) {
            return None;
        }
        let message = format!(
            "the row on {} has the same key ({}) and other values, and only that one is stored; if \
             they are different things, give each its own key",
            self.context.whole_body_facts.place(last_row, line),
            keys_of(checked)
        );
        let hint = "add the column that tells them apart to the key and replay, or set a `version`";
        Some(RowCode::RepeatedKey.because(message).hint(hint))
    }

    /// Remembers a row of a list of changes, and returns a warning if a recent row had the same key
    /// and version but other values.
    pub(super) fn repeated_key_warning(
        self,
        row: u32,
        line: Option<u32>,
        checked: &CheckedItem<'_>,
    ) -> Option<Warning> {
        let hash = FixedState::default().hash_one((checked.item.key.identity(), &checked.version));
        let content = self.content(checked);
        let seen = SeenRow(row, line.unwrap_or_default(), content);
        let SeenRow(first_row, first_line, first_content) =
            self.context.cache.recent_rows.lock().first_or_insert(hash, seen);
        if first_content == content {
            return None;
        }
        Some(WarningCode::RepeatedKey.because(format!(
            "another row, on {}, has the same key ({}) and other values, and the last of them wins; \
             if they are different things, give each its own key",
            self.context.whole_body_facts.place(first_row, first_line),
            keys_of(checked)
        )))
    }

    /// Returns a hash of the values that come from the row itself. It leaves out constants and
    /// column names, which are the same in every row and can be far longer than the row.
    pub(super) fn content(self, checked: &CheckedItem<'_>) -> u32 {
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
        for child in &checked.item.children {
            (&child.key.values, &child.attributes).hash(&mut hasher);
        }
        hasher.finish() as u32
    }
}

fn keys_of(checked: &CheckedItem<'_>) -> String {
    listed(checked.item.key.values.iter().map(|key| key.text().unwrap_or_default()))
}
