//! Input that is legal and probably a mistake is read rightly, rejects its row, or stops its request.
//!
//! Beside each check stand good files that only look like such input, and must pass.

mod columns;
mod keys;
mod snapshots;
mod tables;
mod values;
mod workbooks;
