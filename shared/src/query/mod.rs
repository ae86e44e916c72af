//! Answers questions about requests, rows and datasets. It changes nothing.

pub mod bounded;
mod diff;
mod error_file;
mod explain;
mod listing;
mod overview;
mod parts;
mod problems;
mod receipts;
mod rows;
mod search;
mod undelivered;
mod validation;

pub(crate) use bounded::Bounded;
pub(crate) use diff::diff;
pub use diff::{Diff, DiffError, DiffKeys, Draft};
pub(crate) use error_file::error_file;
pub use error_file::{ErrorFile, FileKind};
pub(crate) use explain::explain;
pub use explain::{Candidate, Explanation, Provenance};
pub(crate) use listing::{Filter, list};
pub use overview::{Blocked, DatasetOverview};
pub(crate) use overview::{check_tables, overview, refusals};
pub(crate) use parts::{Part, PartAnswer};
pub use parts::{Unreadable, validate_in_parts};
pub(crate) use receipts::{note_switches, receipt};
pub use rows::RowView;
pub(crate) use rows::rows;
pub(crate) use search::{find, locate, requests, with_receipt};
pub use undelivered::Undelivered;
pub(crate) use undelivered::undelivered;
pub(crate) use validation::Validation;

/// A page ends early rather than read more than this many chunks, or requests.
const PAGE_SCAN: u16 = 1000;

/// Lambda's reply may have 6 MB, which leaves room for the headers.
const REPLY_BYTES: usize = 5_000_000;

/// The size of a page in Lambda's reply, where its JSON is a string and so is escaped again.
#[derive(Default)]
struct ReplySize(usize);

impl ReplySize {
    /// Counts the entry in, if it fits.
    fn takes(&mut self, entry: &impl serde::Serialize) -> bool {
        let json = crate::value::json::to_json(entry);
        let escaped = json.bytes().filter(|byte| matches!(byte, b'"' | b'\\' | ..b' ')).count();
        let size = self.0 + json.len() + escaped + 1;
        let fits = size <= REPLY_BYTES;
        self.0 = if fits { size } else { self.0 };
        fits
    }
}
