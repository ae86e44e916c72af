//! Reads one sheet of an XLSX workbook, giving each row as cells under the header's names.
//!
//! calamine's reader borrows its workbook, so the two live in a future, which is polled by hand. It
//! waits for nothing, and pauses only to let the caller take rows and look at the time.

mod archive;
mod cell;
mod choice;
mod formulas;
mod sheet;

use std::{
    collections::VecDeque,
    fmt::Display,
    num::NonZeroU32,
    sync::mpsc::{Receiver, channel},
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use super::{
    Manifest, Parsed, YIELD_BYTES,
    state::ReadState,
    table::{
        ColumnName, Table, correction,
        titles::{SAMPLE_BYTES, SAMPLE_ROWS, Shape, header_among},
    },
};
use crate::model::{
    codes::{Refusal, RequestCode, quoted},
    limits::WORKBOOK_BYTES,
    warnings::WarningCode,
};
use choice::Wanted;
pub use choice::visible_sheets;
pub use formulas::UNSAVED_FORMULA;
use sheet::SheetRow;

pub struct WorkbookRecords {
    /// The lock only makes it `Sync`.
    stage: Mutex<Stage>,
    sheet: Option<String>,
    is_headerless: bool,
    max_inflated_bytes: u64,
    header_line: Option<NonZeroU32>,
    /// Rows that have been read and not yet taken.
    ahead: VecDeque<SheetRow>,
    has_begun: bool,
    table: Table,
    /// The width of the header's row, and the line of the latest row.
    width: usize,
    line: u32,
}

enum Stage {
    Arriving {
        body: Vec<u8>,
        size: usize,
    },
    Reading(BoxFuture<'static, Result<Option<String>, Refusal>>, Receiver<SheetRow>),
    /// This holds the message of `several_sheets` until the findings have it.
    Ended(Option<String>),
}

impl WorkbookRecords {
    pub fn new(manifest: &Manifest, size: u64, max_inflated_bytes: u64) -> Result<Self, Refusal> {
        if size > WORKBOOK_BYTES {
            return Err(RequestCode::BodyTooLarge.because(format!(
                "a workbook has at most {WORKBOOK_BYTES} bytes; split it, or save the sheet as CSV"
            )));
        }
        let size = size as usize;
        Ok(Self {
            stage: Mutex::new(Stage::Arriving { body: Vec::with_capacity(size), size }),
            sheet: manifest.sheet.clone(),
            is_headerless: manifest.csv.headerless,
            max_inflated_bytes,
            header_line: manifest.csv.header_line,
            ahead: VecDeque::new(),
            has_begun: false,
            table: Table::new(manifest),
            width: manifest.csv.columns.len(),
            line: 0,
        })
    }

    pub fn feed(&mut self, piece: Bytes) {
        if let Stage::Arriving { body, .. } = self.stage.get_mut() {
            body.extend_from_slice(&piece);
        }
    }

    /// `NeedText` asks for [`read_on`](Self::read_on).
    pub fn next(&mut self, state: &mut ReadState, keep: bool) -> Result<Parsed, Refusal> {
        let mut has_ended = false;
        if let Stage::Ended(doubt) = self.stage.get_mut() {
            has_ended = true;
            if let Some(message) = doubt.take() {
                state.doubt(WarningCode::SeveralSheets, None, || message);
            }
        }
        self.has_begun = self.has_begun || self.find_header(has_ended);
        while let Some(next) = self.ahead.pop_front_if(|_| self.has_begun) {
            self.table.after_gap |= next.line > self.line + 1;
            self.line = next.line;
            let (row, had_header) = (next.as_row(self.width), self.table.header().is_some());
            if let Some(record) = self.table.take(&row, state, keep)? {
                return Ok(record);
            }
            if !had_header && self.table.header().is_some() {
                self.width = row.cells.len();
            }
        }
        match self.table.header() {
            _ if !has_ended => Ok(Parsed::NeedText),
            Some(_) => self.table.end(state),
            None => Err(RequestCode::EmptyBody.because(
                "the workbook's sheet has no header; put the table on the first sheet, or name its \
                 sheet in the dataset's `sheet`",
            )),
        }
    }

    /// Does a turn's work, and gives its size. Nothing means that the next piece must be fed first.
    pub fn read_on(&mut self) -> Result<Option<usize>, Refusal> {
        let stage = self.stage.get_mut();
        match stage {
            Stage::Arriving { body, size } if body.len() < *size => return Ok(None),
            Stage::Arriving { body, .. } => {
                let wanted = Wanted {
                    sheet: self.sheet.take(),
                    key_names: self.table.key_names.clone(),
                    parser_version: self.table.parser_version,
                    is_headerless: self.is_headerless,
                };
                let (sender, rows) = channel();
                let work =
                    sheet::read(std::mem::take(body), wanted, self.max_inflated_bytes, sender);
                *stage = Stage::Reading(work.boxed(), rows);
            }
            Stage::Reading(work, rows) => {
                let result = work.now_or_never();
                self.ahead.extend(rows.try_iter());
                if let Some(result) = result {
                    *stage = Stage::Ended(result?);
                }
            }
            Stage::Ended(_) => {}
        }
        Ok(Some(YIELD_BYTES))
    }

    /// Tells the table how many titles there are. False if that needs more rows.
    fn find_header(&mut self, has_ended: bool) -> bool {
        let is_first_row =
            |row: &&SheetRow| self.line == 0 && correction::is_header(&row.as_row(0));
        if self.ahead.front().filter(is_first_row).is_some() {
            return true;
        }
        if self.is_headerless {
            return has_ended || !self.ahead.is_empty();
        }
        if let Some(header_line) = self.header_line {
            while let Some(above) = self.ahead.pop_front_if(|row| row.line < header_line.get()) {
                self.line = above.line;
            }
            return has_ended || !self.ahead.is_empty();
        }
        let (key, mut shapes, mut bytes) = (ColumnName::new(&self.table.key_names), Vec::new(), 0);
        let (mut rows, mut merges) = (self.ahead.iter(), Vec::new());
        while shapes.len() < SAMPLE_ROWS && bytes < SAMPLE_BYTES {
            let Some(next) = rows.next() else {
                if has_ended {
                    break;
                }
                return false;
            };
            let row = next.as_row(0);
            bytes += next.bytes + row.cells.len();
            if row.filled() > 0 {
                shapes.push(Shape::of(&row, &key));
                merges.push(next.continues_a_merge);
            }
        }
        let top = header_among(&shapes).unwrap_or(0);
        // If cells are merged down from the header, it has several rows, and the last has the names.
        let lower_rows = merges.iter().skip(top + 1).take_while(|is_merged| **is_merged).count();
        self.table.titles_to_skip = top + lower_rows;
        true
    }
}

/// Pauses the future that reads, after each turn's work.
#[derive(Default)]
struct Pace(usize);

impl Pace {
    async fn after(&mut self, bytes: usize) {
        self.0 += bytes;
        if self.0 >= YIELD_BYTES {
            self.0 = 0;
            futures::pending!();
        }
    }
}

fn damaged(cause: impl Display) -> Refusal {
    RequestCode::InvalidWorkbook.because(format!(
        "the workbook is damaged or cut short ({}); save it again, and send its bytes unchanged",
        quoted(&cause.to_string())
    ))
}

fn inflates_past(limit: u64) -> Refusal {
    RequestCode::InflatedTooLarge.because(format!(
        "the workbook inflates past the limit of {limit} bytes; split it, or if it was posted, use \
         /uploads as `forebay send` does"
    ))
}
