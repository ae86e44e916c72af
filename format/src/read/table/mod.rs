//! The rules that CSV and workbooks share: which row is the header, and which rows are records.

mod cell;
pub mod correction;
mod failed_checks;
mod footer;
mod header;
mod row;
mod row_numbers;
pub mod titles;

use super::{BYTE_ORDER_MARK, Format, Manifest, Parsed, state::ReadState};
use crate::model::{
    codes::{Refusal, RequestCode, quoted},
    warnings::WarningCode,
};
pub use cell::{is_code, is_value};
use correction::Added;
pub use footer::Footer;
use header::Likeness;
pub use header::{ColumnName, Header, folded};
pub use row::Row;
pub use row_numbers::RowNumbers;
use titles::Title;

/// Gives each row its part: a title, the header, or a record.
pub struct Table {
    pub key_names: Vec<String>,
    pub parser_version: u32,
    pub titles_to_skip: usize,
    /// Whether there is a blank row since the last record.
    pub after_gap: bool,
    /// An earlier pass has compared the rows with each other, which this one can spare itself.
    pub is_known: bool,
    /// A row with more cells than this has a delimiter too many, even if its last cell is blank.
    pub usual_cells: Option<usize>,
    /// These name the columns of a table that has no header.
    stated_columns: Vec<String>,
    titles: Vec<Title>,
    header_is_stated: bool,
    header: Option<Header>,
    added: Option<Added>,
    format: Format,
}

impl Table {
    pub fn new(manifest: &Manifest) -> Self {
        Self {
            key_names: manifest.key_names(),
            parser_version: manifest.parser_version(),
            titles_to_skip: 0,
            after_gap: false,
            is_known: false,
            usual_cells: None,
            stated_columns: manifest.csv.columns.clone(),
            titles: Vec::new(),
            header_is_stated: manifest.csv.header_line.is_some() || manifest.csv.headerless,
            header: None,
            added: None,
            format: manifest.format,
        }
    }

    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    /// The record that a row gives, if it is one.
    pub fn take(
        &mut self,
        row: &Row<'_>,
        state: &mut ReadState,
        keep: bool,
    ) -> Result<Option<Parsed>, Refusal> {
        let taken = self.take_any(row, state, keep);
        taken.map_err(|refusal| self.of_this_format(refusal))
    }

    fn take_any(
        &mut self,
        row: &Row<'_>,
        state: &mut ReadState,
        keep: bool,
    ) -> Result<Option<Parsed>, Refusal> {
        let may_be_header = self.header.is_none() && self.titles_to_skip == 0 && row.filled() > 0;
        if may_be_header && self.parser_version >= 2 && correction::is_header(row) {
            let added = Added::in_header(row)?;
            state.is_error_file = true;
            state.corrects = added.original();
            self.added = Some(added);
        } else if may_be_header && !self.stated_columns.is_empty() {
            let names = self.stated_columns.iter().map(String::as_str).collect();
            self.header = Some(Header::new(&Row::new(names, 0, ','), &self.key_names)?);
        }
        let original_row = self.added.as_ref().and_then(|added| added.original_row(row));
        let was_footer = self.added.as_ref().is_some_and(|added| added.was_footer(row));
        let restored = self.added.as_ref().map(|added| added.restore(row));
        let row = restored.as_ref().unwrap_or(row);
        let is_record = self.is_record(row, state)?;
        let Some(header) = self.header.as_ref().filter(|_| is_record) else { return Ok(None) };

        let fits =
            header.fits(row) && self.usual_cells.is_none_or(|usual| row.cells.len() <= usual);
        // The rows of an error file have been judged in the file that they came from.
        if was_footer {
            state.footer.reject(state.records);
        } else if !state.is_error_file && !self.is_known {
            if state.footer.is_like_a_header(row) {
                let message = || failed_checks::two_headers(row, header, false);
                state.doubt(WarningCode::HeaderUnsure, Some(row.line), message);
            }
            for cell in header.index_cells(row) {
                state.row_numbers.note(cell, row.line);
            }
            state.footer.note(row, state.records, self.after_gap, fits);
        }
        let record = keep.then(|| header.record(row, fits, original_row));
        self.after_gap = false;
        Ok(Some(Parsed::Record(record)))
    }

    /// Any other row is taken in here.
    fn is_record(&mut self, row: &Row<'_>, state: &mut ReadState) -> Result<bool, Refusal> {
        if row.filled() == 0 {
            self.after_gap = true;
            return Ok(false);
        }
        if self.header.is_none() {
            self.take_title_or_header(row, state)?;
            return Ok(false);
        }
        self.check_titles(Some(row), state);
        let Some(header) = &self.header else { return Ok(false) };
        // Files that were joined repeat their `sep=` line and their header.
        if is_sep_line(row) {
            if self.parser_version >= 3 {
                return Ok(false);
            }
            state.footer.reject(state.records);
        }
        let is_first = state.records == 0;
        let message = || failed_checks::two_headers(row, header, is_first);
        match header.likeness(row, is_first) {
            Likeness::Data => {}
            Likeness::SameButForCase | Likeness::OtherHeader if self.parser_version < 2 => {
                state.doubt(WarningCode::HeaderUnsure, Some(row.line), message);
            }
            Likeness::Same | Likeness::SameButForCase => {
                state.footer.end_part(state.records);
                state.row_numbers.restart();
                return Ok(false);
            }
            Likeness::OtherHeader => return Err(second_header(row, header)),
            Likeness::Unsure if self.header_is_stated && is_first => {}
            Likeness::Unsure => state.doubt(WarningCode::HeaderUnsure, Some(row.line), message),
        }
        Ok(true)
    }

    fn take_title_or_header(
        &mut self,
        row: &Row<'_>,
        state: &mut ReadState,
    ) -> Result<(), Refusal> {
        if std::mem::take(&mut self.after_gap) {
            self.titles.iter_mut().for_each(|title| title.is_caption = true);
        }
        if self.titles_to_skip == 0 {
            let header = Header::new(row, &self.key_names)?;
            state.repeated_columns.clone_from(&header.repeated);
            self.header = Some(header);
            return Ok(());
        }
        self.titles_to_skip -= 1;
        // The upper row of a header of two rows has the key's name too.
        let key = ColumnName::new(&self.key_names);
        if !row.cells.iter().any(|cell| key.matches(cell)) {
            self.titles.push(Title::of(row));
        }
        Ok(())
    }

    /// Compares the titles with the first record, if there is one. Later calls find no titles.
    fn check_titles(&mut self, record: Option<&Row<'_>>, state: &mut ReadState) {
        let Some(header) = &self.header else { return };
        for title in self.titles.drain(..) {
            if let Some(message) = title.doubt(header.names().len(), header.line, record) {
                state.doubt(WarningCode::HeaderUnsure, None, || message);
            }
        }
    }

    pub fn end(&mut self, state: &mut ReadState) -> Result<Parsed, Refusal> {
        self.check_titles(None, state);
        if let Some(message) = std::mem::take(&mut state.row_numbers).problem() {
            state.doubt(WarningCode::UnnamedColumn, None, || message);
        }
        let header = self.header.as_ref().ok_or_else(super::empty)?;
        if state.records == 0 && self.parser_version >= 2 {
            failed_checks::check_lone_header(header, &self.key_names, self.format, state)
                .map_err(|refusal| self.of_this_format(refusal))?;
        }
        Ok(Parsed::End)
    }

    fn of_this_format(&self, refusal: Refusal) -> Refusal {
        match self.format {
            Format::Xlsx => Refusal { code: RequestCode::InvalidWorkbook, ..refusal },
            _ => refusal,
        }
    }
}

/// Whether the row is Excel's `sep=;`, whose mark may have been read as a delimiter.
fn is_sep_line(row: &Row<'_>) -> bool {
    let first = row.cells.first().map_or("", |cell| cell.trim_start_matches(BYTE_ORDER_MARK));
    let word = first.get(..4).filter(|_| row.filled() == 1 && first.len() <= 5);
    word.is_some_and(|word| word.eq_ignore_ascii_case("sep="))
}

fn invalid(message: String) -> Refusal {
    RequestCode::InvalidCsv.because(message)
}

fn second_header(row: &Row<'_>, header: &Header) -> Refusal {
    invalid(format!(
        "line {} is a second header, {}, which differs from {}; send each file by itself, or if \
         the first is a title, set the dataset's `csv.header_line`",
        row.line,
        quoted(&row.text()),
        quoted(&header.text)
    ))
}
