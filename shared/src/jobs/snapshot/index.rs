//! An index of a snapshot's rows by key, which takes 24 bytes for each row however large the row
//! is.

use std::cmp::Reverse;

use forebay_format::{
    map::{Action, Mapper, NoItem, tag::Tag},
    model::{codes::RowCode, quoting::quoted_path},
    read::Record,
    value::Value,
};

use super::{comparison::Comparison, counts::RowEvidence, target::unreadable_key};
use crate::store::table::{Fingerprints, SharedValues, StoredItem};

/// Builds an [`Index`] from a snapshot's rows.
pub struct IndexBuilder {
    index: Index,
    shared: SharedValues,
}

pub struct Index {
    pub fingerprints: Fingerprints,
    pub evidence: RowEvidence,
    /// There is one entry for each key, and the entries are sorted by the keys' hashes.
    entries: Vec<IndexEntry>,
}

struct IndexEntry {
    key: u64,
    content: u64,
    row: u32,
    /// This is `None` if the row will not be written, which leaves its item as it is.
    action: Option<Action>,
    /// This is true if the snapshot has other rows with the same key.
    is_repeated: bool,
}

impl IndexBuilder {
    pub fn of(rows: u32, may_end_mid_row: bool) -> Self {
        let index = Index {
            fingerprints: Fingerprints::default(),
            evidence: RowEvidence { may_end_mid_row, ..RowEvidence::default() },
            entries: Vec::with_capacity(rows as usize),
        };
        Self { index, shared: SharedValues::default() }
    }

    /// Adds a row. Rows must be added in order.
    pub fn add<'a>(&mut self, mapper: Mapper<'a>, row: u32, record: &'a Record) {
        let Index { fingerprints, evidence, entries } = &mut self.index;
        let (key, content, action) = match mapper.map(row, record) {
            // A dataset that takes snapshots has one kind, so each row has one item.
            Ok(mut items) => {
                let item = items.swap_remove(0);
                evidence.has_valid_row = true;
                evidence.rejected_end = None;
                let content = fingerprints.of_item(&item, &mut self.shared);
                (item.key, content, Some(item.action))
            }
            Err(reason) => {
                let mut is_footer_or_skipped = false;
                match reason {
                    NoItem::Skipped => is_footer_or_skipped = mapper.is_skipped_for_a_value(record),
                    NoItem::Rejected(error) if error.code == RowCode::PossibleFooter => {
                        is_footer_or_skipped = true;
                    }
                    NoItem::Rejected(mut error) => {
                        let line = record.line.unwrap_or_default();
                        if let Some(part) = &record.part {
                            error.message = format!("in {}, {}", quoted_path(part), error.message);
                        }

                        if evidence.first_failed_check.is_none() && error.failed_check().is_some() {
                            evidence.first_failed_check = Some((line, error.clone()));
                        }
                        evidence.rejected_end = Some((line, error));
                    }
                }
                match mapper.keys_of(record) {
                    Ok(mut keys) => (keys.swap_remove(0), 0, None),
                    Err(_) if is_footer_or_skipped => return,
                    Err(error) => {
                        let warning = || unreadable_key(row, record, &error);
                        evidence.unreadable_key.get_or_insert_with(warning);
                        return;
                    }
                }
            }
        };
        let key = fingerprints.of_key(key.values.iter().filter_map(Value::text));
        entries.push(IndexEntry { key, content, row, action, is_repeated: false });
    }

    /// Returns the index, which keeps only each key's winner: the last of its rows that will be
    /// written.
    pub fn finish(mut self) -> Index {
        let entries = &mut self.index.entries;
        entries
            .sort_unstable_by_key(|entry| (entry.key, entry.action.is_none(), Reverse(entry.row)));
        entries.dedup_by(|loser, winner| {
            let has_same_key = loser.key == winner.key;
            if has_same_key {
                winner.is_repeated = true;
            }
            has_same_key
        });
        let keys = entries.iter().filter(|entry| entry.action != Some(Action::DeleteByRow));
        self.index.evidence.keys = keys.count() as u64;
        self.index
    }
}

impl Index {
    /// Compares a stored item with the snapshot's row for its key. `rank` is the snapshot's rank.
    pub fn compare(&self, item: &StoredItem, rank: &Tag) -> Comparison {
        let key = self.fingerprints.of_key(item.key.iter().map(String::as_str));
        let Ok(at) = self.entries.binary_search_by_key(&key, |entry| entry.key) else {
            return if item.tag < *rank { Comparison::Absent } else { Comparison::Kept(None) };
        };
        let IndexEntry { content, row, action, is_repeated, .. } = self.entries[at];
        let snapshot_outranks_item = item.tag < *rank || item.tag.shares_version_and_origin(rank);
        if !snapshot_outranks_item && !item.tag.shares_origin(rank) {
            return Comparison::Kept(Some(row));
        }
        match action {
            None => Comparison::Kept(Some(row)),
            Some(Action::DeleteByRow | Action::DeleteByForebay) => Comparison::Deleted,
            Some(Action::Upsert) if content != item.content => Comparison::Changed(row),
            Some(Action::Upsert) if is_repeated || !snapshot_outranks_item => {
                Comparison::Rewritten(row)
            }
            Some(Action::Upsert) => Comparison::Unchanged(row),
        }
    }

    /// Returns the position of each key's winning row, if that row is an upsert.
    pub fn upserts(&self) -> impl Iterator<Item = u32> {
        self.entries
            .iter()
            .filter(|entry| entry.action == Some(Action::Upsert))
            .map(|entry| entry.row)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;
    use crate::jobs::snapshot::fixtures::{context, dataset, id, stored};

    /// Indexes the rows as request 2. Also returns the fingerprint of the last valid row.
    fn index_of(rows: &[serde_json::Value]) -> (Index, u64) {
        let dataset = dataset();
        let context = context(&dataset, "default", 2);
        let mut indexing = IndexBuilder::of(rows.len() as u32, false);
        for (row, json) in (0..).zip(rows) {
            let record = Record::json(Some(row + 1), to_raw_value(json).unwrap());
            indexing.add(Mapper::new(&dataset.schema, &context), row, &record);
        }
        let last_valid = indexing.index.entries.iter().rfind(|entry| entry.action.is_some());
        let content = last_valid.unwrap().content;
        (indexing.finish(), content)
    }

    fn compare(index: &Index, key: &str, request: u8, content: u64) -> Comparison {
        let rank = Tag::of_snapshot(&Default::default(), id(2), None);
        index.compare(&StoredItem { content, ..stored(key, request, 0) }, &rank)
    }

    #[test]
    fn an_older_item_is_unchanged_changed_deleted_or_absent_and_a_newer_item_is_kept() {
        let (index, content) =
            index_of(&[json!({"id": "b", "op": "d"}), json!({"id": "a", "price": 1})]);
        assert_eq!(compare(&index, "a", 1, content), Comparison::Unchanged(1));
        assert_eq!(compare(&index, "a", 1, !content), Comparison::Changed(1));
        assert_eq!(compare(&index, "b", 1, 0), Comparison::Deleted);
        assert_eq!(compare(&index, "c", 1, 0), Comparison::Absent);
        assert_eq!(compare(&index, "a", 3, !content), Comparison::Kept(Some(1)));
        assert_eq!(compare(&index, "c", 3, 0), Comparison::Kept(None));
        assert_eq!(index.evidence.keys, 1);
    }

    #[test]
    fn the_last_valid_row_of_a_repeated_key_wins_and_is_always_written() {
        let prices = [json!(1), json!(2), json!("x")];
        let (index, content) = index_of(&prices.map(|price| json!({"id": "a", "price": price})));
        assert_eq!(compare(&index, "a", 1, content), Comparison::Rewritten(1));
        assert_eq!(Vec::from_iter(index.upserts()), [1]);
        assert_eq!(index.evidence.rejected_end.map(|(line, _)| line), Some(3));
    }

    #[test]
    fn a_rejected_row_keeps_its_item_and_a_row_without_a_key_is_reported() {
        let (index, _) =
            index_of(&[json!({"id": "a"}), json!({"price": 1}), json!({"id": "b", "price": 1})]);
        assert_eq!(compare(&index, "a", 1, 0), Comparison::Kept(Some(0)));
        assert_eq!(index.evidence.unreadable_key.map(|warning| warning.row), Some(1));
        assert_eq!(index.evidence.rejected_end, None);
    }
}
