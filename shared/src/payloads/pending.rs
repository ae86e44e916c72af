//! A payload that is waiting under `pending/`.

use forebay_format::model::ids::{CopyId, RequestId};

use crate::{
    ledger::PayloadRole,
    store::{
        bucket::{keys::PayloadKey, listing::ListedObject},
        state::chunk::Chunk,
    },
};

/// A small payload has at most this many bytes, both as it is stored and as records. A group of
/// small payloads has at most this many stored bytes too.
pub const SMALL_BYTES: u64 = 256 * 1024;

/// A pending payload's key and stored size. The payloads of one sender sort in the order of their
/// arrival.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pending {
    pub key: PayloadKey,
    pub size: u64,
}

impl Pending {
    /// Returns `None` for an object that Forebay did not put there.
    pub fn of(object: &ListedObject) -> Option<Self> {
        let key = PayloadKey::parse(&object.key).filter(|key| key.pending() == object.key)?;
        Some(Self { key, size: object.size })
    }

    /// Returns the request's id, or `None` for a replay, which no sender has sent.
    pub fn arrival(&self) -> Option<RequestId> {
        (self.key.copy_id != CopyId::REPLAY).then_some(self.key.request.id)
    }

    /// Returns whether the stored size is small. The payload may still inflate to more, or have too
    /// many rows.
    pub fn looks_small(&self) -> bool {
        self.size <= SMALL_BYTES
    }

    /// Returns whether the request's first chunk shows that no row depends on this payload.
    pub fn is_rejected_or_replaced(&self, head: &Chunk) -> bool {
        PayloadRole::of(self.key.copy_id, head).is_rejected_or_replaced()
    }
}
