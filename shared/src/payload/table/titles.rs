//! Tells a table's header from the titles above it.

use super::{Row, header::ColumnName};

/// The header is looked for in this many rows that are not blank, and in this much of the body,
/// however that arrives.
pub const SAMPLE_ROWS: usize = 20;
pub const SAMPLE_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub struct Shape {
    pub width: usize,
    pub has_key: bool,
}

impl Shape {
    pub fn of(row: &Row<'_>, key: &ColumnName) -> Self {
        Self { width: row.filled(), has_key: row.cells.iter().any(|cell| key.matches(cell)) }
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
