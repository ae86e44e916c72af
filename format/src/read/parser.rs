//! The definitions that the parsers of all formats share.

use super::Record;

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// The amount of parsing between two yields, measured in bytes of text.
pub const YIELD_BYTES: usize = 64 * 1024;

/// The result of asking a format's parser for its next record.
pub enum Parsed {
    /// The record is `None` unless the caller asked for it to be built.
    Record(Option<Record>),
    NeedText,
    End,
}
