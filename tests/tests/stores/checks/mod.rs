//! Tests of the checks for input that is valid but is probably a mistake.
//!
//! Such input is either read correctly, or rejects its row, or stops its request. Each check is
//! also tested with good files that only resemble the mistake, and those files must pass.

mod columns;
mod keys;
mod snapshots;
mod tables;
mod values;
mod workbooks;
