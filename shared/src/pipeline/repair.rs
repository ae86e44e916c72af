//! An operator's repairs: redrive, discard, replay and pause.

use futures::{FutureExt, StreamExt, stream};

use super::{
    Forebay, Run, RunReport,
    refile::{Action, Walk},
    run::Deadline,
    shift::{JOB_CALLS, Shift, Task, take_turns},
};
use crate::{
    DatasetName, RequestId, RowCounts,
    ids::RequestRef,
    store::{
        StoreError,
        keys::{PayloadKey, Shelf, archive_prefix},
    },
};

impl Forebay {
    /// Maps rejected rows again with the current settings, writes them and updates their
    /// receipts. A payload that could not be read goes back to `pending/`.
    pub async fn redrive(&self, run: &Run) -> RunReport {
        let walk = Walk { action: Action::Redrive, run, started: self.clock.millis() + 1 };
        self.for_each_dataset(run, &async |shift: &Shift<'_>| match run.dry_run
            || shift.may_write().await
        {
            true => shift.walk(Shelf::Rejected, walk).await,
            false => Ok(()),
        })
        .await
    }

    /// Deletes rejected rows and unreadable payloads for good. Receipts go on counting them.
    pub async fn discard(&self, run: &Run) -> RunReport {
        let walk = Walk { action: Action::Discard, run, started: self.clock.millis() + 1 };
        self.for_each_dataset(run, &async |shift: &Shift<'_>| {
            shift.walk(Shelf::Rejected, walk).await
        })
        .await
    }

    /// Puts archived payloads back under `pending/`, each as a new request whose rows keep their
    /// original rank.
    pub async fn replay(&self, run: &Run) -> RunReport {
        self.for_each_dataset(run, &async |shift: &Shift<'_>| shift.replay(run).await).await
    }

    /// Holds or releases a dataset's writes. Requests are accepted either way, and a run that is
    /// under way stops within about ten seconds.
    pub async fn set_paused(&self, dataset: &DatasetName, paused: bool) -> Result<(), StoreError> {
        self.stores.state().set_paused(dataset, paused).await
    }

    async fn for_each_dataset(
        &self,
        run: &Run,
        work: &impl AsyncFn(&Shift<'_>) -> Result<(), StoreError>,
    ) -> RunReport {
        let selected = self
            .settings
            .datasets
            .values()
            .filter(|dataset| run.selection.has_dataset(dataset.name.as_str()));
        let tasks = selected.map(|dataset| {
            let task: Task = Box::new(move |turn| {
                async move {
                    let shift = Shift::new(self, dataset, turn);
                    shift.attempt(work(&shift)).await;
                    shift.into_report()
                }
                .boxed_local()
            });
            (dataset.name.to_string(), task)
        });
        take_turns(Deadline::after(run.time), tasks.collect()).await
    }
}

impl Shift<'_> {
    async fn replay(&self, run: &Run) -> Result<(), StoreError> {
        let mut listing =
            self.bucket().list(archive_prefix(&self.dataset.name)).after(run.selection.first_id());
        while let Some(page) = listing.next_page().await? {
            let archived = page
                .objects
                .iter()
                .filter_map(|object| Some((PayloadKey::parse(&object.key)?, object.size)));
            let selected: Vec<_> =
                archived.filter(|(key, _)| run.selection.has_request(key.request.id)).collect();
            if run.dry_run {
                self.report.borrow_mut().requests += selected.len() as u64;
            } else {
                let replay = async |(key, size): (PayloadKey, u64)| {
                    self.replay_one(&key, size)
                        .await
                        .unwrap_or_else(|error| self.problem(Some(key.request.id), error));
                };
                stream::iter(selected).for_each_concurrent(JOB_CALLS, &replay).await;
            }
            if run.selection.request.is_some() {
                break;
            }
        }
        Ok(())
    }

    async fn replay_one(&self, original: &PayloadKey, size: u64) -> Result<(), StoreError> {
        let Some(mut manifest) = self.bucket().manifest(&original.archived()).await? else {
            return Ok(());
        };
        manifest.replay_of = Some(original.request.id);
        let id = RequestId::new(&self.forebay.clock);
        let replay = PayloadKey::first(RequestRef { id, ..original.request.clone() });
        if self
            .bucket()
            .copy(&original.archived(), &replay.pending(), size, Some(&manifest))
            .await?
        {
            self.progress(id, RowCounts::default(), true);
            let mut report = self.report.borrow_mut();
            report.requests += 1;
            report.replays.insert(original.request.id, id);
        }
        Ok(())
    }
}
