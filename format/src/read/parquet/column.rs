//! A cursor over one column's entries, each of which has its two levels and perhaps a value.

use std::sync::Arc;

use bytes::Bytes;
use parquet::{
    basic::Type,
    column::reader::ColumnReaderImpl,
    data_type::{
        BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
        Int64Type, Int96, Int96Type,
    },
    errors::ParquetError,
    file::metadata::ColumnChunkMetaData,
    schema::types::ColumnDescPtr,
};

use super::{
    pages::{CheckedPages, HeldBytes},
    refusals::in_column,
};
use crate::model::errors::Refusal;

/// A column decodes this many rows at once, or fewer if they would take more than [`BATCH_BYTES`].
const BATCH_ROWS: u64 = 512;
const BATCH_BYTES: u64 = 256 * 1024;

/// A value as it is stored, before its logical type applies.
pub enum Physical<'a> {
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Int96(Int96),
    Float(f32),
    Double(f64),
    Bytes(&'a [u8]),
}

#[derive(Default)]
struct Levels {
    definition: Vec<i16>,
    repetition: Vec<i16>,
}

trait Decoder: Send {
    /// Decodes the next rows, and returns their numbers of entries and of values.
    fn decode(&mut self, rows: usize, levels: &mut Levels) -> Result<(usize, usize), ParquetError>;
    fn value(&self, index: usize) -> Option<Physical<'_>>;
}

struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
    as_physical: fn(&T::T) -> Physical<'_>,
}

impl<T: DataType> Decoder for Typed<T> {
    fn decode(&mut self, rows: usize, levels: &mut Levels) -> Result<(usize, usize), ParquetError> {
        let Levels { definition, repetition } = levels;
        definition.clear();
        repetition.clear();
        self.values.clear();
        let (_, values, entries) =
            self.reader.read_records(rows, Some(definition), Some(repetition), &mut self.values)?;
        Ok((entries, values))
    }

    fn value(&self, index: usize) -> Option<Physical<'_>> {
        self.values.get(index).map(self.as_physical)
    }
}

pub struct Column {
    descriptor: ColumnDescPtr,
    decoder: Box<dyn Decoder>,
    batch_rows: usize,
    levels: Levels,
    /// These count the entries of the current batch, and those of its entries and values that are passed.
    entries: usize,
    entry: usize,
    value: usize,
}

impl Column {
    /// `group` is the row group's offset in the file, and its bytes.
    pub fn open(
        column: &ColumnChunkMetaData,
        group: (u64, &Bytes),
        rows: u64,
        held: &Arc<HeldBytes>,
    ) -> Result<Self, Refusal> {
        fn typed<T: DataType>(
            column: &ColumnChunkMetaData,
            pages: impl FnOnce(usize) -> Result<CheckedPages, ParquetError>,
            as_physical: fn(&T::T) -> Physical<'_>,
        ) -> Result<Box<dyn Decoder>, ParquetError> {
            let reader = ColumnReaderImpl::new(
                column.column_descr_ptr(),
                Box::new(pages(size_of::<T::T>())?),
            );
            Ok(Box::new(Typed::<T> { reader, values: Vec::new(), as_physical }))
        }
        let pages = |value_bytes| CheckedPages::new(column, group, rows, value_bytes, held);
        let decoder = match column.column_type() {
            Type::BOOLEAN => typed::<BoolType>(column, pages, |value| Physical::Boolean(*value)),
            Type::INT32 => typed::<Int32Type>(column, pages, |value| Physical::Int32(*value)),
            Type::INT64 => typed::<Int64Type>(column, pages, |value| Physical::Int64(*value)),
            Type::INT96 => typed::<Int96Type>(column, pages, |value| Physical::Int96(*value)),
            Type::FLOAT => typed::<FloatType>(column, pages, |value| Physical::Float(*value)),
            Type::DOUBLE => typed::<DoubleType>(column, pages, |value| Physical::Double(*value)),
            Type::BYTE_ARRAY => {
                typed::<ByteArrayType>(column, pages, |value| Physical::Bytes(value.data()))
            }
            Type::FIXED_LEN_BYTE_ARRAY => {
                typed::<FixedLenByteArrayType>(column, pages, |value| Physical::Bytes(value.data()))
            }
        };
        let descriptor = column.column_descr_ptr();
        let row_bytes = column.uncompressed_size() as u64 / rows + 1;
        // Nothing shows how long a list is before it is decoded, so lists are taken one row at a time.
        let batch_rows = if descriptor.max_rep_level() > 0 {
            1
        } else {
            (BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS)
        };
        Ok(Self {
            decoder: decoder.map_err(|error| in_column(&descriptor.path().string(), error))?,
            descriptor,
            batch_rows: batch_rows as usize,
            levels: Levels::default(),
            entries: 0,
            entry: 0,
            value: 0,
        })
    }

    /// Returns the definition level of the next entry.
    pub fn definition(&mut self) -> Result<i16, Refusal> {
        if self.entry == self.entries && !self.decode_more()? {
            return Err(self.does_not_fit());
        }
        Ok(self.levels.definition.get(self.entry).copied().unwrap_or(0))
    }

    /// Returns the repetition level of the next entry, which is 0 if the row has no more.
    pub fn repetition(&self) -> i16 {
        self.levels.repetition.get(self.entry).copied().unwrap_or(0)
    }

    /// Passes the next entry, and returns its value if it has one.
    pub fn take(&mut self) -> Result<Option<Physical<'_>>, Refusal> {
        let has_value = self.definition()? == self.descriptor.max_def_level();
        self.entry += 1;
        if !has_value {
            return Ok(None);
        }
        self.value += 1;
        self.decoder.value(self.value - 1).map(Some).ok_or_else(|| self.does_not_fit())
    }

    /// Fails if the column has entries beyond the last row.
    pub fn finish(mut self) -> Result<(), Refusal> {
        if self.entry < self.entries || self.decode_more()? {
            Err(self.does_not_fit())
        } else {
            Ok(())
        }
    }

    fn decode_more(&mut self) -> Result<bool, Refusal> {
        let decoded = self.decoder.decode(self.batch_rows, &mut self.levels);
        (self.entries, _) =
            decoded.map_err(|error| in_column(&self.descriptor.path().string(), error))?;
        (self.entry, self.value) = (0, 0);
        Ok(self.entries > 0)
    }

    fn does_not_fit(&self) -> Refusal {
        in_column(
            &self.descriptor.path().string(),
            ParquetError::General("its entries do not fit the rows".into()),
        )
    }
}
