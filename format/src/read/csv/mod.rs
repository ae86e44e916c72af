//! Reads CSV as spreadsheets save it, and returns each row as cells under the header's names.

mod detect;
mod dialect;
mod quotes;
mod rows;

use super::{
    CsvSettings, Manifest,
    parser::{BYTE_ORDER_MARK, Parsed},
    refusals::{invalid_csv, too_large},
    sniff,
    state::ReadState,
    table::{TableParser, titles::SAMPLE_BYTES},
    text::TextWindow,
};
use crate::model::{
    errors::Refusal, limits::COLUMN_NAME_BYTES, quoting::quoted, warnings::WarningCode,
};
use rows::{MAX_COLUMNS, RowSplitter};

const QUOTED_NAME_BYTES: usize = COLUMN_NAME_BYTES + 2;
const QUOTING: &str =
    "or if quotes are plain text in this file, set the dataset's `csv.quote` to \"\"";

pub struct CsvRecords {
    /// This is `None` until the dialect has been detected.
    rows: Option<RowSplitter>,
    pub table: TableParser,
    settings: CsvSettings,
    /// The number of lines still to skip above the settings' `header_line`.
    lines_to_skip: u32,
    may_be_error_file: bool,
    /// The line on which the current row starts.
    line: u32,
}

impl CsvRecords {
    pub fn new(manifest: &Manifest) -> Self {
        Self {
            rows: None,
            table: TableParser::new(manifest),
            settings: manifest.csv.clone(),
            lines_to_skip: manifest.csv.header_line.map_or(0, |line| line.get() - 1),
            may_be_error_file: manifest.parser_version() >= 2,
            line: 1,
        }
    }

    pub fn delimiter(&self) -> Option<u8> {
        self.rows.as_ref().map(|rows| rows.dialect.delimiter)
    }

    pub fn next(
        &mut self,
        text: &mut TextWindow,
        state: &mut ReadState,
        build: bool,
    ) -> Result<Parsed, Refusal> {
        if self.rows.is_none() {
            self.rows = self.begin(text)?;
        }
        let Some(rows) = &mut self.rows else { return Ok(Parsed::NeedText) };
        let table = &mut self.table;
        let position = state.records;
        let state = &mut state.table;

        loop {
            if !rows.has_begun() {
                if !skip_to_row(table, text, rows) {
                    return Ok(Parsed::NeedText);
                }
                self.line = text.line() as u32;
            }
            let (complete, read) = rows.read(text.rest()).ok_or_else(|| overlong(text))?;
            // Broken quoting is allowed in a title, as long as it does not take in another line.
            if let Some(trailing) = rows.quotes.scan(&text.rest()[..read])
                && (table.titles_to_skip == 0 || trailing.line_breaks > 0)
            {
                text.consume(trailing.position);
                return Err(misquoted(
                    text.line().saturating_sub(trailing.line_breaks),
                    text.line(),
                ));
            }
            text.consume(read);

            if !complete && !text.ended() {
                return Ok(Parsed::NeedText);
            }
            if !complete && !rows.finish().ok_or_else(|| overlong(text))? {
                if rows.is_inside_row() {
                    return Err(never_closed(
                        text.line().saturating_sub(rows.quotes.line_breaks()),
                    ));
                }
                return table.end(position, state);
            }

            let dialect = rows.dialect;
            let row = rows.take(self.line);
            if let Some(record) = table.take(&row, position, state, build)? {
                let width = table.header().map_or(0, |header| header.width());
                if !state.is_error_file
                    && let Some(column) = quotes::cell_with_quoted_rows(&row, dialect, width)
                {
                    let name = table.header().map_or("", |header| header.name_at(column));
                    let message = || quoted_rows_message(row.line, name);
                    state.fail_check(WarningCode::QuotedRows, position, Some(row.line), message);
                }
                return Ok(record);
            }
        }
    }

    /// Detects the dialect and the header. Returns `None` if that needs more text.
    fn begin(&mut self, text: &mut TextWindow) -> Result<Option<RowSplitter>, Refusal> {
        if self.may_be_error_file {
            let Some(sample) = sample_of(text) else { return Ok(None) };
            if let Some(dialect) = detect::error_file_dialect(sample) {
                return Ok(Some(RowSplitter::new(dialect)));
            }
            self.may_be_error_file = false;
        }

        while self.lines_to_skip > 0 {
            let rest = text.rest();
            let end = memchr::memchr2(b'\r', b'\n', rest.as_bytes()).unwrap_or(rest.len());
            let line_break = match &rest.as_bytes()[end..] {
                [] | [b'\r'] if !text.ended() => 0,
                [] => return Err(no_such_line()),
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            text.consume(end + line_break);
            if line_break == 0 {
                return Ok(None);
            }
            self.lines_to_skip -= 1;
        }

        let Some(sample) = sample_of(text) else { return Ok(None) };
        let key_names = &self.table.key_names;
        let mut found = detect::find_header(sample, key_names, &self.settings, None);
        if self.table.parser_version >= 2 {
            if !found.has_key
                && let Some(refusal) = sniff::other_than_csv(sample)
            {
                return Err(refusal);
            }
            if let Some((delimiter, below)) = detect::sep_line(sample) {
                found = detect::find_header(below, key_names, &self.settings, Some(delimiter));
                text.consume(sample.len() - below.len());
            }
        }
        self.table.titles_to_skip = found.titles;
        self.table.usual_cells = found.usual_cells;
        Ok(Some(RowSplitter::new(found.dialect)))
    }
}

/// Returns the text that detection looks at, or `None` if not enough of it has arrived.
fn sample_of(text: &TextWindow) -> Option<&str> {
    let rest = text.rest();
    (rest.len() >= SAMPLE_BYTES || text.ended())
        .then(|| &rest[..rest.floor_char_boundary(SAMPLE_BYTES)])
}

/// Skips empty lines, and the byte-order mark at the start of a concatenated file. Returns false if
/// that needs more text.
fn skip_to_row(table: &mut TableParser, text: &mut TextWindow, rows: &RowSplitter) -> bool {
    let rest = text.rest();
    let mut row = rest.trim_start_matches(['\r', '\n']);
    let breaks = &rest[..rest.len() - row.len()];
    table.after_gap |= breaks.contains('\r') || (!breaks.is_empty() && !rows.ended_with_return());
    let mut is_ready = true;
    // A byte-order mark before a repeated header would hide the opening quote, so it is skipped. A
    // mark before data is kept, because a stored key may contain it.
    if let (Some(marked), Some(header)) = (row.strip_prefix(BYTE_ORDER_MARK), table.header())
        && table.parser_version >= 2
    {
        is_ready = marked.len() >= QUOTED_NAME_BYTES || text.ended();
        let start = &marked[..marked.floor_char_boundary(QUOTED_NAME_BYTES)];
        if is_ready && rows.dialect.in_quotes(start).is_some_and(|cell| header.has_column(cell)) {
            row = marked;
        }
    }
    text.consume(rest.len() - row.len());
    is_ready
}

fn no_such_line() -> Refusal {
    invalid_csv(
        "the body ends above the dataset's `csv.header_line`; send the whole file, or \
        correct the setting"
            .into(),
    )
}

fn quoted_rows_message(line: u32, column: &str) -> String {
    format!(
        "on line {line}, a quote opens in the column {} and holds what look like whole rows; \
         remove the stray quote, {QUOTING}",
        quoted(column)
    )
}

fn never_closed(line: usize) -> Refusal {
    invalid_csv(format!(
        "the quote that opens on line {line} is never closed; close it and write a quote inside a \
         cell as \"\", {QUOTING}"
    ))
}

fn misquoted(opens: usize, closes: usize) -> Refusal {
    invalid_csv(format!(
        "the quote that opens on line {opens} closes on line {closes} in the middle of a cell; put \
         quotes around the whole cell, and write a quote inside it as \"\", or state the file's \
         quoting in the dataset's `csv.quote` and `csv.escape`"
    ))
}

fn overlong(text: &TextWindow) -> Refusal {
    too_large(
        &format!("the row, which may have {MAX_COLUMNS} cells and no unclosed quote,"),
        text.line(),
    )
}
