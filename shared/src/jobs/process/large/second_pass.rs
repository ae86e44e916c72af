//! The second pass over a large payload, which writes the waiting rows of its segments.

use std::{
    future::ready,
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use forebay_format::model::receipt::RowState;
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, try_join},
    stream,
};

use crate::{
    jobs::process::{
        processor::Processor,
        rows::{self, ChunkRecords},
    },
    payloads::{Interruption, LargeBody, Payload, Segment, SegmentRecords, TimeSlice},
    runtime::Work,
    store::{
        StoreError,
        state::chunk::{CHUNK_ROWS, Chunk},
    },
};

/// While one segment is fetched or committed, the other keeps the window of writes full.
const SEGMENTS_AT_ONCE: usize = 2;
/// The pass writes and commits at most this many bytes of records, and this many chunks, at once. It
/// takes a multiple of both if the writer can use that.
const STEP_BYTES: usize = 1 << 20;
const STEP_CHUNKS: usize = 4;
/// If writes are limited, a step takes about this long at most, because a payload yields only between steps.
const STEP_SECONDS: f64 = 5.0;

#[derive(Clone, Copy)]
pub struct SecondPass<'a> {
    pub processor: &'a Processor<'a>,
    pub body: &'a LargeBody<'a>,
    pub payload: &'a Payload,
    /// The request's first chunk, as it was committed after the first pass.
    pub head: &'a Chunk,
    pub segments: &'a [Segment],
    /// This pass or its workers have committed rows, so it is for this run to report the request's end.
    pub has_written: &'a AtomicBool,
}

impl<'a> SecondPass<'a> {
    /// Returns the segments that may have waiting rows, each with its index.
    pub async fn unfinished(self) -> Result<Vec<(u32, &'a Segment)>, StoreError> {
        let mut segments = Vec::from_iter((0..).zip(self.segments));
        if self.is_divided() {
            let state = self.processor.task.state;
            let finished = state.finished_segments(&self.payload.pending.key).await?;
            segments.retain(|(_, segment)| !finished.has(&segment.rows));
        }
        Ok(segments)
    }

    /// Writes the segments for as long as the time slice lasts. The work is done if none of their rows
    /// is waiting any more.
    pub fn write(
        self,
        segments: Vec<(u32, &'a Segment)>,
        time_slice: TimeSlice<'a>,
    ) -> BoxFuture<'a, Result<Work, Interruption>> {
        let all = async move {
            // After an interruption no segment is started, but the other one still commits.
            let is_interrupted = AtomicBool::new(false);
            let mut outcomes = stream::iter(segments)
                .take_while(|_| ready(!is_interrupted.load(Relaxed)))
                .map(|(_, segment)| self.write_segment(segment, time_slice))
                .buffer_unordered(SEGMENTS_AT_ONCE)
                .boxed();
            let mut outcome = Ok(Work::Done);
            while let Some(of_segment) = outcomes.next().await {
                outcome = outcome.and_then(|work| Ok(work & of_segment?));
                is_interrupted.store(outcome.is_err(), Relaxed);
            }
            outcome
        };
        all.boxed()
    }

    fn is_divided(self) -> bool {
        self.segments.len() > 1
    }

    async fn write_segment(
        self,
        segment: &Segment,
        time_slice: TimeSlice<'_>,
    ) -> Result<Work, Interruption> {
        let Self { processor, payload, .. } = self;
        let task = processor.task;
        let (mut chunks, mut records) = try_join(
            self.read_chunks(&segment.rows),
            self.body.open(segment, &processor.run.read_ahead),
        )
        .await?;
        while let Some(last) = records.rows.clone().rfind(|row| chunks.is_waiting(*row)) {
            if task.control.is_writing_over() {
                return Err(Interruption::GoneOrOutOfTime);
            }
            records.rows.end = last + 1;
            let step = self.next_records(&mut records, &chunks).await?;
            let results = records.alongside(rows::write_and_commit(processor, &step).boxed()).await;
            for (part, result) in step.iter().zip(results) {
                chunks.record(part.index, result?);
            }
            self.has_written.store(true, Relaxed);
            if time_slice.must_yield() && !records.rows.is_empty() {
                return Err(Interruption::Yielded);
            }
        }

        if segment.rows.clone().any(|row| chunks.is_waiting(row)) {
            return Ok(Work::Remains);
        }
        if self.is_divided() {
            let key = &payload.pending.key;
            task.run_or_report(task.state.finish_segment(key, &segment.rows, task.clock.now()))
                .await;
        }
        Ok(Work::Done)
    }

    async fn read_chunks(self, rows: &Range<u32>) -> Result<SegmentChunks, Interruption> {
        let indices = rows.start / CHUNK_ROWS..rows.end.div_ceil(CHUNK_ROWS);
        let mut chunks =
            SegmentChunks { first: indices.start, chunks: vec![Chunk::default(); indices.len()] };
        chunks.record(0, self.head.clone());
        let visit = |index, chunk| {
            chunks.record(index, chunk);
            true
        };
        let request = &self.payload.context.request;
        self.processor.task.state.later_chunks_in(request, indices, visit).await?;
        Ok(chunks)
    }

    /// Returns the next waiting records, grouped by chunk.
    async fn next_records(
        self,
        records: &mut SegmentRecords<'_>,
        chunks: &SegmentChunks,
    ) -> Result<Vec<ChunkRecords<'a>>, Interruption> {
        // The segments in flight share the rows that a kill may repeat.
        let at_once = self.segments.len().clamp(1, SEGMENTS_AT_ONCE);
        let rows_per_step = self.processor.writer.rows_per_step() / at_once;
        let scale = (rows_per_step / (STEP_CHUNKS * CHUNK_ROWS as usize)).max(1);
        let mut step = Vec::<ChunkRecords>::new();
        let mut bytes = 0;
        let mut rows_left = (self.processor.writer.rate() * STEP_SECONDS / at_once as f64) as usize;
        while !records.rows.is_empty() && bytes < STEP_BYTES * scale && rows_left > 0 {
            let index = records.rows.start / CHUNK_ROWS;
            let starts_chunk = step.last().is_none_or(|part| part.index != index);
            if starts_chunk && step.len() == STEP_CHUNKS * scale {
                break;
            }
            if !chunks.is_waiting(records.rows.start) {
                records.skip().await?;
                continue;
            }
            let (row, record) = records.next().await?;
            bytes += record.held_bytes();
            rows_left -= 1;
            match step.last_mut() {
                Some(part) if !starts_chunk => part.records.push((row, record)),
                _ => {
                    let (payload, chunk) = (self.payload, chunks.of_row(row).clone());
                    step.push(ChunkRecords { payload, index, chunk, records: vec![(row, record)] });
                }
            }
        }
        Ok(step)
    }
}

/// The chunks of one segment, as they were last read or committed.
struct SegmentChunks {
    first: u32,
    chunks: Vec<Chunk>,
}

impl SegmentChunks {
    fn record(&mut self, index: u32, chunk: Chunk) {
        let at = index.checked_sub(self.first);
        if let Some(known) = at.and_then(|at| self.chunks.get_mut(at as usize)) {
            *known = chunk;
        }
    }

    fn of_row(&self, row: u32) -> &Chunk {
        &self.chunks[(row / CHUNK_ROWS - self.first) as usize]
    }

    fn is_waiting(&self, row: u32) -> bool {
        self.of_row(row).state(row) == RowState::Waiting
    }
}
