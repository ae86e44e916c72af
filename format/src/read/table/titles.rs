//! Tells a table's header from the titles above it.

use super::{
    Row,
    cell::{is_code, is_value},
    header::ColumnName,
};
use crate::model::codes::quoted;

/// The header is looked for in this many rows that are not blank, and in this much of the body,
/// however that arrives.
pub const SAMPLE_ROWS: usize = 20;
pub const SAMPLE_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Shape {
    /// This counts the cells that are not blank.
    pub width: usize,
    pub cells: usize,
    pub has_key: bool,
}

impl Shape {
    pub fn of(row: &Row<'_>, key: &ColumnName) -> Self {
        let has_key = row.cells.iter().any(|cell| key.matches(cell));
        Self { width: row.filled(), cells: row.cells.len(), has_key }
    }
}

/// The header is the first row that has the key column, and several cells if any such row has: a
/// later one may be data. Failing that, it is the first row, or the first of several cells if only
/// rows of one cell are above it and few are below.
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
    looks: Vec<Look>,
    /// It reads as a sentence or a label does, or a blank row sets it apart from the table.
    pub is_caption: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Blank,
    Date,
    Code,
    Words,
}

fn looks_of(row: &Row<'_>) -> Vec<Look> {
    let look = |cell: &&str| match cell.trim() {
        "" => Look::Blank,
        cell if is_value(cell) && cell.matches(['-', '/', '.']).count() > 1 => Look::Date,
        cell if is_code(cell) => Look::Code,
        _ => Look::Words,
    };
    row.cells.iter().map(look).collect()
}

impl Title {
    pub fn of(row: &Row<'_>) -> Self {
        let is_caption = row.cells.iter().any(|cell| cell.starts_with(' ') || cell.ends_with(':'));
        Self { line: row.line, text: quoted(&row.text()), looks: looks_of(row), is_caption }
    }

    /// Gives a message if this looks like a record of a table that has so many `columns`, as when a
    /// file was sorted together with its header.
    pub fn doubt(
        &self,
        columns: usize,
        header_line: u32,
        record: Option<&Row<'_>>,
    ) -> Option<String> {
        let theirs = record.map_or_else(|| self.looks.clone(), looks_of);
        let filled = self.looks.iter().filter(|look| **look != Look::Blank).count();
        let mut pairs = self.looks.iter().zip(&theirs);
        let is_record = match pairs.clone().find(|(_, theirs)| **theirs != Look::Blank)? {
            (ours, theirs) if ours != theirs => false,
            (Look::Code | Look::Date, _) => filled * 2 > columns,
            _ => {
                let is_alike = pairs.all(|(ours, theirs)| ours == theirs || *theirs == Look::Blank);
                filled > 1 && filled == columns && is_alike && !self.is_caption
            }
        };
        is_record.then(|| {
            format!(
                "line {}, {}, looks like a record, but stands above the header on line {header_line} \
                 and would be dropped as a title; move the header to the top, or if it is a title, \
                 set the dataset's `csv.header_line` to {header_line}",
                self.line, self.text
            )
        })
    }
}
