//! Applies a snapshot: a request that holds every item of its scope, so that other items are
//! removed.
//!
//! Before the snapshot's rows are written, [`start`] scans the scope, asks the [`RemovalGuard`]
//! whether the removals are plausible, and raises the scope's watermark. After the rows are
//! written, [`Removals`] deletes the items that the snapshot lacks, and closes it.
//! `docs/internals/deletes-and-snapshots.md` numbers these steps, and explains why each is safe.
//!
//! `forebay diff` uses the comparison and the guard too, without writing anything.

mod checkpoints;
mod comparison;
mod counts;
#[cfg(test)]
mod fixtures;
mod guard;
mod index;
mod job;
mod removals;
mod request;
mod scan;
mod scanner;
mod start;
mod target;

pub use comparison::Comparison;
pub use counts::ScopeCounts;
pub use guard::{RemovalGuard, check_row_limit};
pub use index::{Index, IndexBuilder};
pub use job::SnapshotJob;
pub use removals::Removals;
pub use request::SnapshotRequest;
pub use scanner::Rows;
pub use start::{SnapshotStart, start};
pub use target::{SnapshotTarget, WatermarkOrder, unreadable_key};
