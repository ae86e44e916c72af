//! Puts archived payloads back under `pending/`, each as a new request that names its original.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use futures::TryStreamExt;
use parking_lot::Mutex;

use super::{
    not_recreated, rerank,
    walk::{Action, Walk},
};
use crate::{
    archive::{self, Archived},
    deployment::DatasetRun,
    model::{
        ids::{CopyId, RequestId, RequestRef},
        warnings::WarningCode,
    },
    payload::{Manifest, Waivers},
    run::{
        Budget, Run, Selection, Work,
        concurrently::{STORE_CALLS, any_order, in_order},
    },
    store::{
        StoreError,
        bucket::keys::{ChunkKey, PayloadKey, SetAside},
    },
};

/// Groups of the archive that are in memory together.
const OBJECTS_AT_ONCE: usize = 64;

pub async fn replay(run: &DatasetRun<'_>, options: &Run) -> Result<Work, StoreError> {
    run.writer.read_switches().await?;
    if options.dry_run {
        let count = |archived| async {
            run.reporter.update(|report| report.requests += 1);
            count_not_recreated(run, archived, options).await
        };
        return each_archived(run, options, count).await;
    }
    let mut work = Work::Done;
    if !run.dataset.schema.version.is_empty() {
        // Older than any of the replays, whose rows then replace what this leaves.
        let generation = RequestId::new(&run.clock);
        work &= each_archived(run, options, |it| rerank::correct(run, it, generation)).await?;
    }
    let replays = &Mutex::new(BTreeMap::new());
    let queue = |original: Archived, id| async move {
        let counted = count_not_recreated(run, original.clone(), options).await?;
        let replay = replay_one(run, &original, id, options).await?;
        replays.lock().extend(replay.map(|id| (original.request.id, id)));
        Ok(counted)
    };
    work &= match run.dataset.snapshot {
        Some(_) => newest_first(run, options, queue).await?,
        None => each_archived(run, options, |it| queue(it, RequestId::new(&run.clock))).await?,
    };
    let replays = std::mem::take(&mut *replays.lock());
    Ok(work & discard_earlier_replays(run, options, &replays).await?)
}

async fn count_not_recreated(
    run: &DatasetRun<'_>,
    original: Archived,
    options: &Run,
) -> Result<Work, StoreError> {
    if options.recreate {
        return Ok(Work::Done);
    }
    Box::pin(not_recreated::count(run, original)).await
}

/// After a reset, each old snapshot would be applied in its turn, or be held for what it removes. The
/// newest supersedes them instead.
async fn newest_first<F: Future<Output = Result<Work, StoreError>> + Send>(
    run: &DatasetRun<'_>,
    options: &Run,
    queue: impl Fn(Archived, RequestId) -> F + Sync,
) -> Result<Work, StoreError> {
    let all = &Mutex::new(Vec::new());
    let note = |archived: Archived| async move {
        all.lock().push(archived.without_payload());
        Ok(Work::Done)
    };
    let mut work = each_archived(run, options, note).await?;
    let mut all = std::mem::take(&mut *all.lock());
    all.sort_by_key(|archived| Reverse(archived.request.id));
    // Runs take replays in the order of their ids.
    for batch in all.chunks(STORE_CALLS) {
        let (mut ids, mut calls) =
            (Vec::from_iter(batch.iter().map(|_| RequestId::new(&run.clock))), Vec::new());
        ids.sort();
        for (archived, id) in batch.iter().zip(ids) {
            let (original, call) = (archived.request.id, queue(archived.clone(), id));
            calls.push(async move {
                call.await.unwrap_or_else(|error| run.reporter.failed(Some(original), error))
            });
        }
        work &= Work::from_iter(any_order(STORE_CALLS, calls.into_iter()).await);
    }
    Ok(work)
}

/// Visits each selected request once.
async fn each_archived<F: Future<Output = Result<Work, StoreError>> + Send>(
    run: &DatasetRun<'_>,
    options: &Run,
    visit: impl Fn(Archived) -> F + Sync,
) -> Result<Work, StoreError> {
    let (selection, visit) = (&options.selection, &visit);
    let (mut work, mut seen) = (Work::Done, HashSet::new());
    let mut pages = archive::objects(run.bucket, &run.dataset.name, selection);
    while let Some(page) = pages.try_next().await? {
        for objects in page.chunks(OBJECTS_AT_ONCE) {
            let reads = objects.iter().map(|it| archive::requests_in(run.bucket, it, selection));
            let mut selected = Vec::new();
            for (object, found) in objects.iter().zip(in_order(STORE_CALLS, reads).await) {
                selected.extend(found.unwrap_or_else(|error| {
                    run.reporter.problem(None, format_args!("{}: {error}", object.key));
                    work = Work::Remains;
                    Vec::new()
                }));
            }
            selected.retain(|Archived { request, .. }| {
                seen.insert(request.id)
                    && !super::is_left_out(run, options, request.id)
                    && !super::is_too_old(run, options, request.id)
            });
            let visits = selected.into_iter().map(|archived| async move {
                let id = archived.request.id;
                visit(archived).await.unwrap_or_else(|error| run.reporter.failed(Some(id), error))
            });
            work &= Work::from_iter(any_order(STORE_CALLS, visits).await);
        }
    }
    Ok(work)
}

async fn replay_one(
    run: &DatasetRun<'_>,
    original: &Archived,
    id: RequestId,
    options: &Run,
) -> Result<Option<RequestId>, StoreError> {
    let as_a_replay = |mut manifest: Manifest| {
        manifest.replay_of = Some(original.request.id);
        // What was allowed for the original was allowed for the table as it was then.
        let cancelled = run.writer.is_cancelled(original.request.id);
        manifest.waivers = Waivers {
            age: options.force,
            max_deleted: false,
            cancelled,
            recreate: options.recreate,
        };
        manifest.allowed.retain(|check| *check != WarningCode::SnapshotCutOff);
        manifest
    };
    let replay = PayloadKey {
        request: RequestRef { id, ..original.request.clone() },
        copy_id: CopyId::REPLAY,
    };
    if !original.copy_to(run.bucket, &replay.pending(), as_a_replay).await? {
        return Ok(None);
    }
    run.reporter.finished(id);
    run.reporter.update(|report| {
        report.requests += 1;
        report.replays.insert(original.request.id, id);
    });
    Ok(Some(id))
}

/// A replay has all the rows of an earlier one, and would keep the bad ones a second time.
async fn discard_earlier_replays(
    run: &DatasetRun<'_>,
    options: &Run,
    replays: &BTreeMap<RequestId, RequestId>,
) -> Result<Work, StoreError> {
    let Some(oldest) = replays.keys().next() else { return Ok(Work::Done) };
    let since = Selection { since: Some(oldest.received_at()), ..Selection::default() };
    let kept = run.ledger.census(SetAside::Rejected, &run.dataset.name, &since).await?.requests;
    let (keys, mut work) = (Vec::from_iter(kept.iter().map(ChunkKey::head)), Work::Done);
    for (key, head) in keys.iter().zip(run.state.chunks(&keys).await?) {
        let newest = head.ok().and_then(|head| replays.get(&head.replay_of?));
        if newest.is_some_and(|newest| key.request.id < *newest) {
            let selection = Selection { request: Some(key.request.id), ..Selection::default() };
            let options = &Run { selection, ..options.clone() };
            // Its own report, since these are not what the replay has done.
            let quiet = DatasetRun {
                reporter: run.reporter.apart(),
                ..DatasetRun::new(
                    run.deployment,
                    run.dataset,
                    Budget::among(1, run.control.clone()),
                )
            };
            let walk = Walk {
                run: &quiet,
                options,
                action: Action::Discard,
                started: run.clock.millis() + 1,
            };
            work &= walk.under(SetAside::Rejected.folder(&key.request), &[]).await;
        }
    }
    Ok(work)
}
