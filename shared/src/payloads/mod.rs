//! The stored bodies of requests, from `pending/` to the archive.
//!
//! This module finds payloads, reads their records, checks them as a whole and moves them on. It
//! writes no rows: the jobs do that.

pub mod archive;
mod backlog;
mod checks;
pub mod finish;
mod interruption;
mod pass;
mod payload;
mod pending;
mod ranges;
mod row_set;
mod stored;
mod time_slice;

pub use backlog::{Backlog, MAX_COUNTED_REQUESTS};
pub use checks::BodyChecks;
pub use finish::Finished;
pub use interruption::Interruption;
pub use pass::{BYTES_BETWEEN_SAVES, CHECKPOINTED_BYTES, Pass, first_range, memory_for};
pub use payload::{HeadKind, Payload, Segment};
pub use pending::{Pending, SMALL_BYTES};
pub use row_set::RowSet;
pub use stored::StoredBody;
pub use time_slice::{SliceEnd, TimeSlice};
