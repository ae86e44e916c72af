//! Puts archived payloads back under `pending/`, each as a new request that names its original.

mod job;
mod not_recreated;
mod rerank;

use std::{cmp::Reverse, collections::BTreeMap};

use forebay_format::{
    model::{
        ids::{CopyId, RequestId, RequestRef},
        warnings::WarningCode,
    },
    read::{Manifest, Overrides},
};
use futures::FutureExt;
use parking_lot::Mutex;

use super::each_dataset::for_each_dataset;
use crate::{
    deployment::Run,
    jobs::set_aside::{ScanAction, SetAsideScan, lift_cancellations},
    payloads::archive::Archived,
    runtime::{
        Budget, DatasetTask, Reporter, RunOptions, RunReport, Selection, Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        StoreError,
        bucket::keys::{ChunkKey, PayloadKey, SetAside},
    },
};
use job::Replay;

pub async fn replay(run: &Run<'_>) -> RunReport {
    for_each_dataset(run, |run, writer, ledger| {
        let job = Replay { run, task: writer.task, writer, ledger, options: run.options };
        job.task.finish(replay_dataset(job)).boxed()
    })
    .await
}

async fn replay_dataset(job: Replay<'_>) -> Result<Work, StoreError> {
    let task = job.task;
    job.writer.read_control_flags().await?;
    if job.options.dry_run {
        let count = |archived: Archived| async move {
            lift_cancellations(job.writer, job.options, &[archived.request.id]).await?;
            task.reporter.touched(&archived.request.id);
            task.reporter.update(|report| report.requests += 1);
            count_not_recreated(job, archived).await
        };
        return job.each_archived(count).await;
    }

    let mut work = Work::Done;
    if task.dataset.schema.has_versions() {
        // This id is older than that of any replay below, so their rows replace the corrected tags.
        let generation = RequestId::new(&task.clock);
        work &=
            job.each_archived(|original| rerank::correct(job.writer, original, generation)).await?;
    }

    let replays = &Mutex::new(BTreeMap::new());
    let queue = |original: Archived, id| async move {
        let counted = count_not_recreated(job, original.clone()).await?;
        if queue_one(job, &original, id).await? {
            replays.lock().insert(original.request.id, id);
        }
        Ok(counted)
    };
    work &= match task.dataset.snapshot {
        Some(_) => newest_first(job, queue).await?,
        None => job.each_archived(|original| queue(original, RequestId::new(&task.clock))).await?,
    };
    let replays = std::mem::take(&mut *replays.lock());
    Ok(work & drop_copies_in_earlier_replays(job, &replays).await?)
}

async fn count_not_recreated(job: Replay<'_>, original: Archived) -> Result<Work, StoreError> {
    if job.options.recreate {
        return Ok(Work::Done);
    }
    Box::pin(not_recreated::count(job.task, job.ledger, original)).await
}

/// Queues the newest request first. After a reset, each old snapshot would otherwise be applied in
/// turn, or be held for what it removes. This way the newest snapshot supersedes them.
async fn newest_first<F>(
    job: Replay<'_>,
    queue: impl Fn(Archived, RequestId) -> F + Sync,
) -> Result<Work, StoreError>
where
    F: Future<Output = Result<Work, StoreError>> + Send,
{
    let task = job.task;
    let all = &Mutex::new(Vec::new());
    let collect = |archived: Archived| async move {
        all.lock().push(archived.without_payload());
        Ok(Work::Done)
    };
    let mut work = job.each_archived(collect).await?;
    let mut all = std::mem::take(&mut *all.lock());
    all.sort_by_key(|archived| Reverse(archived.request.id));
    for batch in all.chunks(STORE_CALLS) {
        // Runs process replays in the order of their ids.
        let mut ids = Vec::from_iter(batch.iter().map(|_| RequestId::new(&task.clock)));
        ids.sort();
        let mut calls = Vec::new();
        for (archived, id) in batch.iter().zip(ids) {
            let original = archived.request.id;
            let call = queue(archived.clone(), id);
            calls.push(async move {
                call.await.unwrap_or_else(|error| task.reporter.failed(Some(original), error))
            });
        }
        work &= Work::from_iter(any_order(STORE_CALLS, calls.into_iter()).await);
    }
    Ok(work)
}

/// Copies one payload to `pending/` as a replay with the given id. Returns false if the payload is
/// gone.
pub(super) async fn copy_to_pending(
    task: &DatasetTask<'_>,
    options: &RunOptions,
    original: &Archived,
    id: RequestId,
) -> Result<bool, StoreError> {
    let as_a_replay = |mut manifest: Manifest| {
        manifest.replay_of = Some(original.request.id);
        manifest.preview = None;
        // An operator allowed the original's removals for the table as it was then, so they are not
        // allowed again.
        manifest.overrides = Overrides {
            ignore_age: options.force,
            allow_deletes: false,
            recreate: options.recreate,
        };
        manifest.allowed.retain(|check| *check != WarningCode::SnapshotCutOff);
        manifest
    };
    let replay = PayloadKey {
        request: RequestRef { id, ..original.request.clone() },
        copy_id: CopyId::REPLAY,
    };
    original.copy_to(task.bucket, &replay, as_a_replay).await
}

/// Queues one replay, and reports it. Returns false if its payload has left the archive.
async fn queue_one(
    job: Replay<'_>,
    original: &Archived,
    id: RequestId,
) -> Result<bool, StoreError> {
    let Replay { task, writer, options, .. } = job;
    // The cancellation goes first, because a run would otherwise reject the replay's rows.
    lift_cancellations(writer, options, &[original.request.id]).await?;
    if !copy_to_pending(task, options, original, id).await? {
        return Ok(false);
    }
    task.reporter.finished(id);
    task.reporter.touched(&original.request.id);
    task.reporter.update(|report| {
        report.requests += 1;
        report.replays.insert(original.request.id, id);
    });
    Ok(true)
}

/// Deletes the rejected rows of earlier replays of the same requests. The new replay has all of
/// those rows, and would otherwise keep the bad ones a second time.
async fn drop_copies_in_earlier_replays(
    job: Replay<'_>,
    replays: &BTreeMap<RequestId, RequestId>,
) -> Result<Work, StoreError> {
    let Replay { run, task, ledger, .. } = job;
    let Some(oldest) = replays.keys().next() else { return Ok(Work::Done) };
    let since = Selection { since: Some(oldest.received_at()), ..Selection::default() };
    let rejected =
        ledger.count_set_aside(SetAside::Rejected, &task.dataset.name, &since, None).await?;
    let keys = Vec::from_iter(rejected.requests.iter().map(ChunkKey::head));

    // These deletes are not what the operator asked for, so they go to a report that nobody reads.
    let unreported = DatasetTask {
        reporter: Reporter::new(task.dataset.name.clone(), None),
        ..run.task(task.dataset, Budget::among(1, task.control.clone()))
    };
    let writer = run.writer(&unreported);
    let mut work = Work::Done;
    for (key, head) in keys.iter().zip(task.state.chunks(&keys).await?) {
        let newest = head.ok().and_then(|head| replays.get(&head.replay_of?));
        if newest.is_some_and(|newest| key.request.id < *newest) {
            let options = job.options.for_request(key.request.id);
            let scan = SetAsideScan::new(&writer, ledger, &options, ScanAction::DropCopies);
            work &= scan.under(SetAside::Rejected.folder(&key.request), &[]).await;
        }
    }
    Ok(work)
}
