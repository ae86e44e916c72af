//! What marks an error file, and how its cells come back as they were. `error_file/` writes one.
//!
//! A spreadsheet would run `=1+1` and turn `007` into 7. So such a cell is written after an
//! apostrophe, and one apostrophe is dropped from any cell of a table that has an added column.

use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Row, header::folded, invalid};
use crate::{
    model::{
        codes::{Refusal, RequestCode, quoted},
        ids::{RequestId, RequestRef},
    },
    read::CellKind,
};

pub const LINE_COLUMN: &str = "_forebay_line";
pub const ERROR_COLUMN: &str = "_forebay_error";
/// The third added column has the rows' positions, and the rest of its name says in which request.
const ROW_COLUMN: &str = "_forebay_row_";
/// This takes its place where the records were JSON, whose types a table cannot carry back.
pub const JSON_COLUMN: &str = "_forebay_json_row";
pub const GUARD: char = '\'';
/// The error of a footer starts so. Apart from its table, only this shows what the row is.
pub const FOOTER_ERROR: &str = "the row looks like a total or a note";

/// The request whose rows an error file holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Original {
    pub id: RequestId,
    /// This ties the id to its sender and dataset, also after its receipt has expired. It need not
    /// be secret, since a sender who forges it can only rank their own rows lower.
    checksum: u32,
}

impl Original {
    pub fn of(request: &RequestRef) -> Self {
        let RequestRef { dataset, sender, id } = request;
        let digest = Sha256::digest(format!("{dataset}/{sender}/{id}"));
        Self { id: *id, checksum: u32::from_be_bytes(std::array::from_fn(|index| digest[index])) }
    }

    pub fn column_name(self) -> String {
        format!("{ROW_COLUMN}{}_{:08x}", self.id, self.checksum)
    }

    fn in_column_name(name: &str) -> Option<Self> {
        let (id, checksum) = name.strip_prefix(ROW_COLUMN)?.split_once('_')?;
        Some(Self { id: id.parse().ok()?, checksum: u32::from_str_radix(checksum, 16).ok()? })
    }

    /// Refuses a `correction` that is not from the original's sender, for its dataset, and later.
    pub fn check(self, correction: &RequestRef) -> Result<(), Refusal> {
        let expected = Self::of(&RequestRef { id: self.id, ..correction.clone() });
        if self == expected && self.id <= correction.id {
            return Ok(());
        }
        Err(RequestCode::WrongRequest.because(format!(
            "the header on line 1 makes this the error file of request {}, which this sender did not \
             send to this dataset; send it as the sender that got it, or to have its rows count as \
             new, remove the column {}",
            self.id,
            quoted(&self.column_name())
        )))
    }
}

fn is_added(name: &str) -> bool {
    if !name.contains('_') {
        return false;
    }
    let name = folded(name);
    [LINE_COLUMN, ERROR_COLUMN, JSON_COLUMN].contains(&name.as_str())
        || name.starts_with(ROW_COLUMN)
}

pub fn is_header(row: &Row<'_>) -> bool {
    row.cells.iter().any(|cell| is_added(cell))
}

/// As in `#N/A`, `#DIV/0!` and `#NAME?`, in any language.
pub fn is_error_word(text: &str) -> bool {
    let is_mark = |letter: char| letter.is_uppercase() || "/0¡¿".contains(letter);
    let word = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    ["#N/A", "#NV", "#N/D", "#N/B", "#Н/Д"].contains(&text)
        || word.is_some_and(|word| word.len() > 2 && word.chars().all(is_mark))
}

/// As a workbook's date is spelled.
pub fn is_time(text: &str) -> bool {
    let has_shape = [10, 19, 23].contains(&text.len()) && text.as_bytes()[4] == b'-';
    has_shape && !text.contains(['T', '+']) && text.parse::<DateTime>().is_ok()
}

/// The columns that an error file has besides the sender's own.
pub struct Added {
    positions: Vec<usize>,
    /// This is the position of the third, and the request that it names.
    original: Option<(usize, Original)>,
}

impl Added {
    pub fn in_header(row: &Row<'_>) -> Result<Self, Refusal> {
        let positions = Vec::from_iter((0..row.cells.len()).filter(|&at| is_added(row.cells[at])));
        let mut original = None;
        for &at in &positions {
            let name = folded(row.cells[at]);
            if name == JSON_COLUMN {
                return Err(invalid(
                    "this is the error file of a JSON request, and as a table all of its values \
                     would become text; correct the records in the JSON, and send those"
                        .into(),
                ));
            }
            if name.starts_with(ROW_COLUMN) {
                let named = Original::in_column_name(&name).ok_or_else(|| {
                    invalid(format!(
                        "the column {} no longer names its request; restore its name, or remove it",
                        quoted(row.cells[at])
                    ))
                })?;
                original = Some((at, named));
            }
        }
        Ok(Self { positions, original })
    }

    pub fn original(&self) -> Option<Original> {
        self.original.map(|(_, original)| original)
    }

    /// Gives `None` for a row that the sender has added.
    pub fn original_row(&self, row: &Row<'_>) -> Option<u32> {
        row.cells.get(self.original?.0)?.trim().parse().ok()
    }

    pub fn was_footer(&self, row: &Row<'_>) -> bool {
        let mut added = self.positions.iter().filter_map(|at| row.cells.get(*at));
        added.any(|cell| cell.starts_with(FOOTER_ERROR))
    }

    /// The row as its sender first had it.
    pub fn restore<'a>(&self, row: &Row<'a>) -> Row<'a> {
        let own = (0..row.cells.len()).filter(|at| self.positions.binary_search(at).is_err());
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
