//! A large payload: worked a slice at a time, in turns, and resumed by any later run.
//!
//! It is read twice. The first pass checks the whole body before any row is written, and the second
//! writes. Either leaves a bookmark if its format allows, and else starts from the top.
//! A snapshot of any size comes this way too, and has its own steps before and after the second pass.

mod chunks;
mod first_pass;
mod pass;
mod ranges;
mod snapshot;

use std::time::Duration;

use futures::future::try_join;
use tokio::time::Instant;

use chunks::Chunks;
use first_pass::FirstPass;
use pass::{Next, Pass, Stop};
use snapshot::{Admission, Removals};

use super::{
    backlog::Pending,
    finish::{self, Finished},
    rows::{self, Part, Payload},
};
use crate::{
    deployment::DatasetRun,
    ledger::Edit,
    model::codes::Code,
    run::Work,
    store::{
        bucket::keys::ChunkKey,
        state::chunk::{CHUNK_ROWS, Chunk},
    },
};

const SLICE_BYTES: usize = 1 << 20;
const SLICE_CHUNKS: usize = 4;

/// How long a payload is worked on before it makes way.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub length: Duration,
    pub others_wait: &'a (dyn Fn() -> bool + Sync),
}

pub enum TurnEnd {
    /// It made way, and needs another turn.
    Yielded,
    /// This run can do no more for it.
    Left(Work),
}

enum Opened<'a> {
    /// Its first chunk is stored, and the pass is at its start.
    Ready(Box<(Payload, Chunk, Pass<'a>, Option<Removals<'a>>)>),
    /// It needs no row written.
    Finished(Finished),
}

pub async fn take_turn(run: &DatasetRun<'_>, pending: &Pending, turn: Turn<'_>) -> TurnEnd {
    let error = match Box::pin(work_on(run, pending, turn)).await {
        Ok(end) => return end,
        Err(Stop::Leave) => return TurnEnd::Left(Work::done_if(!run.control.is_over())),
        Err(Stop::Later) => return TurnEnd::Left(Work::Remains),
        Err(Stop::Store(error)) => error,
        Err(Stop::Refused(refusal)) => finish::reads_differently(refusal.code.as_str()),
    };
    TurnEnd::Left(run.reporter.failed(Some(pending.key.request.id), error))
}

async fn work_on(run: &DatasetRun<'_>, pending: &Pending, turn: Turn<'_>) -> Result<TurnEnd, Stop> {
    let began = Instant::now();
    let mut first_pass = FirstPass::new(run, pending);
    let finished = match Box::pin(open(run, pending, &mut first_pass)).await? {
        Opened::Finished(finished) => finished,
        Opened::Ready(ready) => {
            let (payload, head, mut pass, mut removals) = *ready;
            let mut chunks = Chunks::read(run, &payload, head).await?;
            let written = write_slices(run, &payload, &mut pass, &mut chunks, turn, began).await;
            if !chunks.are_closed() {
                pass.leave_bookmark().await;
                if let Some(removals) = &mut removals {
                    removals.save().await;
                }
                return written;
            }
            if let Some(removals) = removals
                && let Some(cut_short) = removals.carry_out(&payload, turn, began).await?
            {
                return Ok(cut_short);
            }
            run.ledger.set_expiry(&pending.key.request).await?;
            Finished::processed(&payload, None)
        }
    };
    let work = finish::archive_and_delete(run, vec![finished]).await?;
    if work == Work::Done {
        first_pass.clear().await;
    }
    Ok(TurnEnd::Left(work))
}

/// The second pass, for as long as the turn lasts. It says why it ended if chunks are still open.
async fn write_slices(
    run: &DatasetRun<'_>,
    payload: &Payload,
    pass: &mut Pass<'_>,
    chunks: &mut Chunks,
    turn: Turn<'_>,
    began: Instant,
) -> Result<TurnEnd, Stop> {
    pass.resume(chunks.first_waiting_row()).await?;
    let mut times = None;
    while !run.control.is_over() {
        let parts = next_slice(pass, payload, chunks).await?;
        if parts.is_empty() {
            break;
        }
        // Coming back costs the way here again, so a turn is long beside it.
        let (paid_off_at, yield_at) = *times.get_or_insert_with(|| {
            let (now, worthwhile) = (Instant::now(), began.elapsed() * 2);
            (now + worthwhile, now + worthwhile.max(turn.length))
        });
        let ends = pass.ranges.alongside(rows::write_and_commit(run, &parts)).await;
        for (part, end) in parts.iter().zip(ends) {
            let end = end?;
            chunks.record(part.index, end.chunk);
            // The commit of a request's only chunk says so itself.
            let is_last_step = chunks.are_closed() && !chunks.has_open_snapshot();
            if end.is_closed_by_us && is_last_step && payload.total > CHUNK_ROWS {
                run.reporter.finished(payload.context.request.id);
            }
        }
        pass.mark_if_before(chunks.first_waiting_row()).await;
        if Instant::now() >= paid_off_at {
            pass.end_overtime();
        }
        if Instant::now() >= yield_at && (turn.others_wait)() {
            return Ok(TurnEnd::Yielded);
        }
    }
    Ok(TurnEnd::Left(Work::Remains))
}

/// Makes the first pass, unless an earlier run has, and commits what it shows.
async fn open<'a>(
    run: &'a DatasetRun<'a>,
    pending: &'a Pending,
    first_pass: &mut FirstPass<'a>,
) -> Result<Opened<'a>, Stop> {
    let obsolete = || Ok(Opened::Finished(Finished::ToDelete(pending.clone())));
    let key = ChunkKey::head(&pending.key.request);
    let mut head = run.state.chunk(&key).await?;
    if pending.is_obsolete(&head) {
        return obsolete();
    }
    let (first, ()) = try_join(ranges::first(run, pending), first_pass.load_if_large()).await?;
    let manifest = first.manifest(run.dataset.layout())?;
    let start = || Pass::new(run, pending, &manifest, first.body.clone());
    let reject = async |head, refusal| {
        let origin = manifest.origin();
        Ok(Opened::Finished(finish::reject_payload(run, pending, head, &refusal, &origin).await?))
    };
    let (summary, inspection) =
        match Box::pin(first_pass.complete(&manifest, &first.body, &head)).await {
            Err(Stop::Refused(refusal)) => return reject(head, refusal).await,
            read => read?,
        };
    let body = (&manifest, &summary);
    let mut conclusion = run.admission.conclude(&key.request, body, inspection).await?;
    let columns = conclusion.columns.take();
    let remember = |is_written| run.admission.remember(&key.request, columns, is_written);
    // A request that has rows on its receipt can no longer be stopped.
    if let Some(refusal) = conclusion.refusal.take().filter(|_| !head.is_read()) {
        remember(false).await?;
        return reject(head, refusal).await;
    }
    let is_ordinary = manifest.snapshot().is_none() || summary.is_correction;
    let mut payload = Payload::new(run, pending, &head, body, conclusion);
    let mut removals = None;
    if is_ordinary {
        begin(run, &payload, &mut head, false).await?;
    } else if !head.is_read() || head.has_open_snapshot() {
        match Box::pin(snapshot::admit(run, &mut payload, &manifest, &mut head, &start)).await? {
            Admission::Held(finished) => return Ok(Opened::Finished(finished)),
            Admission::Open(open) => removals = Some(*open),
            Admission::Closed => {}
        }
    }
    if pending.is_obsolete(&head) {
        return obsolete();
    }
    // This comes after the guard, so that a snapshot that is held leaves no trace.
    remember(true).await?;
    Ok(Opened::Ready(Box::new((payload, head, start()?, removals))))
}

/// Commits what the first pass has shown, unless that has been done.
async fn begin(
    run: &DatasetRun<'_>,
    payload: &Payload,
    head: &mut Chunk,
    is_snapshot: bool,
) -> Result<(), Stop> {
    let key = ChunkKey::head(&payload.context.request);
    let edit = Edit::Begin { reading: payload.reading(0), is_snapshot };
    let committed = run.ledger.commit(&key, head.clone(), edit).await?;
    if committed.is_ours && payload.total == 0 && !is_snapshot {
        run.reporter.finished(key.request.id);
    }
    *head = committed.chunk;
    Ok(run.ledger.delete_stale(committed.stale).await?)
}

/// The next waiting records, as many as are worked at once. None are left if it is empty.
async fn next_slice<'p>(
    pass: &mut Pass<'_>,
    payload: &'p Payload,
    chunks: &Chunks,
) -> Result<Vec<Part<'p>>, Stop> {
    let (mut parts, mut bytes) = (Vec::<Part>::new(), 0);
    let end = chunks.end_of_open_rows();
    while pass.row < end && bytes < SLICE_BYTES {
        let (row, index) = (pass.row, pass.row / CHUNK_ROWS);
        let starts_part = parts.last().is_none_or(|part| part.index != index);
        if starts_part && parts.len() == SLICE_CHUNKS {
            break;
        }
        let record = match pass.next(chunks.is_waiting(row)).await? {
            Next::Record(record) => record,
            Next::Skipped => {
                pass.mark_if_before(chunks.first_waiting_row()).await;
                continue;
            }
            Next::End => return Err(finish::reads_differently("it has fewer rows now").into()),
        };
        bytes += record.held_bytes();
        match parts.last_mut().filter(|_| !starts_part) {
            Some(part) => part.records.push((row, record)),
            None => {
                let chunk = chunks.last_seen(index);
                parts.push(Part { payload, index, chunk, records: vec![(row, record)] });
            }
        }
    }
    Ok(parts)
}
