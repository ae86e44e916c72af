//! What an undo has learned about the request's keys from the stored payloads. No I/O happens here.
//!
//! It keeps where each key's best rows are, and not their values, so its size depends only on the
//! number of keys.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use forebay_format::{
    map::{
        StoredKey,
        rank_entry::NameHash,
        tag::{RowDigest, Tag},
    },
    model::ids::RequestId,
};

use crate::{
    payloads::archive::Archived,
    store::{
        PreviousItem,
        state::{control_flags::ControlFlags, scopes::ScopeId},
    },
};

pub struct History {
    /// The request that is being undone, which the code calls the target.
    pub target: RequestId,
    pub flags: ControlFlags,
    pub keys: BTreeMap<StoredKey, KeyHistory>,
    /// The scopes of the keys. This is empty if the dataset takes no snapshots.
    pub scopes: BTreeMap<ScopeId, ScopeHistory>,
    /// The payloads that hold the kept rows and the snapshots.
    pub payloads: HashMap<RequestId, Archived>,
    /// A later pass would learn nothing more from the target.
    pub is_target_final: bool,
    /// A later pass would learn nothing more from the other requests in the objects with these keys.
    pub final_objects: HashSet<String>,
    pub rows_under_other_keys: u64,
}

/// The rows of one key.
#[derive(Default)]
pub struct KeyHistory {
    /// The highest kept row.
    pub best: Option<KeptRow>,
    /// The highest kept row that was not superseded.
    pub best_applied: Option<KeptRow>,
    /// In a patched item, this has the highest kept row that has named each attribute.
    pub by_name: BTreeMap<NameHash, Arc<KeptRow>>,
    /// In a patched item, this is the highest kept delete.
    pub best_delete: Option<Tag>,
    /// One of the rows, kept or not, has found none of the dataset's attributes under the key.
    pub has_found_no_item: bool,
    /// The rows of the target, and of the requests that were undone before it.
    pub undone: Vec<UndoneRow>,
    /// The digests of all other rows that were found, whatever their states.
    pub seen: Vec<RowDigest>,
    /// These snapshots have the key only in a row that is not settled, so they leave its item alone.
    pub spared_by: Vec<RequestId>,
    /// A snapshot that is being applied has yet to write its row for this key.
    pub awaits_a_snapshot: bool,
    /// The key's item was removed on behalf of an undone request.
    pub was_removed: bool,
}

/// A settled row of a request that is neither undone nor cancelled.
#[derive(Debug, Clone, PartialEq)]
pub struct KeptRow {
    pub tag: Tag,
    pub request: RequestId,
    pub row: u32,
    pub is_delete: bool,
    pub children: usize,
    pub effect: RowEffect,
}

/// What a settled row did to the table.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RowEffect {
    Applied,
    /// The row equalled the item, which has therefore kept an older tag.
    Unchanged,
    Superseded,
}

pub struct UndoneRow {
    pub digest: RowDigest,
    /// This is `None` if the current settings reject the row.
    pub tag: Option<Tag>,
    pub is_delete: bool,
    /// These are the attributes that a patch has named.
    pub names: Vec<NameHash>,
    pub is_of_the_target: bool,
    /// This is `None` if the row is not settled.
    pub effect: Option<RowEffect>,
    pub previous: PreviousItem,
}

#[derive(Default)]
pub struct ScopeHistory {
    /// The snapshots that are neither undone nor cancelled.
    pub snapshots: BTreeMap<RequestId, KeptSnapshot>,
    /// The target's rank, if it is a snapshot of this scope.
    pub target_rank: Option<Tag>,
    /// An undone snapshot has removed items without listing them, as release 0.2.0 did.
    pub has_unlisted_removals: bool,
}

pub struct KeptSnapshot {
    pub rank: Tag,
    pub progress: SnapshotProgress,
}

/// How far a snapshot has got.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SnapshotProgress {
    /// It has passed the removal guard, so the keys that it lacks have no items.
    Applied,
    Open,
    /// It shows no sign that the removal guard has judged it, because a higher snapshot came first.
    Overtaken,
    /// It was applied as an ordinary request.
    Incomplete,
}

impl History {
    pub fn new(target: RequestId) -> Self {
        Self {
            target,
            flags: ControlFlags::default(),
            keys: BTreeMap::new(),
            scopes: BTreeMap::new(),
            payloads: HashMap::new(),
            is_target_final: false,
            final_objects: HashSet::new(),
            rows_under_other_keys: 0,
        }
    }

    /// Takes the current flags, and forgets what the next pass will find again if it still holds.
    pub fn begin_pass(&mut self, mut flags: ControlFlags) {
        // A dry run has not stored the mark.
        flags.undone.insert(self.target);
        if flags.cancelled != self.flags.cancelled || flags.undone != self.flags.undone {
            *self = Self { flags, ..Self::new(self.target) };
        }
        for key in self.keys.values_mut() {
            key.awaits_a_snapshot = false;
        }
    }

    /// Returns whether the target has no key and no scope.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.scopes.is_empty()
    }

    /// Keeps the place of a payload, so that it can be read again.
    pub fn remember(&mut self, payload: &Archived) {
        let id = payload.request.id;
        if self.payloads.get(&id).is_none_or(|known| known.key != payload.key) {
            self.payloads.insert(id, payload.clone().without_payload());
        }
    }

    pub fn is_undone(&self, tag: &Tag) -> bool {
        tag.parts().is_some_and(|parts| self.flags.undone.contains(&parts.origin))
    }

    /// Returns the history of a key that the target has a row for, or that is in its scope.
    pub fn key_if_affected(
        &mut self,
        key: StoredKey,
        scope: Option<ScopeId>,
    ) -> Option<&mut KeyHistory> {
        let scope = scope.and_then(|scope| self.scopes.get(&scope));
        if scope.is_some_and(|scope| scope.target_rank.is_some()) {
            return Some(self.keys.entry(key).or_default());
        }
        self.keys.get_mut(&key)
    }
}

impl KeyHistory {
    pub fn add_kept(&mut self, row: KeptRow) {
        let is_best = |best: &Option<KeptRow>| best.as_ref().is_none_or(|best| best.tag <= row.tag);
        if row.effect != RowEffect::Superseded && is_best(&self.best_applied) {
            self.best_applied = Some(row.clone());
        }
        if is_best(&self.best) {
            self.best = Some(row);
        }
    }

    /// Notes a kept row of a patched item for each attribute that it names.
    pub fn add_patch(&mut self, row: &KeptRow, names: &[NameHash]) {
        if row.is_delete {
            self.best_delete = self.best_delete.take().max(Some(row.tag.clone()));
        }
        let row = Arc::new(row.clone());
        for name in names {
            if self.by_name.get(name).is_none_or(|best| best.tag <= row.tag) {
                self.by_name.insert(*name, row.clone());
            }
        }
    }

    pub fn add_undone(&mut self, row: UndoneRow) {
        self.undone.retain(|other| other.digest != row.digest);
        self.undone.push(row);
    }

    pub fn undone_row(&self, digest: RowDigest) -> Option<&UndoneRow> {
        self.undone.iter().find(|row| row.digest == digest)
    }

    /// Returns what an undone row has replaced. If that was another undone row, this returns what
    /// that row had replaced, and so on.
    pub fn before_undone_rows(&self, row: &UndoneRow) -> PreviousItem {
        self.first_undone_row(row).map_or(PreviousItem::Unknown, |first| first.previous)
    }

    /// Returns the first of the undone rows that have replaced each other, up to `row`.
    pub fn first_undone_row<'r>(&'r self, mut row: &'r UndoneRow) -> Option<&'r UndoneRow> {
        // Replays can make two rows replace each other, so the number of steps is limited.
        for _ in 0..self.undone.len() {
            let PreviousItem::OfRow(digest) = row.previous else { return Some(row) };
            let Some(earlier) = self.undone_row(digest) else { return Some(row) };
            row = earlier;
        }
        None
    }
}
