//! Steps 8 and 9: removes the items that a snapshot lacks, and closes it.

use forebay_format::{
    map::{Item, tag::Tag},
    model::{codes::Code, warnings::Warning},
};

use super::{checkpoints::CheckpointStore, job::SnapshotJob, scan::ScopeScan};
use crate::{
    payloads::{Interruption, Payload, SliceEnd, TimeSlice},
    runtime::Work,
    store::{StoreError, bucket::keys::ChunkKey},
    write::Outcome,
};

/// Between two saves of the survey.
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
    /// The survey must be exact.
    pub fn new(
        job: SnapshotJob<'a>,
        rank: Tag,
        scan: ScopeScan,
        checkpoints: CheckpointStore<'a>,
        warning: Option<Warning>,
    ) -> Self {
        Self { job, rank, scan, checkpoints, warning }
    }

    /// Spares the next turn the reading.
    pub async fn save(&mut self) {
        self.job.task.attempt(self.checkpoints.save(&mut self.scan)).await;
    }

    /// For a snapshot none of whose rows is waiting. Nothing if it is closed now.
    pub async fn carry_out(
        mut self,
        payload: &Payload,
        time_slice: TimeSlice<'_>,
    ) -> Result<Option<SliceEnd>, Interruption> {
        let (job, mut end) = (self.job, None);
        // A new survey would not find what is gone already, so the count rests on this one.
        while self.scan.has_absent() {
            self.checkpoints.save(&mut self.scan).await?;
            if end.is_some() {
                return Ok(end);
            }
            if !self.checkpoints.refill(&mut self.scan, KEYS_AT_ONCE).await? {
                return Err(Interruption::Postponed);
            }
            if self.remove_some(payload).await? == Work::Remains {
                end = Some(SliceEnd::Ended(Work::Remains));
            } else if time_slice.must_yield() {
                end = Some(SliceEnd::Yielded);
            }
        }
        let head = job.task.state.chunk(&ChunkKey::head(&payload.context.request)).await?;
        job.close(payload, head, self.scan.removed, self.warning, true).await?;
        self.checkpoints.clear().await?;
        Ok(None)
    }

    /// A key whose removal fails stays in the survey, and keeps the snapshot open.
    async fn remove_some(&mut self, payload: &Payload) -> Result<Work, StoreError> {
        let (job, absent) = (self.job, &mut self.scan.absent);
        let keys = absent.split_off(absent.len().saturating_sub(KEYS_AT_ONCE));
        let items = keys.iter().map(|key| {
            Some(Item::removal(job.task.dataset.schema.keys_from(key)?, self.rank.clone()))
        });
        let items = items
            .collect::<Option<_>>()
            .ok_or_else(|| StoreError::unreadable("Reading a survey", "it holds a wrong key"))?;
        let (mut left, mut removed, mut failure) = (Vec::new(), 0, None);
        for (key, outcome) in keys.into_iter().zip(job.writer.remove(items).await) {
            removed += u64::from(outcome == Outcome::Deleted);
            left.extend((!outcome.is_settled()).then_some(key));
            match outcome {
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
            job.task.reporter.problem(Some(payload.context.request.id), problem);
        }
        self.scan.removed += removed;
        job.task.reporter.update(|report| report.removed += removed);
        let work = Work::done_if(left.is_empty());
        // In front, so that they hold up no others in the next run.
        absent.splice(..0, left);
        Ok(work)
    }
}
