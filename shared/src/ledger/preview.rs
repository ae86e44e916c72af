//! Reads from a request's head whether it is a preview that waits for its sender.

use forebay_format::model::{
    codes::RequestCode,
    ids::{CopyId, RequestRef},
};
use jiff::{SignedDuration, Timestamp};

use crate::store::{
    StoreError,
    bucket::{Bucket, keys::PayloadKey},
    state::chunk::Chunk,
};

/// A preview can be confirmed for this long after it was counted. It is discarded after twice as long.
const OPEN_FOR: SignedDuration = SignedDuration::from_hours(24);

pub struct HeldPreview {
    /// The key of the payload under `rejected/`.
    pub object: String,
    /// The key that a confirmation gives the payload. It follows from the held object, so that two
    /// confirmations make one copy.
    pub confirmed: PayloadKey,
    counted_at: i64,
}

impl HeldPreview {
    /// Returns `None` unless the request is a preview whose payload is kept.
    pub fn of(request: &RequestRef, head: &Chunk) -> Option<Self> {
        let object = &head.objects.first().filter(|_| Self::is_one(head))?.key;
        // The ids 0 and 1 stand for an original and a replay.
        let confirmed =
            PayloadKey { request: request.clone(), copy_id: CopyId(object.random.max(2)) };
        Some(Self { object: object.to_string(), confirmed, counted_at: head.updated_at })
    }

    pub fn is_open(&self, now: Timestamp) -> bool {
        self.age(now) <= OPEN_FOR
    }

    pub fn is_abandoned(&self, now: Timestamp) -> bool {
        self.age(now) > OPEN_FOR * 2
    }

    /// Returns whether a confirmation waits for a run, as it may for days during a pause.
    pub async fn is_confirmed(&self, bucket: &Bucket) -> Result<bool, StoreError> {
        // This is a listing, because `retry` may read no pending payload.
        Ok(!Box::pin(bucket.list(self.confirmed.pending()).first(1)).await?.objects.is_empty())
    }

    fn age(&self, now: Timestamp) -> SignedDuration {
        SignedDuration::from_millis(now.as_millisecond() - self.counted_at)
    }

    /// Returns whether the request is held only for lack of its sender's confirmation.
    pub fn is_one(head: &Chunk) -> bool {
        head.error.as_ref().is_some_and(|error| error.code == RequestCode::NotConfirmed)
    }
}
