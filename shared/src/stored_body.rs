//! Reads the records of a payload in the bucket, for a command. `process/large/` does the same for
//! the minute run, with bookmarks and against a deadline.

use bytes::Bytes;

use crate::{
    mapping::RequestContext,
    model::{
        codes::{Code, Refusal},
        ids::RequestRef,
        limits::UPLOAD_BYTES,
    },
    payload::{BodySummary, Layout, Manifest, Reader, Record, Step},
    store::{
        Class, StoreError,
        bucket::{Bucket, Object},
        state::chunk::CHUNK_ROWS,
    },
};

const RANGE_BYTES: u64 = 8 << 20;
const BATCH_BYTES: usize = 1 << 20;

pub struct StoredBody<'a> {
    bucket: &'a Bucket,
    key: &'a str,
    size: u64,
    pub manifest: Manifest,
    first_range: Bytes,
    reader: Reader,
    offset: u64,
    row: u32,
    /// Known only if rows after it are no records.
    total: Option<u32>,
    /// The first record is read ahead, since the header above it can name a request.
    first_record: Option<Record>,
}

impl<'a> StoredBody<'a> {
    /// With the context of its rows. Nothing if it is gone.
    pub async fn open(
        bucket: &'a Bucket,
        key: &'a str,
        size: u64,
        request: RequestRef,
        layout: Layout<'_>,
    ) -> Result<Option<(Self, RequestContext)>, StoreError> {
        let Some(first) = bucket.get(key, (size > RANGE_BYTES).then_some(0..RANGE_BYTES)).await?
        else {
            return Ok(None);
        };
        Self::starting_with(first, bucket, key, size, request, layout).await.map(Some)
    }

    /// For a payload whose `first` bytes, or all of them, have been fetched.
    pub async fn starting_with(
        first: Object,
        bucket: &'a Bucket,
        key: &'a str,
        size: u64,
        request: RequestRef,
        layout: Layout<'_>,
    ) -> Result<(Self, RequestContext), StoreError> {
        let (manifest, offset) = (first.manifest(layout)?, first.body.len() as u64);
        let reader = start(&manifest, &first.body, size)?;
        let mut body = Self {
            bucket,
            key,
            size,
            manifest,
            first_range: first.body,
            reader,
            offset,
            row: 0,
            total: None,
            first_record: None,
        };
        let mut envelope = None;
        // Either is known only at the end.
        if body.manifest.records.is_some() || body.manifest.csv.skip_last_rows.is_some() {
            while body.step(false).await?.is_some() {}
            let summary = body.reader.summary();
            (envelope, body.total) = (summary.envelope, Some(summary.total));
            (body.reader, body.offset) = (start(&body.manifest, &body.first_range, size)?, offset);
        }
        body.first_record = body.step(true).await?.flatten();
        let summary = BodySummary { envelope, ..body.reader.summary() };
        let context = RequestContext::new(request, &body.manifest, &summary);
        Ok((body, context))
    }

    /// The next record and its position.
    pub async fn next(&mut self) -> Result<Option<(u32, Record)>, StoreError> {
        if self.total == Some(self.row) {
            return Ok(None);
        }
        let record = match self.row {
            0 => self.first_record.take(),
            _ => self.step(true).await?.flatten(),
        };
        match record {
            Some(_) => self.row += 1,
            None => self.total = Some(self.row),
        }
        Ok(record.map(|record| (self.row - 1, record)))
    }

    /// The next records, all of one chunk and of a megabyte or so. It is empty at the end.
    pub async fn next_batch(&mut self) -> Result<Vec<(u32, Record)>, StoreError> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while let Some((row, record)) = self.next().await? {
            bytes += record.held_bytes();
            records.push((row, record));
            if bytes >= BATCH_BYTES || self.row.is_multiple_of(CHUNK_ROWS) {
                break;
            }
        }
        Ok(records)
    }

    /// Nothing at the end.
    async fn step(&mut self, keep: bool) -> Result<Option<Option<Record>>, StoreError> {
        loop {
            match self.reader.next(keep).map_err(unreadable)? {
                Step::Record(record) => return Ok(Some(record)),
                Step::End => return Ok(None),
                Step::Yield => tokio::task::yield_now().await,
                Step::NeedBytes => {
                    let range = self.offset..self.size.min(self.offset + RANGE_BYTES);
                    self.offset = range.end;
                    let gone = || {
                        StoreError::new(
                            Class::Transient,
                            "GetObject",
                            "the payload has gone meanwhile",
                            self.key.to_owned(),
                        )
                    };
                    self.reader
                        .feed(self.bucket.get(self.key, Some(range)).await?.ok_or_else(gone)?.body);
                }
            }
        }
    }
}

fn start(manifest: &Manifest, first: &Bytes, size: u64) -> Result<Reader, StoreError> {
    Reader::new(manifest, first.clone(), size, UPLOAD_BYTES).map_err(unreadable)
}

fn unreadable(refusal: Refusal) -> StoreError {
    StoreError::new(
        Class::Unreadable,
        "Reading a payload",
        refusal.code.as_str(),
        "its receipt says why",
    )
}
