//! Forebay gets outside data into DynamoDB without losing a row or flooding the table.
//!
//! This crate holds all of the behaviour. The three Lambda functions and the `forebay` command
//! only wire it up: [`Forebay`] is one deployment, [`Api`] its HTTP routes, and [`lambda`] the
//! functions' entry points. `CONTRIBUTING.md` follows a row through the code.

// The rooms. Each imports only from those above it, which a test checks.

// Ids, codes, limits, the clock, receipts and format versions.
mod model;
// Exact JSON, numbers and times.
mod value;
// Bytes to records.
mod payload;
// A record to an item.
mod mapping;
// HMAC signatures, by description.
mod signature;
// The settings file and the environment.
mod config;
// Every call to AWS.
mod store;
// What every run has: options, a deadline, a stop signal, a report and leases.
mod run;
// Items to the table.
mod write;
// Outcomes to the state table, and rows to `failed/` and `rejected/`.
mod ledger;
// What a snapshot changes: its rows against the items of its scope.
mod snapshot;
// Hands the parts above to the jobs below.
mod deployment;
// Keeps what crashes the function from holding up the rest.
mod crash_guard;
// A body to `pending/`.
mod accept;
// Files from `inbox/` to `pending/`.
mod inbox;
// Retry, redrive, discard, replay and second looks.
mod repair;
// The minute run.
mod process;
// Receipts, rows and the overview.
mod query;
// Settings that fit a sample.
mod starter;
// The public struct.
mod forebay;
// Routes and authentication.
mod http;
// The three functions' events, logs and metrics.
pub mod lambda;

pub use config::{Environment, Settings, SettingsError};
pub use forebay::Forebay;
pub use http::Api;
pub use inbox::{InboxOverview, Strays};
pub use model::{
    ids::{DatasetName, InvalidName, RequestId, SenderName},
    limits::{BODY_BYTES, UPLOAD_BYTES},
    receipt::{PayloadError, Receipt, RowCounts, SnapshotResult, Status},
    warnings::Warning,
};
pub use query::{DatasetOverview, Diff, DiffError, DiffKeys, Draft};
pub use run::{DatasetReport, Progress, Run, RunReport, Selection};
pub use store::{StoreError, aws_config};

// For the command and the tests. These may change in any release.
#[doc(hidden)]
pub use {
    model::{clock::Clock, terminal::Escaping},
    payload::Format,
    process::Assignment,
    query::{ErrorFile, FileKind, Unreadable, validate_in_parts},
    starter::Starter,
    store::{TableKeys, backoff::QUICK_TRIES},
};
