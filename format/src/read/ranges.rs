//! Collects any range of a body from pieces that arrive in order.

use std::ops::Range;

use bytes::Bytes;

/// The number of bytes at the start of a body that stay at hand.
const FIRST_BYTES: usize = 32;

pub struct RangeBuffer {
    size: u64,
    first: Vec<u8>,
    /// This is the latest piece. What is left of it often starts the next range.
    piece: Bytes,
    piece_start: u64,
    /// This is the start of a range that spans several pieces.
    collected: Vec<u8>,
    seek: Option<u64>,
}

impl RangeBuffer {
    /// `piece` is the first piece of a body of `size` bytes.
    pub fn new(piece: Bytes, size: u64) -> Self {
        let first = piece.iter().take(FIRST_BYTES).copied().collect();
        Self { size, first, piece, piece_start: 0, collected: Vec::new(), seek: None }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn first(&self) -> &[u8] {
        &self.first
    }

    pub fn feed(&mut self, piece: Bytes) {
        self.piece_start += self.piece.len() as u64;
        self.piece = piece;
    }

    /// Returns the offset at which the next piece must start, if that is not where the last one ended.
    pub fn take_seek(&mut self) -> Option<u64> {
        self.seek.take()
    }

    /// Returns the range, or `None` if another piece must be fed before it is asked for again.
    pub fn take(&mut self, range: Range<u64>) -> Option<Bytes> {
        let next = range.start + self.collected.len() as u64;
        let part = self.take_start_of(next..range.end)?;
        let is_complete = next + part.len() as u64 == range.end;
        if is_complete && self.collected.is_empty() {
            return Some(part);
        }
        self.collected.reserve_exact((range.end - next) as usize);
        self.collected.extend_from_slice(&part);
        is_complete.then(|| std::mem::take(&mut self.collected).into())
    }

    /// Returns as much of the range as is at hand, or `None` if another piece must be fed first.
    pub fn take_start_of(&mut self, range: Range<u64>) -> Option<Bytes> {
        let piece_end = self.piece_start + self.piece.len() as u64;
        if range.is_empty() {
            return Some(Bytes::new());
        }
        if !(self.piece_start..=piece_end).contains(&range.start) {
            (self.piece, self.piece_start) = (Bytes::new(), range.start);
            self.seek = Some(range.start);
            return None;
        }
        let [from, to] =
            [range.start, range.end.min(piece_end)].map(|at| (at - self.piece_start) as usize);
        (from < to).then(|| self.piece.slice(from..to))
    }
}
