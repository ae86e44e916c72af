//! The parameters of a scan over set-aside objects, and the state that it keeps for each chunk.

use forebay_format::model::ids::RequestId;

use crate::{
    ledger::{Ledger, Stale},
    runtime::{DatasetTask, RunOptions, Work},
    store::{bucket::keys::SetAsideKey, state::chunk::Chunk},
    write::RowWriter,
};

#[derive(Clone, Copy, PartialEq)]
pub enum ScanAction {
    Retry,
    /// An early retry does not count towards `max_retry_runs`.
    EarlyRetry,
    Redrive,
    Discard,
    /// The scan deletes rejected rows that a newer replay also has. Unlike discarded rows, they are
    /// tried again.
    DropCopies,
    /// The scan only deletes stale objects.
    CleanUp,
}

impl ScanAction {
    pub fn is_retry(self) -> bool {
        matches!(self, Self::Retry | Self::EarlyRetry)
    }

    pub fn deletes(self) -> bool {
        matches!(self, Self::Discard | Self::DropCopies)
    }
}

#[derive(Clone, Copy)]
pub struct SetAsideScan<'a> {
    pub task: &'a DatasetTask<'a>,
    pub writer: &'a RowWriter<'a>,
    pub ledger: &'a Ledger<'a>,
    pub options: &'a RunOptions,
    pub action: ScanAction,
    /// The scan skips rows that were tried at this epoch millisecond or later, so that it never
    /// meets its own work again.
    pub started: i64,
}

impl<'a> SetAsideScan<'a> {
    /// Returns a scan of every row that has been tried up to now.
    pub fn new(
        writer: &'a RowWriter<'a>,
        ledger: &'a Ledger<'a>,
        options: &'a RunOptions,
        action: ScanAction,
    ) -> Self {
        let task = writer.task;
        Self { task, writer, ledger, options, action, started: task.clock.millis() + 1 }
    }

    /// Records an object that an operator's repair has worked on, so that the repair can be held to
    /// its preview.
    pub fn note_touched(self, key: &SetAsideKey) {
        if !self.action.is_retry() {
            self.task.reporter.touched(key);
        }
    }
}

/// The state of one chunk while the scan visits its objects.
pub struct ChunkVisit {
    /// The chunk as it was last read or committed.
    pub chunk: Chunk,
    pub stale: Stale,
    pub work: Work,
    /// The chunk's request, once a commit of this scan has changed the chunk.
    pub changed: Option<RequestId>,
    /// The revisions that this scan's commits have made.
    pub own_revisions: Vec<u64>,
}
