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
// Every call to AWS, and to the receivers of notices.
mod store;
// What every run has: options, a deadline, a stop signal, a report and leases.
mod run;
// Items to the table.
mod write;
// Outcomes to the state table, and rows to `failed/` and `rejected/`.
mod ledger;
// What a snapshot changes: its rows against the items of its scope.
mod snapshot;
// Whether a body that has been inspected may be written.
mod admission;
// Hands the parts above to the jobs below.
mod deployment;
// A stored payload's records, for commands.
mod stored_body;
// Processed payloads, alone or in groups.
mod archive;
// The keys behind signatures.
mod secrets;
// Keeps what crashes the function from holding up the rest.
mod crash_guard;
// A body to `pending/`.
mod accept;
// Files from `inbox/` to `pending/`.
mod inbox;
// Retry, redrive, discard, replay, reset and second looks.
mod repair;
// The minute run.
mod process;
// Receipts, rows, keys and the overview.
mod query;
// The outbox to senders and the event bus.
mod notices;
// The run that an arrival starts.
mod on_arrival;
// Has a function try its calls.
mod doctor;
// Settings that fit a sample.
mod starter;
// The public struct.
mod forebay;
// Routes and authentication.
mod http;
// The three functions' events, logs and metrics.
pub mod lambda;

pub use config::{Environment, Settings, SettingsError};
pub use doctor::{Check, Role};
pub use forebay::{Forebay, KeyError};
pub use http::Api;
pub use inbox::{InboxOverview, Strays};
pub use mapping::WrongKey;
pub use model::{
    ids::{DatasetName, InvalidName, RequestId, SenderName},
    limits::{BODY_BYTES, UPLOAD_BYTES},
    receipt::{PayloadError, Receipt, RowCounts, RowState, SnapshotResult, Status},
    warnings::{Warning, WarningCode},
};
pub use query::{
    Blocked, Candidate, DatasetOverview, Diff, DiffError, DiffKeys, Draft, Explanation, Provenance,
    Undelivered,
};
pub use repair::Reset;
pub use run::{DatasetReport, Progress, Run, RunReport, Selection};
pub use store::state::refusals::Refusals;
pub use store::{StoreError, aws_config};

// For the command and the tests. These may change in any release.
#[doc(hidden)]
pub use {
    http::{Refused, SentFor},
    model::{clock::Clock, terminal::Escaping},
    payload::Format,
    process::Assignment,
    query::{ErrorFile, FileKind, RowView, Unreadable, bounded, validate_in_parts},
    starter::{Answers, Question, Starter},
    store::{TableKeys, backoff::QUICK_TRIES},
};
