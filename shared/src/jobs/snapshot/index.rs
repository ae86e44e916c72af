//! A snapshot's rows by key, at 24 bytes each however large they are. No I/O.

use std::cmp::Reverse;

use forebay_format::{
    map::{Action, Mapper, NoItem, tag::Tag},
    model::codes::RowCode,
    read::Record,
    value::Value,
};

use super::{comparison::Comparison, counts::RowEvidence, unreadable_key};
use crate::store::table::{Fingerprints, SharedValues, StoredItem};

pub struct Indexing {
    index: Index,
    shared: SharedValues,
}

pub struct Index {
    pub fingerprints: Fingerprints,
    pub evidence: RowEvidence,
    /// By key, and one for each.
    entries: Vec<IndexEntry>,
}

struct IndexEntry {
    key: u64,
    content: u64,
    row: u32,
    /// Nothing if the row will not be written, which leaves its item as it is.
    action: Option<Action>,
    is_repeated: bool,
}

impl Indexing {
    pub fn of(rows: u32, has_open_end: bool) -> Self {
        let index = Index {
            fingerprints: Fingerprints::default(),
            evidence: RowEvidence { has_open_end, ..RowEvidence::default() },
            entries: Vec::with_capacity(rows as usize),
        };
        Self { index, shared: SharedValues::default() }
    }

    /// Rows must come in order.
    pub fn add<'a>(&mut self, mapper: Mapper<'a>, row: u32, record: &'a Record) {
        let Index { fingerprints, evidence, entries } = &mut self.index;
        let (keys, content, action) = match mapper.map(row, record) {
            Ok(item) => {
                evidence.has_valid_row = true;
                evidence.rejected_end = None;
                let content = fingerprints.of_item(&item, &mut self.shared);
                (item.keys, content, Some(item.action))
            }
            Err(reason) => {
                let mut is_no_record = false;
                match reason {
                    NoItem::Skipped => is_no_record = mapper.is_skipped_for_a_value(record),
                    NoItem::Rejected(error) if error.code == RowCode::PossibleFooter => {
                        is_no_record = true;
                    }
                    NoItem::Rejected(error) => {
                        let rejected = (record.line.unwrap_or_default(), error);
                        if evidence.first_failed_check.is_none() && rejected.1.check().is_some() {
                            evidence.first_failed_check = Some(rejected.clone());
                        }
                        evidence.rejected_end = Some(rejected);
                    }
                }
                match mapper.keys_of(record) {
                    Ok(keys) => (keys, 0, None),
                    Err(_) if is_no_record => return,
                    Err(error) => {
                        let warning = || unreadable_key(row, record.line, &error);
                        evidence.unreadable_key.get_or_insert_with(warning);
                        return;
                    }
                }
            }
        };
        let key = fingerprints.of_key(keys.iter().filter_map(Value::text));
        entries.push(IndexEntry { key, content, row, action, is_repeated: false });
    }

    /// Keeps each key's winner: the last of its rows that will be written.
    pub fn finish(mut self) -> Index {
        let entries = &mut self.index.entries;
        entries
            .sort_unstable_by_key(|entry| (entry.key, entry.action.is_none(), Reverse(entry.row)));
        entries.dedup_by(|loser, winner| {
            winner.is_repeated |= loser.key == winner.key;
            loser.key == winner.key
        });
        let keys = entries.iter().filter(|entry| entry.action != Some(Action::Delete));
        self.index.evidence.keys = keys.count() as u64;
        self.index
    }
}

impl Index {
    /// `rank` is the snapshot's.
    pub fn compare(&self, item: &StoredItem, rank: &Tag) -> Comparison {
        let key = self.fingerprints.of_key(item.key.iter().map(String::as_str));
        let Ok(at) = self.entries.binary_search_by_key(&key, |entry| entry.key) else {
            return if item.tag < *rank { Comparison::Absent } else { Comparison::Kept(None) };
        };
        let IndexEntry { content, row, action, is_repeated, .. } = self.entries[at];
        let is_beaten = item.tag < *rank || item.tag.shares_rank(rank);
        match action {
            _ if !is_beaten && !item.tag.shares_origin(rank) => Comparison::Kept(Some(row)),
            None => Comparison::Kept(Some(row)),
            Some(Action::Delete | Action::Remove) => Comparison::Deleted,
            Some(Action::Upsert) if content != item.content => Comparison::Changed(row),
            Some(Action::Upsert) if is_repeated || !is_beaten => Comparison::Rewritten(row),
            Some(Action::Upsert) => Comparison::Unchanged(row),
        }
    }

    /// Each key's row, if that is an upsert.
    pub fn upserts(&self) -> impl Iterator<Item = u32> {
        self.entries
            .iter()
            .filter(|entry| entry.action == Some(Action::Upsert))
            .map(|entry| entry.row)
    }
}
