//! The content of an object under `failed/` or `rejected/`: JSON lines with all that is needed to
//! map a row again. No I/O happens here.
//!
//! What the whole request shares is on the first line only. Otherwise each line is complete, so
//! that an operator can read it by itself. An object is compact instead if its rows come from a
//! workbook or have typed cells, if its envelope is stored apart, or if the repeated parts would be
//! far larger than the rows. A line then omits each value that equals the previous line's.

#[cfg(test)]
mod tests;

use std::{borrow::Cow, sync::Arc};

use forebay_format::{
    map::{RequestContext, WholeBodyFacts},
    model::{
        errors::RowError,
        ids::{RequestId, RequestRef},
        versions::SetAsideVersion,
    },
    read::{CellKind, Cells, Content, Format, Params, Record},
    value::json::{to_json, to_raw_json},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::store::StoreError;

/// A complete line takes about this many bytes besides its record and its error.
const LINE_BYTES: usize = 200;
/// Lines are complete unless they would repeat more than this many times the records' own size, and
/// this many bytes besides.
const REPEATED_TIMES: usize = 32;
const REPEATED_BYTES: usize = 16 * 1024;

/// A row that is set aside.
#[derive(Debug, Clone)]
pub struct SetAsideRow {
    pub row: u32,
    pub record: Record,
    pub error: RowError,
    /// The number of retry passes that have failed to write the row.
    pub attempts: u32,
    /// The time at which the row was last tried, in epoch milliseconds.
    pub tried: i64,
    /// An operator has allowed the row however old it is, so its retries ignore its age too.
    pub ignores_age: bool,
}

/// The place where an object's envelope is stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EnvelopeIn {
    FirstLine,
    /// The envelope is in a separate object, which the whole request shares.
    OwnObject,
}

pub struct SetAsideLines {
    pub context: RequestContext,
    pub envelope: EnvelopeIn,
    pub rows: Vec<SetAsideRow>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetAsideLine<'a> {
    v: SetAsideVersion,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<RequestId>,
    row: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    original_row: Option<u32>,
    // The default deserializer of `Option` would read the record `null` as `None`.
    #[serde(default, deserialize_with = "any_json", skip_serializing_if = "Option::is_none")]
    record: Option<Cow<'a, RawValue>>,
    /// The cells of a table's row, which a compact object has in place of `record`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cells: Option<Vec<Cow<'a, str>>>,
    /// The column names for the `cells` of this line and of later lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<Arc<[String]>>,
    /// The type that a workbook gives each cell.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    kinds: Cow<'a, [CellKind]>,
    /// All column names, for the ragged rows on this line and on later lines. The `record` of a
    /// ragged row is a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<Arc<[String]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Cow<'a, RowError>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_tried_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    params: Cow<'a, Params>,
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    headers: Cow<'a, Params>,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelope: Option<Cow<'a, RawValue>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shared_envelope: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_of: Option<RequestId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    recreate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    corrects: Option<RequestId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    ignores_age: bool,
}

fn any_json<'de, 'a, D: serde::Deserializer<'de>>(
    json: D,
) -> Result<Option<Cow<'a, RawValue>>, D::Error> {
    Cow::deserialize(json).map(Some)
}

/// Returns the text of an object that holds these rows.
pub fn write(context: &RequestContext, envelope: EnvelopeIn, rows: &[&SetAsideRow]) -> String {
    let has_kinds = |row: &&SetAsideRow| match &row.record.content {
        Content::Cells(cells) => !cells.kinds.is_empty(),
        _ => false,
    };
    let is_compact = envelope == EnvelopeIn::OwnObject
        || context.format == Format::Xlsx
        || rows.iter().any(has_kinds)
        || repeats_too_much(rows);

    let mut text = String::new();
    let mut has_columns = false;
    let mut header = None;
    for (index, row) in rows.iter().enumerate() {
        let previous = if is_compact && index > 0 { Some(rows[index - 1]) } else { None };
        let differs = |same: fn(&SetAsideRow, &SetAsideRow) -> bool| {
            previous.is_none_or(|previous| !same(previous, row))
        };
        let has_new_line_number = differs(|a, b| a.record.line == b.record.line);
        let mut line = SetAsideLine {
            v: SetAsideVersion::default(),
            request_id: previous.is_none().then_some(context.request.id),
            row: row.row,
            original_row: row.record.original_row,
            line: if has_new_line_number { row.record.line } else { None },
            part: row
                .record
                .part
                .clone()
                .filter(|_| differs(|a, b| a.record.part == b.record.part)),
            error: differs(|a, b| a.error == b.error).then_some(Cow::Borrowed(&row.error)),
            attempts: differs(|a, b| a.attempts == b.attempts).then_some(row.attempts),
            last_tried_at: differs(|a, b| a.tried == b.tried)
                .then(|| Timestamp::from_millisecond(row.tried).unwrap_or_default()),
            format: previous.is_none().then_some(context.format),
            ignores_age: row.ignores_age,
            ..SetAsideLine::default()
        };

        match &row.record.content {
            Content::Json(json) => line.record = Some(Cow::Borrowed(json)),
            Content::Cells(cells) if is_compact => {
                line.cells = Some(cells.texts().map(Into::into).collect());
                line.kinds = Cow::Borrowed(&cells.kinds);
                if !has_columns {
                    line.columns = Some(cells.names.clone());
                    has_columns = true;
                }
            }
            Content::Cells(_) => line.record = Some(Cow::Owned(to_raw_json(&row.record))),
            Content::Ragged(cells) => {
                line.record = Some(Cow::Owned(to_raw_json(&row.record)));
                line.kinds = Cow::Borrowed(&cells.kinds);
                // Parts may differ in their columns that have no name.
                if header != Some(&cells.names) {
                    line.header = Some(cells.names.clone());
                    header = Some(&cells.names);
                }
            }
        }

        if index == 0 {
            line.params = Cow::Borrowed(&context.params);
            line.source.clone_from(&context.source);
            line.replay_of = context.replay_of;
            line.headers = Cow::Borrowed(&context.headers);
            line.recreate = context.recreate;
            line.corrects = context.corrects;
            match envelope {
                EnvelopeIn::FirstLine => {
                    line.envelope = context.envelope.as_deref().map(Cow::Borrowed)
                }
                EnvelopeIn::OwnObject => line.shared_envelope = true,
            }
        }

        // In JSON a raw line break can only be white space, as in a pretty-printed record.
        text.extend([&to_json(&line).replace(['\n', '\r'], " "), "\n"]);
    }
    text
}

fn repeats_too_much(rows: &[&SetAsideRow]) -> bool {
    let repeated = rows.iter().map(|row| {
        let RowError { field, column, message, hint, .. } = &row.error;
        LINE_BYTES
            + row.record.shared_bytes()
            + message.len()
            + row.record.part.as_deref().map_or(0, str::len)
            + [field, column, hint].into_iter().flatten().map(String::len).sum::<usize>()
    });
    let own: usize = rows.iter().map(|row| row.record.bytes()).sum();
    repeated.sum::<usize>() > own * REPEATED_TIMES + REPEATED_BYTES
}

pub fn read(request: &RequestRef, body: &[u8]) -> Result<SetAsideLines, StoreError> {
    const READING: &str = "Reading a set-aside object";
    let lines = serde_json::Deserializer::from_slice(body).into_iter();
    let lines =
        lines.collect::<Result<_, _>>().map_err(|cause| StoreError::unreadable(READING, cause))?;
    complete(request, lines)
        .ok_or_else(|| StoreError::unreadable(READING, "a part of it is missing"))
}

/// Builds the rows, and fills in what each line omits from the lines before it. Returns `None` if a
/// required value is missing.
fn complete(request: &RequestRef, mut lines: Vec<SetAsideLine<'_>>) -> Option<SetAsideLines> {
    let first = lines.first_mut()?;
    let envelope =
        if first.shared_envelope { EnvelopeIn::OwnObject } else { EnvelopeIn::FirstLine };
    let context = RequestContext {
        request: request.clone(),
        format: first.format?,
        source: first.source.take(),
        decimal_separator: None,
        params: std::mem::take(&mut first.params).into_owned(),
        headers: std::mem::take(&mut first.headers).into_owned(),
        replay_of: first.replay_of,
        recreate: first.recreate,
        corrects: first.corrects,
        allowed: Vec::new(),
        whole_body_facts: WholeBodyFacts::unknown(),
        envelope: first.envelope.take().map(Cow::into_owned),
        cache: Default::default(),
    };

    let mut rows = Vec::<SetAsideRow>::new();
    let mut columns = None;
    let mut header = None;
    for line in lines {
        columns = line.columns.or(columns);
        header = line.header.or(header);
        let cells_of = |names, cells: &[Cow<'_, str>]| {
            Cells::new(names, cells.iter().map(AsRef::as_ref)).of_kinds(line.kinds.iter().copied())
        };
        let content = match (line.cells, line.record) {
            (Some(cells), _) => {
                let names =
                    columns.clone().filter(|names: &Arc<[String]>| names.len() == cells.len())?;
                Content::Cells(cells_of(names, &cells))
            }
            (None, Some(list)) if header.is_some() && list.get().starts_with('[') => {
                Content::Ragged(cells_of(
                    header.clone()?,
                    &serde_json::from_str::<Vec<_>>(list.get()).ok()?,
                ))
            }
            (None, record) => Content::Json(record?.into_owned()),
        };
        let previous = rows.last();
        rows.push(SetAsideRow {
            row: line.row,
            record: Record {
                line: line.line.or_else(|| previous?.record.line),
                part: line.part.or_else(|| previous?.record.part.clone()),
                original_row: line.original_row,
                content,
            },
            error: line.error.map(Cow::into_owned).or_else(|| Some(previous?.error.clone()))?,
            attempts: line.attempts.or(previous.map(|row| row.attempts))?,
            tried: line
                .last_tried_at
                .map(Timestamp::as_millisecond)
                .or(previous.map(|row| row.tried))?,
            ignores_age: line.ignores_age,
        });
    }
    Some(SetAsideLines { context, envelope, rows })
}
