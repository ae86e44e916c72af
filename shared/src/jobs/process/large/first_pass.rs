//! The first pass over a large payload. It proves that the body parses, counts and inspects the rows,
//! and divides them into segments.

use std::time::Duration;

use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    read::{Checkpoint, Packer},
};
use futures::future::join;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::results::PassResults;
use crate::{
    jobs::process::processor::Processor,
    payloads::{Interruption, LargeBody, Records, Segment, SegmentContent, TimeSlice, ended_early},
    store::{StoreError, bucket::keys::FirstPassKey, state::chunk::CHUNK_ROWS},
};

/// A segment ends with the chunk in which it reaches this size, or the deployment's number of rows. A
/// chunk of huge rows is split at twice the size.
pub const SEGMENT_BYTES: u64 = 4 << 20;
/// The pass stores its results once it has gone on for this long and for this many segments, which bounds
/// the work that a kill loses.
const TIME_BETWEEN_SAVES: Duration = Duration::from_secs(3);
const SEGMENTS_BETWEEN_SAVES: usize = 8;

pub struct FirstPass<'a, 'p> {
    pub processor: &'a Processor<'a>,
    pub body: &'p LargeBody<'a>,
    pub results: &'p mut PassResults,
}

/// A segment that has been read, but is not part of the results yet.
struct NewSegment {
    segment: Segment,
    checkpoint: Option<Checkpoint>,
    is_last: bool,
}

impl<'a> FirstPass<'a, '_> {
    /// Completes the pass, starting where an earlier run has stopped.
    pub async fn complete(mut self, time_slice: TimeSlice<'_>) -> Result<(), Interruption> {
        let preparing = self.processor.task.control.defer_yield();
        if self.results.segments.is_empty() {
            self.begin().await?;
        }
        let mut records = self.body.records(&self.processor.run.read_ahead)?;
        if let Some(checkpoint) = self.results.checkpoint.clone() {
            records.jump_to(checkpoint).await?;
        }
        while records.row < self.results.next_row() {
            records.skip().await?.then_some(()).ok_or_else(ended_early)?;
        }

        let rows_before = self.results.next_row();
        match self.divide(&mut records, time_slice, preparing).await {
            Ok(()) => {}
            Err(refused @ Interruption::Refused(_)) => return Err(refused),
            Err(other) => {
                if self.results.next_row() > rows_before {
                    self.save_progress(&mut records).await;
                }
                return Err(other);
            }
        }

        let results = self.results;
        results.summary = records.reader.summary();
        (results.is_complete, results.checkpoint) = (true, None);
        *results.inspection.seen_keys() = Vec::new();
        if results.segments.len() > 1 || self.body.size() > SEGMENT_BYTES {
            results.save(self.processor.task, &self.body.pending.key).await;
        }
        Ok(())
    }

    /// Finds what must be known before any row is inspected: the format of the parts, and the envelope.
    async fn begin(&mut self) -> Result<(), Interruption> {
        let (body, schema) = (self.body, &self.processor.task.dataset.schema);
        let PassResults { summary, inspection, .. } = &mut *self.results;
        let mut manifest = body.manifest.clone();
        let start = || body.records(&self.processor.run.read_ahead);
        if body.has_parts() {
            let mut records = start()?;
            records.skip().await?;
            summary.format = records.reader.format_of_parts();
            manifest.format = summary.format.unwrap_or(manifest.format);
        }
        *inspection = Inspection::new(schema, &manifest, body.size(), body.is_compressed());
        if manifest.records.is_some() && inspection.needs_envelope(schema) {
            let mut records = start()?;
            while !records.reader.has_finished_a_part() && records.skip().await? {}
            summary.envelope = records.reader.summary().envelope;
        }
        Ok(())
    }

    /// Reads segments to the end of the body. Each is stored while the next one is read.
    async fn divide(
        &mut self,
        records: &mut Records<'a>,
        time_slice: TimeSlice<'_>,
        preparing: TaskTrackerToken,
    ) -> Result<(), Interruption> {
        let Self { processor, body, .. } = *self;
        let request = body.pending.key.request.clone();
        let context = RequestContext::new(request, &body.manifest, &self.results.summary);
        let mapper = Mapper::new(&processor.task.dataset.schema, &context);
        let max_rows = processor.run.deployment.segment_rows;
        let mut divider = Divider { body, mapper, max_rows, packer: Packer::default() };
        let start = self.results.checkpoint.clone();
        let inspection = &mut self.results.inspection;
        let mut latest = divider.read_segment(records, start, inspection).await?;
        if latest.is_last && self.results.segments.is_empty() && body.size() <= SEGMENT_BYTES {
            self.results.segments.push(latest.segment);
            return Ok(());
        }

        let time_slice = time_slice.after_preparing(&processor.task.control, preparing);
        // An isolated pass must reach the place at which an earlier run has crashed.
        let is_isolated = processor.task.budget.is_isolated;
        let _isolation =
            (is_isolated && !body.is_plain_text()).then(|| processor.task.control.defer_yield());
        // Storing a large filter must stay a small part of the work.
        let between_saves =
            SEGMENTS_BETWEEN_SAVES.max(self.results.inspection.seen_keys().len() >> 20);
        let (mut saved_at, mut saved_segments) = (Instant::now(), self.results.segments.len());
        loop {
            let NewSegment { segment, checkpoint, is_last } = latest;
            let start = checkpoint.clone();
            let inspection = &mut self.results.inspection;
            let reading = async {
                if is_last {
                    return Ok(None);
                }
                divider.read_segment(records, start, inspection).await.map(Some)
            };
            let (stored, next) = join(store(processor, body, segment), reading).await;
            self.results.segments.push(stored?);
            (self.results.checkpoint, self.results.is_stored) = (checkpoint, true);
            let Some(next) = next? else { return Ok(()) };
            latest = next;

            if time_slice.must_yield() && !latest.is_last && !is_isolated {
                return Err(Interruption::Yielded);
            }
            let segments = self.results.segments.len();
            if saved_at.elapsed() >= TIME_BETWEEN_SAVES
                && segments - saved_segments >= between_saves
            {
                self.save_progress(records).await;
                (saved_at, saved_segments) = (Instant::now(), segments);
            }
        }
    }

    async fn save_progress(&mut self, records: &mut Records<'a>) {
        // A load repeats the pass in seconds, and storing the filter would double its memory.
        if !self.processor.run.deployment.is_load {
            let saving = self.results.save(self.processor.task, &self.body.pending.key);
            records.source.alongside(saving).await;
        }
    }
}

/// Decides where each segment ends.
struct Divider<'a> {
    body: &'a LargeBody<'a>,
    mapper: Mapper<'a>,
    max_rows: u32,
    packer: Packer,
}

impl Divider<'_> {
    /// Reads and inspects the rows of the segment that begins at `start`.
    async fn read_segment(
        &mut self,
        records: &mut Records<'_>,
        start: Option<Checkpoint>,
        inspection: &mut Inspection,
    ) -> Result<NewSegment, Interruption> {
        let Self { body, mapper, max_rows, ref mut packer } = *self;
        let (first_row, first_byte) = (records.row, records.reader.offset());
        // So little text is read again in less time than its results take to store and to fetch.
        let is_divided = first_byte.is_none() || body.size() > SEGMENT_BYTES;
        let mut is_last = true;
        while let Some((row, record)) = records.next().await? {
            inspection.add(mapper, row, &record);
            let bytes = match records.reader.offset().zip(first_byte) {
                Some((offset, first)) => offset - first,
                None => packer.push(&record),
            };
            let is_full = bytes >= SEGMENT_BYTES || records.row - first_row >= max_rows;
            let may_end =
                records.row.is_multiple_of(CHUNK_ROWS.min(max_rows)) || bytes >= 2 * SEGMENT_BYTES;
            if is_divided && is_full && may_end {
                is_last = false;
                break;
            }
        }

        let content = match records.reader.offset() {
            Some(end) => {
                SegmentContent::Text { start: start.map(Checkpoint::without_findings), end }
            }
            None => SegmentContent::Held(packer.take().into()),
        };
        let checkpoint = if is_last { None } else { records.reader.checkpoint() };
        Ok(NewSegment {
            segment: Segment { rows: first_row..records.row, content },
            checkpoint,
            is_last,
        })
    }
}

/// Moves a segment's packed records to the bucket.
async fn store(
    processor: &Processor<'_>,
    body: &LargeBody<'_>,
    Segment { rows, content }: Segment,
) -> Result<Segment, Interruption> {
    let SegmentContent::Held(packed) = content else { return Ok(Segment { rows, content }) };
    // A run with other settings may be making the same pass, so no two runs share a name.
    let number = processor.task.clock.random();
    let key = FirstPassKey::Segment(number).of(&body.pending.key);
    let put = processor.task.bucket.put(&key, "application/octet-stream", packed.into());
    let stored: Option<Result<(), StoreError>> =
        processor.task.control.until_commits_end(put).await;
    stored.ok_or(Interruption::GoneOrOutOfTime)??;
    Ok(Segment { rows, content: SegmentContent::Packed(number) })
}
