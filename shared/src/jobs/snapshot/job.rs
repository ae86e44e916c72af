//! The parts that a snapshot's steps use, and its last step.

use forebay_format::{model::warnings::Warning, settings::Settings};

use crate::{
    ledger::{Edit, Ledger},
    payloads::Payload,
    runtime::DatasetTask,
    store::{StoreError, bucket::keys::ChunkKey, state::chunk::Chunk},
    write::RowWriter,
};

#[derive(Clone, Copy)]
pub struct SnapshotJob<'a> {
    pub task: &'a DatasetTask<'a>,
    pub writer: &'a RowWriter<'a>,
    pub ledger: &'a Ledger<'a>,
    pub settings: &'a Settings,
}

impl SnapshotJob<'_> {
    /// Performs step 9, which records on the receipt that the snapshot removes nothing more.
    /// Returns the request's first chunk after the commit.
    pub(super) async fn close(
        self,
        payload: &Payload,
        head: Chunk,
        removed: u64,
        warning: Option<Warning>,
        is_last_step: bool,
    ) -> Result<Chunk, StoreError> {
        let allowed = self.task.dataset.schema.allowed_checks(&[]);
        let warning = warning.as_ref().filter(|warning| allowed.receipt_shows(warning));
        let key = ChunkKey::head(&payload.context.request);
        let committed =
            self.ledger.commit(&key, head, Edit::CloseSnapshot { removed, warning }).await?;
        if committed.is_ours && is_last_step {
            self.task.reporter.finished(key.request.id);
        }
        Ok(committed.chunk)
    }
}
