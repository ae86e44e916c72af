//! A sample as columns, each with its distinct values.

use std::collections::HashMap;

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::{
    model::{codes::Refusal, limits::UPLOAD_BYTES, warnings::Warning},
    payload::{CellKind, Content, Format, Manifest, Reader, Record, Step, whole_text},
    value::json::{Node, members_in_order, non_finite, pointer_of},
};

/// Rows times columns. Reading stops here, which bounds the memory.
const MOST_VALUES: usize = 20_000_000;
/// How deep an array of records, or a member that could be the key, is looked for.
const LEVELS: usize = 3;
pub const ABSENT: u32 = u32::MAX;

/// Where a value's type comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    TextCell,
    NumberCell,
    TimeCell,
    JsonString,
    JsonNumber,
    JsonBoolean,
    JsonNested,
}

pub struct Column {
    /// Its name, after those of the members that it is inside.
    pub path: Vec<String>,
    /// Each with its number.
    pub values: HashMap<(Origin, String), u32>,
    /// Each row's value by that number.
    pub rows: Vec<u32>,
}

#[derive(Default)]
pub struct Sample {
    pub columns: Vec<Column>,
    positions: HashMap<Vec<String>, usize>,
    pub rows: usize,
    /// Rows that are no objects, or do not fit the header.
    pub misfits: usize,
    pub error_cells: usize,
    pub is_whole: bool,
    pub warnings: Vec<Warning>,
}

impl Sample {
    pub fn read(manifest: &Manifest, body: &Bytes) -> Result<Self, Refusal> {
        let (mut reader, mut sample) =
            (Reader::whole(manifest, body, UPLOAD_BYTES)?, Self::default());
        while sample.rows * sample.columns.len() < MOST_VALUES && !sample.is_whole {
            match reader.next(true)? {
                Step::Record(Some(record)) => sample.add(&record),
                Step::Record(None) | Step::Yield => {}
                Step::NeedBytes | Step::End => {
                    (sample.is_whole, sample.warnings) = (true, reader.summary().warnings)
                }
            }
        }
        sample.columns.iter_mut().for_each(|column| column.rows.resize(sample.rows, ABSENT));
        Ok(sample)
    }

    fn add(&mut self, record: &Record) {
        match &record.content {
            Content::Cells(cells) => {
                for (at, (name, text)) in cells.named().enumerate() {
                    let origin = match cells.kind(at) {
                        CellKind::Number => Origin::NumberCell,
                        CellKind::Time => Origin::TimeCell,
                        CellKind::Text | CellKind::Error => Origin::TextCell,
                    };
                    // `#N/A` may stand for none. Any other error says nothing of its column's type.
                    let is_error = cells.kind(at) == CellKind::Error && text != "#N/A";
                    self.error_cells += usize::from(is_error);
                    self.set(
                        vec![name.into()],
                        Some((origin, text.into()))
                            .filter(|_| !is_error && !text.trim().is_empty()),
                    );
                }
            }
            Content::Json(json) if members_in_order(json).is_some() => self.add_members(&[], json),
            _ => return self.misfits += 1,
        }
        self.rows += 1;
    }

    fn add_members(&mut self, above: &[String], object: &RawValue) {
        for (name, json) in members_in_order(object).unwrap_or_default() {
            let path = [above, &[name.into_owned()]].concat();
            let value = match (non_finite(json), Node::of(json)) {
                (Some(word), _) => Some((Origin::JsonString, word.into())),
                (_, Ok(Node::Null)) => None,
                (_, Ok(Node::String(text))) => Some((Origin::JsonString, text.into_owned())),
                (_, Ok(Node::Number(text))) => Some((Origin::JsonNumber, text.into())),
                (_, Ok(Node::Boolean(value))) => Some((Origin::JsonBoolean, value.to_string())),
                _ => Some((Origin::JsonNested, json.get().into())),
            };
            // Only what the first record has inside can be in every record, as a key must be.
            if above.is_empty() || self.rows == 0 || self.positions.contains_key(&path) {
                self.set(path.clone(), value);
                if path.len() < LEVELS && json.get().starts_with('{') {
                    self.add_members(&path, json);
                }
            }
        }
    }

    fn set(&mut self, path: Vec<String>, value: Option<(Origin, String)>) {
        let at = *self.positions.entry(path).or_insert_with_key(|path| {
            self.columns.push(Column {
                path: path.clone(),
                values: HashMap::new(),
                rows: Vec::new(),
            });
            self.columns.len() - 1
        });
        let column = &mut self.columns[at];
        let fresh = column.values.len() as u32;
        column.rows.resize(self.rows, ABSENT);
        column
            .rows
            .push(value.map_or(ABSENT, |value| *column.values.entry(value).or_insert(fresh)));
    }
}

/// A pointer to the longest array of objects, and its length, if the body is one JSON object that has one.
pub fn wrapped_records(manifest: &Manifest, body: &Bytes) -> Option<(String, usize)> {
    if manifest.format != Format::Json {
        return None;
    }
    let text = whole_text(manifest, body, UPLOAD_BYTES).ok()?;
    longest_array(serde_json::from_str(&text).ok()?, LEVELS)
}

fn longest_array(object: &RawValue, levels: usize) -> Option<(String, usize)> {
    let arrays = members_in_order(object)?.into_iter().filter_map(|(name, json)| {
        let (below, length) = match Node::of(json).ok()? {
            Node::List(list) if list.first()?.get().starts_with('{') => (String::new(), list.len()),
            Node::Map(_) if levels > 1 => longest_array(json, levels - 1)?,
            _ => return None,
        };
        Some((pointer_of([name.as_ref()]) + &below, length))
    });
    arrays.rev().max_by_key(|(_, length)| *length)
}
