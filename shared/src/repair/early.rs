//! `retry_after`: the minute run tries a chunk's failed rows at set ages, before the daily retry.
//!
//! A marker under `pending/` names the chunk and when it is due. After the try, the next marker is
//! put before this one is deleted. Losing one only leaves the rows to the daily retry.

use futures::{FutureExt, TryStreamExt, future::BoxFuture};

use super::{
    round::RETRY_WINDOW,
    walk::{Action, Walk},
};
use crate::{
    crash_guard::{self, Job, Queueing},
    deployment::{DatasetRun, Deployment},
    model::ids::RequestId,
    run::{Budget, DatasetReport, Run, Task, Work, concurrently::any_order},
    store::{
        StoreError,
        bucket::{
            keys::{ChunkKey, EarlyRetryKey, SetAside},
            listing::{Listed, Page},
        },
        state::leases::LeaseKey,
    },
};

/// Puts a marker for the first of the dataset's ages that is still to come, if there is one. Both
/// times are in epoch milliseconds.
pub async fn mark_for_early_retry(
    run: &DatasetRun<'_>,
    chunk: &ChunkKey,
    failed_at: i64,
    now: i64,
) -> Result<(), StoreError> {
    let ages = run.dataset.retry_after.iter();
    let mut dues = ages.map(|age| failed_at.saturating_add(age.as_millis() as i64));
    let Some(due) = dues.find(|due| *due > now) else { return Ok(()) };
    let marker = EarlyRetryKey { chunk: chunk.clone(), failed_at, due };
    run.bucket.put_lines(&marker.to_string(), String::new()).await
}

/// A task for each dataset that has a folder of markers in the top level of `pending/`.
pub fn early_retries<'a>(
    deployment: &'a Deployment,
    pending: &'a Page,
    options: &'a Run,
) -> Vec<Task<'a>> {
    let names = super::with_markers(pending, options, EarlyRetryKey::dataset_of);
    let task = |name: &'a str| {
        Task::resumable(name.into(), move |budget| start(deployment, name, options, budget))
    };
    names.map(task).collect()
}

async fn start(
    deployment: &Deployment,
    name: &str,
    options: &Run,
    budget: Budget,
) -> DatasetReport {
    let mut report = DatasetReport::default();
    let Some(dataset) = deployment.dataset_of(name, &mut report) else { return report };
    let run = DatasetRun::new(deployment, dataset, budget);
    run.writer.limit_window(RETRY_WINDOW);
    let job = EarlyRetries { run: &run, options, now: run.clock.millis() };
    let work = run.finish(job.if_any_is_due()).await;
    run.into_report(work)
}

struct EarlyRetries<'a> {
    run: &'a DatasetRun<'a>,
    options: &'a Run,
    now: i64,
}

impl EarlyRetries<'_> {
    async fn if_any_is_due(&self) -> Result<Work, StoreError> {
        let run = self.run;
        let first = run.bucket.list(self.prefix()).pages().try_next().await?;
        if !first.is_some_and(|page| page.objects.iter().any(|object| self.due(object).is_some())) {
            return Ok(Work::Done);
        }
        let under_lease = async {
            let key = LeaseKey::EarlyRetry(run.dataset.name.clone());
            let Some(lease) = run.leases.take(key).await? else { return Ok(Work::Done) };
            Ok(lease.during(crash_guard::guarded(run, &lease, self)).await)
        };
        Ok(run.writer.if_allowed(run.finish(under_lease)).await)
    }

    fn due(&self, object: &Listed) -> Option<EarlyRetryKey> {
        EarlyRetryKey::parse(&object.key).filter(|marker| marker.due <= self.now)
    }

    async fn try_those_due(&self, except: &[String]) -> Result<Work, StoreError> {
        let (mut pages, mut work) = (self.run.bucket.list(self.prefix()).pages(), Work::Done);
        while let Some(page) = pages.try_next().await? {
            let allowed = page.objects.iter().filter(|object| !except.contains(&object.key));
            let due = Vec::from_iter(allowed.filter_map(|object| self.due(object)));
            if due.is_empty() || self.run.control.is_over() {
                return Ok(work & Work::done_if(due.is_empty()));
            }
            let tries = due.iter().map(|marker| self.run.finish(self.try_rows(marker)));
            work &= Work::from_iter(any_order(self.run.jobs, tries).await);
        }
        Ok(work)
    }

    async fn try_rows(&self, marker: &EarlyRetryKey) -> Result<Work, StoreError> {
        let Self { run, options, now } = *self;
        // Rows that were tried since it fell due, by any run, have had this try.
        let walk = Walk { run, options, action: Action::EarlyRetry, started: marker.due };
        if run.control.is_over()
            || walk.under(SetAside::Failed.stem(&marker.chunk), &[]).await == Work::Remains
        {
            return Ok(Work::Remains);
        }
        let chunk = run.state.chunk(&marker.chunk).await?;
        if chunk.objects.iter().any(|pointer| pointer.key.kind == SetAside::Failed) {
            mark_for_early_retry(run, &marker.chunk, marker.failed_at, now).await?;
        }
        run.bucket.delete(vec![marker.to_string()]).await.map(|()| Work::Done)
    }
}

impl Job for EarlyRetries<'_> {
    const OBJECT: &'static str = "early retry";

    fn prefix(&self) -> String {
        EarlyRetryKey::prefix(&self.run.dataset.name)
    }

    fn candidate(&self, object: &Listed) -> Option<Queueing> {
        self.due(object).map(|_| Queueing::InOrder)
    }

    fn request_of(key: &str) -> Option<RequestId> {
        EarlyRetryKey::parse(key).map(|marker| marker.chunk.request.id)
    }

    fn all_except<'s>(&'s self, suspects: &'s [String]) -> BoxFuture<'s, Work> {
        self.run.finish(self.try_those_due(suspects)).boxed()
    }

    fn only<'s>(&'s self, key: &'s str, _: u64) -> BoxFuture<'s, Work> {
        let only = async move {
            let Some(marker) = EarlyRetryKey::parse(key) else { return Work::Done };
            self.run.finish(self.try_rows(&marker)).await
        };
        only.boxed()
    }
}
