//! A table's header: its names, which rows fit it, and which look like another header.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{TableRow, cell::is_code};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{COLUMN_NAME_BYTES, HEADER_BYTES},
        quoting::quoted,
        remedy::Remedy,
    },
    read::{
        Cells, Content, Record,
        parser::BYTE_ORDER_MARK,
        refusals::{LOST_LINE_BREAKS, invalid_csv},
    },
};

/// Returns the form in which column names are compared, which ignores case and surrounding spaces.
pub fn folded(name: &str) -> String {
    folded_characters(name).collect()
}

fn folded_characters(name: &str) -> impl Iterator<Item = char> {
    name.trim().chars().flat_map(char::to_lowercase)
}

/// The accepted names of one column, prepared for comparison with many cells.
pub struct ColumnName {
    exact: Vec<String>,
    folded: Vec<String>,
}

impl ColumnName {
    pub fn new(names: &[String]) -> Self {
        Self { exact: names.into(), folded: names.iter().map(|name| folded(name)).collect() }
    }

    pub fn matches(&self, cell: &str) -> bool {
        // This runs for every cell of a table, and the first character rules out nearly all of
        // them.
        let first =
            cell.bytes().next().filter(u8::is_ascii_graphic).map(|byte| byte.to_ascii_lowercase());
        let mut names =
            self.folded.iter().filter(|name| first.is_none() || name.bytes().next() == first);
        names.any(|name| {
            if cell.is_ascii() {
                cell.trim().eq_ignore_ascii_case(name)
            } else {
                folded_characters(cell).eq(name.chars())
            }
        })
    }
}

pub struct TableHeader {
    /// The name above each cell, which may be empty.
    columns: Arc<[String]>,
    /// The names that are not empty. A repeat of `note` is called `note_2` here.
    names: Arc<[String]>,
    /// The column of each of `names`.
    positions: Vec<usize>,
    folded_names: BTreeSet<String>,
    /// The name that marks a row as a possible header: the key column, or else the first.
    marker: ColumnName,
    /// The names that occur more than once.
    pub repeated: Vec<String>,
    pub line: u32,
    pub has_key: bool,
    pub has_line_ending: bool,
    /// The header as it appears in the file, for use in messages.
    pub text: String,
}

/// How closely a row below the header resembles the header.
pub enum Similarity {
    Same,
    SameButForCase,
    /// Most of the row's cells are names from the header, but the columns are not the same.
    OtherHeader,
    /// The row has the marker column's name, which a row of data can have too.
    Unsure,
    Data,
}

impl TableHeader {
    pub fn new(row: &TableRow<'_>, key_names: &[String]) -> Result<Self, Refusal> {
        let columns: Arc<[String]> =
            row.cells.iter().map(|cell| column_name(cell).into()).collect();
        check_names(&columns, row)?;
        let positions: Vec<_> = (0..columns.len()).filter(|&at| !columns[at].is_empty()).collect();
        let (names, repeated) = distinct(positions.iter().map(|&at| columns[at].as_str()));
        let is_key = |name: &&String| ColumnName::new(key_names).matches(name);
        if let Some(name) = repeated.iter().find(|name| is_key(name) || !row.has_line_ending) {
            let problem = format!("the header has the column {} twice; rename one", quoted(name));
            return Err(unusable(problem, row));
        }
        let key = Some(ColumnName::new(key_names))
            .filter(|key| names.iter().any(|name| key.matches(name)));
        Ok(Self {
            has_key: key.is_some(),
            marker: key
                .unwrap_or_else(|| ColumnName::new(&[names.first().cloned().unwrap_or_default()])),
            folded_names: names.iter().map(|name| folded(name)).collect(),
            has_line_ending: row.has_line_ending,
            text: row.text(),
            line: row.line,
            repeated,
            columns,
            names,
            positions,
        })
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn name_at(&self, column: usize) -> &str {
        self.columns.get(column).map_or("", String::as_str)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.folded_names.contains(&folded(name)) || (name.is_empty() && self.index_width() > 0)
    }

    /// Builds the row's record. A row that does not fit the header is a record too, which mapping
    /// rejects and keeps.
    pub fn record(&self, row: &TableRow<'_>, fits: bool, original_row: Option<u32>) -> Record {
        let content = if fits {
            let cells = self.positions.iter().map(|&at| row.cells[at]);
            let kinds = self.positions.iter().map(|&at| row.kind(at));
            Content::Cells(Cells::new(self.names.clone(), cells).of_kinds(kinds))
        } else {
            let cells = Cells::new(self.columns.clone(), row.cells.iter().copied());
            Content::Ragged(cells.of_kinds(row.kinds.iter().copied()))
        };
        Record { line: Some(row.line), part: None, original_row, content }
    }

    /// Returns whether the row has a cell for each name, and no other text except a row index.
    pub fn fits(&self, row: &TableRow<'_>) -> bool {
        let is_unnamed = |at: usize| self.columns.get(at).is_none_or(String::is_empty);
        let mut cells = row.cells.iter().enumerate().skip(self.index_width());
        self.positions.last().is_none_or(|&last| last < row.cells.len())
            && !cells.any(|(at, cell)| is_unnamed(at) && !cell.trim().is_empty())
    }

    /// Returns the number of unnamed columns before the first name. They are a row index, such as
    /// pandas and R write.
    fn index_width(&self) -> usize {
        self.positions.first().copied().unwrap_or(0)
    }

    /// Returns the row's cells in the index columns, except blank cells and text that a named
    /// column repeats.
    pub fn index_cells<'r>(&self, row: &TableRow<'r>) -> impl Iterator<Item = &'r str> {
        let (index, named) = row.cells.split_at(self.index_width().min(row.cells.len()));
        // A real index has only a few levels, so only the first eight columns are compared.
        // Comparing thousands of them with every other cell would take minutes.
        let is_copy =
            |at: usize, cell: &str| at < 8 && cell.parse::<u32>().is_err() && named.contains(&cell);
        let own = index
            .iter()
            .enumerate()
            .filter_map(move |(at, cell)| (!is_copy(at, cell)).then_some(*cell));
        own.map(str::trim).filter(|cell| !cell.is_empty())
    }

    pub fn similarity(&self, row: &TableRow<'_>, is_first: bool) -> Similarity {
        let cells = || row.cells.iter().copied().map(column_name);
        let Some((column, marked)) =
            cells().enumerate().find(|(_, cell)| self.marker.matches(cell))
        else {
            return Similarity::Data;
        };
        if cells().eq(self.columns.iter()) {
            return Similarity::Same;
        }

        let known = cells().map(folded).filter(|cell| self.folded_names.contains(cell));
        let known = known.collect::<BTreeSet<_>>().len();
        if known >= 2 && known * 2 > row.filled() {
            let is_in_place = |&at: &usize| {
                folded_characters(column_name(row.cells[at]))
                    .eq(folded_characters(&self.columns[at]))
            };
            let is_same = self.fits(row) && self.positions.iter().all(is_in_place);
            return if is_same { Similarity::SameButForCase } else { Similarity::OtherHeader };
        }

        // `ID` is more likely Indonesia than a header if it stands under `id`, or far down.
        let missed_no_writes = self.marker.exact.iter().any(|name| name == marked);
        // A title such as `Sorted by,ID` has the key's name after other words.
        let is_moved = is_first
            && !self.marker.matches(self.name_at(column))
            && !self.marker.matches(self.name_at(0));
        // Two headers from one source would be capitalised alike, which `id,Indonesian` and
        // `id,name` are not.
        let has_capitals = |name: &str| name.starts_with(char::is_uppercase);
        let is_in_style =
            self.names().iter().any(|name| has_capitals(name)) || !cells().any(has_capitals);
        let is_names = row.filled() > 1 && !cells().any(is_code);
        if is_names && (is_moved || (missed_no_writes && is_in_style)) {
            Similarity::Unsure
        } else {
            Similarity::Data
        }
    }
}

/// Trims a header's cell. In concatenated files, each header may have its own byte-order mark.
fn column_name(cell: &str) -> &str {
    cell.trim_start_matches(BYTE_ORDER_MARK).trim()
}

fn check_names(names: &[String], row: &TableRow<'_>) -> Result<(), Refusal> {
    if names.iter().any(|name| name.contains('\0')) {
        let remedy = Remedy::Charset { name: "utf-16le".into() };
        let message = format!(
            "the header holds NUL bytes, so this is not UTF-8 CSV; save it as that, or name its \
             charset, as in {}",
            remedy.in_http()
        );
        return Err(RequestCode::InvalidEncoding.because(message).with_remedy(remedy));
    }
    let lengths = || names.iter().map(String::len);
    if lengths().any(|bytes| bytes > COLUMN_NAME_BYTES) || lengths().sum::<usize>() > HEADER_BYTES {
        let problem = format!(
            "the header is past the limit of {COLUMN_NAME_BYTES} bytes for a name or \
             {HEADER_BYTES} for all; shorten the names"
        );
        return Err(unusable(problem, row));
    }
    Ok(())
}

fn unusable(problem: String, row: &TableRow<'_>) -> Refusal {
    if row.has_line_ending {
        invalid_csv(problem)
    } else {
        invalid_csv(format!("{problem}. No line break follows it: {LOST_LINE_BREAKS}"))
    }
}

/// Numbers each repeat of a name, so that no column is lost. Returns the distinct names, and the
/// names that were repeated.
fn distinct<'n>(names: impl Iterator<Item = &'n str> + Clone) -> (Arc<[String]>, Vec<String>) {
    let sent = BTreeSet::from_iter(names.clone());
    let mut uses = BTreeMap::<&str, usize>::new();
    let numbered = names.map(|name| {
        let count = uses.entry(name).or_default();
        loop {
            *count += 1;
            if *count == 1 {
                return name.to_owned();
            }
            let numbered = format!("{name}_{count}");
            if !sent.contains(numbered.as_str()) {
                return numbered;
            }
        }
    });
    let numbered = numbered.collect();
    let repeated = uses.into_iter().filter(|(_, count)| *count > 1).map(|(name, _)| name.into());
    (numbered, repeated.collect())
}
