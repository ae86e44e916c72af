//! What an undo has done, or in a dry run would do.

use std::collections::BTreeSet;

use forebay_format::{
    map::{ItemKey, KeyHash},
    model::ids::{DatasetName, RequestId},
};
use serde::Serialize;

use crate::{
    query::{BeforeAndAfter, KeyJson},
    runtime::RunReport,
};

/// What an undo has done, or in a dry run would do.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undo {
    pub dataset: DatasetName,
    /// The number of items that get the values of another row.
    pub restored: u64,
    /// The number of items that are deleted, because they would not exist without the request.
    pub deleted: u64,
    /// The number of tombstones that are cleared or replaced.
    pub tombstones: u64,
    /// This is true if a snapshot's watermark is moved.
    pub watermark: bool,
    /// The snapshots that the request had overtaken, and that are replayed. The removal guard has
    /// never judged them, so it may hold them.
    pub replayed_snapshots: Vec<RequestId>,
    /// The first few items that change.
    pub examples: Vec<BeforeAndAfter>,
    /// The keys whose earlier state is unknown. Their values stay, and any row can replace them.
    pub uncertain: Vec<UncertainKey>,
    /// The number of rows that were written under other keys than the current settings give them.
    /// Their items stay.
    pub rows_under_other_keys: u64,
    /// The number of changes that are left for another run of the undo.
    pub left: u64,
    /// The request was unfinished in the last five minutes, so a write that had timed out could
    /// still take effect.
    pub may_be_written_late: bool,
    /// An earlier undo has already marked the request as undone.
    pub was_undone: bool,
    /// The request has rejected rows or a rejected payload, which stay until they are discarded.
    pub has_rejected_data: bool,
    pub problems: Vec<String>,
    /// The names of the changes that a dry run has found, to which its confirmation is limited.
    #[serde(skip)]
    pub(crate) previewed: BTreeSet<String>,
    /// The patched items that are counted already. Each can take several writes, and several passes.
    #[serde(skip)]
    patched: BTreeSet<KeyHash>,
}

/// A key that an undo leaves, because it cannot tell what the key had before.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UncertainKey {
    pub key: KeyJson,
    pub has_item: bool,
    pub reason: Uncertainty,
}

/// The reason why a key's earlier state is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Uncertainty {
    /// Forebay never had the values of the item that the request has replaced.
    #[strum(to_string = "another writer had made the earlier item")]
    AnotherWriter,
    /// The earlier row has expired or is erased, or no longer fits the settings.
    #[strum(
        to_string = "the earlier row is not in the archive, is cancelled, or no longer fits the settings"
    )]
    NotArchived,
    /// No reply has shown what the write replaced, and the archive has no earlier item.
    #[strum(to_string = "it is unknown whether the request created the item")]
    NotRecorded,
    /// The request has replaced an item although an earlier row outranks it.
    #[strum(to_string = "the key's rank had been reset")]
    WasReset,
}

impl Undo {
    pub(super) fn new(dataset: DatasetName) -> Self {
        Self {
            dataset,
            restored: 0,
            deleted: 0,
            tombstones: 0,
            watermark: false,
            replayed_snapshots: Vec::new(),
            examples: Vec::new(),
            uncertain: Vec::new(),
            rows_under_other_keys: 0,
            left: 0,
            may_be_written_late: false,
            was_undone: false,
            has_rejected_data: false,
            problems: Vec::new(),
            previewed: BTreeSet::new(),
            patched: BTreeSet::new(),
        }
    }

    /// Returns whether every key has, or would have, the state that it had without the request.
    pub fn is_complete(&self) -> bool {
        self.uncertain.is_empty()
            && self.rows_under_other_keys + self.left == 0
            && self.problems.is_empty()
    }

    pub(super) fn count_patched(&mut self, key: &ItemKey<'_>, is_deleted: bool, is_changed: bool) {
        if is_changed && self.patched.insert(key.hash()) {
            *if is_deleted { &mut self.deleted } else { &mut self.restored } += 1;
        }
    }

    pub(super) fn add_problems_of(&mut self, report: RunReport) {
        for dataset in report.datasets.into_values() {
            if dataset.unfinished {
                self.problems.push("some of its unwritten rows are not rejected yet".into());
            }
            self.problems.extend(dataset.problems);
        }
    }
}
