//! Steps 2 and 3 of a snapshot, which index the payload and compare the scope's items with it.

use std::time::Duration;

use forebay_format::map::Mapper;
use tokio::time::Instant;

use super::{
    Index, IndexBuilder, SnapshotTarget, checkpoints::CheckpointStore, job::SnapshotJob,
    scan::ScopeScan,
};
use crate::{
    payloads::{Interruption, Pass, Payload, finish},
    store::ErrorClass,
};

/// The scan stores a checkpoint this often, which bounds the reading that a kill loses.
const SAVE_EVERY: Duration = Duration::from_secs(20);

/// Starts a pass over the payload.
pub type Reread<'a, 'f> = &'f (dyn Fn() -> Result<Pass<'a>, Interruption> + Sync);

pub struct ScopeScanner<'a, 's> {
    job: SnapshotJob<'a>,
    payload: &'s Payload,
    target: &'s SnapshotTarget,
    reread: Reread<'a, 's>,
    /// The index is built when it is first needed, and is never stored.
    index: Option<Index>,
}

impl<'a, 's> ScopeScanner<'a, 's> {
    pub fn new(
        job: SnapshotJob<'a>,
        payload: &'s Payload,
        target: &'s SnapshotTarget,
        reread: Reread<'a, 's>,
    ) -> Self {
        Self { job, payload, target, reread, index: None }
    }

    /// Reads the rest of the scope. If the scan is interrupted, it first stores a checkpoint.
    pub async fn scan_to_end(
        &mut self,
        scan: &mut ScopeScan,
        checkpoints: &mut CheckpointStore<'_>,
    ) -> Result<(), Interruption> {
        if scan.is_complete {
            return Ok(());
        }
        let SnapshotJob { task, writer, .. } = self.job;
        let began = Instant::now();
        // Yielding to another dataset discards the index, so the task does not yield until it has
        // scanned for twice as long as building the index took.
        let mut yield_deferral = Some(task.control.defer_yield());
        let index = match self.index.take() {
            Some(index) => index,
            None => self.build_index().await?,
        };
        let index = &*self.index.insert(index);
        let may_yield_at = Instant::now() + began.elapsed() * 2;
        let mut saved_at = Instant::now();

        let table = task.first_table();
        while !scan.is_complete {
            let read = table.read_scope(
                self.target.partition.as_ref(),
                scan.after.as_ref(),
                &index.fingerprints,
            );
            let stop = match task.control.until_writing_ends(read).await {
                Some(Ok(page)) => {
                    scan.add_page(page, index, &self.target.rank);
                    checkpoints.spill(scan).await?;
                    None
                }
                Some(Err(error)) if error.class == ErrorClass::Configuration => {
                    writer.report_unusable_table(&error);
                    Some(Interruption::Postponed)
                }
                Some(Err(error)) => Some(error.into()),
                None => Some(Interruption::GoneOrOutOfTime),
            };
            if scan.after.is_some() && (stop.is_some() || saved_at.elapsed() >= SAVE_EVERY) {
                checkpoints.save(scan).await?;
                saved_at = Instant::now();
            }
            if Instant::now() >= may_yield_at {
                drop(yield_deferral.take());
            }
            if let Some(interruption) = stop {
                return Err(interruption);
            }
        }
        Ok(())
    }

    async fn build_index(&self) -> Result<Index, Interruption> {
        let mut pass = (self.reread)()?;
        let mut indexing = IndexBuilder::of(self.payload.total, self.payload.may_end_mid_row);
        while pass.records.row < self.payload.total {
            let Some((row, record)) = pass.records.next().await? else {
                return Err(finish::reread_mismatch_error("it has fewer rows now").into());
            };
            let mapper = Mapper::new(&self.job.task.dataset.schema, &self.payload.context);
            indexing.add(mapper, row, &record);
        }
        Ok(indexing.finish())
    }
}
