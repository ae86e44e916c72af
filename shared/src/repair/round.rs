//! One dataset's retry round, as a job for the crash guard.

use futures::{FutureExt, future::BoxFuture};

use super::walk::{Action, Walk};
use crate::{
    crash_guard::{self, Job, Queueing},
    deployment::DatasetRun,
    model::ids::RequestId,
    run::{Lease, Run, Work},
    store::{
        StoreError,
        bucket::{
            keys::{RoundKey, SetAside, SetAsideKey},
            listing::Listed,
        },
    },
};

/// Retries go gently: these rows failed when the table was busy.
pub const RETRY_WINDOW: usize = 8;

pub struct Round<'a> {
    walk: Walk<'a>,
    marker: RoundKey,
}

impl<'a> Round<'a> {
    /// `started` is in epoch milliseconds.
    pub fn new(run: &'a DatasetRun<'a>, options: &'a Run, started: i64) -> Self {
        run.writer.limit_window(RETRY_WINDOW);
        let marker = RoundKey { dataset: run.dataset.name.clone(), started };
        Self { walk: Walk { run, options, action: Action::Retry, started }, marker }
    }

    /// For a dry run.
    pub async fn count(&self) -> Work {
        self.walk.over(SetAside::Failed, &[]).await
    }

    pub async fn put_marker(&self) -> Work {
        let run = self.walk.run;
        Work::done_if(
            run.attempt(run.bucket.put_lines(&self.marker.to_string(), String::new()))
                .await
                .is_some(),
        )
    }

    /// What an operator has chosen is tried at once, suspect or not.
    pub async fn under(&self, lease: &Lease<'_>) -> Work {
        if self.walk.options.selection.is_whole_datasets() {
            return lease.during(crash_guard::guarded(self.walk.run, lease, self)).await;
        }
        crash_guard::take_over(self.walk.run, lease);
        lease.during(self.unguarded()).await
    }

    pub async fn unguarded(&self) -> Work {
        self.all_except(&[]).await
    }

    /// Those of this round and of earlier ones.
    async fn remove_markers(&self) -> Result<Work, StoreError> {
        let bucket = self.walk.run.bucket;
        let markers =
            bucket.list(RoundKey::prefix(&self.marker.dataset)).top_level().await?.objects;
        let mut keys: Vec<_> = markers.into_iter().map(|marker| marker.key).collect();
        keys.retain(|key| RoundKey::parse(key).is_some_and(|marker| marker <= self.marker));
        bucket.delete(keys).await.map(|()| Work::Done)
    }
}

impl Job for Round<'_> {
    const OBJECT: &'static str = "object of failed rows";

    /// Walks both prefixes, and ends the round if that leaves nothing. A suspect does not keep it
    /// open, or every minute run would walk them again.
    fn all_except<'s>(&'s self, suspects: &'s [String]) -> BoxFuture<'s, Work> {
        let all = async move {
            let Walk { run, options, .. } = self.walk;
            let mut work = self.walk.over(SetAside::Failed, suspects).await;
            work &=
                Walk { action: Action::CleanUp, ..self.walk }.over(SetAside::Rejected, &[]).await;
            if work == Work::Done
                && !run.control.was_stopped()
                && options.selection.is_whole_datasets()
            {
                work &= run.finish(self.remove_markers()).await;
            }
            work
        };
        all.boxed()
    }

    fn only<'s>(&'s self, key: &'s str, _: u64) -> BoxFuture<'s, Work> {
        let only = async move {
            let Some(key) = SetAsideKey::parse(key) else { return Work::Done };
            self.walk.only(key).await
        };
        only.boxed()
    }

    fn prefix(&self) -> String {
        SetAside::Failed.prefix(&self.marker.dataset)
    }

    fn candidate(&self, object: &Listed) -> Option<Queueing> {
        self.walk.is_due(&SetAsideKey::parse(&object.key)?).then_some(Queueing::InOrder)
    }

    fn request_of(key: &str) -> Option<RequestId> {
        SetAsideKey::parse(key).map(|key| key.chunk.request.id)
    }
}
