//! Finds broken quoting in CSV. `csv_core` reads anything, so it would take a quote that is never
//! closed, and every row up to the next quote, as one cell.

use std::cell::LazyCell;

use super::dialect::Dialect;
use crate::read::table::{Row, is_code};

pub struct Quotes {
    dialect: Dialect,
    place: Place,
    /// In the latest quoted cell.
    line_breaks: usize,
    after_backslash: bool,
}

#[derive(Clone, Copy)]
enum Place {
    RowStart,
    CellStart,
    Plain,
    Quoted,
    /// After a quote that either closes the cell or is the first of a pair.
    Closing,
    /// In spaces after a closed cell.
    Closed,
}

/// Text after a cell's closing quote.
pub struct Stray {
    pub position: usize,
    /// Between the cell's quotes.
    pub line_breaks: usize,
}

impl Quotes {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, place: Place::RowStart, line_breaks: 0, after_backslash: false }
    }

    /// Since the latest quote that opened a cell.
    pub fn line_breaks(&self) -> usize {
        self.line_breaks
    }

    /// Follows the next piece of the body. Of several strays, it gives the one of most lines.
    pub fn scan(&mut self, piece: &str) -> Option<Stray> {
        let (quote, mut worst) = (self.dialect.quote?, None::<Stray>);
        let is_plain_row = matches!(self.place, Place::RowStart)
            && piece.ends_with(['\r', '\n'])
            && memchr::memchr2(quote, b'\\', piece.as_bytes()).is_none();
        if is_plain_row {
            return None;
        }
        for (position, byte) in piece.bytes().enumerate() {
            // The backslash has counted as text, and what it escapes goes with it.
            if std::mem::take(&mut self.after_backslash) && self.dialect.can_escape(byte) {
                self.line_breaks += usize::from(byte == b'\n');
                continue;
            }
            self.after_backslash = self.dialect.is_escape(byte);
            self.place = match (self.place, byte) {
                (Place::Quoted, _) if byte == quote => Place::Closing,
                (Place::Quoted, _) => {
                    self.line_breaks += usize::from(byte == b'\n');
                    Place::Quoted
                }
                (_, b'\r' | b'\n') => Place::RowStart,
                _ if byte == self.dialect.delimiter => Place::CellStart,
                (Place::CellStart, b' ') if self.dialect.spaced => Place::CellStart,
                (Place::RowStart | Place::CellStart, _) if byte == quote => {
                    self.line_breaks = 0;
                    Place::Quoted
                }
                (Place::RowStart | Place::CellStart | Place::Plain, _) => Place::Plain,
                (Place::Closing, _) if byte == quote => Place::Quoted,
                (Place::Closing | Place::Closed, b' ') => Place::Closed,
                (Place::Closing | Place::Closed, _) => {
                    if worst.as_ref().is_none_or(|other| other.line_breaks < self.line_breaks) {
                        worst = Some(Stray { position, line_breaks: self.line_breaks });
                    }
                    Place::Plain
                }
            };
        }
        worst
    }
}

/// The column of a cell whose lines would be rows of a table of `width` columns, were it not for
/// its quotes.
pub fn swallowing_cell(row: &Row<'_>, dialect: Dialect, width: usize) -> Option<usize> {
    let delimiter = char::from(dialect.delimiter);
    // In prose a space follows the comma.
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
