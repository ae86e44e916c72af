//! A request's kept rows as a table that its sender can correct and send again.
//!
//! `payload/table/correction.rs` reads one back.

mod guard;
mod write;

use std::collections::HashMap;

use forebay_format::{
    model::{
        ids::{RequestId, RequestRef},
        receipt::RowState,
    },
    read::{
        CellKind, Content, RecordStyle, XLSX_TYPE,
        correction::{self, JSON_COLUMN, Original, is_error_word},
    },
    schema::{Kind, Schema},
    value::{
        json::{Node, members_in_order},
        number::DecimalSeparator,
    },
};
use futures::FutureExt;
use serde_json::value::RawValue;

use super::{
    budget::{Answer, Queries},
    rows::{self, NextRow, RowView, Sink},
};
use crate::{deployment::Deployment, store::StoreError};
use guard::guarded;

/// A JSON record with more members goes whole into one column.
const MOST_MEMBERS: usize = 1000;
/// With such a record and the added columns, this still fits a sheet.
const MOST_COLUMNS: usize = 15_000;
/// Here a short row has all its cells, so without a stray one it would be taken unmended.
const WAS_SHORT: &str = "Empty this cell once the others are under the right names";

/// The two forms of an error file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileKind {
    Csv,
    Xlsx,
}

impl FileKind {
    /// What to ask for in `Accept`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv",
            Self::Xlsx => XLSX_TYPE,
        }
    }

    /// Without its dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Xlsx => "xlsx",
        }
    }
}

/// All text in it is guarded, as CSV needs it.
#[derive(Default)]
pub struct ErrorFile {
    columns: Vec<ErrorColumn>,
    positions: HashMap<String, usize>,
    lines: Vec<ErrorLine>,
    has_decimal_comma: bool,
    /// This is the name of the last added column, which says what the file corrects.
    row_column: String,
}

struct ErrorColumn {
    name: String,
    /// A field reads it as a number or a time, so a spreadsheet should do that with what is typed.
    is_typed: bool,
}

#[derive(Default)]
struct ErrorLine {
    cells: Vec<ErrorCell>,
    /// In the sender's file.
    line: Option<u32>,
    error: String,
    /// This is its position in the request that the file corrects.
    original_row: Option<u32>,
    /// Cells under no column's name. They follow the added columns, and so stay an error.
    extra_cells: Vec<String>,
}

struct ErrorCell {
    column: usize,
    text: String,
    is_wrong: bool,
}

impl ErrorFile {
    /// Its rows.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    fn position_of(&mut self, name: String, is_typed: bool) -> usize {
        *self.positions.entry(name).or_insert_with_key(|name| {
            self.columns.push(ErrorColumn { name: name.clone(), is_typed });
            self.columns.len() - 1
        })
    }
}

/// The kept rows in `states` from position `from`, until the file's text would pass `max_bytes`, and
/// the position of the rest. Nothing if there is no such request.
pub async fn error_file(
    deployment: &Deployment,
    request: &RequestRef,
    states: &[RowState],
    mut from: u32,
    max_bytes: usize,
) -> Result<Option<(ErrorFile, Option<u32>)>, StoreError> {
    let schema = deployment.settings.datasets.get(&request.dataset).map(|dataset| &dataset.schema);
    let separator = schema.and_then(|schema| schema.decimal_separator_of(&request.sender));
    let file = ErrorFile {
        has_decimal_comma: separator == Some(DecimalSeparator::Comma),
        row_column: Original::of(request).column_name(),
        ..ErrorFile::default()
    };
    let mut filling = Filling { file, request, schema, bytes: 0, max_bytes, is_full: false };
    loop {
        match rows::read(deployment, request, states, from, 20_000, &mut filling).await? {
            None => return Ok(None),
            Some(NextRow(Some(next))) if !filling.is_full => from = next,
            Some(NextRow(next)) => return Ok(Some((filling.file, next))),
        }
    }
}

impl<'a> Queries<'a> {
    /// Returns all of a request's set-aside rows that are in one of `states`, or `None` if there is no
    /// such request.
    pub fn error_file(
        self,
        id: RequestId,
        states: &'a [RowState],
    ) -> Answer<'a, Option<ErrorFile>> {
        let reading = async move {
            let Some(request) = self.locate_receipt(None, id).await? else { return Ok(None) };
            let whole = error_file(self.deployment, &request, states, 0, usize::MAX).await?;
            Ok(whole.map(|(file, _)| file))
        };
        reading.boxed()
    }
}

struct Filling<'a> {
    file: ErrorFile,
    request: &'a RequestRef,
    schema: Option<&'a Schema>,
    bytes: usize,
    max_bytes: usize,
    is_full: bool,
}

impl Sink for Filling<'_> {
    fn push(&mut self, row: RowView) -> bool {
        let Some(record) = &row.record else { return true };
        let (Some(format), Some((original, original_row))) = (row.format, row.ranked_as) else {
            return true;
        };
        if self.file.is_empty() {
            self.file.row_column = match format.record_style() {
                RecordStyle::Json => JSON_COLUMN.into(),
                RecordStyle::Cells => {
                    Original::of(&RequestRef { id: original, ..self.request.clone() }).column_name()
                }
            };
        }
        let errors = row.errors.iter().map(|error| match error.place() {
            Some(place) => format!("{place}: {}", error.message),
            None => error.message.clone(),
        });
        let error = guarded(&Vec::from_iter(errors).join(" | "));
        let mut line = ErrorLine { line: row.line, error, original_row, ..ErrorLine::default() };
        let known_columns = self.file.columns.len();
        match &record.content {
            Content::Cells(cells) => {
                for (at, (name, text)) in cells.named().enumerate() {
                    line.cells.push(self.cell(&row, name, text, cells.kind(at)));
                }
            }
            Content::Ragged(cells) => {
                let (mut texts, index) = (
                    cells.texts().enumerate(),
                    cells.names.iter().take_while(|name| name.is_empty()).count(),
                );
                for name in cells.names.iter() {
                    let (at, text) = texts.next().unwrap_or((usize::MAX, ""));
                    match name.is_empty() {
                        false => line.cells.push(self.cell(&row, name, text, cells.kind(at))),
                        true => line
                            .extra_cells
                            .extend((at >= index && !text.is_empty()).then(|| guarded(text))),
                    }
                }
                line.extra_cells.extend(
                    texts.filter(|(_, text)| !text.is_empty()).map(|(_, text)| guarded(text)),
                );
                if line.extra_cells.is_empty() {
                    line.extra_cells.push(WAS_SHORT.into());
                }
            }
            Content::Json(json) => self.add_json(&row, json, &mut line),
        }
        let new_names = self.file.columns[known_columns..].iter().map(|column| &column.name);
        let texts =
            line.cells.iter().map(|cell| &cell.text).chain(&line.extra_cells).chain(new_names);
        self.bytes +=
            texts.chain([&line.error]).map(|text| write::csv_bytes(text)).sum::<usize>() + 28;
        let delimiters = (self.file.len() + 2) * self.file.columns.len();
        let is_over = self.bytes + delimiters > self.max_bytes || known_columns > MOST_COLUMNS;
        self.is_full = is_over && !self.file.is_empty();
        if self.is_full {
            self.file.columns.truncate(known_columns);
        } else {
            self.file.lines.push(line);
        }
        !self.is_full
    }
}

impl Filling<'_> {
    /// Rows of a table are JSON too, if they were set aside at the format's first version.
    fn add_json(&mut self, row: &RowView, json: &RawValue, line: &mut ErrorLine) {
        let is_table = row.format.is_some_and(|format| format.record_style() == RecordStyle::Cells);
        let spelled = |json: &RawValue| match Node::of(json) {
            Ok(Node::String(text)) => (text.into_owned(), CellKind::Text),
            Ok(Node::Null) => (String::new(), CellKind::Text),
            Ok(Node::Number(text)) => (text.into(), CellKind::Number),
            _ => (json.get().into(), CellKind::Text),
        };
        match (members_in_order(json), Node::of(json)) {
            (Some(members), _) if is_table || members.len() <= MOST_MEMBERS => {
                for (name, json) in members {
                    let (text, kind) = spelled(json);
                    line.cells.push(self.cell(row, &name, &text, kind));
                }
            }
            (_, Ok(Node::List(cells))) if is_table => {
                line.extra_cells.extend(cells.into_iter().map(|cell| guarded(&spelled(cell).0)));
            }
            _ => line.cells.push(self.cell(row, "record", &spelled(json).0, CellKind::Text)),
        }
    }

    fn cell(&mut self, row: &RowView, name: &str, text: &str, kind: CellKind) -> ErrorCell {
        let fields = || self.schema.iter().flat_map(|schema| schema.fields_of_column(name));
        let is_number = fields().any(|field| matches!(field.kind, Kind::Number | Kind::Integer));
        let is_time =
            fields().any(|field| matches!(field.kind, Kind::Timestamp(_) | Kind::Date(_)));
        let has_pattern = fields().any(|field| matches!(&field.kind, Kind::Timestamp(rules) | Kind::Date(rules) if !rules.parse.is_empty()));
        let is_wrong = row.has_error_in(name, self.schema);
        let text = match kind {
            CellKind::Error if is_error_word(text) => text.into(),
            // It comes back as text, which is read by the sender's habit.
            CellKind::Number if is_number && self.file.has_decimal_comma => {
                guarded(&text.replace('.', ","))
            }
            // Without the space it would come back as a workbook's date, which `parse` does not read.
            CellKind::Text if has_pattern && correction::is_time(text) => {
                guarded(&format!("{text} "))
            }
            _ => guarded(text),
        };
        ErrorCell {
            column: self.file.position_of(guarded(name), is_number || is_time),
            text,
            is_wrong,
        }
    }
}
