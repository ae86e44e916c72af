//! The minute run: every dataset with pending payloads gets a shift, side by side.

use std::{collections::BTreeMap, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, timeout};

use super::{
    DatasetReport, Forebay, Run, RunReport,
    backlog::{Backlog, COUNTED, Pending},
    drain::Scope,
    lease::Lease,
    run::Deadline,
    shift::{Shift, Task, Turn, take_turns},
    suspects::{LineUp, Place, Suspects},
};
use crate::store::{
    Class, StoreError,
    keys::{PENDING, RoundKey},
    leases::LeaseKey,
};

const TURN_POLL: Duration = Duration::from_millis(500);

impl Forebay {
    /// Writes what is pending, and continues any retry round that is unfinished.
    ///
    /// It fails only if the bucket cannot be listed. Other trouble is in the report.
    pub async fn process(&self, run: &Run) -> Result<RunReport, StoreError> {
        let deadline = Deadline::after(run.time);
        let top = self.top_level(PENDING, deadline).await?;
        let folders: Vec<_> =
            top.folders.into_iter().filter(|folder| run.selection.has_dataset(folder)).collect();
        let rounds = top.objects.iter().filter_map(|object| RoundKey::parse(&object.key));
        let rounds = rounds.filter(|round| {
            run.selection.has_dataset(round.dataset.as_str())
                && run.selection.is_whole_datasets()
                && !run.dry_run
        });
        // Of a dataset's rounds, the latest covers the others.
        let rounds: BTreeMap<_, _> = rounds.map(|round| (round.dataset.clone(), round)).collect();

        let line_up = &LineUp::new(folders.len());
        let payloads = folders.into_iter().map(|folder| {
            let name = folder.clone();
            let task: Task = Box::new(move |turn| {
                async move { self.process_folder(&folder, run, turn, line_up.place()).await }
                    .boxed_local()
            });
            (name, task)
        });
        let rounds = rounds.into_values().filter_map(|round| {
            let dataset = self.settings.datasets.get(&round.dataset)?;
            let task: Task = Box::new(move |turn| {
                Shift::new(self, dataset, turn).continue_round(round).boxed_local()
            });
            Some((dataset.name.to_string(), task))
        });
        Ok(take_turns(deadline, payloads.chain(rounds).collect()).await)
    }

    /// Like [`process`](Self::process), but waits its turn where another run holds a dataset.
    pub async fn process_waiting(&self, run: &Run) -> Result<RunReport, StoreError> {
        let (began, mut all) = (Instant::now(), RunReport::default());
        loop {
            let time = run.time.saturating_sub(began.elapsed());
            let report = self.process(&Run { time, ..run.clone() }).await?;
            let is_last =
                time < TURN_POLL * 2 || !report.datasets.values().any(|dataset| dataset.busy);
            let own = report.datasets.into_iter().filter(|(_, dataset)| is_last || !dataset.busy);
            own.for_each(|(name, dataset)| all.add(&name, dataset));
            if is_last {
                return Ok(all);
            }
            tokio::time::sleep(TURN_POLL).await;
        }
    }

    pub(super) async fn top_level(
        &self,
        prefix: &str,
        deadline: Deadline,
    ) -> Result<crate::store::bucket::Page, StoreError> {
        let listed =
            tokio::time::timeout_at(deadline.end, self.stores.bucket().list(prefix).top_level())
                .await;
        listed.map_err(|cause| {
            StoreError::new(Class::Transient, "ListObjectsV2", "the run's time was up", cause)
        })?
    }

    async fn process_folder(
        &self,
        folder: &str,
        run: &Run,
        turn: Turn,
        place: Place<'_>,
    ) -> DatasetReport {
        let mut report = DatasetReport::default();
        let limit = if run.dry_run { u64::MAX } else { COUNTED };
        // Counting may take only a little of the time, and the work goes ahead without it.
        let backlog = match timeout(
            turn.deadline.time_to_write() / 4,
            self.backlog(folder, &run.selection, limit),
        )
        .await
        {
            Ok(Ok(backlog)) => backlog,
            Ok(Err(error)) => {
                report.problem(folder, None, error);
                Backlog::default()
            }
            Err(_) => Backlog::default(),
        };
        (report.backlog, report.oldest_pending_seconds) =
            (backlog.requests, backlog.oldest_seconds);
        if backlog.strangers > 0 {
            report.problem(folder, None, format_args!("{} objects under pending/ are not Forebay's, and are left alone; move them away", backlog.strangers));
        }
        let Some(dataset) = self.dataset_named(folder, &mut report) else { return report };
        if run.dry_run {
            return DatasetReport { requests: backlog.requests, ..report };
        }
        let shift = Shift::new(self, dataset, turn);
        shift.report.replace(report);
        if shift.may_write().await {
            match shift.attempt(Lease::take(&shift, LeaseKey::Process(dataset.name.clone()))).await
            {
                Some(Some(lease)) => lease.during(shift.lead(&lease, run, &backlog, place)).await,
                Some(None) => shift.report.borrow_mut().busy = true,
                None => {}
            }
        }
        shift.into_report()
    }

    /// The dataset that a folder belongs to. If it has left the settings, the report says so.
    pub(super) fn dataset_named(
        &self,
        folder: &str,
        report: &mut DatasetReport,
    ) -> Option<&crate::config::Dataset> {
        let dataset = folder.parse().ok().and_then(|name| self.settings.datasets.get(&name));
        if dataset.is_none() {
            report.problem(folder, None, "the dataset is not in the settings, so its objects are kept; put it back to have them written");
        }
        dataset
    }

    /// Ends the leases of runs that are known to be dead, as when `forebay dev` starts again.
    #[doc(hidden)]
    pub async fn break_leases(&self) -> Result<(), StoreError> {
        for name in self.settings.dataset_names() {
            self.stores.state().break_lease(&LeaseKey::Process(name.clone())).await?;
            self.stores.state().break_lease(&LeaseKey::Retry(name.clone())).await?;
        }
        Ok(())
    }
}

impl Shift<'_> {
    async fn lead(&self, lease: &Lease<'_>, run: &Run, backlog: &Backlog, place: Place<'_>) {
        let note = |result: Result<(), StoreError>| {
            result.unwrap_or_else(|error| self.problem(None, error))
        };
        let mut suspects = Suspects::inherit(lease, self.forebay.clock.millis());
        let suspected = suspects.keys();
        let ordinary = Scope {
            selection: &run.selection,
            filter: &|pending: &Pending| !suspected.contains(&pending.key),
        };
        if suspects.is_calm() && run.selection.is_whole_datasets() {
            note(self.scale_out(backlog).await);
        }
        note(suspects.investigate(self, lease, ordinary).await);
        if suspected.is_empty() {
            return self.drain(ordinary).await;
        }
        // A suspect may end the run, so all others go first, for up to half of the time.
        let half = self.deadline.time_to_write() / 2;
        let others = async {
            self.drain(ordinary).await;
            place.wait_for_the_others().await;
        };
        let _ = timeout(half, others).await;
        note(suspects.try_again(self, lease, &place).await);
        let suspected = suspects.keys();
        self.drain(Scope {
            selection: &run.selection,
            filter: &|pending| !suspected.contains(&pending.key),
        })
        .await;
    }
}
