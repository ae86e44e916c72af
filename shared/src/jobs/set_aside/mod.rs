//! Works on the rows and payloads that are set aside under `failed/` and `rejected/`.
//!
//! Retry, redrive and discard are all one [`SetAsideScan`] over a dataset's objects, each with its
//! own [`ScanAction`].

mod action;
mod decide;
mod exclusions;
mod orphans;
mod repeats;
mod reprocess;
mod scan;

pub use action::{ScanAction, SetAsideScan};
pub use exclusions::{is_left_out, is_too_old, lift_cancellations};
