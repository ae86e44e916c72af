//! `forebay load`, which puts a file into an existing table with nothing deployed.
//!
//! The file becomes one request of the ordinary pipeline. Its bucket and its state table are
//! embedded stores in a private folder, and only the data table is the user's. A load that stops
//! leaves that folder behind, and so the same command goes on where it was.

mod advice;
mod command;
mod error_file;
mod infer;
mod plan;
mod preview;
mod state;
mod table;
mod write;

pub use command::run;
