//! The rules that CSV and workbooks share: which row is the header, and which rows are records.

mod cell;
mod footer;
mod header;
mod header_checks;
pub mod resubmitted;
mod row;
mod row_numbers;
mod state;
pub mod titles;

use super::{
    Format, Manifest,
    parser::{BYTE_ORDER_MARK, Parsed},
    refusals::{empty, invalid_csv},
};
use crate::model::{codes::RequestCode, errors::Refusal, quoting::quoted, warnings::WarningCode};
pub use cell::{is_code, is_value};
use header::Similarity;
pub use header::{ColumnName, TableHeader, folded};
use resubmitted::AddedColumns;
pub use row::TableRow;
pub use state::TableState;
use titles::Title;

/// Classifies each row of a table as a title, the header or a record.
///
/// In its methods, `position` is the number of records before the current row.
pub struct TableParser {
    pub key_names: Vec<String>,
    pub parser_version: u32,
    pub titles_to_skip: usize,
    /// There has been a blank row since the last record.
    pub after_gap: bool,
    /// An earlier pass has compared the rows with each other, so this pass does not.
    pub skips_comparing_rows: bool,
    /// A row with more cells than this has a delimiter too many, even if its last cell is blank.
    pub usual_cells: Option<usize>,
    /// The column names that the settings give to a table that has no header.
    stated_columns: Vec<String>,
    titles: Vec<Title>,
    /// The settings say where the header is, or that there is none.
    header_is_stated: bool,
    header: Option<TableHeader>,
    /// This is `None` unless the table is a resubmitted error file.
    added: Option<AddedColumns>,
    format: Format,
}

impl TableParser {
    pub fn new(manifest: &Manifest) -> Self {
        Self {
            key_names: manifest.key_names(),
            parser_version: manifest.parser_version(),
            titles_to_skip: 0,
            after_gap: false,
            skips_comparing_rows: false,
            usual_cells: None,
            stated_columns: manifest.csv.columns.clone(),
            titles: Vec::new(),
            header_is_stated: manifest.csv.header_line.is_some() || manifest.csv.headerless,
            header: None,
            added: None,
            format: manifest.format,
        }
    }

    pub fn header(&self) -> Option<&TableHeader> {
        self.header.as_ref()
    }

    /// Processes the next row. Returns `None` if the row is not a record.
    pub fn take(
        &mut self,
        row: &TableRow<'_>,
        position: u32,
        state: &mut TableState,
        build: bool,
    ) -> Result<Option<Parsed>, Refusal> {
        let taken = self.take_row(row, position, state, build);
        taken.map_err(|refusal| self.with_code_of_format(refusal))
    }

    fn take_row(
        &mut self,
        row: &TableRow<'_>,
        position: u32,
        state: &mut TableState,
        build: bool,
    ) -> Result<Option<Parsed>, Refusal> {
        let may_be_header = self.header.is_none() && self.titles_to_skip == 0 && row.filled() > 0;
        if may_be_header && self.parser_version >= 2 && resubmitted::is_header(row) {
            let added = AddedColumns::in_header(row)?;
            state.is_error_file = true;
            state.corrects = added.original();
            self.added = Some(added);
        } else if may_be_header && !self.stated_columns.is_empty() {
            let names = self.stated_columns.iter().map(String::as_str).collect();
            self.header = Some(TableHeader::new(&TableRow::new(names, 0, ','), &self.key_names)?);
        }

        let original_row = self.added.as_ref().and_then(|added| added.original_row(row));
        let was_footer = self.added.as_ref().is_some_and(|added| added.was_footer(row));
        let restored = self.added.as_ref().map(|added| added.restore(row));
        let row = restored.as_ref().unwrap_or(row);
        if !self.classify(row, position, state)? {
            return Ok(None);
        }
        let Some(header) = &self.header else { return Ok(None) };

        let fits =
            header.fits(row) && self.usual_cells.is_none_or(|usual| row.cells.len() <= usual);
        // The rows of an error file were already classified in the file that they came from.
        if was_footer {
            state.footer.reject(position);
        } else if !state.is_error_file && !self.skips_comparing_rows {
            if state.footer.is_like_a_header(row) {
                let message = || header_checks::two_headers(row, header, false);
                state.fail_check(WarningCode::HeaderUnsure, position, Some(row.line), message);
            }
            for cell in header.index_cells(row) {
                state.row_numbers.note(cell, row.line);
            }
            state.footer.note(row, position, self.after_gap, fits);
        }

        let record = build.then(|| header.record(row, fits, original_row));
        self.after_gap = false;
        Ok(Some(Parsed::Record(record)))
    }

    /// Returns true if the row is a record. Blank rows, titles and headers are fully handled here.
    fn classify(
        &mut self,
        row: &TableRow<'_>,
        position: u32,
        state: &mut TableState,
    ) -> Result<bool, Refusal> {
        if row.filled() == 0 {
            self.after_gap = true;
            return Ok(false);
        }
        if self.header.is_none() {
            self.take_title_or_header(row, state)?;
            return Ok(false);
        }
        self.check_titles(Some(row), position, state);
        let Some(header) = &self.header else { return Ok(false) };

        // Concatenated files repeat their `sep=` line and their header.
        if is_sep_line(row) {
            if self.parser_version >= 3 {
                return Ok(false);
            }
            state.footer.reject(position);
        }
        let is_first = position == 0;
        let message = || header_checks::two_headers(row, header, is_first);
        match header.similarity(row, is_first) {
            Similarity::Data => {}
            Similarity::SameButForCase | Similarity::OtherHeader if self.parser_version < 2 => {
                state.fail_check(WarningCode::HeaderUnsure, position, Some(row.line), message);
            }
            Similarity::Same | Similarity::SameButForCase => {
                state.footer.end_part(position);
                state.row_numbers.restart();
                return Ok(false);
            }
            Similarity::OtherHeader => return Err(second_header(row, header)),
            Similarity::Unsure if self.header_is_stated && is_first => {}
            Similarity::Unsure => {
                state.fail_check(WarningCode::HeaderUnsure, position, Some(row.line), message);
            }
        }
        Ok(true)
    }

    fn take_title_or_header(
        &mut self,
        row: &TableRow<'_>,
        state: &mut TableState,
    ) -> Result<(), Refusal> {
        if std::mem::take(&mut self.after_gap) {
            for title in &mut self.titles {
                title.is_caption = true;
            }
        }
        if self.titles_to_skip == 0 {
            let header = TableHeader::new(row, &self.key_names)?;
            state.repeated_columns.clone_from(&header.repeated);
            self.header = Some(header);
            return Ok(());
        }

        self.titles_to_skip -= 1;
        // A row with the key's name is the upper row of a two-row header, so it is not checked.
        let key = ColumnName::new(&self.key_names);
        if !row.cells.iter().any(|cell| key.matches(cell)) {
            self.titles.push(Title::of(row));
        }
        Ok(())
    }

    /// Compares the titles with the first record, if there is one. The titles are then discarded,
    /// so later calls do nothing.
    fn check_titles(
        &mut self,
        record: Option<&TableRow<'_>>,
        position: u32,
        state: &mut TableState,
    ) {
        let Some(header) = &self.header else { return };
        for title in self.titles.drain(..) {
            if let Some(message) = title.problem(header.names().len(), header.line, record) {
                state.fail_check(WarningCode::HeaderUnsure, position, None, || message);
            }
        }
    }

    /// Runs the checks that need the whole table, which has had this many `records`.
    pub fn end(&mut self, records: u32, state: &mut TableState) -> Result<Parsed, Refusal> {
        self.check_titles(None, records, state);
        if let Some(message) = std::mem::take(&mut state.row_numbers).problem() {
            state.fail_check(WarningCode::UnnamedColumn, records, None, || message);
        }
        let header = self.header.as_ref().ok_or_else(empty)?;
        if records == 0 && self.parser_version >= 2 {
            header_checks::check_lone_header(header, &self.key_names, self.format, state)
                .map_err(|refusal| self.with_code_of_format(refusal))?;
        }
        Ok(Parsed::End)
    }

    /// Changes the refusal's code to `invalid_workbook` if the table is in a workbook.
    fn with_code_of_format(&self, refusal: Refusal) -> Refusal {
        match self.format {
            Format::Xlsx => Refusal { code: RequestCode::InvalidWorkbook, ..refusal },
            _ => refusal,
        }
    }
}

/// Returns whether the row is Excel's `sep=;`. The character after `=` may have been read as a
/// delimiter.
fn is_sep_line(row: &TableRow<'_>) -> bool {
    let first = row.cells.first().map_or("", |cell| cell.trim_start_matches(BYTE_ORDER_MARK));
    row.filled() == 1
        && first.len() <= 5
        && first.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("sep="))
}

fn second_header(row: &TableRow<'_>, header: &TableHeader) -> Refusal {
    invalid_csv(format!(
        "line {} is a second header, {}, which differs from {}; send each file by itself, or if \
         the first is a title, set the dataset's `csv.header_line`",
        row.line,
        quoted(&row.text()),
        quoted(&header.text)
    ))
}
