//! Forebay gets outside data into DynamoDB without losing a row or flooding the table.
//!
//! This crate holds all of the behaviour. The three Lambda functions and the `forebay` command
//! only wire it up: [`Forebay`] is one deployment, [`Api`] its HTTP routes, and [`lambda`] the
//! functions' entry points. `docs/architecture.md` describes the protocol.

mod clock;
mod codes;
mod config;
mod http;
mod ids;
pub mod lambda;
mod limits;
mod mapping;
mod payload;
mod pipeline;
mod receipt;
mod store;
mod stored;
mod value;

#[doc(hidden)]
pub use clock::Clock;
pub use config::{Environment, Settings, SettingsError};
pub use http::Api;
pub use ids::{DatasetName, InvalidName, RequestId, SenderName};
pub use limits::{BODY_BYTES, UPLOAD_BYTES};
pub use pipeline::{DatasetOverview, DatasetReport, Forebay, Progress, Run, RunReport, Selection};
#[doc(hidden)]
pub use pipeline::{workers::Assignment, write::QUICK_TRIES};
pub use receipt::{PayloadError, Receipt, RowCounts, Status};
#[doc(hidden)]
pub use store::TableKeys;
pub use store::{StoreError, aws_config};
