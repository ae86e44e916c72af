//! One pass over a large payload, which can start at a bookmark and leave a new one.
//!
//! A bookmark only saves reading. The chunks say which rows are waiting, and one that lies beyond
//! a waiting row is not used.

use bytes::Bytes;
use tokio::task::yield_now;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::ranges::{RANGE_BYTES, Ranges};
use crate::{
    deployment::DatasetRun,
    model::{codes::Refusal, limits::UPLOAD_BYTES},
    payload::{BodySummary, Bookmark, Manifest, Reader, Record, Step},
    process::backlog::Pending,
    store::StoreError,
};

/// A smaller payload is read again sooner than its bookmark is fetched and stored.
pub const BOOKMARKED_BYTES: u64 = 2 * RANGE_BYTES;
/// The reading that a stop can lose, and that a kill can.
const BYTES_BETWEEN_MARKS: u64 = 256 * 1024;
pub const BYTES_BETWEEN_SAVES: u64 = 32 << 20;

/// Why a pass cannot go on.
pub enum Stop {
    Refused(Refusal),
    Store(StoreError),
    /// Another run has finished the payload, or this run is over.
    Leave,
    /// A snapshot must wait for other writers, or start its survey again.
    Later,
}

impl From<StoreError> for Stop {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub enum Next {
    Record(Record),
    Skipped,
    End,
}

pub struct Pass<'a> {
    run: &'a DatasetRun<'a>,
    pending: &'a Pending,
    reader: Reader,
    pub ranges: Ranges<'a>,
    /// The position of the next record.
    pub row: u32,
    /// Where the pass could be taken up, if that is beyond the stored bookmark.
    mark: Option<Bookmark>,
    stored_offset: u64,
    /// Held while a stop would lose more than the pass has gained.
    overtime: Option<TaskTrackerToken>,
}

impl<'a> Pass<'a> {
    pub fn new(
        run: &'a DatasetRun<'a>,
        pending: &'a Pending,
        manifest: &Manifest,
        first_range: Bytes,
    ) -> Result<Self, Stop> {
        let ranges = Ranges::from(first_range.len() as u64, run, pending);
        let reader = Reader::new(manifest, first_range, pending.size, UPLOAD_BYTES)
            .map_err(Stop::Refused)?;
        let overtime = reader.offset().is_none().then(|| run.control.ask_for_overtime());
        Ok(Self { run, pending, reader, ranges, row: 0, mark: None, stored_offset: 0, overtime })
    }

    /// Jumps to the stored bookmark, unless it lies beyond the row at `needed`.
    pub async fn resume(&mut self, needed: u32) -> Result<(), Stop> {
        self.reader.skip_comparing_rows();
        if needed == 0 || !self.has_bookmarks() {
            return Ok(());
        }
        match self.run.state.bookmark(&self.pending.key).await? {
            Some(bookmark) if bookmark.records() <= needed => self.jump_to(bookmark).await,
            _ => Ok(()),
        }
    }

    /// For a pass that is at its start.
    pub async fn jump_to(&mut self, bookmark: Bookmark) -> Result<(), Stop> {
        // The way to the first record has the header, or the start of the envelope.
        self.next(false).await?;
        (self.row, self.stored_offset) = (bookmark.records(), bookmark.offset);
        self.ranges = Ranges::from(bookmark.offset, self.run, self.pending);
        self.reader.jump_to(bookmark);
        Ok(())
    }

    /// A record that is not to be kept is only checked.
    pub async fn next(&mut self, keep: bool) -> Result<Next, Stop> {
        loop {
            match self.reader.next(keep).map_err(Stop::Refused)? {
                Step::Record(record) => {
                    self.row += 1;
                    return Ok(record.map_or(Next::Skipped, Next::Record));
                }
                Step::Yield => {
                    let yielded = self.run.control.until_over(yield_now());
                    self.ranges.alongside(yielded).await.ok_or(Stop::Leave)?;
                }
                Step::End => return Ok(Next::End),
                Step::NeedBytes => self.reader.feed(self.ranges.next().await?),
            }
        }
    }

    /// For a pass that has reached the end.
    pub fn summary(&self) -> BodySummary {
        self.reader.summary()
    }

    /// Called just after a record. Notes this place, if the row at `needed` is still to come, and
    /// gives the bytes from the last place that was taken to the last that was noted.
    pub fn mark(&mut self, needed: u32) -> u64 {
        let marked = self.mark.as_ref().map_or(self.stored_offset, |mark| mark.offset);
        let is_far =
            self.reader.offset().is_some_and(|offset| offset >= marked + BYTES_BETWEEN_MARKS);
        if is_far && self.row <= needed && self.has_bookmarks() {
            self.mark = self.reader.bookmark();
        }
        marked - self.stored_offset
    }

    /// Gives the last place that was noted, for the caller to store.
    pub fn take_mark(&mut self) -> Option<Bookmark> {
        let mark = self.mark.take()?;
        self.stored_offset = mark.offset;
        Some(mark)
    }

    /// Notes this place as [`mark`](Self::mark) does, and stores one from time to time.
    pub async fn mark_if_before(&mut self, needed: u32) {
        if self.mark(needed) >= BYTES_BETWEEN_SAVES {
            self.leave_bookmark().await;
        }
    }

    /// Stores the last place that was noted, for the next run that writes.
    pub async fn leave_bookmark(&mut self) {
        let Some(mark) = self.take_mark() else { return };
        let run = self.run;
        let put = run.state.put_bookmark(&self.pending.key, &mark, run.clock.now());
        self.ranges.alongside(run.attempt(put)).await;
    }

    pub fn end_overtime(&mut self) {
        self.overtime = None;
    }

    fn has_bookmarks(&self) -> bool {
        self.pending.size > BOOKMARKED_BYTES && self.reader.offset().is_some()
    }
}
