//! Works out what a snapshot changes, by holding its rows against the items of its scope. It writes
//! nothing to the table: `process/large/snapshot/` does, and `query/diff.rs` only shows it.

mod claim;
mod guard;
mod index;
mod row_set;
mod shelf;
mod survey;
mod tally;

pub use claim::{Claim, Floor, incomplete, unreadable_key};
pub use guard::{Guard, check_rows};
pub use index::{Finding, Index, Indexing};
pub use row_set::RowSet;
pub use shelf::Shelf;
pub use survey::Survey;
pub use tally::{RowEvidence, Tally};
