//! Infers the settings that put a file into an existing table, for `forebay load`.
//!
//! The keys are the table's. The types come from the whole file, and not from a sample, because
//! nobody reviews these settings before they are used.

mod existing;
mod field;
mod keys;
mod numeric;
mod settings;
#[cfg(test)]
mod tests;

pub use existing::{AttributeType, ExistingTable};
pub use settings::{LOAD_DATASET, TableChoices, corrected_request};
