//! Hands one column's pages to the decoder, which would otherwise allocate whatever a page asks for.

use std::{
    io::{self, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::{Buf, Bytes, buf::Reader};
use flate2::bufread::MultiGzDecoder;
use parquet::{
    basic::{Compression, Encoding, Type},
    column::page::{Page, PageMetadata, PageReader},
    errors::{ParquetError, Result},
    file::{
        metadata::ColumnChunkMetaData,
        reader::{ChunkReader, Length, SerializedPageReader},
    },
    schema::types::ColumnDescPtr,
};

use super::{lengths, refusals::too_large};
use crate::model::{errors::RefusedBody, limits::PARQUET_GROUP_BYTES};

/// A page's header starts with its type and its inflated size, each an integer after this byte.
const NEXT_INTEGER: u8 = 0x15;
const DICTIONARY_PAGE: u64 = 2;

const CHECKED: u64 = u64::MAX;

/// Gzip that is shorter than this cannot inflate to a size that matters.
const HARMLESS_GZIP_BYTES: usize = 64 * 1024;

/// The inflated pages that all columns of a row group hold at once.
pub type HeldBytes = AtomicU64;

/// The bytes of a row group, as one column reads them.
struct ColumnBytes {
    start: u64,
    bytes: Bytes,
    is_gzip: bool,
    held_by_all: Arc<HeldBytes>,
    /// This is the offset of the next page's header, or [`CHECKED`] from that header until the page's body.
    header: AtomicU64,
    /// This is the inflated size of the latest page.
    page: AtomicU64,
    held_page: AtomicU64,
}

pub struct CheckedPages {
    pages: SerializedPageReader<ColumnBytes>,
    column: ColumnDescPtr,
    values_left: u64,
    /// The decoder reads a whole list at once, so a page may have no more values than fit in memory.
    max_page_values: u64,
}

fn damaged<T>() -> Result<T> {
    Err(ParquetError::General("a page is damaged".into()))
}

fn page_too_large<T>() -> Result<T> {
    let refusal = too_large(
        "a set of inflated pages",
        PARQUET_GROUP_BYTES,
        "write smaller pages or row groups",
    );
    Err(ParquetError::External(Box::new(RefusedBody(refusal))))
}

/// Reads one of Thrift's integers, which must not be negative.
fn integer(bytes: &mut &[u8]) -> Option<u64> {
    bytes.split_off_first().filter(|byte| **byte == NEXT_INTEGER)?;
    u32::try_from(lengths::signed_varint(bytes)?).ok().map(u64::from)
}

impl ColumnBytes {
    fn from(&self, offset: u64) -> Result<Bytes> {
        match offset.checked_sub(self.start).filter(|at| *at <= self.bytes.len() as u64) {
            Some(at) => Ok(self.bytes.slice(at as usize..)),
            None => damaged(),
        }
    }
}

impl Length for ColumnBytes {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for ColumnBytes {
    type T = Reader<Bytes>;

    /// The crate calls this for the header of each page, and has no other way to see a page's size.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let header = self.from(start)?;
        if self.header.compare_exchange(start, CHECKED, Relaxed, Relaxed).is_err() {
            return Ok(header.reader());
        }
        let mut bytes = &header[..];
        let Some((kind, size)) = integer(&mut bytes).zip(integer(&mut bytes)) else {
            return damaged();
        };
        self.page.store(size, Relaxed);
        if kind != DICTIONARY_PAGE {
            self.held_by_all.fetch_sub(self.held_page.swap(size, Relaxed), Relaxed);
        }
        if self.held_by_all.fetch_add(size, Relaxed) + size > PARQUET_GROUP_BYTES {
            return page_too_large();
        }
        Ok(header.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut page = self.from(start)?;
        if page.len() < length || self.header.swap(start + length as u64, Relaxed) != CHECKED {
            return damaged();
        }
        page.truncate(length);
        // The crate inflates gzip to its end, whatever size the header has stated.
        let is_risky = self.is_gzip && length > HARMLESS_GZIP_BYTES;
        if let Some(at) = is_risky.then(|| memchr::memmem::find(&page, b"\x1f\x8b\x08")).flatten() {
            let stated = self.page.load(Relaxed);
            let inflated =
                io::copy(&mut MultiGzDecoder::new(&page[at..]).take(stated + 1), &mut io::sink());
            if inflated.is_ok_and(|bytes| bytes > stated) {
                return damaged();
            }
        }
        Ok(page)
    }
}

impl CheckedPages {
    /// `group` is the row group's offset in the file, and its bytes. A decoded value takes `value_bytes`.
    pub fn new(
        column: &ColumnChunkMetaData,
        (start, bytes): (u64, &Bytes),
        rows: u64,
        value_bytes: usize,
        held: &Arc<HeldBytes>,
    ) -> Result<Self> {
        let bytes = ColumnBytes {
            start,
            bytes: bytes.clone(),
            is_gzip: matches!(column.compression(), Compression::GZIP(_)),
            held_by_all: held.clone(),
            header: column.byte_range().0.into(),
            page: AtomicU64::default(),
            held_page: AtomicU64::default(),
        };
        let is_in_a_list = column.column_descr().max_rep_level() > 0;
        Ok(Self {
            pages: SerializedPageReader::new(Arc::new(bytes), column, rows as usize, None)?,
            column: column.column_descr_ptr(),
            values_left: column.num_values().try_into()?,
            max_page_values: if is_in_a_list {
                PARQUET_GROUP_BYTES / (value_bytes as u64 + 4)
            } else {
                u64::MAX
            },
        })
    }

    /// Returns where the values of a page of the first version start, after its levels.
    fn end_of_levels(&self, page: &[u8], values: u32, encodings: [Encoding; 2]) -> Option<usize> {
        let levels = [self.column.max_rep_level(), self.column.max_def_level()];
        levels.into_iter().zip(encodings).try_fold(0, |at, (max, encoding)| {
            Some(match encoding {
                _ if max == 0 => at,
                Encoding::RLE => {
                    at + 4 + u32::from_le_bytes(*page.get(at..)?.first_chunk()?) as usize
                }
                _ => at + (values as usize * (max.ilog2() as usize + 1)).div_ceil(8),
            })
        })
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        // The decoder would take a page without values, which pyarrow writes at times, for the column's end.
        let is_empty = |page: &Page| page.is_data_page() && page.num_values() == 0;
        let next = self.pages.find(|page| !page.as_ref().is_ok_and(is_empty));
        let Some(mut page) = next.transpose()? else { return Ok(None) };
        let values = u64::from(page.num_values());
        match self.values_left.checked_sub(values) {
            _ if page.is_dictionary_page() && values > page.buffer().len() as u64 => {
                return damaged();
            }
            _ if page.is_dictionary_page() => {}
            Some(_) if values > self.max_page_values => return page_too_large(),
            Some(left) => self.values_left = left,
            None => return damaged(),
        }
        let count = page.num_values();
        // A dictionary is decoded as plain values, whatever encoding it states.
        let encoding = if page.is_dictionary_page() { Encoding::PLAIN } else { page.encoding() };
        let has_strings = match encoding {
            Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY => true,
            _ => self.column.physical_type() == Type::BYTE_ARRAY && encoding == Encoding::PLAIN,
        };
        let (bytes, start, stated_encoding) = match &mut page {
            Page::DictionaryPage { buf, encoding, .. } => (buf, Some(0), encoding),
            Page::DataPage { buf, encoding, rep_level_encoding, def_level_encoding, .. } => {
                let start =
                    self.end_of_levels(buf, count, [*rep_level_encoding, *def_level_encoding]);
                (buf, start, encoding)
            }
            Page::DataPageV2 {
                buf, encoding, rep_levels_byte_len, def_levels_byte_len, ..
            } => {
                (buf, Some(*rep_levels_byte_len as usize + *def_levels_byte_len as usize), encoding)
            }
        };
        let Some(start) = start.filter(|start| *start <= bytes.len()) else { return damaged() };
        if has_strings && lengths::make_strings_safe(bytes, start, encoding, count).is_none() {
            return damaged();
        }
        // The decoder of deltas panics if it is asked for a value and has none, whereas the plain one fails.
        if encoding == Encoding::DELTA_BINARY_PACKED && lengths::has_no_deltas(&bytes[start..]) {
            bytes.truncate(start);
            *stated_encoding = Encoding::PLAIN;
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
