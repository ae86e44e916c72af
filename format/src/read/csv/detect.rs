//! Finds a file's dialect and its header from its first rows.
//!
//! Without settings or a `sep=` line, the result must stay what it was in the first release,
//! because the row positions of stored payloads depend on it.

use std::cmp::Reverse;

use super::{dialect::Dialect, rows::RowSplitter};
use crate::read::{
    CsvSettings,
    table::{
        ColumnName, resubmitted,
        titles::{SAMPLE_ROWS, Shape, header_among},
    },
};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// The dialect and the header that a sample shows.
#[derive(Clone, Copy, PartialEq)]
pub struct DetectedHeader {
    pub dialect: Dialect,
    /// The number of non-blank rows above the header.
    pub titles: usize,
    /// The header has the key column.
    pub has_key: bool,
    /// The number of cells in an ordinary row. It exceeds the header's if each row ends with a
    /// delimiter.
    pub usual_cells: Option<usize>,
}

/// Returns the delimiter that Excel's first line `sep=;` announces, and the text below that line.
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

/// Tries each possible delimiter, and returns the one that finds the best header.
///
/// In order of importance, the best header has as many cells as the `columns` setting, has the key
/// column, uses the `announced` delimiter, is the widest, and has the fewest titles above it.
pub fn find_header(
    sample: &str,
    key_names: &[String],
    settings: &CsvSettings,
    announced: Option<u8>,
) -> DetectedHeader {
    let key_column = ColumnName::new(key_names);
    let delimiters: Vec<_> = match settings.stated_delimiter() {
        Some(stated) => vec![stated],
        None => announced.into_iter().chain(DELIMITERS).collect(),
    };
    let candidates = delimiters.iter().enumerate().filter_map(|(preference, &delimiter)| {
        let dialect = Dialect::new(settings, delimiter);
        let (rows, spaced) = sample_rows(sample, dialect, &key_column);
        let is_stated = settings.header_line.is_some() || settings.headerless;
        let titles = if is_stated { 0 } else { header_among(&rows)? };
        let Shape { has_key, width, cells } = *rows.get(titles)?;
        let fits_columns = cells == settings.columns.len();
        let usual_cells = if fits_columns {
            cells
        } else {
            let below = rows[titles + 1..].iter().map(|row| row.cells);
            below.filter(|count| *count >= cells).min().unwrap_or(cells)
        };
        // Spaces after delimiters are part of the dialect only if a row has them as well as the
        // header.
        let spaced = spaced[titles] && spaced[titles + 1..].contains(&true);
        let is_announced = announced == Some(delimiter) && width > 1;
        Some((
            (fits_columns, has_key, is_announced, width, Reverse(titles), Reverse(preference)),
            DetectedHeader {
                dialect: Dialect { spaced, ..dialect },
                titles,
                has_key,
                usual_cells: Some(usual_cells),
            },
        ))
    });
    let dialect = Dialect::new(settings, delimiters[0]);
    let first_row = DetectedHeader { dialect, titles: 0, has_key: false, usual_cells: None };
    candidates.max_by_key(|(rank, _)| *rank).map_or(first_row, |(_, found)| found)
}

/// Returns the dialect of a resubmitted error file, or `None` if the sample is not such a file. The
/// dataset's CSV settings do not apply, because Forebay wrote the file and a spreadsheet may have
/// saved it again.
pub fn error_file_dialect(sample: &str) -> Option<Dialect> {
    let mut dialects =
        DELIMITERS.map(|mark| Dialect::new(&CsvSettings::default(), mark)).into_iter();
    let starts_with_its_header = |dialect: &Dialect| {
        let mut rows = RowSplitter::new(*dialect);
        matches!(rows.read(sample), Some((true, _))) && resubmitted::is_header(&rows.take(1))
    };
    dialects.find(starts_with_its_header)
}

/// Returns the shape of each non-blank row, and whether most of that row's delimiters are followed
/// by a space.
fn sample_rows(mut sample: &str, dialect: Dialect, key: &ColumnName) -> (Vec<Shape>, Vec<bool>) {
    let mut rows = RowSplitter::new(dialect);
    let mut shapes = Vec::new();
    let mut spaced = Vec::new();
    while shapes.len() < SAMPLE_ROWS {
        let Some((complete, read)) = rows.read(sample) else { break };
        sample = &sample[read..];
        if !complete && rows.finish() != Some(true) {
            break;
        }
        let row = rows.take(0);
        if row.filled() > 0 {
            let after_space = row.cells[1..].iter().filter(|cell| cell.starts_with(' ')).count();
            spaced.push(after_space * 2 > row.cells.len() - 1);
            shapes.push(Shape::of(&row, key));
        }
    }
    (shapes, spaced)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the delimiter and the number of titles of a file whose key column is `id`.
    fn detect(sample: &str, settings: &CsvSettings, announced: Option<u8>) -> (char, usize) {
        let found = find_header(sample, &["id".into()], settings, announced);
        (found.dialect.delimiter.into(), found.titles)
    }

    #[test]
    fn the_delimiter_that_gives_the_widest_header_wins() {
        for delimiter in [',', ';', '\t', '|'] {
            let sample = "a_b_c\n1_2_3\n".replace('_', &delimiter.to_string());
            assert_eq!(detect(&sample, &CsvSettings::default(), None), (delimiter, 0));
        }
        assert_eq!(detect("a,b;c;d\n", &CsvSettings::default(), None), (';', 0));
    }

    #[test]
    fn a_header_with_the_key_beats_a_wider_row_without_it() {
        assert_eq!(detect("a,b,c,d\nid;v\n1;x\n", &CsvSettings::default(), None), (';', 1));
    }

    #[test]
    fn a_stated_delimiter_replaces_detection() {
        let settings = CsvSettings { delimiter: Some("|".into()), ..CsvSettings::default() };
        assert_eq!(detect("id,v\n1,x\n", &settings, Some(b',')), ('|', 0));
    }

    #[test]
    fn an_announced_delimiter_wins_only_if_it_splits_the_header() {
        let settings = CsvSettings::default();
        assert_eq!(detect("a~b,c,d\n", &settings, Some(b'~')), ('~', 0));
        assert_eq!(detect("a,b,c\n", &settings, Some(b'~')), (',', 0));
    }

    #[test]
    fn a_sep_line_announces_exactly_one_character_other_than_a_quote() {
        assert_eq!(sep_line("sep=;\nid"), Some((b';', "\nid")));
        assert_eq!(sep_line("\"SEP=|\"\r\nid"), Some((b'|', "\r\nid")));
        for sample in ["sep=\nid", "sep=;;\nid", "sep=\"\nid", "sep=;"] {
            assert_eq!(sep_line(sample), None, "{sample:?}");
        }
    }

    #[test]
    fn an_error_file_is_recognised_with_any_delimiter() {
        let delimiter = |sample| error_file_dialect(sample).map(|dialect| dialect.delimiter);
        assert_eq!(delimiter("id;_forebay_line;_forebay_error\n"), Some(b';'));
        assert_eq!(delimiter("id;line;error\n"), None);
    }
}
