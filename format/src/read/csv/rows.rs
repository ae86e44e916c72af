//! Splits text into rows of cells, using `csv_core` and buffers that hold one row.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::{dialect::Dialect, quotes::QuoteScanner};
use crate::{
    model::limits::RECORD_BYTES,
    read::{Escape, table::TableRow},
};

pub const MAX_COLUMNS: usize = 16_384;

pub struct RowSplitter {
    reader: Box<csv_core::Reader>,
    pub dialect: Dialect,
    pub quotes: QuoteScanner,
    has_begun: bool,
    after_delimiter: bool,
    after_backslash: bool,
    /// The byte that ended the latest row. This is `None` if the end of the body ended it.
    terminator: Option<u8>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    bytes_used: usize,
    ends_used: usize,
}

impl RowSplitter {
    pub fn new(dialect: Dialect) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter).quoting(dialect.quote.is_some());
        Self {
            reader: Box::new(builder.quote(dialect.quote.unwrap_or(b'"')).build()),
            dialect,
            quotes: QuoteScanner::new(dialect),
            has_begun: false,
            after_delimiter: false,
            after_backslash: false,
            terminator: None,
            bytes: vec![0; 1024],
            ends: vec![0; 64],
            bytes_used: 0,
            ends_used: 0,
        }
    }

    /// Reads up to the end of a row. Returns whether the row is complete and how many bytes were
    /// read, or `None` if the row is too long.
    pub fn read(&mut self, input: &str) -> Option<(bool, usize)> {
        let input = input.as_bytes();
        let dialect = self.dialect;
        let mut position = 0;
        self.has_begun |= !input.is_empty();
        while let Some(&next) = input.get(position) {
            if std::mem::take(&mut self.after_backslash) {
                if dialect.can_escape(next) {
                    self.push_plain(next)?;
                    position += 1;
                } else {
                    self.push_plain(b'\\')?;
                }
            } else if dialect.is_escape(next) {
                self.after_backslash = true;
                position += 1;
            } else if dialect.spaced && self.after_delimiter && next == b' ' {
                position += 1;
            } else {
                let (complete, read) = self.feed(self.piece(&input[position..]))?;
                position += read;
                if complete {
                    self.terminator = input[..position].last().copied();
                    return Some((true, position));
                }
            }
        }
        Some((false, input.len()))
    }

    /// Ends the last row of the body. Returns `Some(false)` if there is no such row or a quote is
    /// still open, and `None` if the row is too long.
    pub fn finish(&mut self) -> Option<bool> {
        if std::mem::take(&mut self.after_backslash) {
            self.push_plain(b'\\')?;
        }
        let (complete, _) = self.read("\n")?;
        self.terminator = None;
        Some(complete)
    }

    /// Returns the prefix of `input` that `csv_core` may read in one call.
    ///
    /// `csv_core` does not skip spaces, and handles escapes only inside quotes. In dialects that
    /// need either, it is stopped after each delimiter and before each backslash.
    fn piece<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        let dialect = self.dialect;
        if !dialect.spaced && dialect.escape == Escape::Double {
            return input;
        }
        let end = input.iter().enumerate().find_map(|(at, &byte)| {
            if dialect.is_escape(byte) {
                Some(at)
            } else if [dialect.delimiter, b'\n', b'\r'].contains(&byte) {
                Some(at + 1)
            } else {
                None
            }
        });
        &input[..end.unwrap_or(input.len())]
    }

    /// Appends a byte to the cell as plain text. It feeds `csv_core` an `x`, which is special in no
    /// dialect, and then overwrites the `x` in the buffer.
    fn push_plain(&mut self, byte: u8) -> Option<()> {
        while self.feed(b"x")?.1 == 0 {}
        *self.bytes[..self.bytes_used].last_mut()? = byte;
        Some(())
    }

    fn feed(&mut self, piece: &[u8]) -> Option<(bool, usize)> {
        let output = &mut self.bytes[self.bytes_used..];
        let ends = &mut self.ends[self.ends_used..];
        let (result, read, written, cells) = self.reader.read_record(piece, output, ends);
        self.after_delimiter = cells > 0 && result != ReadRecordResult::Record;
        self.bytes_used += written;
        self.ends_used += cells;
        match result {
            ReadRecordResult::Record => return Some((true, read)),
            ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
            ReadRecordResult::OutputFull if self.bytes.len() < RECORD_BYTES => {
                self.bytes.resize(self.bytes.len() * 2, 0)
            }
            ReadRecordResult::OutputEndsFull if self.ends.len() < MAX_COLUMNS => {
                self.ends.resize(self.ends.len() * 2, 0)
            }
            ReadRecordResult::OutputFull | ReadRecordResult::OutputEndsFull => return None,
        }
        Some((false, read))
    }

    /// Returns whether any text has been read since the last row.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn is_inside_row(&self) -> bool {
        self.bytes_used + self.ends_used > 0
    }

    /// Returns whether a carriage return ended the latest row. A line feed after it is then not an
    /// empty line.
    pub fn ended_with_return(&self) -> bool {
        self.terminator == Some(b'\r')
    }

    /// Returns the completed row, which started on `line`, and resets the buffers for the next row.
    pub fn take(&mut self, line: u32) -> TableRow<'_> {
        self.bytes_used = 0;
        self.has_begun = false;
        let ends = &self.ends[..std::mem::take(&mut self.ends_used)];
        let starts = [0].into_iter().chain(ends.iter().copied());
        // Only ASCII characters were removed from valid UTF-8, so each cell is still valid.
        let all = std::str::from_utf8(&self.bytes[..ends.last().copied().unwrap_or(0)])
            .unwrap_or_default();
        let cells =
            starts.zip(ends).map(|(start, &end)| all.get(start..end).unwrap_or_default()).collect();
        let mut row = TableRow::new(cells, line, self.dialect.delimiter.into());
        row.has_line_ending = self.terminator.is_some();
        row
    }
}
