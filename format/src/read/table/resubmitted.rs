//! Recognises a resubmitted error file, and restores its cells to what the sender first sent.
//! `shared/src/query/error_file` writes such files.
//!
//! A spreadsheet would evaluate `=1+1` and turn `007` into 7, so such a cell is written with a
//! leading apostrophe. One leading apostrophe is therefore dropped from every cell of a table that
//! has any of the added columns.

use jiff::civil::DateTime;

use super::{TableRow, header::folded};
pub use crate::read::original::OriginalRequest;
use crate::{
    model::{errors::Refusal, quoting::quoted},
    read::{CellKind, original::ROW_COLUMN, refusals::invalid_csv},
};

pub const LINE_COLUMN: &str = "_forebay_line";
pub const ERROR_COLUMN: &str = "_forebay_error";
/// The column that replaces `ROW_COLUMN` if the records were JSON. Such a file cannot be
/// resubmitted, because a table would lose the types of the values.
pub const JSON_COLUMN: &str = "_forebay_json_row";
/// The prefix that stops a spreadsheet from interpreting a cell.
pub const GUARD: char = '\'';
/// The start of a footer row's error message. Once the row is outside its original table, only this
/// message shows that it is a footer.
pub const FOOTER_ERROR: &str = "the row looks like a total or a note";

fn is_added(name: &str) -> bool {
    if !name.contains('_') {
        return false;
    }
    let name = folded(name);
    [LINE_COLUMN, ERROR_COLUMN, JSON_COLUMN].contains(&name.as_str())
        || name.starts_with(ROW_COLUMN)
}

/// Returns whether the row is the header of an error file.
pub fn is_header(row: &TableRow<'_>) -> bool {
    row.cells.iter().any(|cell| is_added(cell))
}

/// Returns whether the text is a spreadsheet's error in any language, such as `#N/A`, `#DIV/0!` or
/// `#NAME?`.
pub fn is_error_word(text: &str) -> bool {
    let is_mark = |character: char| character.is_uppercase() || "/0¡¿".contains(character);
    let word = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    ["#N/A", "#NV", "#N/D", "#N/B", "#Н/Д"].contains(&text)
        || word.is_some_and(|word| word.len() > 2 && word.chars().all(is_mark))
}

/// Returns whether the text has the format in which a workbook's dates are read.
pub fn is_time(text: &str) -> bool {
    let has_shape = [10, 19, 23].contains(&text.len()) && text.as_bytes()[4] == b'-';
    has_shape && !text.contains(['T', '+']) && text.parse::<DateTime>().is_ok()
}

/// The columns that an error file has besides the sender's own.
pub struct AddedColumns {
    positions: Vec<usize>,
    /// The position of the [`ROW_COLUMN`], and the request that its name identifies.
    original: Option<(usize, OriginalRequest)>,
}

impl AddedColumns {
    pub fn in_header(row: &TableRow<'_>) -> Result<Self, Refusal> {
        let positions = Vec::from_iter((0..row.cells.len()).filter(|&at| is_added(row.cells[at])));
        let mut original = None;
        for &at in &positions {
            let name = folded(row.cells[at]);
            if name == JSON_COLUMN {
                return Err(invalid_csv(
                    "this is the error file of a JSON request, or of a Parquet one, and as a table all of its \
                     values would become text; correct the records in the JSON or Parquet, and send those"
                        .into(),
                ));
            }
            if name.starts_with(ROW_COLUMN) {
                let named = OriginalRequest::in_column_name(&name).ok_or_else(|| {
                    invalid_csv(format!(
                        "the column {} no longer names its request; restore its name, or remove it",
                        quoted(row.cells[at])
                    ))
                })?;
                original = Some((at, named));
            }
        }
        Ok(Self { positions, original })
    }

    pub fn original(&self) -> Option<OriginalRequest> {
        self.original.map(|(_, original)| original)
    }

    /// Returns the row's position in the original request, or `None` for a row that the sender has
    /// added.
    pub fn original_row(&self, row: &TableRow<'_>) -> Option<u32> {
        row.cells.get(self.original?.0)?.trim().parse().ok()
    }

    pub fn was_footer(&self, row: &TableRow<'_>) -> bool {
        let mut added = self.positions.iter().filter_map(|at| row.cells.get(*at));
        added.any(|cell| cell.starts_with(FOOTER_ERROR))
    }

    /// Returns the row without the added columns and the leading apostrophes.
    pub fn restore<'a>(&self, row: &TableRow<'a>) -> TableRow<'a> {
        let own = (0..row.cells.len()).filter(|at| self.positions.binary_search(at).is_err());
        row.with(own.map(|at| restored(row.cells[at], row.kind(at))))
    }
}

/// Restores one cell. A workbook's dates and errors were written as text, so they get their kinds
/// back.
fn restored(cell: &str, kind: CellKind) -> (&str, CellKind) {
    let text = cell.strip_prefix(GUARD).unwrap_or(cell);
    match kind {
        CellKind::Text if is_error_word(cell) => (cell, CellKind::Error),
        CellKind::Text if is_time(text) => (text, CellKind::Time),
        kind => (text, kind),
    }
}
