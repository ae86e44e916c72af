//! Finds broken quoting in CSV.
//!
//! `csv_core` accepts any input. It would read an unclosed quote, and every row up to the next
//! quote, as one cell.

use std::cell::LazyCell;

use super::dialect::Dialect;
use crate::read::table::{TableRow, is_code};

/// A state machine that follows the quotes of a body.
pub struct QuoteScanner {
    dialect: Dialect,
    state: QuoteState,
    /// The number of line breaks in the latest quoted cell.
    line_breaks: usize,
    after_backslash: bool,
}

#[derive(Clone, Copy)]
enum QuoteState {
    RowStart,
    CellStart,
    Plain,
    Quoted,
    /// The scanner is after a quote that either closes the cell or is the first of a pair.
    Closing,
    /// The scanner is in the spaces after a closed cell.
    Closed,
}

/// Text that follows a cell's closing quote, which shows that the quoting is broken.
pub struct TextAfterQuote {
    pub position: usize,
    /// The number of line breaks between the cell's quotes.
    pub line_breaks: usize,
}

impl QuoteScanner {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, state: QuoteState::RowStart, line_breaks: 0, after_backslash: false }
    }

    /// Returns the number of line breaks in the latest quoted cell.
    pub fn line_breaks(&self) -> usize {
        self.line_breaks
    }

    /// Scans the next piece of the body for text after a closing quote. If several cells have such
    /// text, this returns the cell that spans the most lines.
    pub fn scan(&mut self, piece: &str) -> Option<TextAfterQuote> {
        let quote = self.dialect.quote?;
        let is_plain_row = matches!(self.state, QuoteState::RowStart)
            && piece.ends_with(['\r', '\n'])
            && memchr::memchr2(quote, b'\\', piece.as_bytes()).is_none();
        if is_plain_row {
            return None;
        }

        let mut worst: Option<TextAfterQuote> = None;
        for (position, byte) in piece.bytes().enumerate() {
            // The backslash was scanned as plain text, and so is the byte that it escapes.
            if std::mem::take(&mut self.after_backslash) && self.dialect.can_escape(byte) {
                if byte == b'\n' {
                    self.line_breaks += 1;
                }
                continue;
            }
            self.after_backslash = self.dialect.is_escape(byte);
            self.state = match (self.state, byte) {
                (QuoteState::Quoted, _) if byte == quote => QuoteState::Closing,
                (QuoteState::Quoted, _) => {
                    if byte == b'\n' {
                        self.line_breaks += 1;
                    }
                    QuoteState::Quoted
                }
                (_, b'\r' | b'\n') => QuoteState::RowStart,
                _ if byte == self.dialect.delimiter => QuoteState::CellStart,
                (QuoteState::CellStart, b' ') if self.dialect.spaced => QuoteState::CellStart,
                (QuoteState::RowStart | QuoteState::CellStart, _) if byte == quote => {
                    self.line_breaks = 0;
                    QuoteState::Quoted
                }
                (QuoteState::RowStart | QuoteState::CellStart | QuoteState::Plain, _) => {
                    QuoteState::Plain
                }
                (QuoteState::Closing, _) if byte == quote => QuoteState::Quoted,
                (QuoteState::Closing | QuoteState::Closed, b' ') => QuoteState::Closed,
                (QuoteState::Closing | QuoteState::Closed, _) => {
                    if worst.as_ref().is_none_or(|other| other.line_breaks < self.line_breaks) {
                        worst = Some(TextAfterQuote { position, line_breaks: self.line_breaks });
                    }
                    QuoteState::Plain
                }
            };
        }
        worst
    }
}

/// Returns the column of a quoted cell whose lines look like rows of a table of `width` columns.
/// Such a cell probably comes from a misplaced quote.
pub fn cell_with_quoted_rows(row: &TableRow<'_>, dialect: Dialect, width: usize) -> Option<usize> {
    let delimiter = char::from(dialect.delimiter);
    // A delimiter before a space does not count, because it is probably a comma in prose.
    let delimiters = |line: &str| {
        let parts = line.split(delimiter).skip(1);
        parts.filter(|after| dialect.spaced || !after.starts_with(' ')).count()
    };
    let first_cell = |line| str::split(line, delimiter).next().unwrap_or_default();
    // The second line of an address can have a comma, but does not start as the table's rows do.
    let starts_with_code = LazyCell::new(|| is_code(first_cell(row.cells[0])));
    let starts_as_a_row = |line| is_code(first_cell(line)) == *starts_with_code;
    row.cells.iter().enumerate().position(|(column, cell)| {
        let Some(first_end) = memchr::memchr2(b'\n', b'\r', cell.as_bytes()) else { return false };
        let (first, below) = cell.split_at(first_end);
        let (middle, last) = below.rsplit_once(['\n', '\r']).unwrap_or_default();
        let mut rows = Vec::from_iter(middle.split(['\n', '\r']).filter(|line| {
            !line.is_empty() && !line.starts_with(' ') && delimiters(line) + 1 == width
        }));
        if column + delimiters(first) + 1 == width && delimiters(last) == column {
            rows.push(last);
        }
        rows.len() > 1 || rows.into_iter().any(starts_as_a_row)
    })
}
