//! A pending payload that has been read to its end once, and so is ready to be written.

use forebay_format::{
    map::{Items, NoItem, RequestContext, inspection::Conclusion},
    model::{errors::RowError, warnings::Warning},
    read::{BodySummary, Manifest, Origin},
};

use super::{pending::Pending, row_set::RowSet};
use crate::{
    ledger::{Edit, Ledger, PayloadFacts},
    runtime::Reporter,
    store::{StoreError, bucket::keys::ChunkKey, state::chunk::Chunk},
    write::{Outcome, RowWriter},
};

pub struct Payload {
    pub pending: Pending,
    pub context: RequestContext,
    /// The number of rows in the request.
    pub total: u32,
    /// The body does not show that its last record is complete.
    pub may_end_mid_row: bool,
    /// These rows of a snapshot equal their items, and need no write.
    pub unchanged: RowSet,
    /// This is set if the request is cancelled, or is older than `remember_deletes`. Every row is
    /// then rejected with it.
    pub error_for_every_row: Option<RowError>,
    /// An operator has allowed the rows however old they are.
    pub ignores_age: bool,
    pub origin: Origin,
    warnings: Vec<Warning>,
}

/// Says whether committing a request's first chunk also marks the request as an open snapshot.
#[derive(Clone, Copy, PartialEq)]
pub enum HeadKind {
    Ordinary,
    Snapshot,
}

impl Payload {
    /// Combines what the first pass has found. `head` is the request's first chunk, and once a run
    /// has committed that chunk, its total is final.
    pub async fn new(
        writer: &RowWriter<'_>,
        pending: &Pending,
        head: &Chunk,
        (manifest, summary): (&Manifest, &BodySummary),
        Conclusion { warnings, whole_body_facts, .. }: Conclusion,
    ) -> Result<Self, StoreError> {
        let context = RequestContext::new(pending.key.request.clone(), manifest, summary);
        let context = RequestContext { whole_body_facts, ..context };
        let ignores_age = manifest.overrides.ignore_age;
        let cancellation = writer.cancellation_error(&context).await?;
        let age_error = if ignores_age { None } else { writer.age_error(&context) };
        Ok(Self {
            pending: pending.clone(),
            total: if head.is_committed_without_error() { head.total } else { summary.total },
            may_end_mid_row: summary.may_end_mid_row,
            unchanged: RowSet::default(),
            error_for_every_row: cancellation.or(age_error),
            ignores_age,
            origin: manifest.origin(),
            context,
            warnings,
        })
    }

    /// Returns the items to write for a row, or the outcome that the row has without a write.
    pub fn items_to_write<'i>(
        &self,
        row: u32,
        items: Result<Items<'i>, NoItem>,
    ) -> Result<Items<'i>, Outcome> {
        let items = items?;
        if let Some(error) = &self.error_for_every_row {
            return Err(Outcome::Rejected(error.clone()));
        }
        if self.unchanged.has(row) {
            return Err(Outcome::Unchanged);
        }
        Ok(items)
    }

    /// Returns what a commit records about the payload in the chunk with this index. Only the first
    /// chunk gets what applies to the whole request.
    pub fn facts_for_chunk(&self, index: u32) -> PayloadFacts<'_> {
        let is_head = index == 0;
        PayloadFacts {
            copy_id: self.pending.key.copy_id,
            total: self.total,
            warnings: if is_head { &self.warnings } else { &[] },
            origin: is_head.then_some(&self.origin),
        }
    }

    /// Commits the request's first chunk with what the first pass has found, unless another run has
    /// done that. `head` is updated to the stored chunk.
    pub async fn commit_head(
        &self,
        reporter: &Reporter,
        ledger: &Ledger<'_>,
        head: &mut Chunk,
        kind: HeadKind,
    ) -> Result<(), StoreError> {
        let is_snapshot = kind == HeadKind::Snapshot;
        let key = ChunkKey::head(&self.context.request);
        let edit = Edit::Begin { facts: self.facts_for_chunk(0), is_snapshot };
        let committed = ledger.commit(&key, head.clone(), edit).await?;
        if committed.is_ours && self.total == 0 && !is_snapshot {
            reporter.finished(key.request.id);
        }
        *head = committed.chunk;
        ledger.delete_stale(committed.stale).await
    }
}
