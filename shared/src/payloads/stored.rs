//! Reads the records of a stored payload for a command, which has no deadline and keeps no
//! checkpoints.

use forebay_format::{
    map::RequestContext,
    model::{codes::Code, errors::Refusal, ids::RequestRef, limits::UPLOAD_BYTES},
    read::{BodySummary, Layout, Manifest, Reader, Record, RecordStream},
};

use super::{
    interruption::Interruption,
    ranges::{RangedObject, Ranges},
};
use crate::store::{
    ErrorClass, StoreError,
    bucket::{Bucket, Object},
    state::chunk::CHUNK_ROWS,
};

/// A command does other work between records, so it fetches large ranges and none of them ahead.
const RANGE_BYTES: u64 = 8 << 20;
const BATCH_BYTES: usize = 1 << 20;

pub struct StoredBody<'a> {
    pub manifest: Manifest,
    records: RecordStream<Ranges<'a>>,
    /// The number of rows, if the body may end with a footer that is not made of rows.
    total: Option<u32>,
    /// The first record is read when the body is opened, because the header before it can name the
    /// request that an error file corrects.
    first_record: Option<(u32, Record)>,
}

impl<'a> StoredBody<'a> {
    /// Returns the body and the context of its rows, or `None` if the payload is gone.
    pub async fn open(
        bucket: &'a Bucket,
        key: &str,
        size: u64,
        request: RequestRef,
        layout: Layout<'_>,
    ) -> Result<Option<(Self, RequestContext)>, StoreError> {
        let Some(first) = object_at(bucket, key, size).first_range().await? else {
            return Ok(None);
        };
        Self::starting_with(first, bucket, key, size, request, layout).await.map(Some)
    }

    /// Opens a payload whose `first` bytes, or all of them, have been fetched.
    pub async fn starting_with(
        first: Object,
        bucket: &'a Bucket,
        key: &str,
        size: u64,
        request: RequestRef,
        layout: Layout<'_>,
    ) -> Result<(Self, RequestContext), StoreError> {
        let manifest = first.manifest(layout)?;
        let object = object_at(bucket, key, size).with_parts(&request, &manifest, &first.body)?;
        let start = || {
            let reader = Reader::new(&manifest, first.body.clone(), object.size, UPLOAD_BYTES);
            let ranges = Ranges::new(object.clone(), first.body.len() as u64);
            Ok::<_, StoreError>(RecordStream::new(reader.map_err(unreadable)?, ranges))
        };
        let mut envelope = None;
        let mut total = None;
        // The envelope and the start of a footer are known only at the end of the body.
        if manifest.records.is_some() || manifest.csv.skip_last_rows.is_some() {
            let summary = start()?.summarize().await.map_err(as_store_error)?;
            envelope = summary.envelope;
            total = Some(summary.total);
        }
        let mut records = start()?;
        let first_record = records.next().await.map_err(as_store_error)?;
        if first_record.is_none() {
            total = Some(0);
        }
        let summary = BodySummary { envelope, ..records.reader.summary() };
        let context = RequestContext::new(request, &manifest, &summary);
        Ok((Self { manifest, records, total, first_record }, context))
    }

    /// Returns the next record with its position, or `None` after the last.
    pub async fn next(&mut self) -> Result<Option<(u32, Record)>, StoreError> {
        if let Some(first) = self.first_record.take() {
            return Ok((self.total != Some(0)).then_some(first));
        }
        if self.total.is_some_and(|total| self.records.row >= total) {
            return Ok(None);
        }
        let next = self.records.next().await.map_err(as_store_error)?;
        if next.is_none() {
            self.total = Some(self.records.row);
        }
        Ok(next)
    }

    /// Returns about a megabyte of records, all from one chunk. The list is empty after the last.
    pub async fn next_batch(&mut self) -> Result<Vec<(u32, Record)>, StoreError> {
        let mut records = Vec::new();
        let mut bytes = 0;
        while let Some((row, record)) = self.next().await? {
            bytes += record.held_bytes();
            records.push((row, record));
            if bytes >= BATCH_BYTES || (row + 1).is_multiple_of(CHUNK_ROWS) {
                break;
            }
        }
        Ok(records)
    }
}

fn object_at<'a>(bucket: &'a Bucket, key: &str, size: u64) -> RangedObject<'a> {
    RangedObject::new(bucket, key.into(), size, RANGE_BYTES)
}

fn as_store_error(interruption: Interruption) -> StoreError {
    match interruption {
        Interruption::Refused(refusal) => unreadable(refusal),
        Interruption::Store(error) => error,
        Interruption::GoneOrOutOfTime | Interruption::Postponed | Interruption::Yielded => {
            let cause = "another run has moved it";
            StoreError::new(
                ErrorClass::Transient,
                "GetObject",
                "the payload has gone meanwhile",
                cause,
            )
        }
    }
}

fn unreadable(refusal: Refusal) -> StoreError {
    let cause = "its receipt says why";
    StoreError::new(ErrorClass::Unreadable, "Reading a payload", refusal.code.as_str(), cause)
}
