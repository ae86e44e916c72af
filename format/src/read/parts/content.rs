//! Takes one part's bytes out of its body, and inflates them if the body is a ZIP archive.

use std::ops::Range;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress};

use super::{
    entry::{Compression, Part},
    zip,
};
use crate::{model::errors::Refusal, read::ranges::RangeBuffer};

const PIECE_BYTES: usize = 256 * 1024;
/// Parquet is read from its end, and then from its start. Each step back inflates the file anew.
const MAX_RESTARTS: u32 = 8;

pub struct PartContent {
    /// The next piece starts at this offset in the part. The caller may set it.
    pub position: u64,
    size: u64,
    stored: Range<u64>,
    compression: Option<Compression>,
    /// This is `None` until the header before a ZIP archive's file has been passed.
    unzipping: Option<Unzipping>,
    restarts: u32,
}

struct Unzipping {
    inflater: Decompress,
    bytes_in: u64,
    bytes_out: u64,
    checksum: crc32fast::Hasher,
}

impl Default for Unzipping {
    fn default() -> Self {
        let inflater = Decompress::new(false);
        Self { inflater, bytes_in: 0, bytes_out: 0, checksum: crc32fast::Hasher::new() }
    }
}

impl PartContent {
    pub fn of(part: &Part) -> Self {
        let Part { size, compression, .. } = *part;
        let stored = part.stored.clone();
        Self { position: 0, size, stored, compression, unzipping: None, restarts: 0 }
    }

    /// Returns the bytes at `position`, or `None` if the body's next piece must be fed first. The
    /// piece is empty while a ZIP archive is inflated up to that position.
    pub fn next_piece(&mut self, input: &mut RangeBuffer) -> Result<Option<Bytes>, Refusal> {
        let piece = match self.compression {
            Some(compression) => self.unzip(compression, input)?,
            None => input.take_start_of(self.stored.start + self.position..self.stored.end),
        };
        self.position += piece.as_ref().map_or(0, |piece| piece.len() as u64);
        Ok(piece)
    }

    fn unzip(
        &mut self,
        compression: Compression,
        input: &mut RangeBuffer,
    ) -> Result<Option<Bytes>, Refusal> {
        if self.unzipping.is_none() {
            let Some(stored) = zip::after_header(input, &self.stored)? else { return Ok(None) };
            self.stored = stored;
        }
        let state = self.unzipping.get_or_insert_default();
        if self.position < state.bytes_out {
            self.restarts += 1;
            *state = Unzipping::default();
        }
        if self.restarts > MAX_RESTARTS {
            return Err(zip::damaged("its Parquet file is not in order"));
        }

        let rest = self.stored.start + state.bytes_in..self.stored.end;
        let Some(stored) = input.take_start_of(rest) else { return Ok(None) };
        let bytes_before = (state.bytes_in, state.bytes_out);
        let piece = if compression.is_deflated {
            let mut piece = Vec::with_capacity(PIECE_BYTES);
            let inflating =
                state.inflater.decompress_vec(&stored, &mut piece, FlushDecompress::None);
            inflating.map_err(zip::damaged)?;
            state.bytes_in = state.inflater.total_in();
            Bytes::from(piece)
        } else {
            state.bytes_in += stored.len() as u64;
            stored
        };
        state.bytes_out += piece.len() as u64;
        state.checksum.update(&piece);

        if state.bytes_out > self.size || (state.bytes_in, state.bytes_out) == bytes_before {
            return Err(zip::damaged("the file does not have its stated size"));
        }
        if state.bytes_out == self.size && state.checksum.clone().finalize() != compression.checksum
        {
            return Err(zip::damaged("the file does not have its stated checksum"));
        }
        let passed = (self.position - bytes_before.1).min(piece.len() as u64);
        Ok(Some(piece.slice(passed as usize..)))
    }
}
