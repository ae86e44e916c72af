//! Steps 2 and 3 of a snapshot, which index the payload and compare the scope's items with it.

use std::time::Duration;

use forebay_format::map::Mapper;
use tokio::{sync::Semaphore, time::Instant};

use super::{
    Index, IndexBuilder, SnapshotTarget, checkpoints::CheckpointStore, job::SnapshotJob,
    scan::ScopeScan,
};
use crate::{
    payloads::{Interruption, LargeBody, Payload, Segment},
    store::ErrorClass,
};

/// The scan stores a checkpoint this often, which bounds the reading that a kill loses.
const SAVE_EVERY: Duration = Duration::from_secs(20);

/// Where the snapshot's rows are read from.
#[derive(Clone, Copy)]
pub struct Rows<'a, 's> {
    pub body: &'s LargeBody<'a>,
    pub segments: &'s [Segment],
    pub read_ahead: &'a Semaphore,
}

pub struct ScopeScanner<'a, 's> {
    job: SnapshotJob<'a>,
    payload: &'s Payload,
    target: &'s SnapshotTarget,
    rows: Rows<'a, 's>,
    /// The index is built when it is first needed, and is never stored.
    index: Option<Index>,
}

impl<'a, 's> ScopeScanner<'a, 's> {
    pub fn new(
        job: SnapshotJob<'a>,
        payload: &'s Payload,
        target: &'s SnapshotTarget,
        rows: Rows<'a, 's>,
    ) -> Self {
        Self { job, payload, target, rows, index: None }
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
        let indexing = task.control.defer_yield();
        let index = match self.index.take() {
            Some(index) => index,
            None => self.build_index().await?,
        };
        let index = &*self.index.insert(index);
        task.control.defer_yield_for(began.elapsed() * 2);
        drop(indexing);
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

            if let Some(interruption) = stop {
                return Err(interruption);
            }
        }
        Ok(())
    }

    async fn build_index(&self) -> Result<Index, Interruption> {
        let Rows { body, segments, read_ahead } = self.rows;
        let mut indexing = IndexBuilder::of(self.payload.total, self.payload.may_end_mid_row);
        let mapper = Mapper::new(&self.job.task.dataset.schema, &self.payload.context);
        body.for_each(segments, read_ahead, &mut |row, record| indexing.add(mapper, row, record))
            .await?;
        Ok(indexing.finish())
    }
}
