//! Reads one part, and returns its records as rows of the whole body.

use std::{collections::VecDeque, sync::Arc};

use super::{content::PartContent, entry::Part, folder_columns::FolderColumns};
use crate::{
    model::{codes::RequestCode, errors::Refusal},
    read::{
        BodySummary, Format, Manifest, Reader, Record, RecordStyle, Step,
        agreement::Agreement,
        parser::{Parsed, YIELD_BYTES},
        ranges::RangeBuffer,
    },
};

/// A part's format is recognised from at least this many bytes.
const START_BYTES: u64 = 4096;

pub struct OpenPart {
    part: Part,
    manifest: Manifest,
    max_inflated_bytes: u64,
    content: PartContent,
    stage: Stage,
    /// The last rows may be a footer that `skip_last_rows` drops, so they wait here for the part's end.
    held: VecDeque<Record>,
    returned: u32,
    folder_columns: FolderColumns,
    /// A record has shown that the part's columns are those of the other parts.
    has_agreed: bool,
}

enum Stage {
    Starting(Vec<u8>),
    Reading { reader: Box<Reader>, needs_bytes: bool },
    Ended { summary: Box<BodySummary>, inflated_bytes: u64 },
}

impl OpenPart {
    pub fn new(part: Part, of_body: &Manifest, max_inflated_bytes: u64) -> Self {
        Self {
            manifest: of_body.clone(),
            max_inflated_bytes,
            content: PartContent::of(&part),
            stage: Stage::Starting(Vec::new()),
            held: VecDeque::new(),
            returned: 0,
            folder_columns: FolderColumns::of(&part.name),
            has_agreed: false,
            part,
        }
    }

    pub fn name(&self) -> Arc<str> {
        self.part.name.clone()
    }

    pub fn next(&mut self, agreement: &mut Agreement, build: bool) -> Result<Parsed, Refusal> {
        let Parsed::Record(record) = self.next_unless_dropped(build || !self.has_agreed)? else {
            let has_ended = matches!(self.stage, Stage::Ended { .. });
            return Ok(if has_ended { Parsed::End } else { Parsed::NeedText });
        };
        self.returned += 1;
        let Some(mut record) = record else { return Ok(Parsed::Record(None)) };
        record.part = Some(self.name());
        // DynamoDB writes whole items, so a folder's name is never one of their attributes.
        if self.manifest.format != Format::DynamoDb {
            self.folder_columns.add_to(&mut record);
        }
        if !self.has_agreed {
            self.has_agreed = agreement.check(&self.part.name, self.manifest.format, &record)?;
        }
        Ok(Parsed::Record(build.then_some(record)))
    }

    fn next_unless_dropped(&mut self, build: bool) -> Result<Parsed, Refusal> {
        let to_hold = match self.manifest.format.record_style() {
            RecordStyle::Cells => self.manifest.csv.skip_last_rows.unwrap_or(0) as usize,
            RecordStyle::Json => 0,
        };
        while let Stage::Reading { reader, needs_bytes: needs_bytes @ false } = &mut self.stage {
            match reader.next(build || to_hold > 0) {
                Ok(Step::Record(record)) if to_hold == 0 => return Ok(Parsed::Record(record)),
                Ok(Step::Record(record)) => {
                    self.held.extend(record);
                    if self.held.len() > to_hold {
                        return Ok(Parsed::Record(self.held.pop_front()));
                    }
                }
                Ok(Step::NeedBytes { seek }) => {
                    *needs_bytes = true;
                    self.content.position = seek.unwrap_or(self.content.position);
                }
                Ok(Step::Yield) => break,
                Ok(Step::End) => self.stage = Stage::after(reader.summary(), reader),
                // Exporters write an empty part for a task that had no rows.
                Err(refusal) if refusal.code == RequestCode::EmptyBody && self.returned == 0 => {
                    self.stage = Stage::after(BodySummary::default(), reader);
                }
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(match &self.stage {
            Stage::Ended { summary, .. } if self.returned < summary.total => {
                Parsed::Record(self.held.pop_front())
            }
            _ => Parsed::NeedText,
        })
    }

    /// Returns the amount of work in bytes, or `None` if the body's next piece must be fed first.
    pub fn read_more(&mut self, input: &mut RangeBuffer) -> Result<Option<usize>, Refusal> {
        match &mut self.stage {
            Stage::Starting(_) if self.part.size == 0 => {
                self.stage = Stage::Ended { summary: Box::default(), inflated_bytes: 0 };
            }
            Stage::Starting(start) => {
                let Some(piece) = self.content.next_piece(input)? else { return Ok(None) };
                let is_enough = self.content.position >= START_BYTES.min(self.part.size);
                if start.is_empty() && is_enough {
                    self.start_reading(piece)?;
                } else {
                    start.extend_from_slice(&piece);
                    if is_enough {
                        let start = std::mem::take(start);
                        self.start_reading(start.into())?;
                    }
                }
            }
            Stage::Reading { reader, needs_bytes: needs_bytes @ true } => {
                let Some(piece) = self.content.next_piece(input)? else { return Ok(None) };
                if !piece.is_empty() {
                    reader.feed(piece);
                    *needs_bytes = false;
                }
            }
            Stage::Reading { .. } | Stage::Ended { .. } => {}
        }
        Ok(Some(YIELD_BYTES))
    }

    fn start_reading(&mut self, start: bytes::Bytes) -> Result<(), Refusal> {
        self.manifest.recognise_part(&self.part.name, &start);
        let reader =
            Reader::of_file(&self.manifest, start, self.part.size, self.max_inflated_bytes)?;
        self.stage = Stage::Reading { reader: Box::new(reader), needs_bytes: false };
        Ok(())
    }

    pub fn rows(&self) -> u32 {
        self.returned
    }

    /// Returns the size of the columns that the part's path has added to its rows so far.
    pub fn added_bytes(&self) -> u64 {
        u64::from(self.returned) * self.folder_columns.bytes
    }

    pub fn inflated_bytes(&self) -> u64 {
        match self.stage {
            Stage::Ended { inflated_bytes, .. } => {
                inflated_bytes.max(self.part.size) + self.added_bytes()
            }
            _ => 0,
        }
    }

    /// Returns the summary of a part that has ended, with the check of its stated number of rows.
    pub fn summary(self) -> BodySummary {
        let Stage::Ended { mut summary, .. } = self.stage else { return BodySummary::default() };
        let has_header = self.manifest.format.record_style() == RecordStyle::Cells
            && !self.manifest.csv.headerless
            && self.part.size > 0;
        let wrong = self.part.rows.and_then(|stated| stated.check(summary.total, has_header));
        summary.failed_checks.extend(wrong);
        *summary
    }
}

impl Stage {
    fn after(summary: BodySummary, reader: &Reader) -> Self {
        Self::Ended { summary: Box::new(summary), inflated_bytes: reader.inflated_bytes() }
    }
}
