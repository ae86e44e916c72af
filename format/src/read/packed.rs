//! Packs records into compressed bytes, from which they come back faster than from their file.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{CellKind, Cells, Content, Record};

#[derive(Serialize, Deserialize)]
struct PackedRecord<'a> {
    line: Option<u32>,
    original_row: Option<u32>,
    /// This and `names` are left out if they are those of the record before.
    part: Option<&'a str>,
    names: Option<Cow<'a, [String]>>,
    shape: Shape,
    text: &'a str,
    ends: Cow<'a, [usize]>,
    kinds: Cow<'a, [CellKind]>,
}

#[derive(Serialize, Deserialize)]
enum Shape {
    Json,
    Cells,
    Ragged,
}

/// What the latest records have shared. Rows that fit their header have other names than ragged rows.
#[derive(Default)]
struct Shared {
    part: Option<Arc<str>>,
    names: [Option<Arc<[String]>>; 2],
}

/// Remembers `value`, and returns it if it is not what was remembered before.
fn if_new<'a, T: ?Sized>(latest: &mut Option<Arc<T>>, value: &'a Arc<T>) -> Option<&'a T> {
    if latest.as_ref().is_some_and(|latest| Arc::ptr_eq(latest, value)) {
        return None;
    }
    *latest = Some(value.clone());
    Some(value)
}

#[derive(Default)]
pub struct Packer {
    bytes: Vec<u8>,
    shared: Shared,
}

impl Packer {
    /// Adds a record, and returns the size of all records so far, before compression.
    pub fn push(&mut self, record: &Record) -> u64 {
        let (shape, text, cells) = match &record.content {
            Content::Json(json) => (Shape::Json, json.get(), None),
            Content::Cells(cells) => (Shape::Cells, cells.text.as_str(), Some(cells)),
            Content::Ragged(cells) => (Shape::Ragged, cells.text.as_str(), Some(cells)),
        };
        let names = &mut self.shared.names[usize::from(matches!(shape, Shape::Ragged))];
        let packed = PackedRecord {
            line: record.line,
            original_row: record.original_row,
            part: record.part.as_ref().and_then(|part| if_new(&mut self.shared.part, part)),
            names: cells.and_then(|cells| if_new(names, &cells.names)).map(Cow::Borrowed),
            shape,
            text,
            ends: cells.map_or(&[][..], |cells| &cells.ends).into(),
            kinds: cells.map_or(&[][..], |cells| &cells.kinds).into(),
        };
        postcard::to_io(&packed, &mut self.bytes).expect("a vector takes any number of bytes");
        self.bytes.len() as u64
    }

    /// Returns the records that have been pushed, and starts afresh.
    pub fn take(&mut self) -> Vec<u8> {
        let compressed = lz4_flex::compress_prepend_size(&self.bytes);
        self.bytes.clear();
        self.shared = Shared::default();
        compressed
    }
}

/// The records of a [`Packer`]. They end early if the bytes are damaged.
pub struct Unpacker {
    bytes: Vec<u8>,
    position: usize,
    shared: Shared,
}

impl Unpacker {
    pub fn new(compressed: &[u8]) -> Self {
        let bytes = lz4_flex::decompress_size_prepended(compressed).unwrap_or_default();
        Self { bytes, position: 0, shared: Shared::default() }
    }
}

impl Iterator for Unpacker {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let (packed, rest) = postcard::take_from_bytes(&self.bytes[self.position..]).ok()?;
        let PackedRecord { line, original_row, part, names, shape, text, ends, kinds } = packed;
        self.position = self.bytes.len() - rest.len();
        if let Some(part) = part {
            self.shared.part = Some(part.into());
        }
        let latest_names = &mut self.shared.names[usize::from(matches!(shape, Shape::Ragged))];
        if let Some(names) = names {
            *latest_names = Some(names.into_owned().into());
        }

        let cells = || {
            let is_sound = ends.is_sorted() && ends.iter().all(|end| text.is_char_boundary(*end));
            let names = latest_names.clone().filter(|_| is_sound)?;
            Some(Cells { names, text: text.into(), ends: ends.into(), kinds: kinds.into() })
        };
        let content = match shape {
            Shape::Json => Content::Json(RawValue::from_string(text.into()).ok()?),
            Shape::Cells => Content::Cells(cells()?),
            Shape::Ragged => Content::Ragged(cells()?),
        };
        Some(Record { line, part: self.shared.part.clone(), original_row, content })
    }
}
