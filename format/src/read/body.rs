//! A body that is at hand, in memory or in a file, and can be read as often as a job needs.

use std::{io, ops::Range};

use bytes::Bytes;
use futures::FutureExt;

use super::{ByteSource, Manifest, Reader, RecordStream};
use crate::model::{
    errors::{Refusal, RefusedBody},
    limits::UPLOAD_BYTES,
};

const PIECE_BYTES: u64 = 256 * 1024;

pub trait Body: Send + Sync {
    fn size(&self) -> u64;

    /// Returns the bytes in `range`, which must lie within the body.
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;

    fn whole(&self) -> io::Result<Bytes> {
        self.read(0..self.size())
    }

    /// Returns the piece that starts at `offset`. It is empty at the end of the body.
    fn piece_at(&self, offset: u64) -> io::Result<Bytes> {
        self.read(offset..self.size().min(offset + PIECE_BYTES))
    }
}

impl Body for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

/// Why the records of a [`Body`] cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Refused(#[from] RefusedBody),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Refusal> for ReadError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

/// The pieces of a [`Body`]. They are read by a command that has no other task, so the reading
/// never pauses.
pub struct Pieces<'a> {
    body: &'a dyn Body,
    offset: u64,
}

impl ByteSource for Pieces<'_> {
    type Error = ReadError;

    async fn next_piece(&mut self) -> Result<Bytes, ReadError> {
        let piece = self.body.piece_at(self.offset)?;
        self.offset += piece.len() as u64;
        Ok(piece)
    }

    fn seek(&mut self, offset: u64) {
        self.offset = offset;
    }

    async fn pause(&mut self) -> Result<(), ReadError> {
        Ok(())
    }
}

impl<'a> RecordStream<Pieces<'a>> {
    pub fn of_body(manifest: &Manifest, body: &'a dyn Body) -> Result<Self, ReadError> {
        let first = body.piece_at(0)?;
        let pieces = Pieces { body, offset: first.len() as u64 };
        Ok(Self::new(Reader::new(manifest, first, body.size(), UPLOAD_BYTES)?, pieces))
    }
}

impl Manifest {
    /// Decides the format from the body. If that has parts, it is the format of the first record's.
    pub fn recognise_body(&mut self, body: &dyn Body) -> io::Result<()> {
        self.recognise(&body.piece_at(0)?);
        if self.container.is_some()
            && let Ok(mut records) = RecordStream::of_body(self, body)
        {
            // Whoever reads the body meets the same error, and reports it.
            let _ = records.skip().now_or_never();
            self.format = records.reader.format_of_parts().unwrap_or(self.format);
        }
        Ok(())
    }
}
