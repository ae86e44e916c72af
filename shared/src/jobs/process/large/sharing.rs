//! Shares the segments of one large payload among workers.
//!
//! The leader has made the first pass, and it alone finishes the payload. A worker only writes the
//! rows of its segments, which commit by themselves.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use forebay_format::value::json::to_json;
use futures::{FutureExt, future::try_join3};

use super::{outcome::slice_end, results::PassResults, second_pass::SecondPass};
use crate::{
    jobs::process::{leader::Workers, listing::Share, processor::Processor},
    payloads::{Interruption, LargeBody, Payload, Pending, Segment, SliceEnd, TimeSlice},
    runtime::Work,
    store::bucket::keys::{ChunkKey, FirstPassKey},
};

/// One run writes about this many full segments a minute to a table that answers slowly.
const SEGMENTS_FOR_WORKERS: usize = 10;

/// Writes the `unfinished` segments with workers. Returns false if that is not allowed, or not worthwhile.
pub async fn share_if_worthwhile(
    pass: SecondPass<'_>,
    unfinished: &[(u32, &Segment)],
) -> Result<bool, Interruption> {
    let SecondPass { processor, payload, head, .. } = pass;
    let has_cap = processor.writer.turns.of(&payload.pending.key.request.sender).rate().is_some();
    if unfinished.len() < SEGMENTS_FOR_WORKERS || has_cap {
        return Ok(false);
    }
    let Some(workers) = Workers::take(processor, unfinished.len() as u64).await? else {
        return Ok(false);
    };
    let announcing = async {
        if head.has_open_snapshot() {
            let key = FirstPassKey::Unchanged.of(&payload.pending.key);
            processor.task.bucket.put_lines(&key, to_json(&payload.unchanged)).await?;
        }
        Ok(())
    };
    let write = |share| {
        async move { work_of(processor, &payload.pending, write_share(pass, share).await) }.boxed()
    };
    // The caller looks at the segments again, and writes whatever is left.
    let _ = workers.lead(Some(&payload.pending), announcing.boxed(), &write).await;
    pass.has_written.store(true, Relaxed);
    Ok(true)
}

/// Writes one share of a payload's segments, as a worker.
pub async fn work_on_share(processor: &Processor<'_>, pending: &Pending, share: Share) -> Work {
    let working = async {
        let task = processor.task;
        let key = ChunkKey::head(&pending.key.request);
        let head = async { Ok(task.state.chunk(&key).await?) };
        let results = async { Ok(PassResults::load(processor, &pending.key).await?) };
        let (head, mut results, body) =
            try_join3(head, results, LargeBody::fetch(task, pending).boxed()).await?;
        // The leader does whatever a worker leaves.
        if !results.is_complete
            || !head.is_committed_without_error()
            || pending.is_rejected_or_replaced(&head)
        {
            return Ok(Work::Done);
        }

        let conclusion = results.conclude(processor, &body).await?;
        let facts = (&body.manifest, &results.summary);
        let mut payload =
            Payload::new(&processor.writer, pending, &head, facts, conclusion).await?;
        results.end_at(payload.total)?;
        if head.has_open_snapshot() {
            let stored = task.bucket.get(&FirstPassKey::Unchanged.of(&pending.key), None).await?;
            let unchanged = stored.and_then(|object| serde_json::from_slice(&object.body).ok());
            payload.unchanged = unchanged.unwrap_or_default();
        }
        let segments = &results.segments;
        let has_written = &AtomicBool::new(false);
        let pass = SecondPass {
            has_written,
            processor,
            body: &body,
            payload: &payload,
            head: &head,
            segments,
        };
        write_share(pass, share).await
    };
    work_of(processor, pending, Box::pin(working).await)
}

async fn write_share(pass: SecondPass<'_>, share: Share) -> Result<Work, Interruption> {
    let mut segments = pass.unfinished().await?;
    segments.retain(|(index, _)| index % share.of == share.number);
    pass.write(segments, TimeSlice::endless()).await
}

fn work_of(
    processor: &Processor<'_>,
    pending: &Pending,
    outcome: Result<Work, Interruption>,
) -> Work {
    match slice_end(processor, pending, outcome) {
        SliceEnd::Ended(work) => work,
        SliceEnd::Yielded => Work::Remains,
    }
}
