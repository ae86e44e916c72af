//! Decides from a request's head whether a pending payload is still needed. No I/O happens here.

use forebay_format::model::ids::CopyId;

use crate::store::state::chunk::Chunk;

/// The role that one copy of a payload under `pending/` has for its request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PayloadRole {
    /// No copy has been read, and this one has not been found unreadable.
    Unread,
    /// The request's rows come from this copy, which is needed for as long as any row is waiting.
    Source,
    /// This copy cannot be read and is kept under `rejected/`, or the request has been discarded.
    Rejected,
    /// The request's rows come from another copy.
    Replaced,
}

impl PayloadRole {
    pub fn of(copy_id: CopyId, head: &Chunk) -> Self {
        let is_this_copy = head.copy_id == copy_id;
        match head.error {
            _ if !head.exists() => Self::Unread,
            None if is_this_copy => Self::Source,
            None => Self::Replaced,
            Some(_) if is_this_copy || head.discarded => Self::Rejected,
            Some(_) => Self::Unread,
        }
    }

    /// Returns whether nothing depends on the copy, so that it may be deleted unread.
    pub fn is_rejected_or_replaced(self) -> bool {
        matches!(self, Self::Rejected | Self::Replaced)
    }
}
