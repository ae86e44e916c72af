//! Parses a body into records one piece at a time, so that a gigabyte needs only a few megabytes of
//! memory.
//!
//! [`Reader`] chooses among the parsers in `json`, `parquet`, `csv` and `xlsx`. The last two find rows of
//! cells, and leave it to `table` to decide which of those are records. `parts` reads a ZIP archive or
//! a folder, with one reader for each file.

mod agreement;
mod body;
mod checkpoint;
mod container;
mod csv;
mod csv_settings;
mod dynamodb;
mod format;
mod json;
mod manifest;
mod open;
mod original;
mod packed;
mod parquet;
mod parser;
mod parts;
mod ranges;
mod reader;
mod record;
mod refusals;
mod sniff;
mod state;
mod stream;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod xlsx;

pub use body::{Body, Pieces, ReadError};
pub use checkpoint::Checkpoint;
pub use container::Container;
pub use csv_settings::{CsvSettings, Escape};
pub use dynamodb::{DELETED_MEMBER, WRAPPERS, export_line, is_export_member};
pub use format::{Format, PARQUET_TYPE, RecordStyle, XLSX_TYPE, encoding_named};
pub use manifest::{
    BadLines, Description, Layout, Manifest, Origin, Overrides, Params, SnapshotPreview,
    SnapshotScope, StoredParts,
};
pub use packed::{Packer, Unpacker};
pub use parts::{Completion, FolderFile, ListedPart, PartList, is_temporary, natural_order};
pub use reader::{Reader, Step};
pub use record::{CellKind, Cells, Content, Record};
pub use refusals::invalid_parts;
pub use sniff::is_gzip;
pub use stream::{ByteSource, InMemory, RecordStream};
pub use summary::BodySummary;
pub use table::resubmitted;
pub use table::{folded, is_value};
pub use text::{check_posted_size, whole_text};
pub use xlsx::{UNSAVED_FORMULA, visible_sheets};
