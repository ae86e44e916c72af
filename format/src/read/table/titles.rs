//! Distinguishes a table's header from the titles above it.

use super::{
    TableRow,
    cell::{is_code, is_value},
    header::ColumnName,
};
use crate::model::quoting::quoted;

/// The search for the header covers at most this many non-blank rows.
pub const SAMPLE_ROWS: usize = 20;
/// The search for the header covers at most this many bytes, however the body is split into pieces.
pub const SAMPLE_BYTES: usize = 64 * 1024;

/// The facts about a row that decide whether it is the header.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The number of cells that are not blank.
    pub width: usize,
    pub cells: usize,
    pub has_key: bool,
}

impl Shape {
    pub fn of(row: &TableRow<'_>, key: &ColumnName) -> Self {
        let has_key = row.cells.iter().any(|cell| key.matches(cell));
        Self { width: row.filled(), cells: row.cells.len(), has_key }
    }
}

/// Returns the index of the header among a table's first rows.
///
/// The header is the first row that has the key column, because a later such row may be data. A row
/// of several cells is preferred to a row of one. If no row has the key column, the header is the
/// first row of several cells, provided that it is at the top or that few rows of one cell are
/// below it.
pub fn header_among(rows: &[Shape]) -> Option<usize> {
    let wide = rows.iter().filter(|row| row.width > 1).count();
    let by_shape = (rows.iter().position(|row| row.width > 1))
        .filter(|&first| first == 0 || wide * 2 > rows.len() - first + 1);
    let with_key = |width| rows.iter().position(|row| row.has_key && row.width >= width);
    with_key(2).or(with_key(1)).or(by_shape)
}

/// A row above the header, which is kept until the first record shows what records look like.
pub struct Title {
    line: u32,
    text: String,
    classes: Vec<CellClass>,
    /// The row reads like a sentence or a label, or a blank row separates it from the table.
    pub is_caption: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum CellClass {
    Blank,
    Date,
    Code,
    Words,
}

fn classes_of(row: &TableRow<'_>) -> Vec<CellClass> {
    let class = |cell: &&str| match cell.trim() {
        "" => CellClass::Blank,
        cell if is_value(cell) && cell.matches(['-', '/', '.']).count() > 1 => CellClass::Date,
        cell if is_code(cell) => CellClass::Code,
        _ => CellClass::Words,
    };
    row.cells.iter().map(class).collect()
}

impl Title {
    pub fn of(row: &TableRow<'_>) -> Self {
        let is_caption = row.cells.iter().any(|cell| cell.starts_with(' ') || cell.ends_with(':'));
        Self { line: row.line, text: quoted(&row.text()), classes: classes_of(row), is_caption }
    }

    /// Returns the message of the failed check if the title looks like a record of a table with
    /// this many `columns`. That happens when a file is sorted together with its header.
    pub fn problem(
        &self,
        columns: usize,
        header_line: u32,
        record: Option<&TableRow<'_>>,
    ) -> Option<String> {
        let theirs = record.map_or_else(|| self.classes.clone(), classes_of);
        let filled = self.classes.iter().filter(|class| **class != CellClass::Blank).count();
        let mut pairs = self.classes.iter().zip(&theirs);
        let is_record = match pairs.clone().find(|(_, theirs)| **theirs != CellClass::Blank)? {
            (ours, theirs) if ours != theirs => false,
            (CellClass::Code | CellClass::Date, _) => filled * 2 > columns,
            _ => {
                let is_alike =
                    pairs.all(|(ours, theirs)| ours == theirs || *theirs == CellClass::Blank);
                filled > 1 && filled == columns && is_alike && !self.is_caption
            }
        };
        is_record.then(|| {
            format!(
                "line {}, {}, looks like a record, but stands above the header on line \
                 {header_line} and would be dropped as a title; move the header to the top, or if \
                 it is a title, set the dataset's `csv.header_line` to {header_line}",
                self.line, self.text
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the index of the header among comma-separated lines whose key column is `id`.
    fn header_of(lines: &[&str]) -> Option<usize> {
        let key = ColumnName::new(&["id".into()]);
        let shape =
            |line: &&str| Shape::of(&TableRow::new(line.split(',').collect(), 1, ','), &key);
        header_among(&Vec::from_iter(lines.iter().map(shape)))
    }

    #[test]
    fn the_first_row_with_the_key_column_is_the_header() {
        assert_eq!(header_of(&["Report,March,final", " ID ,country", "5,id"]), Some(1));
    }

    #[test]
    fn a_row_of_only_the_key_is_the_header_unless_a_wider_row_has_the_key() {
        assert_eq!(header_of(&["Report", "id", "1"]), Some(1));
        assert_eq!(header_of(&["id", "id,v", "1,a"]), Some(1));
    }

    #[test]
    fn without_the_key_the_first_wide_row_is_the_header_if_most_rows_below_are_wide() {
        assert_eq!(header_of(&["Report", "sku,v", "1,a"]), Some(1));
        assert_eq!(header_of(&["name", "Smith, Jo", "Lee", "Kim"]), None);
    }
}
