//! The second pass over a large payload, which writes its waiting rows a few chunks at a time.

use tokio::time::Instant;

use super::chunks::ChunkProgress;
use crate::{
    jobs::process::{
        processor::Processor,
        rows::{self, ChunkRecords},
    },
    payloads::{Interruption, Pass, Payload, SliceEnd, TimeSlice, finish},
    runtime::Work,
    store::state::chunk::CHUNK_ROWS,
};

/// The pass writes and commits at most this many bytes of records, and this many chunks, at once. It
/// takes a multiple of both if the writer can use that.
const STEP_BYTES: usize = 1 << 20;
const STEP_CHUNKS: usize = 4;

/// Writes rows for as long as the time slice lasts. The result matters only if chunks are still
/// open.
pub async fn write(
    processor: &Processor<'_>,
    payload: &Payload,
    pass: &mut Pass<'_>,
    chunks: &mut ChunkProgress,
    time_slice: TimeSlice<'_>,
) -> Result<SliceEnd, Interruption> {
    pass.resume(chunks.first_waiting_row()).await?;
    let mut writing = None;
    while !processor.task.control.is_writing_over() {
        let scale = processor.writer.rows_per_step() / (STEP_CHUNKS * CHUNK_ROWS as usize);
        let parts = next_records(pass, payload, chunks, scale.max(1)).await?;
        if parts.is_empty() {
            break;
        }
        // Resuming rereads the payload up to this point, so each time slice writes for at least
        // twice as long as that took.
        let (writing_began, min_writing_time) =
            *writing.get_or_insert_with(|| (Instant::now(), time_slice.began.elapsed() * 2));

        let results = pass.alongside(rows::write_and_commit(processor, &parts)).await;
        for (part, result) in parts.iter().zip(results) {
            let committed = result?;
            chunks.record(part.index, committed.chunk);
            // If a request has only one chunk, the commit of that chunk has reported it as
            // finished.
            let is_last_step = chunks.are_closed() && !chunks.has_open_snapshot();
            if committed.is_closed_by_us && is_last_step && payload.total > CHUNK_ROWS {
                processor.task.reporter.finished(payload.context.request.id);
            }
        }
        pass.checkpoint_before(chunks.first_waiting_row()).await;

        if writing_began.elapsed() >= min_writing_time {
            pass.allow_yield();
            if (TimeSlice { began: writing_began, ..time_slice }).must_yield() {
                return Ok(SliceEnd::Yielded);
            }
        }
    }
    Ok(SliceEnd::Ended(Work::Remains))
}

/// Returns the next waiting records, grouped by chunk. The list is empty if no row is waiting.
async fn next_records<'p>(
    pass: &mut Pass<'_>,
    payload: &'p Payload,
    chunks: &ChunkProgress,
    scale: usize,
) -> Result<Vec<ChunkRecords<'p>>, Interruption> {
    let ended_early = || Interruption::from(finish::reread_mismatch_error("it has fewer rows now"));
    let mut parts = Vec::<ChunkRecords>::new();
    let mut bytes = 0;
    let end = chunks.end_of_open_rows();
    while pass.records.row < end && bytes < STEP_BYTES * scale {
        let index = pass.records.row / CHUNK_ROWS;
        let starts_chunk = parts.last().is_none_or(|part| part.index != index);
        if starts_chunk && parts.len() == STEP_CHUNKS * scale {
            break;
        }
        if !chunks.is_waiting(pass.records.row) {
            if !pass.records.skip().await? {
                return Err(ended_early());
            }
            pass.checkpoint_before(chunks.first_waiting_row()).await;
            continue;
        }
        let (row, record) = pass.records.next().await?.ok_or_else(ended_early)?;
        bytes += record.held_bytes();
        match parts.last_mut() {
            Some(part) if !starts_chunk => part.records.push((row, record)),
            _ => {
                let chunk = chunks.last_seen(index);
                parts.push(ChunkRecords { payload, index, chunk, records: vec![(row, record)] });
            }
        }
    }
    Ok(parts)
}
