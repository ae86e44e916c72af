//! One row of a table, before it is known to be a title, the header or a record.

use crate::read::CellKind;

pub struct TableRow<'a> {
    pub cells: Vec<&'a str>,
    /// The kind of each cell. This is empty if every cell is text.
    pub kinds: Vec<CellKind>,
    /// The row's first line, or its number in the sheet.
    pub line: u32,
    /// This is false if the body ends in this row, as happens when its line breaks were lost.
    pub has_line_ending: bool,
    delimiter: char,
    filled: usize,
}

impl<'a> TableRow<'a> {
    pub fn new(cells: Vec<&'a str>, line: u32, delimiter: char) -> Self {
        let filled = cells.iter().filter(|cell| !cell.chars().all(char::is_whitespace)).count();
        Self { cells, kinds: Vec::new(), line, has_line_ending: true, delimiter, filled }
    }

    /// Returns the number of cells that are not blank.
    pub fn filled(&self) -> usize {
        self.filled
    }

    pub fn kind(&self, column: usize) -> CellKind {
        self.kinds.get(column).copied().unwrap_or_default()
    }

    /// Returns a copy of the row that has other cells.
    pub fn with(&self, cells: impl Iterator<Item = (&'a str, CellKind)>) -> Self {
        let (cells, kinds) = cells.unzip();
        let has_line_ending = self.has_line_ending;
        Self { kinds, has_line_ending, ..Self::new(cells, self.line, self.delimiter) }
    }

    /// Returns the row as it appears in the file, without its quotes, for use in a message.
    pub fn text(&self) -> String {
        self.cells.join(self.delimiter.encode_utf8(&mut [0; 4]))
    }
}
