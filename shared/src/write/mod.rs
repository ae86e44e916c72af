//! Writes items to a dataset's tables, and gives each row an [`Outcome`].
//!
//! [`RowWriter`] is the entry point. In a dataset with deletes or snapshots, rows first pass the
//! checks in `ordering`. `plan` decides which rows go together, and `execute` carries that out
//! through `batch`, `single` and `patch`. Every call first waits at the dataset's `limiter`, which obeys the
//! table's `pacer`. Once a parent is written, `children` makes its children follow it.

mod batch;
mod cap;
mod children;
mod execute;
mod failure;
mod limiter;
mod ordering;
mod outcome;
mod pacer;
mod patch;
mod plan;
mod preflight;
mod ranks;
mod rechecks;
mod retag;
mod send_deadline;
mod single;
mod turns;
mod withdraw;
mod writer;

pub use execute::Calls;
pub use limiter::WriteTotals;
pub use outcome::Outcome;
#[cfg(test)]
pub use outcome::WriteFailure;
pub use pacer::Pacer;
pub use ranks::{StoredRanks, predict};
pub use rechecks::Recheck;
pub use send_deadline::APPLIED_WITHIN;
pub use turns::SenderTurn;
pub use withdraw::withdraw_deletes;
pub use writer::{MappedRow, PreviousItems, RowWriter};
