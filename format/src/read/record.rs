//! One record of a body.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

/// Around a name and a cell in JSON: four quotes, a colon and a comma.
const PUNCTUATION_BYTES: usize = 6;

/// It serialises as the JSON that is shown of a row that is set aside.
#[derive(Debug, Clone)]
pub struct Record {
    /// The line that it starts on, or its row in the sheet, from 1. Release 0.1.0 kept none.
    pub line: Option<u32>,
    /// In an error file, this is the position of the row that it corrects.
    pub original_row: Option<u32>,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    Json(Box<RawValue>),
    /// A row that fits its header. It shares the names, which can be a thousand times its size.
    Cells(Cells),
    /// A row that does not, with all of its cells, and the header's with those that have no name.
    Ragged(Cells),
}

/// What a spreadsheet knows of a cell besides its text. CSV has only text.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CellKind {
    #[default]
    Text,
    /// Spelled with a decimal point, whatever the sender's habit.
    Number,
    /// Spelled `2026-03-01`, perhaps with ` 10:00:00` and `.250`, whatever the field's `parse`.
    Time,
    /// Such as `#N/A`.
    Error,
}

#[derive(Debug, Clone)]
pub struct Cells {
    pub names: Arc<[String]>,
    text: String,
    ends: Vec<usize>,
    /// Empty if all are text.
    pub kinds: Vec<CellKind>,
}

impl Record {
    pub fn json(line: Option<u32>, json: Box<RawValue>) -> Self {
        Self { line, original_row: None, content: Content::Json(json) }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Json(json) if json.get() == "null")
    }

    /// About its size in the body.
    pub fn bytes(&self) -> usize {
        match &self.content {
            Content::Json(json) => json.get().len(),
            Content::Cells(cells) | Content::Ragged(cells) => cells.text.len() + cells.ends.len(),
        }
    }

    /// What its JSON has on top of that.
    pub fn shared_bytes(&self) -> usize {
        match &self.content {
            Content::Json(_) | Content::Ragged(_) => 0,
            Content::Cells(cells) => {
                cells.names.iter().map(|name| name.len() + PUNCTUATION_BYTES).sum()
            }
        }
    }

    /// About the memory that it holds.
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

    pub fn of_kinds(self, kinds: impl Iterator<Item = CellKind> + Clone) -> Self {
        let has_others = kinds.clone().any(|kind| kind != CellKind::Text);
        Self { kinds: if has_others { kinds.collect() } else { Vec::new() }, ..self }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.text[start..end])
    }

    /// Each column's name and cell.
    pub fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        self.names.iter().map(String::as_str).zip(self.texts())
    }

    pub fn kind(&self, column: usize) -> CellKind {
        self.kinds.get(column).copied().unwrap_or_default()
    }
}
