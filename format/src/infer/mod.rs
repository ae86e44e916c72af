//! Writes settings that fit a sample file, with questions about what the sample cannot show. No I/O
//! happens here, apart from reading the file's [`Body`](crate::read::Body).

mod answers;
mod column_names;
mod fields;
mod inference;
mod key;
mod key_lines;
mod layout;
mod sample;
mod shapes;
mod table;
mod types;
mod wrapping;
mod writer;

pub use answers::Answers;
pub use inference::Inference;
pub use table::{AttributeType, ExistingTable, LOAD_DATASET, TableChoices, corrected_request};
pub use writer::Question;
