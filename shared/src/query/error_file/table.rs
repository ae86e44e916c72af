//! An error file before it is written as CSV or as a workbook.

use std::collections::HashMap;

use forebay_format::read::XLSX_TYPE;

use super::lines::ErrorLines;

/// The two forms of an error file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ErrorFileKind {
    Csv,
    Xlsx,
}

impl ErrorFileKind {
    /// Returns the media type, by which a client asks for this kind of file in `Accept`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv",
            Self::Xlsx => XLSX_TYPE,
        }
    }

    /// Returns the file name extension, without its dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Xlsx => "xlsx",
        }
    }
}

/// A table of set-aside rows. It has the sender's own columns, and then three added columns: the
/// line, the error and the original row.
///
/// All its text is already guarded with an apostrophe where CSV needs one.
#[derive(Default)]
pub struct ErrorFile {
    pub(super) columns: Vec<ErrorColumn>,
    /// The position of each column in `columns`, by name.
    pub(super) positions: HashMap<String, usize>,
    pub(super) lines: ErrorLines,
    pub(super) has_decimal_comma: bool,
    /// The name of the last added column, which says what the file corrects.
    pub(super) row_column: String,
}

pub(super) struct ErrorColumn {
    pub(super) name: String,
    /// A field reads this column as a number or a time, so a spreadsheet should treat what a person
    /// types there as one, and not as text.
    pub(super) is_typed: bool,
}

impl ErrorFile {
    /// Returns the number of rows.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Returns whether the file has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the position of the named column, and adds the column if it is new.
    pub(super) fn position_of(&mut self, name: String, is_typed: bool) -> usize {
        *self.positions.entry(name).or_insert_with_key(|name| {
            self.columns.push(ErrorColumn { name: name.clone(), is_typed });
            self.columns.len() - 1
        })
    }
}
