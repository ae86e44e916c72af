//! Reads a Parquet file one row group at a time, and returns each row as a JSON object.
//!
//! The `parquet` crate decodes the columns. Its own row API is not used, because that ignores logical
//! types and cuts INT96 to milliseconds.

mod column;
mod lengths;
mod pages;

mod refusals;
mod row;
mod schema;
mod spelling;

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use serde_json::value::RawValue;

use super::{
    Record,
    parser::{Parsed, SeekingParser, YIELD_BYTES},
    ranges::RangeBuffer,
};
use crate::model::{
    codes::RequestCode,
    errors::Refusal,
    limits::{PARQUET_FOOTER_BYTES, PARQUET_GROUP_BYTES, PARQUET_JSON_TIMES},
};
use column::Column;
use pages::HeldBytes;

pub use refusals::check_ends;
use refusals::{TAIL_BYTES, damaged, too_large};
use row::RowWriter;
use schema::Field;

pub struct ParquetRecords {
    size: u64,
    max_inflated_bytes: u64,
    buffer: RangeBuffer,
    /// This is known once the file's last bytes have been read.
    footer: Option<Range<u64>>,
    file: Option<(ParquetMetaData, Field)>,
    next_group: usize,
    /// The lock is only there to make the parser `Sync`.
    columns: Mutex<Vec<Column>>,
    rows_left: u64,
    json: Vec<u8>,
    json_bytes: u64,
    json_bytes_at_yield: u64,
}

impl ParquetRecords {
    pub fn open(
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Box<dyn SeekingParser>, Refusal> {
        refusals::check_start(&first, size)?;
        Ok(Box::new(Self {
            size,
            max_inflated_bytes,
            buffer: RangeBuffer::new(first, size),
            footer: None,
            file: None,
            next_group: 0,
            columns: Mutex::default(),
            rows_left: 0,
            json: Vec::new(),
            json_bytes: 0,
            json_bytes_at_yield: 0,
        }))
    }

    /// Returns `None` if more bytes must be fed first.
    fn read_footer(&mut self) -> Result<Option<(ParquetMetaData, Field)>, Refusal> {
        if self.footer.is_none() {
            let Some(tail) = self.buffer.take(self.size - TAIL_BYTES..self.size) else {
                return Ok(None);
            };
            self.footer = Some(refusals::footer_range(&tail, self.size)?);
        }
        let range = self.footer.clone().unwrap_or_default();
        if range.end - range.start > PARQUET_FOOTER_BYTES {
            return Err(too_large("the footer", PARQUET_FOOTER_BYTES, "split the file"));
        }
        let Some(footer) = self.buffer.take(range.clone()) else { return Ok(None) };
        let metadata = ParquetMetaDataReader::decode_metadata(&footer).map_err(damaged)?;
        let root = Field::of_file(metadata.file_metadata().schema())?;

        // The footer shows most faults of the whole file, so they are refused before any row is read.
        let (mut inflated, mut rows) = (0u64, 0u64);
        for group in metadata.row_groups().iter().filter(|group| group.num_rows() != 0) {
            let bytes =
                bytes_of(group).filter(|bytes| bytes.end <= range.start && group.num_rows() > 0);
            let bytes = bytes.ok_or_else(|| damaged("a row group lies outside of the file"))?;
            if bytes.end - bytes.start > PARQUET_GROUP_BYTES {
                return Err(too_large(
                    "a row group",
                    PARQUET_GROUP_BYTES,
                    "write smaller row groups",
                ));
            }
            rows = rows.saturating_add(group.num_rows() as u64);
            for column in group.columns() {
                refusals::check_column(column)?;
                inflated = inflated
                    .saturating_add(column.uncompressed_size().max(column.num_values()) as u64);
            }
        }
        if inflated.max(rows) > self.max_inflated_bytes {
            return Err(self.inflates_too_much());
        }
        if i64::try_from(rows) != Ok(metadata.file_metadata().num_rows()) {
            return Err(damaged("its row groups do not add up to its number of rows"));
        }
        Ok(Some((metadata, root)))
    }

    fn inflates_too_much(&self) -> Refusal {
        RequestCode::InflatedTooLarge.because(format!(
            "the Parquet file inflates to more than {} bytes, or its rows to {PARQUET_JSON_TIMES} times that \
             as JSON; split it",
            self.max_inflated_bytes
        ))
    }
}

impl SeekingParser for ParquetRecords {
    fn feed(&mut self, piece: Bytes) {
        self.buffer.feed(piece);
    }

    fn take_seek(&mut self) -> Option<u64> {
        self.buffer.take_seek()
    }

    fn inflated_bytes(&self) -> u64 {
        self.json_bytes / PARQUET_JSON_TIMES
    }

    fn next(&mut self, row: u32, build: bool) -> Result<Parsed, Refusal> {
        let Some((metadata, root)) = &self.file else { return Ok(Parsed::NeedText) };
        let columns = self.columns.get_mut();
        if self.rows_left == 0 {
            columns.drain(..).try_for_each(Column::finish)?;
            let has_ended = self.next_group == metadata.num_row_groups();
            return Ok(if has_ended { Parsed::End } else { Parsed::NeedText });
        }
        if self.json_bytes - self.json_bytes_at_yield >= YIELD_BYTES as u64 {
            return Ok(Parsed::NeedText);
        }

        self.json.clear();
        RowWriter { columns, json: &mut self.json, row }.write(root)?;
        self.rows_left -= 1;
        self.json_bytes += self.json.len() as u64;
        // A dictionary lets a few bytes stand for a long value in every row.
        if self.json_bytes > self.max_inflated_bytes.saturating_mul(PARQUET_JSON_TIMES) {
            return Err(self.inflates_too_much());
        }
        let json = build.then(|| serde_json::from_slice::<Box<RawValue>>(&self.json)).transpose();
        Ok(Parsed::Record(json.map_err(damaged)?.map(|json| Record::json(Some(row + 1), json))))
    }

    fn read_more(&mut self) -> Result<Option<usize>, Refusal> {
        let Some((metadata, _)) = &self.file else {
            self.file = self.read_footer()?;
            return Ok(self.file.is_some().then_some(YIELD_BYTES));
        };
        self.json_bytes_at_yield = self.json_bytes;
        if self.rows_left == 0 {
            let group = metadata.row_group(self.next_group);
            if let Some(range) = bytes_of(group).filter(|_| group.num_rows() > 0) {
                let Some(bytes) = self.buffer.take(range.clone()) else { return Ok(None) };
                let held = Arc::new(HeldBytes::default());
                let open = |column| {
                    Column::open(column, (range.start, &bytes), group.num_rows() as u64, &held)
                };
                *self.columns.get_mut() =
                    group.columns().iter().map(open).collect::<Result<_, _>>()?;
                self.rows_left = group.num_rows() as u64;
            }
            self.next_group += 1;
        }
        Ok(Some(YIELD_BYTES))
    }
}

/// Returns the bytes that hold all of a row group's columns, or `None` if an offset is impossible.
fn bytes_of(group: &RowGroupMetaData) -> Option<Range<u64>> {
    let of_column = |column: &ColumnChunkMetaData| {
        let start =
            u64::try_from(column.dictionary_page_offset().unwrap_or(column.data_page_offset()))
                .ok()?;
        Some(start..start + u64::try_from(column.compressed_size()).ok()?)
    };
    let ranges = group.columns().iter().map(of_column);
    ranges.reduce(|all, next| {
        all.zip(next).map(|(all, next)| all.start.min(next.start)..all.end.max(next.end))
    })?
}
