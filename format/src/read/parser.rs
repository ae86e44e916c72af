//! The definitions that the parsers of all formats share.

use bytes::Bytes;

use super::{Record, agreement::FinishedParts};
use crate::model::errors::Refusal;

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

/// The parser of a body that is not read from its start to its end: Parquet, or a body of parts.
///
/// Behind a trait, these parsers are left out of a program that never opens one, as `receive` does not.
pub trait SeekingParser: Send + Sync {
    fn feed(&mut self, piece: Bytes);

    /// Returns the offset at which the next piece must start, if that is not where the last one ended.
    fn take_seek(&mut self) -> Option<u64>;

    /// Returns the record at the position `row`. After `NeedText`, the caller must call `read_more`.
    fn next(&mut self, row: u32, build: bool) -> Result<Parsed, Refusal>;

    /// Returns the amount of work in bytes, or `None` if the next piece must be fed first.
    fn read_more(&mut self) -> Result<Option<usize>, Refusal>;

    /// Returns how much of its limit on inflated bytes the body has used.
    fn inflated_bytes(&self) -> u64;

    /// Returns `None` unless the body has parts.
    fn finished_parts(&self) -> Option<&FinishedParts> {
        None
    }

    /// Goes on with the part that follows the finished ones.
    fn continue_after(&mut self, _finished: FinishedParts) {}
}
