//! Processes a large payload in time slices, so that any later run can resume it.
//!
//! The first pass checks the whole body before any row is written, and divides it into segments. The
//! second pass writes the segments, in any order and with any number of workers.
//!
//! A snapshot of any size is processed here too. `jobs/snapshot` has its steps before and after the
//! second pass.

mod first_pass;
mod outcome;
mod results;
mod second_pass;
mod sharing;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use forebay_format::model::{codes::RequestCode, errors::Refusal};
use futures::{FutureExt, future::try_join};
use tokio::time::Instant;

use super::processor::Processor;
use crate::{
    jobs::snapshot::{self, Removals, SnapshotJob, SnapshotStart},
    payloads::{
        Finished, HeadKind, Interruption, LargeBody, Payload, Pending, SliceEnd, TimeSlice, finish,
    },
    runtime::Work,
    store::{
        StoreError,
        bucket::keys::ChunkKey,
        state::chunk::{CHUNK_ROWS, Chunk},
    },
};
use first_pass::{FirstPass, SEGMENT_BYTES};
use outcome::slice_end;
use results::PassResults;
use second_pass::SecondPass;
pub use sharing::work_on_share;

/// The state of a payload after the first pass.
enum AfterFirstPass<'a> {
    /// The request's first chunk is stored, so that its rows can be written. A snapshot removes items
    /// after that.
    Ready(Box<Payload>, Option<Box<Removals<'a>>>),
    /// The payload needs no row written.
    Finished(Finished),
}

pub async fn run_time_slice(
    processor: &Processor<'_>,
    pending: &Pending,
    time_slice: TimeSlice<'_>,
) -> SliceEnd {
    let is_slot_needed = || (time_slice.is_slot_needed)() || processor.run.memory.is_needed();
    let time_slice = TimeSlice { is_slot_needed: &is_slot_needed, ..time_slice };
    slice_end(processor, pending, Box::pin(process(processor, pending, time_slice)).await)
}

async fn process(
    processor: &Processor<'_>,
    pending: &Pending,
    mut time_slice: TimeSlice<'_>,
) -> Result<Work, Interruption> {
    let Processor { run, task, ledger, .. } = processor;
    let fetching = task.control.defer_yield();
    let mut head = task.state.chunk(&ChunkKey::head(&pending.key.request)).await?;
    if pending.is_rejected_or_replaced(&head) {
        let obsolete = vec![Finished::ToDelete(pending.clone())];
        return Ok(finish::archive_and_delete(task, ledger, obsolete).await?);
    }
    let (body, mut results) = fetch(processor, pending).await?;
    drop(fetching);

    let asked_at = Instant::now();
    let bytes = if results.is_complete { body.memory_to_begin() } else { body.memory_to_check() };
    let memory = task.control.until_writing_ends(run.memory.reserve(bytes)).await;
    let mut memory = memory.ok_or(Interruption::GoneOrOutOfTime)?;
    time_slice.began += asked_at.elapsed();

    let mut checked = Ok(());
    if !results.is_complete {
        let first_pass = FirstPass { processor, body: &body, results: &mut results };
        checked = Box::pin(first_pass.complete(time_slice)).await;
        memory.shrink_to(body.memory_to_begin());
    }
    let begun = match checked {
        Ok(()) => Box::pin(begin(processor, &body, &mut results, &mut head)).await?,
        Err(Interruption::Refused(refusal)) => reject(processor, &body, &head, &refusal).await?,
        Err(other) => return Err(other),
    };

    memory.shrink_to(body.memory_to_write());
    let finished = match begun {
        AfterFirstPass::Finished(finished) => finished,
        AfterFirstPass::Ready(payload, removals) => {
            let (body, head, segments) = (&body, &head, &results.segments);
            let has_written = &AtomicBool::new(false);
            let pass =
                SecondPass { has_written, processor, body, payload: &payload, head, segments };
            if Box::pin(write(pass, removals, time_slice)).await? == Work::Remains {
                return Ok(Work::Remains);
            }
            ledger.set_expiry(&pending.key.request).await?;
            Finished::processed(&payload, None)
        }
    };
    let work = finish::archive_and_delete(task, ledger, vec![finished]).await?;
    if work == Work::Done {
        results.clear(task, &pending.key).await;
    }
    Ok(work)
}

/// Fetches the payload's first range, and the results of its first pass if it can have any.
async fn fetch<'a>(
    processor: &'a Processor<'a>,
    pending: &'a Pending,
) -> Result<(LargeBody<'a>, PassResults), Interruption> {
    let fetching = LargeBody::fetch(processor.task, pending);
    let loading = async { Ok(PassResults::load(processor, &pending.key).await?) };
    if pending.size > SEGMENT_BYTES {
        return try_join(fetching, loading).await;
    }
    let body = fetching.await?;
    let results = if body.is_plain_text() { PassResults::new(processor) } else { loading.await? };
    Ok((body, results))
}

async fn reject<'a>(
    Processor { task, ledger, .. }: &Processor<'_>,
    body: &LargeBody<'_>,
    head: &Chunk,
    refusal: &Refusal,
) -> Result<AfterFirstPass<'a>, StoreError> {
    let origin = body.manifest.origin();
    let rejected =
        finish::reject_payload(task, ledger, body.pending, head.clone(), refusal, &origin);
    Ok(AfterFirstPass::Finished(rejected.await?))
}

/// Commits what the first pass has found. `head` is updated to the request's stored first chunk.
async fn begin<'a>(
    processor: &'a Processor<'a>,
    body: &LargeBody<'a>,
    results: &mut PassResults,
    head: &mut Chunk,
) -> Result<AfterFirstPass<'a>, Interruption> {
    let Processor { run, task, writer, ledger, checks, .. } = processor;
    let LargeBody { pending, manifest, .. } = body;
    let request = &pending.key.request;
    let committing = task.control.defer_yield();
    let mut conclusion = results.conclude(processor, body).await?;
    let columns = conclusion.columns.take();
    let lacks_a_preview =
        (manifest.preview.is_some() && results.summary.is_incremental).then(|| {
            RequestCode::InvalidParameter.because(
                "an incremental export is no snapshot, so it has no preview; send it without one",
            )
        });
    // A request that has rows on its receipt can no longer be stopped.
    if let Some(refusal) = conclusion.refusal.take().or(lacks_a_preview)
        && !head.is_committed_without_error()
    {
        checks.remember_columns(request, columns, false).await?;
        return Ok(reject(processor, body, head, &refusal).await?);
    }

    let facts = (manifest, &results.summary);
    let mut payload = Payload::new(writer, pending, head, facts, conclusion).await?;
    results.end_at(payload.total)?;
    let PassResults { summary, segments, .. } = &*results;
    let mut removals = None;
    if manifest.snapshot().is_none() || !summary.may_be_a_snapshot() {
        payload.commit_head(&task.reporter, ledger, head, HeadKind::Ordinary).await?;
    } else if !head.is_committed_without_error() || head.has_open_snapshot() {
        // The scope scan can take a whole run, and decides for itself when it may yield.
        drop(committing);
        let job = SnapshotJob { task, writer, ledger, settings: &run.deployment.settings };
        let rows = snapshot::Rows { body, segments, read_ahead: &run.read_ahead };
        match snapshot::start(job, &mut payload, manifest, head, rows).boxed().await? {
            SnapshotStart::Held(finished) => return Ok(AfterFirstPass::Finished(finished)),
            SnapshotStart::Open(open) => removals = Some(open),
            SnapshotStart::Closed => {}
        }
    }
    if pending.is_rejected_or_replaced(head) {
        return Ok(AfterFirstPass::Finished(Finished::ToDelete((*pending).clone())));
    }
    // The columns are stored after the removal guard, so that a held snapshot leaves no trace.
    checks.remember_columns(request, columns, true).await?;
    Ok(AfterFirstPass::Ready(Box::new(payload), removals))
}

/// Writes the rows that are waiting, and then removes what a snapshot lacks.
async fn write(
    pass: SecondPass<'_>,
    removals: Option<Box<Removals<'_>>>,
    time_slice: TimeSlice<'_>,
) -> Result<Work, Interruption> {
    let SecondPass { processor, payload, .. } = pass;
    let control = &processor.task.control;
    let time_slice = time_slice.after_preparing(control, control.defer_yield());
    let writing = async {
        let mut unfinished = pass.unfinished().await?;
        if sharing::share_if_worthwhile(pass, &unfinished).await? {
            unfinished = pass.unfinished().await?;
        }
        pass.write(unfinished, time_slice).await
    };
    let written = writing.await;
    match (removals, &written) {
        (Some(removals), Ok(Work::Done)) => {
            return removals.remove_and_close(payload, time_slice).await;
        }
        (Some(mut removals), _) => removals.save().await,
        // If a request has only one chunk, the commit of that chunk has reported it as finished.
        (None, Ok(Work::Done)) if payload.total > CHUNK_ROWS && pass.has_written.load(Relaxed) => {
            processor.task.reporter.finished(payload.context.request.id);
        }
        (None, _) => {}
    }
    written
}
