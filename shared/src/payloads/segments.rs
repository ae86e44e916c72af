//! The segments of a large payload. Each is a run of rows that can be read without the rows before it.
//!
//! A segment of plain text is a range of the payload's bytes. Any other payload can only be read from
//! its top, so the first pass packs each segment's records into an object of their own.

use std::ops::Range;

use bytes::Bytes;
use forebay_format::read::{Checkpoint, Record, Unpacker};
use futures::{StreamExt, TryStreamExt, future::BoxFuture, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    body::{LargeBody, RANGE_BYTES, Records},
    finish::reread_mismatch_error,
    interruption::Interruption,
};
use crate::store::bucket::keys::FirstPassKey;

/// A parser looks a little beyond a record's end.
const LOOK_AHEAD_BYTES: u64 = 64 * 1024;
const PACKED_AHEAD: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Segment {
    pub rows: Range<u32>,
    pub content: SegmentContent,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SegmentContent {
    /// The first segment has no checkpoint to start at.
    Text { start: Option<Checkpoint>, end: u64 },
    /// The records are in the object of this number.
    Packed(u64),
    /// The payload has no other segment, so its packed records stay in memory.
    #[serde(skip)]
    Held(Bytes),
}

/// The records of one segment.
pub struct SegmentRecords<'a> {
    source: RecordSource<'a>,
    /// The positions of the rows that are still to come.
    pub rows: Range<u32>,
}

enum RecordSource<'a> {
    Text(Box<Records<'a>>),
    Packed(Unpacker),
}

impl SegmentRecords<'_> {
    /// Returns the next record, which the caller knows to exist.
    pub async fn next(&mut self) -> Result<(u32, Record), Interruption> {
        let record = match &mut self.source {
            RecordSource::Text(records) => records.next().await?.map(|(_, record)| record),
            RecordSource::Packed(records) => records.next(),
        };
        self.rows.next().zip(record).ok_or_else(ended_early)
    }

    /// Keeps fetching ranges ahead during `work`.
    pub async fn alongside<T>(&mut self, work: BoxFuture<'_, T>) -> T {
        match &mut self.source {
            RecordSource::Text(records) => records.source.alongside(work).await,
            RecordSource::Packed(_) => work.await,
        }
    }

    pub async fn skip(&mut self) -> Result<(), Interruption> {
        let exists = match &mut self.source {
            RecordSource::Text(records) => records.skip().await?,
            RecordSource::Packed(records) => records.next().is_some(),
        };
        self.rows.next().filter(|_| exists).map(drop).ok_or_else(ended_early)
    }
}

pub fn ended_early() -> Interruption {
    reread_mismatch_error("it has fewer rows now").into()
}

impl<'a> LargeBody<'a> {
    pub async fn open(
        &self,
        segment: &Segment,
        read_ahead: &'a Semaphore,
    ) -> Result<SegmentRecords<'a>, Interruption> {
        let source = match &segment.content {
            SegmentContent::Text { start, end } => {
                let from = start.as_ref().and_then(Checkpoint::offset).unwrap_or(0);
                // Equal ranges fetch little beyond the segment's end.
                let ranges = (end - from).div_ceil(RANGE_BYTES).max(1);
                let mut records =
                    self.records_by((end - from) / ranges + LOOK_AHEAD_BYTES, read_ahead)?;
                records.source.ahead_until = *end;
                records.reader.skip_comparing_rows();
                if let Some(start) = start {
                    records.jump_to(start.clone()).await?;
                }
                RecordSource::Text(Box::new(records))
            }
            SegmentContent::Packed(number) => {
                RecordSource::Packed(Unpacker::new(&self.fetch_packed(*number).await?))
            }
            SegmentContent::Held(packed) => RecordSource::Packed(Unpacker::new(packed)),
        };
        Ok(SegmentRecords { source, rows: segment.rows.clone() })
    }

    /// Calls `visit` with every row of the segments, in order.
    pub async fn for_each(
        &self,
        segments: &[Segment],
        read_ahead: &'a Semaphore,
        visit: &mut (dyn FnMut(u32, &Record) + Send),
    ) -> Result<(), Interruption> {
        let mut opened = match segments.last() {
            // Plain text is read faster in one go, because ranges are then fetched ahead across segments.
            Some(Segment { rows, content: SegmentContent::Text { .. } }) => {
                let mut records = self.records(read_ahead)?;
                records.reader.skip_comparing_rows();
                let source = RecordSource::Text(Box::new(records));
                stream::iter([Ok(SegmentRecords { source, rows: 0..rows.end })]).boxed()
            }
            _ => {
                let opening =
                    Vec::from_iter(segments.iter().map(|segment| self.open(segment, read_ahead)));
                stream::iter(opening).buffered(PACKED_AHEAD).boxed()
            }
        };
        while let Some(mut records) = opened.try_next().await? {
            while !records.rows.is_empty() {
                let (row, record) = records.next().await?;
                visit(row, &record);
            }
        }
        Ok(())
    }

    async fn fetch_packed(&self, number: u64) -> Result<Bytes, Interruption> {
        let (bucket, payload) = (self.task.bucket, &self.pending.key);
        let key = FirstPassKey::Segment(number).of(payload);
        let fetched = self.task.control.until_writing_ends(bucket.get(&key, None)).await;
        if let Some(object) = fetched.ok_or(Interruption::GoneOrOutOfTime)?? {
            return Ok(object.body);
        }
        if bucket.manifest(&payload.pending()).await?.is_none() {
            return Err(Interruption::GoneOrOutOfTime);
        }
        // The segment has expired, so the next run must make the first pass again.
        bucket.delete(vec![FirstPassKey::Results.of(payload)]).await?;
        Err(Interruption::Postponed)
    }
}
