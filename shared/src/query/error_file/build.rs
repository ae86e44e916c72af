//! Builds an error file from a request's set-aside rows.

use forebay_format::{
    model::{
        ids::{RequestId, RequestRef},
        quoting::quoted_path,
        receipt::RowState,
    },
    read::{
        CellKind, Cells, Content, RecordStyle,
        resubmitted::{self, JSON_COLUMN, OriginalRequest, is_error_word},
    },
    schema::{Kind, Schema},
    value::{
        json::{Node, members_in_order, shown_text},
        number::DecimalSeparator,
    },
};
use futures::FutureExt;
use serde_json::value::RawValue;

use super::{
    guard::guarded,
    lines::{ErrorCell, ErrorLine},
    table::ErrorFile,
    write,
};
use crate::{
    deployment::Deployment,
    query::{
        budget::{Queries, QueryFuture},
        rows::{self, NextRow, RowSink, RowView},
    },
    store::StoreError,
};

/// A JSON record that has more members than this goes whole into one column.
const MAX_MEMBERS: usize = 1000;
/// A file with more columns than this is full. The limit leaves room in a worksheet for the members
/// of one more record, and for the added columns.
const MAX_COLUMNS: usize = 15_000;
/// The file is filled by reading this many rows at a time.
const ROWS_PER_READ: usize = 20_000;
/// This allows for what a row adds to CSV besides its text: two numbers, their delimiters and the
/// line break.
const ROW_OVERHEAD_BYTES: usize = 28;
/// A row that had too few cells gets this text as an extra cell. The error file pads such a row to
/// full length, so without the extra cell it would be accepted uncorrected.
const SHORT_ROW_NOTE: &str = "Empty this cell once the others are under the right names";

/// Builds a file of the set-aside rows that are in one of `states`, from position `from` on, until
/// the file's text would exceed `max_bytes`.
///
/// Returns the file, and the position of the next row if the file is full. Returns `None` if there
/// is no such request.
pub async fn error_file(
    deployment: &Deployment,
    request: &RequestRef,
    states: &[RowState],
    mut from: u32,
    max_bytes: usize,
) -> Result<Option<(ErrorFile, Option<u32>)>, StoreError> {
    let schema = deployment.settings.datasets.get(&request.dataset).map(|dataset| &dataset.schema);
    let own = deployment.senders().decimal_separator_of(&request.sender).await?;
    let separator = schema.and_then(|schema| schema.decimal_separator_of(&request.sender, own));
    let file = ErrorFile {
        has_decimal_comma: separator == Some(DecimalSeparator::Comma),
        row_column: OriginalRequest::of(request).column_name(),
        ..ErrorFile::default()
    };
    let mut builder =
        ErrorFileBuilder { file, request, schema, bytes: 0, max_bytes, is_full: false };
    loop {
        match rows::read(deployment, request, states, from, ROWS_PER_READ, &mut builder).await? {
            None => return Ok(None),
            Some(NextRow(Some(next))) if !builder.is_full => from = next,
            Some(NextRow(next)) => return Ok(Some((builder.file, next))),
        }
    }
}

impl<'a> Queries<'a> {
    /// Returns all of a request's set-aside rows that are in one of `states`, or `None` if there is
    /// no such request.
    pub fn error_file(
        self,
        id: RequestId,
        states: &'a [RowState],
    ) -> QueryFuture<'a, Option<ErrorFile>> {
        let reading = async move {
            let Some(request) = self.locate_receipt(None, id).await? else { return Ok(None) };
            let whole = error_file(self.deployment, &request, states, 0, usize::MAX).await?;
            Ok(whole.map(|(file, _)| file))
        };
        reading.boxed()
    }
}

/// Adds rows to an error file until the file is full.
struct ErrorFileBuilder<'a> {
    file: ErrorFile,
    request: &'a RequestRef,
    schema: Option<&'a Schema>,
    bytes: usize,
    max_bytes: usize,
    is_full: bool,
}

impl RowSink for ErrorFileBuilder<'_> {
    fn push(&mut self, row: RowView) -> bool {
        let Some(record) = &row.record else { return true };
        let (Some(format), Some((original, original_row))) = (row.format, row.ranked_as) else {
            return true;
        };
        if self.file.is_empty() {
            self.file.row_column = match format.record_style() {
                RecordStyle::Json => JSON_COLUMN.into(),
                RecordStyle::Cells => {
                    OriginalRequest::of(&RequestRef { id: original, ..self.request.clone() })
                        .column_name()
                }
            };
        }

        let errors = row.errors.iter().map(|error| match error.place() {
            Some(place) => format!("{place}: {}", error.message),
            None => error.message.clone(),
        });
        let part = record.part.as_ref().map(|part| format!("in {}, ", quoted_path(part)));
        let error = guarded(&(part.unwrap_or_default() + &Vec::from_iter(errors).join(" | ")));
        let mut line = ErrorLine { line: row.line, error, original_row, ..ErrorLine::default() };
        let known_columns = self.file.columns.len();
        match &record.content {
            Content::Cells(cells) => {
                for (at, (name, text)) in cells.named().enumerate() {
                    line.cells.push(self.cell(&row, name, text, cells.kind(at)));
                }
            }
            Content::Ragged(cells) => self.add_ragged(&row, cells, &mut line),
            Content::Json(json) => self.add_json(&row, json, &mut line),
        }

        let new_names = self.file.columns[known_columns..].iter().map(|column| &column.name);
        let texts =
            line.cells.iter().map(|cell| &cell.text).chain(&line.extra_cells).chain(new_names);
        self.bytes += texts.chain([&line.error]).map(|text| write::csv_bytes(text)).sum::<usize>()
            + ROW_OVERHEAD_BYTES;
        let delimiters = (self.file.len() + 2) * self.file.columns.len();
        let is_writing_over =
            self.bytes + delimiters > self.max_bytes || known_columns > MAX_COLUMNS;
        // The first row is always added, so that every part of a file makes progress.
        self.is_full = is_writing_over && !self.file.is_empty();
        if self.is_full {
            self.file.columns.truncate(known_columns);
        } else {
            self.file.lines.push(&line);
        }
        !self.is_full
    }
}

impl ErrorFileBuilder<'_> {
    /// Adds the cells of a row that has more or fewer cells than its header has names.
    fn add_ragged(&mut self, row: &RowView, cells: &Cells, line: &mut ErrorLine) {
        let first_named = cells.names.iter().take_while(|name| name.is_empty()).count();
        let mut texts = cells.texts().enumerate();
        for name in cells.names.iter() {
            let (at, text) = texts.next().unwrap_or((usize::MAX, ""));
            if !name.is_empty() {
                line.cells.push(self.cell(row, name, text, cells.kind(at)));
            } else if at >= first_named && !text.is_empty() {
                line.extra_cells.push(guarded(text));
            }
        }

        line.extra_cells
            .extend(texts.filter(|(_, text)| !text.is_empty()).map(|(_, text)| guarded(text)));
        if line.extra_cells.is_empty() {
            line.extra_cells.push(SHORT_ROW_NOTE.into());
        }
    }

    /// Adds the cells of a JSON record. A row of a table is JSON too, if it was set aside in the
    /// first version of the stored format.
    fn add_json(&mut self, row: &RowView, json: &RawValue, line: &mut ErrorLine) {
        let is_table = row.format.is_some_and(|format| format.record_style() == RecordStyle::Cells);
        let text_and_kind = |json: &RawValue| match Node::of(json) {
            Ok(Node::Null) => (String::new(), CellKind::Text),
            Ok(Node::Number(text)) => (text.into(), CellKind::Number),
            _ => (shown_text(json).map_or_else(|| json.get().into(), Into::into), CellKind::Text),
        };
        match (members_in_order(json), Node::of(json)) {
            (Some(members), _) if is_table || members.len() <= MAX_MEMBERS => {
                for (name, json) in members {
                    let (text, kind) = text_and_kind(json);
                    line.cells.push(self.cell(row, &name, &text, kind));
                }
            }
            (_, Ok(Node::List(cells))) if is_table => {
                line.extra_cells
                    .extend(cells.into_iter().map(|cell| guarded(&text_and_kind(cell).0)));
            }
            _ => line.cells.push(self.cell(row, "record", &text_and_kind(json).0, CellKind::Text)),
        }
    }

    /// Returns one cell, and adds its column to the file if the column is new.
    fn cell(&mut self, row: &RowView, name: &str, text: &str, kind: CellKind) -> ErrorCell {
        let fields = || self.schema.iter().flat_map(|schema| schema.fields_of_column(name));
        let is_number = fields().any(|field| matches!(field.kind, Kind::Number | Kind::Integer));
        let is_time =
            fields().any(|field| matches!(field.kind, Kind::Timestamp(_) | Kind::Date(_)));
        let has_pattern = fields().any(|field| match &field.kind {
            Kind::Timestamp(rules) | Kind::Date(rules) => !rules.parse.is_empty(),
            _ => false,
        });
        let is_wrong = rows::has_error_in(&row.errors, name, self.schema);

        let text = match kind {
            CellKind::Error if is_error_word(text) => text.into(),
            // The number comes back as text, which is read with the sender's decimal separator.
            CellKind::Number if is_number && self.file.has_decimal_comma => {
                guarded(&text.replace('.', ","))
            }
            // Without the space, the text would come back as a workbook's date, which the field's
            // `parse` patterns do not read.
            CellKind::Text if has_pattern && resubmitted::is_time(text) => {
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
