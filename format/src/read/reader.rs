//! The reader, which drives the parser of a body's format and can resume from a checkpoint.

use bytes::Bytes;

use super::{
    BodySummary, Checkpoint, Format, Manifest, Record, RecordStyle,
    agreement::FinishedParts,
    checkpoint::Place,
    csv, json,
    parquet::{self, ParquetRecords},
    parser::{Parsed, SeekingParser, YIELD_BYTES},
    refusals::empty,
    sniff,
    state::ReadState,
    text::TextWindow,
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
    bytes_read: u64,
}

enum Parser {
    Json(TextWindow, json::JsonRecords),
    Csv(TextWindow, Box<csv::CsvRecords>),
    Workbook(Box<xlsx::WorkbookRecords>),
    Seeking(Box<dyn SeekingParser>),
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

impl Reader {
    /// Starts reading a body that has no parts.
    pub(super) fn of_file(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        match Self::in_order(manifest, first.clone(), size, max_inflated_bytes)? {
            Some(reader) => Ok(reader),
            None => Ok(Self::seeking(ParquetRecords::open(first, size, max_inflated_bytes)?)),
        }
    }

    pub(super) fn seeking(parser: Box<dyn SeekingParser>) -> Self {
        Self::of(Parser::Seeking(parser), None)
    }

    /// Starts reading a posted body. This returns `None` for Parquet, of which it checks only the two
    /// ends, and for parts, which may be Parquet. Its decoders would make `receive` larger and slower
    /// to start.
    pub fn posted(manifest: &Manifest, body: &Bytes) -> Result<Option<Self>, Refusal> {
        if manifest.format == Format::Parquet && manifest.container.is_none() {
            parquet::check_ends(body)?;
        }
        Self::in_order(manifest, body.clone(), body.len() as u64, INFLATED_BODY_BYTES)
    }

    /// Returns `None` unless the body is read from its start to its end.
    fn in_order(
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
            _ if manifest.container.is_some() => return Ok(None),
            Format::Json | Format::Jsonl | Format::DynamoDb => {
                Parser::Json(text()?, json::JsonRecords::new(manifest))
            }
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
        let state = ReadState::default();
        Self { parser, state, skip_last_rows, work_since_yield: 0, bytes_read: 0 }
    }

    pub fn feed(&mut self, piece: Bytes) {
        match &mut self.parser {
            Parser::Json(text, _) | Parser::Csv(text, _) => text.feed(piece),
            Parser::Workbook(parser) => parser.feed(piece),
            Parser::Seeking(parser) => parser.feed(piece),
        }
    }

    /// Reads up to the end of the next record, and builds the record only if `build` is true.
    pub fn next(&mut self, build: bool) -> Result<Step, Refusal> {
        while self.work_since_yield < YIELD_BYTES {
            let parsed = match &mut self.parser {
                Parser::Json(text, parser) => parser.next(text, &mut self.state, build)?,
                Parser::Csv(text, parser) => parser.next(text, &mut self.state, build)?,
                Parser::Workbook(parser) => parser.next(&mut self.state, build)?,
                Parser::Seeking(parser) => parser.next(self.state.records, build)?,
            };
            match parsed {
                Parsed::Record(record) => {
                    self.state.records += 1;
                    self.work_since_yield += RECORD_WORK;
                    return Ok(Step::Record(record));
                }
                Parsed::End => return Ok(Step::End),
                Parsed::NeedText => match self.parser.read_more()? {
                    Some(bytes) => {
                        self.work_since_yield += bytes;
                        self.bytes_read += bytes as u64;
                    }
                    None => return Ok(Step::NeedBytes { seek: self.parser.take_seek() }),
                },
            }
        }
        self.work_since_yield = 0;
        Ok(Step::Yield)
    }

    /// Returns the reader's byte offset in the stored body, or `None` unless the body is one file of
    /// plain UTF-8.
    pub fn offset(&self) -> Option<u64> {
        self.parser.text()?.offset()
    }

    /// Returns how much of its limit on inflated bytes the body has used.
    pub(super) fn inflated_bytes(&self) -> u64 {
        match &self.parser {
            Parser::Json(text, _) | Parser::Csv(text, _) => text.inflated_bytes(),
            Parser::Workbook(_) => self.bytes_read,
            Parser::Seeking(parser) => parser.inflated_bytes(),
        }
    }

    /// Returns the format of a body's parts, which is known from its first record on.
    pub fn format_of_parts(&self) -> Option<Format> {
        self.parser.finished_parts()?.agreement.format()
    }

    /// Returns whether the body has parts, of which one with rows has been read to its end.
    pub fn has_finished_a_part(&self) -> bool {
        self.parser.finished_parts().is_some_and(|finished| finished.summary.total > 0)
    }

    /// Returns the latest place from which reading can go on, or `None` if that is the body's start.
    /// The reader's last step must have been a record.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let place = match self.parser.finished_parts() {
            Some(finished) => Place::BetweenParts(Box::new(finished.clone())),
            None => Place::InText {
                offset: self.offset()?,
                lines: self.parser.text()?.lines(),
                state: Box::new(self.state.clone()),
            },
        };
        Some(Checkpoint(Box::new(place)))
    }

    /// Resumes at a checkpoint. For a place in plain text, the reader's last step must have been its
    /// first record, and the caller must then feed it from the checkpoint's offset.
    pub(super) fn jump_to(&mut self, checkpoint: Checkpoint) {
        match (*checkpoint.0, &mut self.parser) {
            (
                Place::InText { offset, lines, state },
                Parser::Json(text, _) | Parser::Csv(text, _),
            ) => {
                text.jump_to(offset, lines);
                self.state = *state;
            }
            (Place::BetweenParts(finished), Parser::Seeking(parser)) => {
                parser.continue_after(*finished)
            }
            _ => {}
        }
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
        if let Some(finished) = self.parser.finished_parts() {
            return BodySummary { format: finished.agreement.format(), ..finished.summary.clone() };
        }
        let state = &self.state;
        let table = &state.table;
        let mut summary = BodySummary {
            failed_checks: table.failed_checks.clone(),
            repeated_columns: table.repeated_columns.clone(),
            is_error_file: table.is_error_file,
            is_incremental: state.is_incremental,
            corrects: table.corrects,
            ..BodySummary::default()
        };
        match &self.parser {
            Parser::Json(text, parser) => {
                summary.envelope = parser.envelope();
                summary.has_next_page = parser.has_next_page();
                // A single object is a whole document, so it needs no line break after it.
                let has_lines = parser.has_lines() && state.records > 1;
                summary.may_end_mid_row = has_lines && text.lines().is_in_line;
            }
            Parser::Csv(text, parser) => {
                summary.has_semicolons = parser.delimiter() == Some(b';');
                summary.may_end_mid_row = text.lines().is_in_line;
            }
            Parser::Workbook(_) | Parser::Seeking(_) => {}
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
            Self::Workbook(_) | Self::Seeking(_) => None,
        }
    }

    fn finished_parts(&self) -> Option<&FinishedParts> {
        match self {
            Self::Seeking(parser) => parser.finished_parts(),
            _ => None,
        }
    }

    fn take_seek(&mut self) -> Option<u64> {
        match self {
            Self::Seeking(parser) => parser.take_seek(),
            _ => None,
        }
    }

    /// Reads more of the input, and returns the amount of work in bytes. Returns `None` if the next
    /// piece must be fed first.
    fn read_more(&mut self) -> Result<Option<usize>, Refusal> {
        match self {
            Self::Json(text, _) | Self::Csv(text, _) => text.grow(),
            Self::Workbook(parser) => parser.read_more(),
            Self::Seeking(parser) => parser.read_more(),
        }
    }
}

fn no_columns() -> Refusal {
    RequestCode::InvalidCsv.because(
        "the body has no header, and the dataset no longer names its columns; set `csv.columns` \
         again",
    )
}
