//! The reader, which drives the parser of a body's format and can resume from a checkpoint.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    BodySummary, Format, Manifest, Record, RecordStyle, csv, json,
    parquet::{self, ParquetRecords},
    parser::{Parsed, SeekingParser, YIELD_BYTES},
    refusals::empty,
    sniff,
    state::ReadState,
    text::{Lines, TextWindow},
    xlsx,
};
use crate::model::{codes::RequestCode, errors::Refusal, limits::INFLATED_BODY_BYTES};

/// Each record counts as this many extra bytes of work, because even `{}` has to be mapped.
const RECORD_WORK: usize = 32;

/// Reads one body. The reader does no I/O: the caller feeds it bytes when it asks for them.
pub struct Reader {
    parser: Parser,
    state: ReadState,
    skip_last_rows: Option<u32>,
    work_since_yield: usize,
}

enum Parser {
    Json(TextWindow, json::JsonRecords),
    Csv(TextWindow, Box<csv::CsvRecords>),
    Workbook(Box<xlsx::WorkbookRecords>),
    Parquet(Box<dyn SeekingParser>),
}

/// The result of one call of [`Reader::next`].
pub enum Step {
    /// The reader has passed a record, which is `None` unless the caller asked for it to be built.
    /// The last records may turn out to be past the summary's `total`.
    Record(Option<Record>),
    /// The caller must feed the next piece of the body, or the piece that starts at `seek`.
    NeedBytes {
        seek: Option<u64>,
    },
    /// The caller should let other tasks run, and check its deadline. Parsing never waits, so the
    /// caller has no other chance to do that.
    Yield,
    End,
}

/// A position just after a record, with all that the reader had learned up to there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The byte offset in the stored body.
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
    /// Returns the number of records before the checkpoint.
    pub fn records(&self) -> u32 {
        self.state.records
    }
}

impl Reader {
    /// Starts reading a body of `size` bytes. `first` is its first piece, which must hold at least
    /// eight bytes unless the body is shorter.
    pub fn new(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        match Self::without_parquet(manifest, first.clone(), size, max_inflated_bytes)? {
            Some(reader) => Ok(reader),
            None => Ok(Self::of(
                Parser::Parquet(ParquetRecords::open(first, size, max_inflated_bytes)?),
                None,
            )),
        }
    }

    /// Starts reading a posted body. Of a Parquet file this checks only the two ends and returns `None`,
    /// because its decoders would make `receive` larger and slower to start.
    pub fn posted(manifest: &Manifest, body: &Bytes) -> Result<Option<Self>, Refusal> {
        if manifest.format == Format::Parquet {
            parquet::check_ends(body)?;
        }
        Self::without_parquet(manifest, body.clone(), body.len() as u64, INFLATED_BODY_BYTES)
    }

    fn without_parquet(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Option<Self>, Refusal> {
        let text = || TextWindow::new(manifest, first.clone(), size, max_inflated_bytes);
        let is_workbook = sniff::is_zip(&first) || sniff::is_old_office_file(&first);
        if manifest.lacks_column_names() {
            return Err(no_columns());
        }
        let parser = match manifest.format {
            Format::Json | Format::Jsonl => Parser::Json(text()?, json::JsonRecords::new(manifest)),
            Format::Csv => Parser::Csv(text()?, Box::new(csv::CsvRecords::new(manifest))),
            Format::Parquet => return Ok(None),
            Format::Xlsx if first.is_empty() => return Err(empty()),
            Format::Xlsx if !is_workbook => return Err(sniff::no_workbook(&first)),
            Format::Xlsx => {
                let mut parser = xlsx::WorkbookRecords::new(manifest, size, max_inflated_bytes)?;
                parser.feed(first);
                Parser::Workbook(Box::new(parser))
            }
        };
        let skip_last_rows = match manifest.format.record_style() {
            RecordStyle::Cells => manifest.csv.skip_last_rows,
            RecordStyle::Json => None,
        };
        Ok(Some(Self::of(parser, skip_last_rows)))
    }

    fn of(parser: Parser, skip_last_rows: Option<u32>) -> Self {
        Self { parser, state: ReadState::default(), skip_last_rows, work_since_yield: 0 }
    }

    /// Starts reading a body that is wholly in memory.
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
            Parser::Parquet(parser) => parser.feed(piece),
        }
    }

    /// Reads up to the end of the next record, and builds the record only if `build` is true.
    pub fn next(&mut self, build: bool) -> Result<Step, Refusal> {
        while self.work_since_yield < YIELD_BYTES {
            let parsed = match &mut self.parser {
                Parser::Json(text, parser) => parser.next(text, &mut self.state, build)?,
                Parser::Csv(text, parser) => parser.next(text, &mut self.state, build)?,
                Parser::Workbook(parser) => parser.next(&mut self.state, build)?,
                Parser::Parquet(parser) => parser.next(self.state.records, build)?,
            };
            match parsed {
                Parsed::Record(record) => {
                    self.state.records += 1;
                    self.work_since_yield += RECORD_WORK;
                    return Ok(Step::Record(record));
                }
                Parsed::End => return Ok(Step::End),
                Parsed::NeedText => match self.parser.read_more()? {
                    Some(bytes) => self.work_since_yield += bytes,
                    None => return Ok(Step::NeedBytes { seek: self.parser.take_seek() }),
                },
            }
        }
        self.work_since_yield = 0;
        Ok(Step::Yield)
    }

    /// Returns the reader's byte offset in the stored body. Returns `None` for gzip, a workbook, Parquet or
    /// a charset other than UTF-8, because reading cannot resume in the middle of those.
    pub fn offset(&self) -> Option<u64> {
        self.parser.text()?.offset()
    }

    /// Returns a checkpoint, or `None` if this body cannot be resumed. The reader's last step must
    /// have been a record.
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

    /// Resumes at a checkpoint. The reader's last step must have been its first record, and the
    /// caller must then feed it from the checkpoint's offset.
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

    /// Stops comparing a CSV file's rows with each other, which saves time in a pass that needs
    /// only the records. The summary will then not report totals and notes.
    pub fn skip_comparing_rows(&mut self) {
        if let Parser::Csv(_, parser) = &mut self.parser {
            parser.table.skips_comparing_rows = true;
        }
    }

    /// Returns the summary. The reader must have reached the end of the body.
    pub fn summary(&self) -> BodySummary {
        let state = &self.state;
        let table = &state.table;
        let mut summary = BodySummary {
            failed_checks: table.failed_checks.clone(),
            repeated_columns: table.repeated_columns.clone(),
            is_error_file: table.is_error_file,
            corrects: table.corrects,
            ..BodySummary::default()
        };
        match &self.parser {
            Parser::Json(text, parser) => {
                summary.envelope = parser.envelope();
                // A single object is a whole document, so it needs no line break after it.
                let has_lines = parser.has_lines() && state.records > 1;
                summary.may_end_mid_row = has_lines && text.lines().is_in_line;
            }
            Parser::Csv(text, parser) => {
                summary.has_semicolons = parser.delimiter() == Some(b';');
                summary.may_end_mid_row = text.lines().is_in_line;
            }
            Parser::Workbook(_) | Parser::Parquet(_) => {}
        }

        let skip_last_rows = if table.is_error_file { 0 } else { self.skip_last_rows.unwrap_or(0) };
        table.footer.conclude(state.records, skip_last_rows, &mut summary);
        // A check that failed in a dropped footer row does not count.
        let dropped = summary.total..state.records;
        summary.failed_checks.retain(|check| check.line.is_none() || !dropped.contains(&check.row));
        summary
    }
}

impl Parser {
    fn text(&self) -> Option<&TextWindow> {
        match self {
            Self::Json(text, _) | Self::Csv(text, _) => Some(text),
            Self::Workbook(_) | Self::Parquet(_) => None,
        }
    }

    fn take_seek(&mut self) -> Option<u64> {
        match self {
            Self::Parquet(parser) => parser.take_seek(),
            _ => None,
        }
    }

    /// Reads more of the input, and returns the amount of work in bytes. Returns `None` if the next
    /// piece must be fed first.
    fn read_more(&mut self) -> Result<Option<usize>, Refusal> {
        match self {
            Self::Json(text, _) | Self::Csv(text, _) => text.grow(),
            Self::Workbook(parser) => parser.read_more(),
            Self::Parquet(parser) => parser.read_more(),
        }
    }
}

fn no_columns() -> Refusal {
    RequestCode::InvalidCsv.because(
        "the body has no header, and the dataset no longer names its columns; set `csv.columns` \
         again",
    )
}
