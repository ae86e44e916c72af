//! The daily run: a round tries every filed row once.
//!
//! A round leaves a marker under `pending/` before it starts and removes it when it is through.
//! If it runs out of time, is killed or finds the table down, the minute runs see the marker and
//! carry on, skipping the rows that the round has already tried.

use std::collections::BTreeSet;

use futures::FutureExt;

use super::{
    DatasetReport, Forebay, Run, RunReport,
    lease::Lease,
    refile::{Action, Walk},
    run::Deadline,
    shift::{Shift, Task, Turn, take_turns},
};
use crate::store::{
    StoreError,
    keys::{RoundKey, Shelf},
    leases::LeaseKey,
};

/// Retries go gently: these rows failed when the table was busy.
const RETRY_WRITES: usize = 8;

impl Forebay {
    /// Tries every row under `failed/` again, and deletes leftover failure objects.
    ///
    /// It fails only if the bucket cannot be listed. Other trouble is in the report.
    pub async fn retry(&self, run: &Run) -> Result<RunReport, StoreError> {
        let deadline = Deadline::after(run.time);
        let (failed, rejected) = futures::try_join!(
            self.top_level(Shelf::Failed.root(), deadline),
            self.top_level(Shelf::Rejected.root(), deadline)
        )?;
        let folders: BTreeSet<_> = failed
            .folders
            .iter()
            .chain(&rejected.folders)
            .filter(|folder| run.selection.has_dataset(folder))
            .collect();
        let tasks = folders.into_iter().map(|folder| {
            let has_failed = failed.folders.contains(folder);
            let task: Task = Box::new(move |turn| {
                self.retry_folder(folder, has_failed, run, turn).boxed_local()
            });
            (folder.clone(), task)
        });
        Ok(take_turns(deadline, tasks.collect()).await)
    }

    async fn retry_folder(
        &self,
        folder: &str,
        has_failed: bool,
        run: &Run,
        turn: Turn,
    ) -> DatasetReport {
        let mut report = DatasetReport::default();
        let Some(dataset) = self.dataset_named(folder, &mut report) else { return report };
        let shift = Shift::new(self, dataset, turn);
        let round = RoundKey { dataset: dataset.name.clone(), started: self.clock.millis() + 1 };
        let walk = Walk { action: Action::Retry, run, started: round.started };
        if run.dry_run {
            shift.attempt(shift.walk(Shelf::Failed, walk)).await;
            return shift.into_report();
        }
        if has_failed && run.selection.is_whole_datasets() {
            shift.attempt(shift.bucket().put_lines(&round.to_string(), String::new())).await;
        }
        if shift.may_write().await {
            // This run always goes ahead. The lease only tells the minute runs to stand aside.
            let key = LeaseKey::Retry(dataset.name.clone());
            let lease = shift
                .attempt(async {
                    shift
                        .state()
                        .break_lease(&key)
                        .await
                        .and(Lease::take(&shift, key.clone()).await)
                })
                .await;
            match lease.flatten() {
                Some(lease) => lease.during(shift.run_round(&round, walk)).await,
                None => shift.run_round(&round, walk).await,
            }
        }
        shift.finish_round().await
    }
}

impl Shift<'_> {
    /// Carries on a round that `retry` could not finish, unless a run is still at it.
    pub(super) async fn continue_round(self, round: RoundKey) -> DatasetReport {
        let run = Run::within(self.deadline.time_to_write());
        if !self.may_write().await {
            return self.into_report();
        }
        match self
            .attempt(Lease::take(&self, LeaseKey::Retry(round.dataset.clone())))
            .await
            .flatten()
        {
            Some(lease) => {
                lease
                    .during(self.run_round(
                        &round,
                        Walk { action: Action::Retry, run: &run, started: round.started },
                    ))
                    .await
            }
            None => return self.into_report(),
        }
        self.finish_round().await
    }

    async fn run_round(&self, round: &RoundKey, walk: Walk<'_>) {
        self.pacer.limit_window(RETRY_WRITES);
        self.attempt(self.walk(Shelf::Failed, walk)).await;
        self.attempt(self.walk(Shelf::Rejected, Walk { action: Action::Sweep, ..walk })).await;
        if !self.report.borrow().unfinished && walk.run.selection.is_whole_datasets() {
            let remove_markers =
                async {
                    let markers = self
                        .bucket()
                        .list(RoundKey::prefix(&round.dataset))
                        .top_level()
                        .await?
                        .objects
                        .into_iter();
                    self.bucket()
                        .delete(markers.map(|marker| marker.key).filter(|key| {
                            RoundKey::parse(key).is_some_and(|marker| marker <= *round)
                        }))
                        .await
                };
            self.attempt(remove_markers).await;
        }
    }

    async fn finish_round(self) -> DatasetReport {
        // Only a gauge, so it is left out when there is no time for it.
        let counted = tokio::time::timeout_at(
            self.deadline.commits,
            self.forebay.shelved(Shelf::Failed, &self.dataset.name),
        )
        .await;
        let awaiting_retry = counted.ok().and_then(Result::ok).map(|shelved| shelved.rows());
        DatasetReport { awaiting_retry, ..self.into_report() }
    }
}
