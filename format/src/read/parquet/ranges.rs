//! Collects any range of a body from pieces that arrive in order.

use std::ops::Range;

use bytes::Bytes;

pub struct RangeBuffer {
    /// This is the latest piece. What is left of it often starts the next range.
    piece: Bytes,
    piece_start: u64,
    /// This is the start of a range that spans several pieces.
    collected: Vec<u8>,
    seek: Option<u64>,
}

impl RangeBuffer {
    pub fn new(first: Bytes) -> Self {
        Self { piece: first, piece_start: 0, collected: Vec::new(), seek: None }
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
        let piece_end = self.piece_start + self.piece.len() as u64;
        if !(self.piece_start..=piece_end).contains(&next) {
            (self.piece, self.piece_start, self.seek) = (Bytes::new(), next, Some(next));
            return None;
        }
        let [from, to] =
            [next, range.end.min(piece_end)].map(|offset| (offset - self.piece_start) as usize);
        let part = self.piece.slice(from..to);
        let is_complete = range.end <= piece_end;
        if is_complete && self.collected.is_empty() {
            return Some(part);
        }
        self.collected.reserve_exact((range.end - next) as usize);
        self.collected.extend_from_slice(&part);
        is_complete.then(|| std::mem::take(&mut self.collected).into())
    }
}
