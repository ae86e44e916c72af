//! Text to rows of cells: `csv_core`, with buffers for one row.

use csv_core::{ReadRecordResult, ReaderBuilder};

use super::{
    dialect::{Dialect, Escape},
    quotes::Quotes,
};
use crate::{model::limits::RECORD_BYTES, read::table::Row};

pub const MAX_COLUMNS: usize = 16_384;

pub struct Rows {
    reader: Box<csv_core::Reader>,
    pub dialect: Dialect,
    pub quotes: Quotes,
    has_begun: bool,
    after_delimiter: bool,
    after_backslash: bool,
    /// What ended the latest row. Nothing if the body did.
    terminator: Option<u8>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    bytes_used: usize,
    ends_used: usize,
}

impl Rows {
    pub fn new(dialect: Dialect) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter).quoting(dialect.quote.is_some());
        Self {
            reader: Box::new(builder.quote(dialect.quote.unwrap_or(b'"')).build()),
            dialect,
            quotes: Quotes::new(dialect),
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

    /// Whether a row is complete and how much was read, or nothing if the row is too long.
    pub fn read(&mut self, input: &str) -> Option<(bool, usize)> {
        let (input, dialect, mut position) = (input.as_bytes(), self.dialect, 0);
        self.has_begun |= !input.is_empty();
        while let Some(&next) = input.get(position) {
            if std::mem::take(&mut self.after_backslash) {
                let is_escaped = dialect.can_escape(next);
                self.push_plain(if is_escaped { next } else { b'\\' })?;
                position += usize::from(is_escaped);
            } else if dialect.is_escape(next) {
                (self.after_backslash, position) = (true, position + 1);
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

    /// Ends the last row of the body. False if there is none, or a quote is still open.
    pub fn finish(&mut self) -> Option<bool> {
        if std::mem::take(&mut self.after_backslash) {
            self.push_plain(b'\\')?;
        }
        let (complete, _) = self.read("\n")?;
        self.terminator = None;
        Some(complete)
    }

    /// `csv_core` skips no spaces, and knows escapes only inside quotes. So in those dialects it is
    /// stopped after each delimiter and before each backslash.
    fn piece<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        let dialect = self.dialect;
        if !dialect.spaced && dialect.escape == Escape::Double {
            return input;
        }
        let end = input.iter().enumerate().find_map(|(at, &byte)| match byte {
            _ if dialect.is_escape(byte) => Some(at),
            _ => [dialect.delimiter, b'\n', b'\r'].contains(&byte).then_some(at + 1),
        });
        &input[..end.unwrap_or(input.len())]
    }

    /// Adds a byte to the cell, whatever it would mean. No dialect gives a letter a meaning.
    fn push_plain(&mut self, byte: u8) -> Option<()> {
        while self.feed(b"x")?.1 == 0 {}
        *self.bytes[..self.bytes_used].last_mut()? = byte;
        Some(())
    }

    fn feed(&mut self, piece: &[u8]) -> Option<(bool, usize)> {
        let (output, ends) = (&mut self.bytes[self.bytes_used..], &mut self.ends[self.ends_used..]);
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

    /// Whether any text has been read since the last row.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn is_inside_row(&self) -> bool {
        self.bytes_used + self.ends_used > 0
    }

    /// If so, the line feed that follows is no empty line.
    pub fn ended_with_return(&self) -> bool {
        self.terminator == Some(b'\r')
    }

    /// The complete row, which started on `line`.
    pub fn take(&mut self, line: u32) -> Row<'_> {
        (self.bytes_used, self.has_begun) = (0, false);
        let ends = &self.ends[..std::mem::take(&mut self.ends_used)];
        let starts = [0].into_iter().chain(ends.iter().copied());
        // Only ASCII marks were taken out of valid text, so each cell is valid.
        let all = std::str::from_utf8(&self.bytes[..ends.last().copied().unwrap_or(0)])
            .unwrap_or_default();
        let cells =
            starts.zip(ends).map(|(start, &end)| all.get(start..end).unwrap_or_default()).collect();
        let mut row = Row::new(cells, line, self.dialect.delimiter.into());
        row.has_line_ending = self.terminator.is_some();
        row
    }
}
