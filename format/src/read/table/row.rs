//! One row of a table, before it is known to be a title, the header or a record.

use crate::read::CellKind;

pub struct Row<'a> {
    pub cells: Vec<&'a str>,
    /// Empty if all are text.
    pub kinds: Vec<CellKind>,
    /// The line that it starts on, or its row in the sheet.
    pub line: u32,
    /// False if the body ends in this row, as when its line breaks were lost.
    pub has_line_ending: bool,
    delimiter: char,
    filled: usize,
}

impl<'a> Row<'a> {
    pub fn new(cells: Vec<&'a str>, line: u32, delimiter: char) -> Self {
        let filled = cells.iter().filter(|cell| !cell.chars().all(char::is_whitespace)).count();
        Self { cells, kinds: Vec::new(), line, has_line_ending: true, delimiter, filled }
    }

    /// The cells that are not blank.
    pub fn filled(&self) -> usize {
        self.filled
    }

    pub fn kind(&self, column: usize) -> CellKind {
        self.kinds.get(column).copied().unwrap_or_default()
    }

    /// The same row with other cells.
    pub fn with(&self, cells: impl Iterator<Item = (&'a str, CellKind)>) -> Self {
        let (cells, kinds) = cells.unzip();
        let has_line_ending = self.has_line_ending;
        Self { kinds, has_line_ending, ..Self::new(cells, self.line, self.delimiter) }
    }

    /// For a message: the row as it stands in the file, short of its quotes.
    pub fn text(&self) -> String {
        self.cells.join(self.delimiter.encode_utf8(&mut [0; 4]))
    }
}
