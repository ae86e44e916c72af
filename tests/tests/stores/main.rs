//! Tests that follow a request from its arrival to what is stored.
//!
//! The tests run on the embedded S3 and DynamoDB, unless `FOREBAY_TEST_S3` and
//! `FOREBAY_TEST_DYNAMODB` name other endpoints.

mod accepting;
mod advice;
mod archive;
mod cancel_and_reset;
mod check_overrides;
mod checks;
mod children;
mod children_kills;
mod children_repairs;
mod commit;
mod console;
mod deletes;
mod dialects;
mod documentation;
mod error_files;
mod explanations;
mod failures;
mod field_steps;
mod fields;
mod formats;
mod idempotency;
mod idle_cost;
mod inbox;
mod inference;
mod item_shapes;
mod kinds;
mod limits;
mod loading;
mod mirror_kills;
mod operator_queries;
mod ordinary_input;
mod parser_versions;
mod parsing_cost;
mod real_files;
mod receipts;
mod recreating_items;
mod refusals;
mod released;
#[path = "../common/releases.rs"]
mod releases;
mod repair_sequences;
mod replays;
mod resubmitted_error_files;
mod row_errors;
mod sender_separation;
mod senders;
mod set_aside_size;
mod settings_errors;
mod signatures;
mod skipping;
mod snapshot_guards;
mod snapshots;
mod support;
mod tools;
mod undo;
mod undo_cost;
mod unreadable_workbooks;
mod uploads;
mod values;
mod vendors;
mod webhook_examples;
mod workbooks;
mod writing;
