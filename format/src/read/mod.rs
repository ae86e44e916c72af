//! Bytes to records, a piece at a time, so that a gigabyte needs a few megabytes of memory.

mod csv;
mod json;
mod manifest;
mod record;
mod sniff;
mod state;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod text;
mod xlsx;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::{
    codes::{Refusal, RequestCode},
    limits::{INFLATED_BODY_BYTES, RECORD_BYTES},
    warnings::Warning,
};
pub use csv::{CsvSettings, Escape};
pub use manifest::{
    BadLines, Description, Format, Layout, Manifest, Origin, Overrides, Params, RecordStyle,
    SnapshotScope, XLSX_TYPE, encoding_named,
};
pub use record::{CellKind, Cells, Content, Record};
use state::ReadState;
pub use stream::{ByteSource, InMemory, RecordStream};
pub use table::{correction, folded, is_value};
pub use text::is_gzip;
use text::{Lines, Text};
pub use xlsx::{UNSAVED_FORMULA, visible_sheets};

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The work between two yields, in bytes of text.
const YIELD_BYTES: usize = 64 * 1024;
/// A record counts as this much more text, because even `{}` has to be mapped.
const RECORD_WORK: usize = 32;

/// Reads one body. It does no I/O: the caller feeds it when it asks.
pub struct Reader {
    parser: Parser,
    state: ReadState,
    skip_last_rows: Option<u32>,
    work_since_yield: usize,
}

enum Parser {
    Json(Text, json::JsonRecords),
    Csv(Text, Box<csv::CsvRecords>),
    Workbook(Box<xlsx::WorkbookRecords>),
}

pub enum Step {
    /// The next record, which is there only if it was to be kept. The last ones may turn out to
    /// be past the summary's `total`.
    Record(Option<Record>),
    NeedBytes,
    /// Reading never waits, so this is where the caller lets other tasks in and looks at the time.
    Yield,
    End,
}

enum Parsed {
    Record(Option<Record>),
    NeedText,
    End,
}

/// What is known of a body only once all of it has been read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BodySummary {
    pub total: u32,
    pub envelope: Option<Box<RawValue>>,
    /// The checks of its structure that the body has failed.
    #[serde(rename = "doubts")]
    pub failed_checks: Vec<Warning>,
    /// The rows that look like totals or notes, in order.
    pub footer_rows: Vec<u32>,
    /// The names that the header has more than once.
    pub repeated_columns: Vec<String>,
    pub has_semicolons: bool,
    /// Nothing shows that the last record is whole: no line end, and no closing bracket of an array.
    pub has_open_end: bool,
    /// It is an error file that has come back, and so holds only some rows: never a snapshot.
    #[serde(rename = "isCorrection")]
    pub is_error_file: bool,
    /// The request whose rows it corrects. An error file of release 0.2.0 names none.
    pub corrects: Option<correction::Original>,
}

/// A place just after a record, and what had been learned up to there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// In the body as it is stored.
    pub offset: u64,
    line: u32,
    #[serde(default)]
    is_after_return: bool,
    #[serde(default)]
    is_in_line: bool,
    #[serde(rename = "findings")]
    state: ReadState,
}

impl Checkpoint {
    /// Those before it.
    pub fn records(&self) -> u32 {
        self.state.records
    }
}

impl Reader {
    /// `first` starts a body of `size` bytes, and holds at least eight of them if it has so many.
    pub fn new(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        let text = || Text::new(manifest, first.clone(), size, max_inflated_bytes);
        let is_workbook = sniff::is_zip(&first) || sniff::is_old_office_file(&first);
        let parser = match manifest.format {
            _ if manifest.lacks_its_columns() => return Err(no_columns()),
            Format::Json | Format::Jsonl => Parser::Json(text()?, json::JsonRecords::new(manifest)),
            Format::Csv => Parser::Csv(text()?, Box::new(csv::CsvRecords::new(manifest))),
            Format::Xlsx if first.is_empty() => return Err(empty()),
            Format::Xlsx if !is_workbook => return Err(sniff::no_workbook(&first)),
            Format::Xlsx => {
                let mut parser = xlsx::WorkbookRecords::new(manifest, size, max_inflated_bytes)?;
                parser.feed(first);
                Parser::Workbook(Box::new(parser))
            }
        };
        let is_table = manifest.format.record_style() == RecordStyle::Cells;
        let skip_last_rows = manifest.csv.skip_last_rows.filter(|_| is_table);
        Ok(Self { parser, state: ReadState::default(), skip_last_rows, work_since_yield: 0 })
    }

    /// A reader of a whole body.
    pub fn whole(
        manifest: &Manifest,
        body: &Bytes,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        Self::new(manifest, body.clone(), body.len() as u64, max_inflated_bytes)
    }

    pub fn feed(&mut self, piece: Bytes) {
        match &mut self.parser {
            Parser::Json(text, _) | Parser::Csv(text, _) => text.feed(piece),
            Parser::Workbook(parser) => parser.feed(piece),
        }
    }

    pub fn next(&mut self, keep: bool) -> Result<Step, Refusal> {
        while self.work_since_yield < YIELD_BYTES {
            let parsed = match &mut self.parser {
                Parser::Json(text, parser) => parser.next(text, &mut self.state, keep)?,
                Parser::Csv(text, parser) => parser.next(text, &mut self.state, keep)?,
                Parser::Workbook(parser) => parser.next(&mut self.state, keep)?,
            };
            match parsed {
                Parsed::Record(record) => {
                    self.state.records += 1;
                    self.work_since_yield += RECORD_WORK;
                    return Ok(Step::Record(record));
                }
                Parsed::End => return Ok(Step::End),
                Parsed::NeedText => match self.parser.read_on()? {
                    Some(bytes) => self.work_since_yield += bytes,
                    None => return Ok(Step::NeedBytes),
                },
            }
        }
        self.work_since_yield = 0;
        Ok(Step::Yield)
    }

    /// How far into the stored body the reading is. Nothing if it is gzip, a workbook or not
    /// UTF-8, since those cannot be taken up in the middle.
    pub fn offset(&self) -> Option<u64> {
        self.parser.text()?.offset()
    }

    /// For a reader whose last step was a record.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let Lines { breaks, is_after_return, is_in_line } = self.parser.text()?.lines();
        Some(Checkpoint {
            offset: self.offset()?,
            line: breaks + 1,
            is_after_return,
            is_in_line,
            state: self.state.clone(),
        })
    }

    /// For a reader whose last step was its first record. It must then be fed from the offset on.
    pub fn jump_to(&mut self, checkpoint: Checkpoint) {
        let Checkpoint { offset, line, is_after_return, is_in_line, state } = checkpoint;
        if let Parser::Json(text, _) | Parser::Csv(text, _) = &mut self.parser {
            text.jump_to(
                offset,
                Lines { breaks: line.saturating_sub(1), is_after_return, is_in_line },
            );
        }
        self.state = state;
    }

    /// For a pass that wants only the records. Its summary will know nothing of totals and notes.
    pub fn skip_comparing_rows(&mut self) {
        if let Parser::Csv(_, parser) = &mut self.parser {
            parser.table.is_known = true;
        }
    }

    /// For a body that has ended.
    pub fn summary(&self) -> BodySummary {
        let state = &self.state;
        let skip_last_rows = self.skip_last_rows.filter(|_| !state.is_error_file);
        let mut summary = BodySummary {
            failed_checks: state.failed_checks.clone(),
            repeated_columns: state.repeated_columns.clone(),
            is_error_file: state.is_error_file,
            corrects: state.corrects,
            ..BodySummary::default()
        };
        match &self.parser {
            Parser::Json(text, parser) => {
                summary.envelope = parser.envelope();
                // One object alone is a whole document, and no list of lines.
                let has_lines = parser.has_lines() && state.records > 1;
                summary.has_open_end = has_lines && text.lines().is_in_line;
            }
            Parser::Csv(text, parser) => {
                summary.has_semicolons = parser.delimiter() == Some(b';');
                summary.has_open_end = text.lines().is_in_line;
            }
            Parser::Workbook(_) => {}
        }
        state.footer.conclude(state.records, skip_last_rows.unwrap_or(0), &mut summary);
        // A footer that is dropped may say what it likes.
        let dropped = summary.total..state.records;
        summary.failed_checks.retain(|doubt| doubt.line.is_none() || !dropped.contains(&doubt.row));
        summary
    }
}

impl Parser {
    fn text(&self) -> Option<&Text> {
        match self {
            Self::Json(text, _) | Self::Csv(text, _) => Some(text),
            Self::Workbook(_) => None,
        }
    }

    /// Gives the work that it did, or nothing if the next piece must be fed first.
    fn read_on(&mut self) -> Result<Option<usize>, Refusal> {
        match self {
            Self::Json(text, _) | Self::Csv(text, _) => text.grow(),
            Self::Workbook(parser) => parser.read_on(),
        }
    }
}

/// All of a body that is not a workbook.
pub fn whole_text(manifest: &Manifest, body: &Bytes, max_bytes: u64) -> Result<String, Refusal> {
    let mut text = Text::new(manifest, body.clone(), body.len() as u64, max_bytes)?;
    while !text.ended() && text.grow()?.is_some() {}
    Ok(text.rest().into())
}

/// Refuses a posted gzip body that is too large, whatever it holds.
pub fn check_posted_size(body: &[u8]) -> Result<(), Refusal> {
    if text::is_gzip(body) { text::check_inflated_size(body, INFLATED_BODY_BYTES) } else { Ok(()) }
}

fn empty() -> Refusal {
    RequestCode::EmptyBody.because("the body is empty; send JSON, JSON lines, CSV or a workbook")
}

fn no_columns() -> Refusal {
    RequestCode::InvalidCsv.because(
        "the body has no header, and the dataset no longer names its columns; set `csv.columns` again",
    )
}

fn too_large(what: &str, line: usize) -> Refusal {
    RequestCode::RecordTooLarge.because(format!(
        "{what} near line {line} is past the limit of {RECORD_BYTES} bytes; split it, or set the \
         dataset's `records` if it holds the records"
    ))
}
