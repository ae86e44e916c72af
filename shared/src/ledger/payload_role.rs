//! Whether a pending payload is still needed, by its request's first chunk. No I/O.

use forebay_format::model::ids::CopyId;

use crate::store::state::chunk::Chunk;

/// What one copy of a payload under `pending/` is to its request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PayloadRole {
    /// No copy has been read, and this one has not been found unreadable.
    Unread,
    /// The request's rows come from this copy. It is needed for as long as one of them waits.
    Source,
    /// This copy cannot be read, and is kept under `rejected/`.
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
            Some(_) if is_this_copy => Self::Rejected,
            Some(_) => Self::Unread,
        }
    }

    /// Whether nothing depends on the copy, so that it may be deleted unread.
    pub fn is_obsolete(self) -> bool {
        matches!(self, Self::Rejected | Self::Replaced)
    }
}
