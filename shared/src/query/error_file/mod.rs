//! A request's set-aside rows as a table, which the sender can correct and send again.
//!
//! The `read` module of `forebay_format` reads a resubmitted error file.

mod build;
mod guard;
mod lines;
mod table;
mod write;

pub use build::error_file;
pub use table::{ErrorFile, ErrorFileKind};
