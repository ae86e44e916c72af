//! Processes a large payload in time slices, so that any later run can resume it.
//!
//! The payload is read twice. The first pass checks the whole body before any row is written, and
//! the second pass writes the rows. Each pass leaves a checkpoint if the format allows one, and
//! otherwise starts from the top next time.
//!
//! A snapshot of any size is processed here too. `jobs/snapshot` has its steps before and after the
//! second pass.

mod chunks;
mod first_pass;
mod second_pass;

use bytes::Bytes;
use forebay_format::{model::codes::Code, read::Manifest};
use futures::future::try_join;
use tokio::{sync::SemaphorePermit, time::Instant};

use super::processor::Processor;
use crate::{
    jobs::snapshot::{self, Removals, SnapshotJob, SnapshotStart},
    payloads::{
        Finished, HeadKind, Interruption, Pass, Payload, Pending, SliceEnd, TimeSlice, finish,
        first_range, memory_for,
    },
    runtime::Work,
    store::{bucket::keys::ChunkKey, state::chunk::Chunk},
};
use chunks::ChunkProgress;
use first_pass::FirstPass;

/// The state of a payload after the first pass.
enum AfterFirstPass<'a> {
    Ready(Box<ReadyPayload<'a>>),
    /// The payload needs no row written.
    Finished(Finished),
}

/// A payload whose first chunk is stored, so that its rows can be written.
struct ReadyPayload<'a> {
    payload: Payload,
    head: Chunk,
    manifest: Manifest,
    first_range: Bytes,
    /// A snapshot removes these items after its rows are written.
    removals: Option<Removals<'a>>,
    /// The payload's share of the run's memory.
    memory: SemaphorePermit<'a>,
}

pub async fn run_time_slice(
    processor: &Processor<'_>,
    pending: &Pending,
    time_slice: TimeSlice<'_>,
) -> SliceEnd {
    let task = processor.task;
    let error = match Box::pin(process(processor, pending, time_slice)).await {
        Ok(end) => return end,
        Err(Interruption::GoneOrOutOfTime) => {
            // If time is left, the payload is gone because another run has finished it.
            return SliceEnd::Ended(Work::done_if(!task.control.is_writing_over()));
        }
        Err(Interruption::Postponed) => return SliceEnd::Ended(Work::Remains),
        Err(Interruption::Store(error)) => error,
        Err(Interruption::Refused(refusal)) => finish::reread_mismatch_error(refusal.code.as_str()),
    };
    SliceEnd::Ended(task.reporter.failed(Some(pending.key.request.id), error))
}

async fn process(
    processor: &Processor<'_>,
    pending: &Pending,
    time_slice: TimeSlice<'_>,
) -> Result<SliceEnd, Interruption> {
    let Processor { run, task, ledger, .. } = processor;
    let mut first_pass = FirstPass::new(processor, pending);
    let is_slot_needed = || (time_slice.is_slot_needed)() || run.memory.is_needed();
    let mut time_slice = TimeSlice { is_slot_needed: &is_slot_needed, ..time_slice };
    let beginning = check_and_begin(processor, pending, &mut first_pass, &mut time_slice.began);
    let finished = match Box::pin(beginning).await? {
        AfterFirstPass::Finished(finished) => finished,
        AfterFirstPass::Ready(ready) => {
            let ReadyPayload {
                payload,
                head,
                manifest,
                first_range,
                mut removals,
                memory: _memory,
            } = *ready;
            // A payload has exactly one segment, which covers all of its chunks.
            for segment in payload.segments() {
                let mut pass =
                    Pass::new(task, &run.read_ahead, pending, &manifest, first_range.clone())?;
                let mut chunks =
                    ChunkProgress::read(task.state, &payload, &segment, head.clone()).await?;
                let end =
                    second_pass::write(processor, &payload, &mut pass, &mut chunks, time_slice)
                        .await;
                if !chunks.are_closed() {
                    pass.save_checkpoint().await;
                    if let Some(removals) = &mut removals {
                        removals.save().await;
                    }
                    return end;
                }
            }
            if let Some(removals) = removals
                && let Some(end) = removals.remove_and_close(&payload, time_slice).await?
            {
                return Ok(end);
            }
            ledger.set_expiry(&pending.key.request).await?;
            Finished::processed(&payload, None)
        }
    };
    let work = finish::archive_and_delete(task, ledger, vec![finished]).await?;
    if work == Work::Done {
        first_pass.clear().await;
    }
    Ok(SliceEnd::Ended(work))
}

/// Makes the first pass, unless an earlier run has, and commits what that has found. `slice_began`
/// is moved on by the time that the payload has had to wait for memory.
async fn check_and_begin<'a>(
    processor: &'a Processor<'a>,
    pending: &'a Pending,
    first_pass: &mut FirstPass<'a>,
    slice_began: &mut Instant,
) -> Result<AfterFirstPass<'a>, Interruption> {
    let Processor { run, task, writer, ledger, checks, .. } = processor;
    let obsolete = || Ok(AfterFirstPass::Finished(Finished::ToDelete(pending.clone())));
    let key = ChunkKey::head(&pending.key.request);
    let mut head = task.state.chunk(&key).await?;
    if pending.is_rejected_or_replaced(&head) {
        return obsolete();
    }
    let (first, ()) = try_join(first_range(task, pending), first_pass.load_if_large()).await?;
    let manifest = first.manifest(task.dataset.layout())?;
    let asked_at = Instant::now();
    let reserving = run.memory.reserve(memory_for(pending, &manifest, &first.body));
    let memory =
        task.control.until_writing_ends(reserving).await.ok_or(Interruption::GoneOrOutOfTime)?;
    *slice_began += asked_at.elapsed();
    let reject = async |head, refusal| {
        let origin = manifest.origin();
        let finished =
            finish::reject_payload(task, ledger, pending, head, &refusal, &origin).await?;
        Ok(AfterFirstPass::Finished(finished))
    };

    let (summary, inspection) =
        match Box::pin(first_pass.complete(&manifest, &first.body, &head)).await {
            Err(Interruption::Refused(refusal)) => return reject(head, refusal).await,
            result => result?,
        };
    let body = (&manifest, &summary);
    let mut conclusion = checks.conclude(&key.request, body, inspection).await?;
    let columns = conclusion.columns.take();
    // A request that has rows on its receipt can no longer be stopped.
    if let Some(refusal) = conclusion.refusal.take()
        && !head.is_committed_without_error()
    {
        checks.remember_columns(&key.request, columns, false).await?;
        return reject(head, refusal).await;
    }

    let mut payload = Payload::new(writer, pending, &head, body, conclusion).await?;
    let mut removals = None;
    if manifest.snapshot().is_none() || summary.is_error_file {
        payload.commit_head(&task.reporter, ledger, &mut head, HeadKind::Ordinary).await?;
    } else if !head.is_committed_without_error() || head.has_open_snapshot() {
        let job = SnapshotJob { task, writer, ledger, settings: &run.deployment.settings };
        let reread = || Pass::new(task, &run.read_ahead, pending, &manifest, first.body.clone());
        match Box::pin(snapshot::start(job, &mut payload, &manifest, &mut head, &reread)).await? {
            SnapshotStart::Held(finished) => return Ok(AfterFirstPass::Finished(finished)),
            SnapshotStart::Open(open) => removals = Some(*open),
            SnapshotStart::Closed => {}
        }
    }
    if pending.is_rejected_or_replaced(&head) {
        return obsolete();
    }
    // The columns are stored after the removal guard, so that a held snapshot leaves no trace.
    checks.remember_columns(&key.request, columns, true).await?;
    let ready = ReadyPayload { payload, head, manifest, first_range: first.body, removals, memory };
    Ok(AfterFirstPass::Ready(Box::new(ready)))
}
