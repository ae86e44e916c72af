//! Reads a ZIP archive or a folder as one body, whose rows are those of its parts in order.
//!
//! Each part is read by a reader of its own, as it would be if it were sent alone.

mod content;
mod entry;
mod exporters;
mod folder_columns;
mod list;
mod names;
mod part;
mod reader;
mod zip;

pub use exporters::{Completion, FolderFile};
pub use list::{ListedPart, PartList};
pub use names::{is_temporary, natural_order};
pub use reader::PartsReader;
