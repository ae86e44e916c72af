//! One record of a body.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// The JSON punctuation for one cell and its name: four quotes, a colon and a comma.
const PUNCTUATION_BYTES: usize = 6;

/// One JSON value or table row. It serialises as the JSON that is shown for a set-aside row.
#[derive(Debug, Clone)]
pub struct Record {
    /// The record's first line, or its row in the sheet, counted from 1. This is `None` for rows
    /// that release 0.1.0 stored.
    pub line: Option<u32>,
    /// If the body has parts, this is the name of the one that has the record.
    pub part: Option<Arc<str>>,
    /// In a resubmitted error file, this is the position of the row that the record corrects.
    pub original_row: Option<u32>,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    Json(Box<RawValue>),
    /// A row that fits its header. All such rows share one list of names, which can be a thousand
    /// times the size of a row.
    Cells(Cells),
    /// A row that does not fit its header. It keeps all of its cells, and its names include the
    /// header's empty ones.
    Ragged(Cells),
}

/// The type that a spreadsheet stores with a cell. Every cell of a CSV file is text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CellKind {
    #[default]
    Text,
    /// The text has a decimal point, whichever decimal separator the sender uses.
    Number,
    /// The text has the form `2026-03-01`, optionally followed by ` 10:00:00` and `.250`, whatever
    /// the field's `parse` says.
    Time,
    /// The cell shows an error, such as `#N/A`.
    Error,
}

/// The cells of one row, concatenated in one string.
#[derive(Debug, Clone)]
pub struct Cells {
    pub names: Arc<[String]>,
    pub(super) text: String,
    /// The offset in `text` at which each cell ends.
    pub(super) ends: Vec<usize>,
    /// The kind of each cell. This is empty if every cell is text.
    pub kinds: Vec<CellKind>,
}

impl Record {
    pub fn json(line: Option<u32>, json: Box<RawValue>) -> Self {
        Self { line, part: None, original_row: None, content: Content::Json(json) }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Json(json) if json.get() == "null")
    }

    /// Returns the record's approximate size in the body.
    pub fn bytes(&self) -> usize {
        match &self.content {
            Content::Json(json) => json.get().len(),
            Content::Cells(cells) | Content::Ragged(cells) => cells.text.len() + cells.ends.len(),
        }
    }

    /// Returns the bytes that the shared column names add to the record when it is written as JSON.
    pub fn shared_bytes(&self) -> usize {
        match &self.content {
            Content::Json(_) | Content::Ragged(_) => 0,
            Content::Cells(cells) => {
                cells.names.iter().map(|name| name.len() + PUNCTUATION_BYTES).sum()
            }
        }
    }

    /// Returns the approximate amount of memory that the record holds.
    pub fn held_bytes(&self) -> usize {
        match &self.content {
            Content::Json(_) => self.bytes(),
            Content::Cells(cells) | Content::Ragged(cells) => {
                cells.text.len() + size_of_val(cells.ends.as_slice()) + cells.kinds.len()
            }
        }
    }
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Json(json) => json.serialize(serializer),
            Content::Cells(cells) => serializer.collect_map(cells.named()),
            Content::Ragged(cells) => serializer.collect_seq(cells.texts()),
        }
    }
}

impl Cells {
    pub fn new<'a>(names: Arc<[String]>, cells: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut text = String::with_capacity(cells.clone().map(str::len).sum());
        let ends = cells.map(|cell| {
            text.push_str(cell);
            text.len()
        });
        Self { names, ends: ends.collect(), text, kinds: Vec::new() }
    }

    /// Appends cells of text. `names` are the row's names with theirs.
    pub(super) fn extend<'a>(
        &mut self,
        names: Arc<[String]>,
        texts: impl Iterator<Item = &'a str>,
    ) {
        self.names = names;
        for text in texts {
            self.text.push_str(text);
            self.ends.push(self.text.len());
        }
    }

    pub fn of_kinds(self, kinds: impl Iterator<Item = CellKind> + Clone) -> Self {
        let has_others = kinds.clone().any(|kind| kind != CellKind::Text);
        Self { kinds: if has_others { kinds.collect() } else { Vec::new() }, ..self }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.text[start..end])
    }

    /// Returns each column's name with its cell.
    pub fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        self.names.iter().map(String::as_str).zip(self.texts())
    }

    pub fn kind(&self, column: usize) -> CellKind {
        self.kinds.get(column).copied().unwrap_or_default()
    }
}
