//! Reads a posted body within the time that an API call has.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use crate::{
    model::{
        codes::{Refusal, RequestCode},
        limits::{CHECK_SECONDS, INFLATED_BODY_BYTES},
    },
    payload::{BodySummary, Manifest, Reader, Record, Step, check_posted_size},
};

/// A body that is known to parse from end to end.
pub struct Posted {
    body: Bytes,
    deadline: Instant,
    pub summary: BodySummary,
}

impl Posted {
    /// Settles the manifest's format, if its label has left that open.
    pub async fn check(manifest: &mut Manifest, body: Bytes) -> Result<Self, Refusal> {
        let deadline = Instant::now() + Duration::from_secs(CHECK_SECONDS);
        check_posted_size(&body)?;
        manifest.recognise(&body);
        let mut reader = Reader::whole(manifest, &body, INFLATED_BODY_BYTES)?;
        loop {
            match reader.next(false)? {
                Step::Record(_) => {}
                Step::Yield => give_way(deadline).await?,
                Step::NeedBytes | Step::End => break,
            }
        }
        Ok(Self { body, deadline, summary: reader.summary() })
    }

    /// Reads the body again, for each row's position and record.
    pub async fn visit(
        &self,
        manifest: &Manifest,
        mut visit: impl FnMut(u32, &Record),
    ) -> Result<(), Refusal> {
        let mut reader = Reader::whole(manifest, &self.body, INFLATED_BODY_BYTES)?;
        let mut row = 0;
        while row < self.summary.total {
            match reader.next(true)? {
                Step::Record(Some(record)) => {
                    visit(row, &record);
                    row += 1;
                }
                Step::Yield => give_way(self.deadline).await?,
                Step::Record(None) | Step::NeedBytes | Step::End => break,
            }
        }
        Ok(())
    }
}

/// A time-out would look like a passing fault, and the sender would send the same body for ever.
async fn give_way(deadline: Instant) -> Result<(), Refusal> {
    tokio::task::yield_now().await;
    if Instant::now() < deadline {
        return Ok(());
    }
    Err(RequestCode::BodyTooLarge.because(format!(
        "the body has more rows than can be checked in {CHECK_SECONDS} seconds; validate a part of \
         it, and split it or upload it to send it"
    )))
}
