//! A sample as columns, each with its distinct values.

use std::collections::HashMap;

use bytes::Bytes;
use futures::FutureExt;
use serde_json::value::RawValue;

use crate::{
    model::{codes::Refusal, limits::UPLOAD_BYTES},
    read::{BodySummary, ByteSource, CellKind, Content, Manifest, Reader, Record, RecordStream},
    value::json::{Node, members_in_order, non_finite},
};

/// Rows times columns. Reading stops here, which bounds the memory.
const MOST_VALUES: usize = 20_000_000;
/// How deep an array of records, or a member that could be the key, is looked for.
pub const LEVELS: usize = 3;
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
    /// It is a member of the body around the records.
    pub is_in_envelope: bool,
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
    pub summary: BodySummary,
}

/// Inference runs in a command that has no other task, so its reading never pauses.
struct WithoutPauses;

impl ByteSource for WithoutPauses {
    type Error = Refusal;

    async fn pause(&mut self) -> Result<(), Refusal> {
        Ok(())
    }
}

impl Sample {
    pub fn read(manifest: &Manifest, body: &Bytes) -> Result<Self, Refusal> {
        Self::read_records(manifest, body).now_or_never().expect("the source never waits")
    }

    async fn read_records(manifest: &Manifest, body: &Bytes) -> Result<Self, Refusal> {
        let open = || {
            let reader = Reader::whole(manifest, body, UPLOAD_BYTES)?;
            Ok::<_, Refusal>(RecordStream::new(reader, WithoutPauses))
        };
        let mut sample = Self { summary: open()?.summarize().await?, ..Self::default() };
        let mut records = open()?;
        while sample.rows * sample.columns.len() < MOST_VALUES {
            let Some((row, record)) = records.next().await? else {
                sample.is_whole = true;
                break;
            };
            // The word in a row of totals would make its column look like text.
            if sample.summary.footer_rows.binary_search(&row).is_err() {
                sample.add(&record);
            }
        }
        sample.columns.iter_mut().for_each(|column| column.rows.resize(sample.rows, ABSENT));
        Ok(sample)
    }

    /// Gives every row an identifier from the body around the records, which may belong in the key.
    pub fn add_from_envelope(&mut self, path: &[String]) {
        let values = HashMap::from([((Origin::JsonString, path.concat()), 0)]);
        self.columns.push(Column {
            path: path.into(),
            values,
            rows: vec![0; self.rows],
            is_in_envelope: true,
        });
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
                is_in_envelope: false,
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
