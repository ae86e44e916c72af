//! Forebay gets outside data into DynamoDB without losing a row or flooding the table.
//!
//! This crate holds everything that calls AWS. Reading files and mapping records to items is in
//! `forebay-format`. The three Lambda functions and the `forebay` command only connect the parts:
//! [`Forebay`] is one deployment, [`Api`] is its HTTP routes, and [`lambda`] has the functions'
//! entry points. `CONTRIBUTING.md` follows a row through the code.
//!
//! Each module imports only from the modules that are declared before it. A test checks that.

/// Every call to AWS, and to the endpoints that receive notifications.
mod store;

/// What every job runs on: deadlines, the scheduler, leases, timers, crash isolation and reports.
mod runtime;

/// The conditional writes of items to a dataset's table.
mod write;

/// The record of each row's state, the receipts, and the failed and rejected rows.
mod ledger;

/// A deployment's settings and clients, and the state that the tasks of one run share.
mod deployment;

/// The stored bodies of requests: the backlog, reading their records, and the archive.
mod payloads;

/// The work that Forebay does by itself.
mod jobs;

/// The reads behind the API, the command and the console.
mod query;

/// The work that an operator asks for.
mod admin;

/// The ways in: the scheduled run, S3 events, HTTP, Lambda and the library's own interface.
mod entry;

pub use forebay_format::{
    infer::{Answers, Inference, LOAD_DATASET, Question, TableChoices, corrected_request},
    map::WrongKey,
    model::{
        clock::Clock,
        errors::{RefusedBody, RowError, RowErrors},
        ids::{DatasetName, InvalidName, RequestId, SenderName},
        limits::{BODY_BYTES, UPLOAD_BYTES},
        quoting::{counted, place},
        receipt::{PayloadError, Receipt, RowCounts, RowState, SnapshotResult, Status},
        remedy::Remedy,
        terminal::Escaping,
        warnings::{Warning, WarningCode},
    },
    read::{Body, Completion, Container, FolderFile, Format, ReadError, RecordStyle, export_line},
    schema::{Only, WriteMode},
    settings::{
        ADDED_SECRETS_PREFIX, Change, Dataset, Environment, InboxAccess, SecretSource, Sender,
        SenderSettings, Settings, SettingsError, set_sender_setting,
    },
    value::time::duration,
};

pub use admin::{
    doctor::{Check, FunctionRole},
    erase::Erasure,
    load::AcceptError,
    reset::Reset,
    senders::{IssuedToken, SenderAdmin, SenderError},
    undo::{UncertainKey, Uncertainty, Undo},
};
pub use entry::{
    forebay::Forebay,
    http::{Api, BASE_STYLE, Refused, SentFor, upload_link},
    lambda,
    repair::{Preview, Repair, RepairEffect, RepairError, RepairKind},
};
pub use jobs::{
    inbox::{IgnoredFiles, InboxOverview},
    process::Assignment,
};
pub use query::{
    AttributeOrigin, BeforeAndAfter, Blocked, CallBudget, Candidate, Cell, ChangedAttribute,
    Dashboard, DatasetForm, DatasetOverview, Diff, DiffError, DiffKeys, DraftRequest, ErrorFile,
    ErrorFileKind, ErrorSummary, Explanation, ItemPage, KeyError, ListedItem, LocalValidation,
    Provenance, Queries, RequestFilter, RequestPage, RowPage, RowView, SenderList, SenderOverview,
    Timeline, Undelivered, ValidationReply, cells_of, validate_in_parts, validate_locally,
};
pub use runtime::{DatasetReport, Progress, RunOptions, RunReport, Selection};
pub use store::{
    StoreError, TableKeys, aws_config, aws_config_of_profile, backoff::QUICK_TRIES,
    senders::random_token, state::refusals::Refusals, table::TableDescription,
};
