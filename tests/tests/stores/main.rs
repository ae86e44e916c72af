//! Tests that follow a request to what is stored. They run on the embedded stores, or on those at
//! `FOREBAY_TEST_S3` and `FOREBAY_TEST_DYNAMODB`.

mod accepting;
mod advice;
mod commit;
mod deletes;
mod dialects;
mod documents;
mod editions;
mod error_files;
mod failures;
mod fields;
mod files;
mod formats;
mod idempotency;
mod inbox;
mod limits;
mod look_ups;
mod mirror_kills;
mod mistakes;
mod real_files;
mod receipts;
mod released;
#[path = "../common/releases.rs"]
mod releases;
mod row_errors;
mod senders;
mod set_aside_size;
mod signatures;
mod skipping;
mod snapshot_guards;
mod snapshots;
mod starters;
mod steps;
mod support;
mod tools;
mod uploads;
mod values;
mod vendors;
mod warnings;
mod webhook_examples;
mod work;
mod workbook_faults;
mod workbooks;
mod writing;
