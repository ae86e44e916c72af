//! Answers questions about requests, rows and datasets. Nothing here changes anything.
//!
//! The API, the command and the console all ask through [`Queries`]. They differ only in their
//! [`CallBudget`].

mod before_and_after;
mod blank_workbook;
mod budget;
mod cells;
mod dashboard;
mod diff;
mod draft;
mod error_file;
mod error_summary;
mod explain;
mod items;
mod keys;
mod local_validation;
mod locate;
mod newest_pending;
mod overview;
mod parts;
mod reply_size;
mod request_index;
mod requests;
mod row_key;
mod rows;
mod senders;
mod undelivered;
mod validation;

pub use before_and_after::{BeforeAndAfter, ChangedAttribute};
pub use blank_workbook::blank_workbook;
pub use budget::{CallBudget, KeyError, Queries};
pub use cells::{Cell, cells_of};
pub use dashboard::{Dashboard, Timeline};
pub use diff::{Diff, DiffError, DiffKeys};
pub use draft::DraftRequest;
pub use error_file::{ErrorFile, ErrorFileKind, error_file};
pub use error_summary::ErrorSummary;
pub use explain::{AttributeOrigin, Candidate, Explanation, Provenance};
pub use items::{DatasetForm, ItemPage, ListedItem};
pub use keys::{KeyJson, item_json, key_json};
pub use local_validation::{LocalValidation, validate_locally};
pub use overview::{Blocked, DatasetOverview};
pub use parts::{BodyPart, PartReply, validate_in_parts};
pub use requests::{RequestFilter, RequestPage};
pub use rows::{RowPage, RowView};
pub use senders::{SenderList, SenderOverview};
pub use undelivered::Undelivered;
pub use validation::{Validation, ValidationReply};
