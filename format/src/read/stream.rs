//! The one loop that turns a source of bytes into numbered records.
//!
//! [`Reader`] does no I/O and never waits. This stream feeds it from a [`ByteSource`], which may be
//! a body in memory or an object in S3.

use bytes::Bytes;

use super::{BodySummary, Checkpoint, Manifest, Reader, Record, Step};
use crate::model::{codes::RequestCode, errors::Refusal};

/// Supplies the bytes of a body, and decides what happens when the parser pauses.
pub trait ByteSource: Send {
    type Error: From<Refusal>;

    /// Returns the next piece of the body. The default suits a source whose first piece was the
    /// whole body.
    fn next_piece(&mut self) -> impl Future<Output = Result<Bytes, Self::Error>> + Send {
        async { Err(RequestCode::EmptyBody.because("the body has ended early").into()) }
    }

    /// Makes the next piece start at `offset`. The default suits the same source as above.
    fn seek(&mut self, _offset: u64) {}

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
    /// Creates a stream from a `reader` that is at the start of the body.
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

    /// Goes on from a checkpoint. The stream must be at the start of the body.
    pub async fn jump_to(&mut self, checkpoint: Checkpoint) -> Result<(), S::Error> {
        if let Some(offset) = checkpoint.offset() {
            // The text before the first record has the header, or the start of the envelope.
            self.skip().await?;
            self.source.seek(offset);
        }
        self.row = checkpoint.records();
        self.reader.jump_to(checkpoint);
        Ok(())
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
                Step::NeedBytes { seek } => {
                    if let Some(offset) = seek {
                        self.source.seek(offset);
                    }
                    let piece = self.source.next_piece().await?;
                    self.reader.feed(piece);
                }
                Step::Yield => self.source.pause().await?,
                Step::End => return Ok(None),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::{read::tests::manifest, value::json::to_json};

    /// Supplies the rest of a body one byte at a time, and fails at the first pause.
    struct ByteByByte(Bytes);

    impl ByteSource for ByteByByte {
        type Error = Refusal;

        async fn next_piece(&mut self) -> Result<Bytes, Refusal> {
            Ok(self.0.split_to(1))
        }

        async fn pause(&mut self) -> Result<(), Refusal> {
            Err(RequestCode::Unavailable.because("the deadline has passed"))
        }
    }

    fn stream_of(body: &str) -> RecordStream<ByteByByte> {
        let mut rest = Bytes::from(body.to_owned());
        let first = rest.split_to(8);
        let reader =
            Reader::new(&manifest("application/json", ""), first, body.len() as u64, u64::MAX);
        RecordStream::new(reader.unwrap(), ByteByByte(rest))
    }

    fn run<T>(future: impl Future<Output = T>) -> T {
        future.now_or_never().expect("these sources never wait")
    }

    const BODY: &str = r#"[{"id":0},{"id":1},{"id":2}]"#;

    #[test]
    fn skipped_records_count_towards_positions_and_the_total() {
        let mut stream = stream_of(BODY);
        assert_eq!(run(stream.skip()), Ok(true));
        let (row, record) = run(stream.next()).unwrap().unwrap();
        assert_eq!((row, to_json(&record).as_str()), (1, r#"{"id":1}"#));
        assert_eq!(run(stream.summarize()).unwrap().total, 3);
    }

    #[test]
    fn for_each_stops_at_the_total_or_at_the_end_of_the_body() {
        for (total, expected) in [(2, vec![0, 1]), (9, vec![0, 1, 2])] {
            let mut rows = Vec::new();
            run(stream_of(BODY).for_each(total, |row, _| rows.push(row))).unwrap();
            assert_eq!(rows, expected);
        }
    }

    #[test]
    fn an_error_from_a_pause_ends_the_reading() {
        let refusal = run(stream_of(&"{}\n".repeat(10_000)).summarize()).unwrap_err();
        assert_eq!(refusal.code, RequestCode::Unavailable);
    }

    #[test]
    fn a_body_in_memory_that_is_shorter_than_its_stated_size_is_refused() {
        let reader = Reader::new(&manifest("application/json", ""), BODY.into(), 99, u64::MAX);
        let refusal = run(RecordStream::new(reader.unwrap(), InMemory).summarize()).unwrap_err();
        assert_eq!(refusal.code, RequestCode::EmptyBody);
    }
}
