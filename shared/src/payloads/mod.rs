//! The stored bodies of requests, from `pending/` to the archive.
//!
//! This module finds payloads, reads their records, checks them as a whole and moves them on. It
//! writes no rows: the jobs do that.

pub mod archive;
mod backlog;
mod body;
mod checks;
pub mod finish;
mod interruption;
pub mod parts;
mod payload;
mod pending;
mod ranges;
mod row_set;
mod segments;
mod stored;
mod time_slice;

pub use backlog::{Backlog, MAX_COUNTED_REQUESTS};
pub use body::{LargeBody, Records};
pub use checks::BodyChecks;
pub use finish::Finished;
pub use interruption::Interruption;
pub use payload::{HeadKind, Payload};
pub use pending::{Pending, SMALL_BYTES};
pub use row_set::RowSet;
pub use segments::{Segment, SegmentContent, SegmentRecords, ended_early};
pub use stored::StoredBody;
pub use time_slice::{SliceEnd, TimeSlice};
