//! Reads one sheet of an XLSX workbook, and returns each row as cells under the header's names.
//!
//! calamine's cell reader borrows its workbook, so both live in a future, which this module polls
//! by hand. The future never waits for I/O. It yields only so that the caller can take rows and
//! check its deadline.

mod archive;
mod cell;
mod choice;
mod formulas;
mod refusals;
mod sheet;
mod workbook;
mod yielder;

use std::{
    collections::VecDeque,
    num::NonZeroU32,
    sync::mpsc::{Receiver, channel},
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use super::{
    Manifest,
    parser::{Parsed, YIELD_BYTES},
    state::ReadState,
    table::{
        ColumnName, TableParser, resubmitted,
        titles::{SAMPLE_BYTES, SAMPLE_ROWS, Shape, header_among},
    },
};
use crate::model::{
    codes::RequestCode, errors::Refusal, limits::WORKBOOK_BYTES, warnings::WarningCode,
};
pub use cell::UNSAVED_FORMULA;
use choice::SheetCriteria;
pub use choice::visible_sheets;
use sheet::SheetRow;

pub struct WorkbookRecords {
    /// The lock is only there to make the parser `Sync`.
    stage: Mutex<Stage>,
    sheet: Option<String>,
    is_headerless: bool,
    max_inflated_bytes: u64,
    header_line: Option<NonZeroU32>,
    /// The rows that have been read from the sheet and not yet passed to the table.
    buffered: VecDeque<SheetRow>,
    /// The header's position has been decided.
    is_header_located: bool,
    table: TableParser,
    /// The number of cells in the header's row.
    width: usize,
    /// The line of the latest row.
    line: u32,
}

enum Stage {
    Arriving {
        body: Vec<u8>,
        size: usize,
    },
    Reading(BoxFuture<'static, Result<Option<String>, Refusal>>, Receiver<SheetRow>),
    /// The sheet has been read. The variant holds the message of the `several_sheets` check until
    /// that has been recorded.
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
            buffered: VecDeque::new(),
            is_header_located: false,
            table: TableParser::new(manifest),
            width: manifest.csv.columns.len(),
            line: 0,
        })
    }

    pub fn feed(&mut self, piece: Bytes) {
        if let Stage::Arriving { body, .. } = self.stage.get_mut() {
            body.extend_from_slice(&piece);
        }
    }

    /// Returns the next record. After `NeedText`, the caller must call
    /// [`read_more`](Self::read_more).
    pub fn next(&mut self, state: &mut ReadState, build: bool) -> Result<Parsed, Refusal> {
        let mut has_ended = false;
        if let Stage::Ended(several_sheets) = self.stage.get_mut() {
            has_ended = true;
            if let Some(message) = several_sheets.take() {
                state.table.fail_check(WarningCode::SeveralSheets, state.records, None, || message);
            }
        }

        self.is_header_located = self.is_header_located || self.find_header(has_ended);
        while self.is_header_located
            && let Some(next) = self.buffered.pop_front()
        {
            self.table.after_gap |= next.line > self.line + 1;
            self.line = next.line;
            let row = next.as_row(self.width);
            let had_header = self.table.header().is_some();
            if let Some(record) = self.table.take(&row, state.records, &mut state.table, build)? {
                return Ok(record);
            }
            if !had_header && self.table.header().is_some() {
                self.width = row.cells.len();
            }
        }

        if !has_ended {
            return Ok(Parsed::NeedText);
        }
        match self.table.header() {
            Some(_) => self.table.end(state.records, &mut state.table),
            None => Err(RequestCode::EmptyBody.because(
                "the workbook's sheet has no header; put the table on the first sheet, or name its \
                 sheet in the dataset's `sheet`",
            )),
        }
    }

    /// Reads the workbook up to its next yield, and returns the amount of work in bytes. Returns
    /// `None` if the next piece must be fed first.
    pub fn read_more(&mut self) -> Result<Option<usize>, Refusal> {
        let stage = self.stage.get_mut();
        match stage {
            Stage::Arriving { body, size } if body.len() < *size => return Ok(None),
            Stage::Arriving { body, .. } => {
                let criteria = SheetCriteria {
                    sheet: self.sheet.take(),
                    key_names: self.table.key_names.clone(),
                    parser_version: self.table.parser_version,
                    is_headerless: self.is_headerless,
                };
                let (sender, rows) = channel();
                let work =
                    workbook::read(std::mem::take(body), criteria, self.max_inflated_bytes, sender);
                *stage = Stage::Reading(work.boxed(), rows);
            }
            Stage::Reading(work, rows) => {
                let result = work.now_or_never();
                self.buffered.extend(rows.try_iter());
                if let Some(result) = result {
                    *stage = Stage::Ended(result?);
                }
            }
            Stage::Ended(_) => {}
        }
        Ok(Some(YIELD_BYTES))
    }

    /// Tells the table how many titles to skip. Returns false if that needs more rows.
    fn find_header(&mut self, has_ended: bool) -> bool {
        let is_error_file_header = |row: &SheetRow| resubmitted::is_header(&row.as_row(0));
        if self.line == 0 && self.buffered.front().is_some_and(is_error_file_header) {
            return true;
        }
        if self.is_headerless {
            return has_ended || !self.buffered.is_empty();
        }
        if let Some(header_line) = self.header_line {
            while let Some(above) = self.buffered.pop_front_if(|row| row.line < header_line.get()) {
                self.line = above.line;
            }
            return has_ended || !self.buffered.is_empty();
        }

        let key = ColumnName::new(&self.table.key_names);
        let mut rows = self.buffered.iter();
        let mut shapes = Vec::new();
        let mut merges = Vec::new();
        let mut bytes = 0;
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
        // If cells are merged down from the header, the header spans several rows, and its last row
        // has the names.
        let lower_rows = merges.iter().skip(top + 1).take_while(|is_merged| **is_merged).count();
        self.table.titles_to_skip = top + lower_rows;
        true
    }
}
