//! Finds a file's dialect and its header from its first rows.
//!
//! With no settings and no `sep=` line this must give what the first release gave, because stored
//! payloads are numbered by it.

use crate::read::table::correction;
use std::cmp::Reverse;

use super::{
    dialect::{CsvSettings, Dialect},
    rows::Rows,
};
use crate::read::table::{
    ColumnName,
    titles::{SAMPLE_ROWS, Shape, header_among},
};

const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Copy, PartialEq)]
pub struct Found {
    pub dialect: Dialect,
    /// The rows above the header that are not blank.
    pub titles: usize,
    pub has_key: bool,
    /// The cells of an ordinary row. That is more than the header has if each row ends with a delimiter.
    pub usual_cells: Option<usize>,
}

/// The delimiter that Excel's first line `sep=;` announces, and the text below that line.
pub fn sep_line(sample: &str) -> Option<(u8, &str)> {
    let (line, below) = sample.split_at(sample.find(['\r', '\n'])?);
    let line = line.strip_prefix('"').and_then(|line| line.strip_suffix('"')).unwrap_or(line);
    match line.as_bytes().split_at_checked(4)? {
        (word, &[mark]) if word.eq_ignore_ascii_case(b"sep=") && mark != b'"' => {
            Some((mark, below))
        }
        _ => None,
    }
}

/// The widest header decides the delimiter, unless the announced one gives a header too.
pub fn find_header(
    sample: &str,
    key_names: &[String],
    settings: &CsvSettings,
    announced: Option<u8>,
) -> Found {
    let key_column = ColumnName::new(key_names);
    let delimiters: Vec<_> = match settings.stated_delimiter() {
        Some(stated) => vec![stated],
        None => announced.into_iter().chain(DELIMITERS).collect(),
    };
    let candidates = delimiters.iter().enumerate().filter_map(|(preference, &delimiter)| {
        let dialect = settings.dialect(delimiter);
        let (rows, spaced) = sample_rows(sample, dialect, &key_column);
        let is_stated = settings.header_line.is_some() || settings.headerless;
        let titles = if is_stated { 0 } else { header_among(&rows)? };
        let Shape { has_key, width, cells } = *rows.get(titles)?;
        let fits_columns = cells == settings.columns.len();
        let fewest_cells = rows[titles + 1..].iter().map(|row| row.cells).filter(|it| *it >= cells);
        let usual_cells = fewest_cells.min().filter(|_| !fits_columns).unwrap_or(cells);
        // Stray spaces in the header alone say nothing about the cells.
        let spaced = spaced[titles] && spaced[titles + 1..].contains(&true);
        let is_announced = announced == Some(delimiter) && width > 1;
        Some((
            (fits_columns, has_key, is_announced, width, Reverse(titles), Reverse(preference)),
            Found {
                dialect: Dialect { spaced, ..dialect },
                titles,
                has_key,
                usual_cells: Some(usual_cells),
            },
        ))
    });
    let dialect = settings.dialect(delimiters[0]);
    let first_row = Found { dialect, titles: 0, has_key: false, usual_cells: None };
    candidates.max_by_key(|(rank, _)| *rank).map_or(first_row, |(_, found)| found)
}

/// An error file has its own dialect, or the one that a spreadsheet saved it in, whatever the
/// dataset says of its senders' files.
pub fn correction(sample: &str) -> Option<Dialect> {
    let mut dialects = DELIMITERS.map(|mark| CsvSettings::default().dialect(mark)).into_iter();
    let starts_with_its_header = |dialect: &Dialect| {
        let mut rows = Rows::new(*dialect);
        matches!(rows.read(sample), Some((true, _))) && correction::is_header(&rows.take(1))
    };
    dialects.find(starts_with_its_header)
}

/// Each row's shape, and whether most of its delimiters have a space after them.
fn sample_rows(mut sample: &str, dialect: Dialect, key: &ColumnName) -> (Vec<Shape>, Vec<bool>) {
    let (mut rows, mut shapes, mut spaced) = (Rows::new(dialect), Vec::new(), Vec::new());
    while shapes.len() < SAMPLE_ROWS {
        let Some((complete, read)) = rows.read(sample) else { break };
        sample = &sample[read..];
        if !complete && rows.finish() != Some(true) {
            break;
        }
        let row = rows.take(0);
        if row.filled() > 0 {
            let led = row.cells[1..].iter().filter(|cell| cell.starts_with(' ')).count();
            spaced.push(led * 2 > row.cells.len() - 1);
            shapes.push(Shape::of(&row, key));
        }
    }
    (shapes, spaced)
}
