//! What marks an error file, and how its cells come back as they were. `error_file/` writes one.
//!
//! A spreadsheet would run `=1+1` and turn `007` into 7. So such a cell is written after an
//! apostrophe, and one apostrophe is dropped from any cell of a table that has either added column.

use jiff::civil::DateTime;

use super::{Row, header::folded};
use crate::payload::CellKind;

pub const LINE_COLUMN: &str = "_forebay_line";
pub const ERROR_COLUMN: &str = "_forebay_error";
pub const GUARD: char = '\'';

fn is_added(name: &str) -> bool {
    name.contains('_') && [LINE_COLUMN, ERROR_COLUMN].contains(&folded(name).as_str())
}

pub fn is_header(row: &Row<'_>) -> bool {
    row.cells.iter().any(|cell| is_added(cell))
}

/// As in `#N/A`, `#DIV/0!` and `#NAME?`.
pub fn is_error_word(text: &str) -> bool {
    let is_mark = |byte: u8| byte.is_ascii_uppercase() || b"/0".contains(&byte);
    let word = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    text == "#N/A" || word.is_some_and(|word| word.len() > 2 && word.bytes().all(is_mark))
}

/// As a workbook's date is spelled.
pub fn is_time(text: &str) -> bool {
    let has_shape = [10, 19, 23].contains(&text.len()) && text.as_bytes()[4] == b'-';
    has_shape && !text.contains(['T', '+']) && text.parse::<DateTime>().is_ok()
}

/// The positions of the added columns.
pub struct Added(Vec<usize>);

impl Added {
    pub fn in_header(row: &Row<'_>) -> Self {
        Self((0..row.cells.len()).filter(|&at| is_added(row.cells[at])).collect())
    }

    /// The row as its sender first had it.
    pub fn restore<'a>(&self, row: &Row<'a>) -> Row<'a> {
        let own = (0..row.cells.len()).filter(|at| self.0.binary_search(at).is_err());
        row.with(own.map(|at| restored(row.cells[at], row.kind(at))))
    }
}

/// A workbook's dates and errors were written as text, and get their kinds back.
fn restored(cell: &str, kind: CellKind) -> (&str, CellKind) {
    let text = cell.strip_prefix(GUARD).unwrap_or(cell);
    match kind {
        CellKind::Text if is_error_word(cell) => (cell, CellKind::Error),
        CellKind::Text if is_time(text) => (text, CellKind::Time),
        kind => (text, kind),
    }
}
