//! Tracks which rows of one segment of a large payload are still waiting.

use std::collections::HashMap;

use forebay_format::model::receipt::RowState;

use crate::{
    payloads::{Payload, Segment},
    store::{
        StoreError,
        state::{
            StateTable,
            chunk::{CHUNK_ROWS, Chunk, positions},
        },
    },
};

pub struct ChunkProgress {
    total: u32,
    /// This says for each chunk up to the segment's end whether it needs nothing from this pass.
    /// The chunks before the segment count as closed.
    closed: Vec<bool>,
    /// The chunks that are stored and not closed.
    open: HashMap<u32, Chunk>,
    /// This and `end` are kept up to date instead of computed, because a request can have a million
    /// chunks.
    first_waiting_row: u32,
    /// Every chunk from this index on is closed.
    end: u32,
    has_open_snapshot: bool,
}

impl ChunkProgress {
    /// Reads the segment's stored chunks. `head` is the request's first chunk.
    pub async fn read(
        state: &StateTable,
        payload: &Payload,
        segment: &Segment,
        head: Chunk,
    ) -> Result<Self, StoreError> {
        let mut progress = Self::new(payload.total, segment, head);
        let visit = |index, chunk| {
            let is_in_segment = segment.chunks.contains(&index);
            if is_in_segment {
                progress.record(index, chunk);
            }
            is_in_segment
        };
        state.later_chunks(&payload.context.request, segment.chunks.start, visit).await?;
        Ok(progress)
    }

    fn new(total: u32, segment: &Segment, head: Chunk) -> Self {
        let mut progress = Self {
            total,
            closed: (0..segment.chunks.end).map(|index| index < segment.chunks.start).collect(),
            open: HashMap::new(),
            first_waiting_row: positions(segment.chunks.start, total).start,
            end: segment.chunks.end,
            has_open_snapshot: head.has_open_snapshot(),
        };
        if segment.chunks.contains(&0) {
            progress.record(0, head);
        }
        progress
    }

    /// Records the latest stored state of one chunk.
    pub fn record(&mut self, index: u32, chunk: Chunk) {
        match self.closed.get_mut(index as usize) {
            Some(closed) if chunk.is_closed(index) => {
                *closed = true;
                self.open.remove(&index);
            }
            _ => {
                self.open.insert(index, chunk);
            }
        }
        while self.first_waiting_row < self.total && !self.is_waiting(self.first_waiting_row) {
            self.first_waiting_row += 1;
        }
        while self.end > 0 && self.closed[self.end as usize - 1] {
            self.end -= 1;
        }
    }

    pub fn last_seen(&self, index: u32) -> Chunk {
        self.open.get(&index).cloned().unwrap_or_default()
    }

    pub fn are_closed(&self) -> bool {
        self.end == 0
    }

    /// Returns whether the request was an open snapshot when its chunks were read.
    pub fn has_open_snapshot(&self) -> bool {
        self.has_open_snapshot
    }

    /// Returns the position of the first waiting row, or the request's total if no row is waiting.
    pub fn first_waiting_row(&self) -> u32 {
        self.first_waiting_row
    }

    /// Returns the position from which on no row is waiting.
    pub fn end_of_open_rows(&self) -> u32 {
        self.end.checked_sub(1).map_or(0, |last| positions(last, self.total).end)
    }

    pub fn is_waiting(&self, row: u32) -> bool {
        let index = row / CHUNK_ROWS;
        self.closed.get(index as usize) == Some(&false)
            && self.open.get(&index).is_none_or(|chunk| chunk.state(row) == RowState::Waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunk_with_written(rows: std::ops::Range<u32>) -> Chunk {
        let mut chunk = Chunk::default();
        chunk.revision = 1;
        chunk.total = 1700;
        chunk.set_states(rows.map(|row| (row, RowState::Written)));
        chunk
    }

    #[test]
    fn only_the_unwritten_rows_of_its_own_segment_are_waiting() {
        let mut progress = ChunkProgress::new(1700, &Segment { chunks: 1..3 }, Chunk::default());
        progress.record(1, chunk_with_written(500..600));
        assert_eq!(
            [0, 599, 600, 1499, 1500].map(|row| progress.is_waiting(row)),
            [false, false, true, true, false]
        );
        assert_eq!((progress.first_waiting_row(), progress.end_of_open_rows()), (600, 1500));

        progress.record(2, chunk_with_written(1000..1500));
        assert_eq!((progress.end_of_open_rows(), progress.are_closed()), (1000, false));
        progress.record(1, chunk_with_written(500..1000));
        assert!(progress.are_closed());
    }
}
