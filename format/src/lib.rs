//! Everything that Forebay does to data without calling AWS: it reads files as records, checks the
//! settings, and maps records to items.
//!
//! Each module imports only from the modules that are declared before it. A test checks that.

/// Ids, error codes, limits, receipts, the clock and the versions of stored formats.
pub mod model;

/// JSON, numbers and times, read without changing their values.
pub mod value;

/// The parsers that turn JSON, CSV and workbooks into records.
pub mod read;

/// The types that describe a dataset's keys and fields.
pub mod schema;

/// The mapping from a record to an item, and the checks of a whole body.
pub mod map;

/// Webhook signatures.
pub mod signature;

/// The settings file and the environment variables.
pub mod settings;

/// The inference of settings from a sample file, for `forebay init --from`.
pub mod infer;
