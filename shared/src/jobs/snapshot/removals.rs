//! Steps 8 and 9 of a snapshot, which remove the items that the snapshot lacks and then close it.

use forebay_format::{
    map::{Item, tag::Tag},
    model::{codes::Code, warnings::Warning},
};

use super::{checkpoints::CheckpointStore, job::SnapshotJob, scan::ScopeScan};
use crate::{
    payloads::{
        Interruption, Payload, TimeSlice,
        archive::{self, RemovedBy},
    },
    runtime::Work,
    store::{StoreError, bucket::keys::ChunkKey},
    write::Outcome,
};

/// This many items are removed between two checkpoints of the scope scan.
const KEYS_AT_ONCE: usize = 2000;

pub struct Removals<'a> {
    job: SnapshotJob<'a>,
    rank: Tag,
    scan: ScopeScan,
    checkpoints: CheckpointStore<'a>,
    /// This goes on the receipt when the snapshot is closed.
    warning: Option<Warning>,
}

impl<'a> Removals<'a> {
    /// Prepares the removals that a scope scan has found. The scan must have missed no writes (step
    /// 6).
    pub fn new(
        job: SnapshotJob<'a>,
        rank: Tag,
        scan: ScopeScan,
        checkpoints: CheckpointStore<'a>,
        warning: Option<Warning>,
    ) -> Self {
        Self { job, rank, scan, checkpoints, warning }
    }

    /// Stores the scope scan, so that the next time slice need not read the scope again.
    pub async fn save(&mut self) {
        self.job.task.run_or_report(self.checkpoints.save(&mut self.scan)).await;
    }

    /// Removes the absent items, and closes the snapshot. None of its rows may be waiting.
    pub async fn remove_and_close(
        mut self,
        payload: &Payload,
        time_slice: TimeSlice<'_>,
    ) -> Result<Work, Interruption> {
        let job = self.job;
        let mut end = None;
        // A new scan would not find the items that are already removed, so this scan is stored
        // before each batch to keep their count.
        while self.scan.has_absent() {
            self.checkpoints.save(&mut self.scan).await?;
            if let Some(end) = end {
                return end;
            }
            if !self.checkpoints.refill(&mut self.scan, KEYS_AT_ONCE).await? {
                return Err(Interruption::Postponed);
            }
            if self.remove_some(payload).await? == Work::Remains {
                end = Some(Ok(Work::Remains));
            } else if time_slice.must_yield() {
                end = Some(Err(Interruption::Yielded));
            }
        }

        let head = job.task.state.chunk(&ChunkKey::head(&payload.context.request)).await?;
        job.close(payload, head, self.scan.removed, self.warning, true).await?;
        self.checkpoints.clear().await?;
        Ok(Work::Done)
    }

    /// Removes one batch of absent items. A key whose removal fails stays in the scan, and keeps
    /// the snapshot open.
    async fn remove_some(&mut self, payload: &Payload) -> Result<Work, StoreError> {
        let SnapshotJob { task, writer, ledger, .. } = self.job;
        let absent = &mut self.scan.absent;
        let keys = absent.split_off(absent.len().saturating_sub(KEYS_AT_ONCE));
        let kind = task.dataset.schema.first_kind();
        let items =
            keys.iter().map(|key| Some(Item::removal(kind.key_from(key)?, self.rank.clone())));
        let items: Vec<_> = items.collect::<Option<_>>().ok_or_else(|| {
            StoreError::unreadable("Reading a scope scan", "it holds a wrong key")
        })?;
        if ledger.archive_days > 0 {
            let keys = Vec::from_iter(items.iter().map(|item| item.key.stored()));
            let snapshot = payload.context.original_request();
            archive::put_removed_keys(
                task.bucket,
                &task.dataset.name,
                snapshot,
                RemovedBy::Snapshot,
                &keys,
            )
            .await?;
        }
        let mut left = Vec::new();
        let mut removed = 0;
        let mut failure = None;
        for (key, outcome) in keys.into_iter().zip(writer.remove(items).await) {
            if !outcome.is_settled() {
                left.push(key);
            }
            match outcome {
                Outcome::Deleted => removed += 1,
                Outcome::Retrying(error) => failure = Some(error.code.as_str()),
                Outcome::Rejected(error) => failure = Some(error.code.as_str()),
                _ => {}
            }
        }

        if let Some(code) = failure {
            let problem = format_args!(
                "{} absent items could not be removed ({code}), and are tried again in each run",
                left.len()
            );
            task.reporter.problem(Some(payload.context.request.id), problem);
        }
        self.scan.removed += removed;
        task.reporter.update(|report| report.removed += removed);
        let work = Work::done_if(left.is_empty());
        // Keys are taken from the end, so the failed keys go to the front, where they hold up no
        // others in the next run.
        absent.splice(..0, left);
        Ok(work)
    }
}
