//! Tests of `forebay load`, against the embedded DynamoDB behind a proxy that injects faults.

mod bad_input;
mod error_files;
mod exports;
mod interruptions;
mod items;
mod pacing;
mod table;
