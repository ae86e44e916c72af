//! Reads a posted body within the time that an API call has.

use std::time::Duration;

use bytes::Bytes;
use forebay_format::{
    model::{codes::RequestCode, errors::Refusal, limits::CHECK_SECONDS},
    read::{BodySummary, ByteSource, Manifest, Reader, Record, RecordStream, check_posted_size},
};
use tokio::time::Instant;

/// A body that has been checked as far as `receive` can.
pub struct PostedBody {
    /// The body parses from its start to its end. This is false for Parquet and for parts, whose summary
    /// is empty.
    pub is_read: bool,
    body: Bytes,
    time_limit: TimeLimit,
    pub summary: BodySummary,
}

/// Refuses a body that takes too long to read. A time-out would look like a temporary failure, and
/// the sender would send the same body again for ever.
#[derive(Clone, Copy)]
struct TimeLimit {
    deadline: Instant,
}

impl ByteSource for TimeLimit {
    type Error = Refusal;

    async fn pause(&mut self) -> Result<(), Refusal> {
        tokio::task::yield_now().await;
        if Instant::now() < self.deadline {
            return Ok(());
        }
        Err(RequestCode::BodyTooLarge.because(format!(
            "the body has more rows than can be checked in {CHECK_SECONDS} seconds; validate a \
             part of it, and split it or upload it to send it"
        )))
    }
}

impl PostedBody {
    /// Parses the whole body. If the content type left the format open, this also recognises the
    /// format and sets it in the manifest.
    pub async fn check(manifest: &mut Manifest, body: Bytes) -> Result<Self, Refusal> {
        let time_limit =
            TimeLimit { deadline: Instant::now() + Duration::from_secs(CHECK_SECONDS) };
        check_posted_size(&body)?;
        manifest.recognise(&body);
        let reader = Reader::posted(manifest, &body)?;
        let is_read = reader.is_some();
        let summary = match reader {
            Some(reader) => RecordStream::new(reader, time_limit).summarize().await?,
            None => BodySummary::default(),
        };
        Ok(Self { is_read, body, time_limit, summary })
    }

    /// Reads the body again, and calls `visit` with each row's position and record.
    pub async fn visit(
        &self,
        manifest: &Manifest,
        visit: impl FnMut(u32, &Record),
    ) -> Result<(), Refusal> {
        let reader = Reader::posted(manifest, &self.body)?.ok_or_else(|| {
            RequestCode::UnsupportedMediaType.because(
                "this route reads neither Parquet nor ZIP archives; check the file with `forebay send --dry-run`",
            )
        })?;
        RecordStream::new(reader, self.time_limit).for_each(self.summary.total, visit).await
    }
}
