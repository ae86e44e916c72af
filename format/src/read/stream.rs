//! The one loop that turns a source of bytes into numbered records.
//!
//! [`Reader`] does no I/O and never waits. This stream feeds it from a [`ByteSource`], which may be
//! a body in memory or an object in S3.

use bytes::Bytes;

use super::{BodySummary, Manifest, Reader, Record, Step};
use crate::model::codes::{Refusal, RequestCode};

/// Supplies the bytes of a body, and decides what happens when the parser pauses.
pub trait ByteSource: Send {
    type Error: From<Refusal>;

    /// Returns the next piece of the body. The default suits a source whose first piece was the
    /// whole body.
    fn next_piece(&mut self) -> impl Future<Output = Result<Bytes, Self::Error>> + Send {
        async { Err(RequestCode::EmptyBody.because("the body has ended early").into()) }
    }

    /// The stream calls this after each few kilobytes of parsing, so that other tasks can run. An
    /// error ends the reading, which is how a source enforces a deadline.
    fn pause(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// The source of a body that is wholly in memory and has no deadline.
pub struct InMemory;

impl ByteSource for InMemory {
    type Error = Refusal;

    async fn pause(&mut self) -> Result<(), Refusal> {
        tokio::task::yield_now().await;
        Ok(())
    }
}

/// The records of one body, in order.
pub struct RecordStream<S> {
    pub reader: Reader,
    pub source: S,
    /// The position of the next record, counted from 0.
    pub row: u32,
}

impl RecordStream<InMemory> {
    /// Starts reading a body that is wholly in memory.
    pub fn in_memory(
        manifest: &Manifest,
        body: &Bytes,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        Ok(Self::new(Reader::whole(manifest, body, max_inflated_bytes)?, InMemory))
    }
}

impl<S: ByteSource> RecordStream<S> {
    /// `reader` must be at the start of the body.
    pub fn new(reader: Reader, source: S) -> Self {
        Self { reader, source, row: 0 }
    }

    /// Returns the next record with its position, or `None` at the end of the body.
    ///
    /// The last records may be a footer that the settings drop. Only the summary's `total` tells.
    pub async fn next(&mut self) -> Result<Option<(u32, Record)>, S::Error> {
        let row = self.row;
        Ok(self.advance(true).await?.flatten().map(|record| (row, record)))
    }

    /// Parses the next record without building it. Returns false at the end of the body.
    pub async fn skip(&mut self) -> Result<bool, S::Error> {
        Ok(self.advance(false).await?.is_some())
    }

    /// Parses the rest of the body without building its records, and returns its summary.
    pub async fn summarize(mut self) -> Result<BodySummary, S::Error> {
        while self.skip().await? {}
        Ok(self.reader.summary())
    }

    /// Calls `visit` with each record whose position is below `total`.
    pub async fn for_each(
        mut self,
        total: u32,
        mut visit: impl FnMut(u32, &Record),
    ) -> Result<(), S::Error> {
        while self.row < total {
            let Some((row, record)) = self.next().await? else { break };
            visit(row, &record);
        }
        Ok(())
    }

    /// Returns `None` at the end of the body, and `Some(None)` for a record that was not built.
    async fn advance(&mut self, build: bool) -> Result<Option<Option<Record>>, S::Error> {
        loop {
            match self.reader.next(build)? {
                Step::Record(record) => {
                    self.row += 1;
                    return Ok(Some(record));
                }
                Step::NeedBytes => {
                    let piece = self.source.next_piece().await?;
                    self.reader.feed(piece);
                }
                Step::Yield => self.source.pause().await?,
                Step::End => return Ok(None),
            }
        }
    }
}
