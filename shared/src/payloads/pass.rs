//! One pass over a large payload, which can start at a checkpoint and leave a new one.
//!
//! A checkpoint only saves reading. The chunks record which rows are waiting, and a checkpoint that
//! lies beyond a waiting row is not used.

use bytes::Bytes;
use forebay_format::{
    model::limits::{PARQUET_GROUP_BYTES, UPLOAD_BYTES, WORKBOOK_HELD_BYTES},
    read::{ByteSource, Checkpoint, Format, Manifest, Reader, RecordStream, is_gzip},
};
use tokio::sync::Semaphore;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    interruption::Interruption,
    pending::Pending,
    ranges::{RangedObject, Ranges},
};
use crate::{runtime::DatasetTask, store::bucket::Object};

const RANGE_BYTES: u64 = 2 << 20;
/// A smaller payload is read again in less time than its checkpoint takes to store and to fetch.
pub const CHECKPOINTED_BYTES: u64 = 2 * RANGE_BYTES;
/// The pass takes a checkpoint in memory this often, which bounds the reading that a stop loses.
const BYTES_BETWEEN_CHECKPOINTS: u64 = 256 * 1024;
/// The pass stores a checkpoint this often, which bounds the reading that a kill loses.
pub const BYTES_BETWEEN_SAVES: u64 = 32 << 20;

/// Deflate compresses by at most this factor.
const MAX_COMPRESSION: u64 = 1032;
/// Gzip compresses a table by about this factor.
const USUAL_COMPRESSION: u64 = 10;
/// The filter of keys, the repeated keys and a snapshot's index grow with the rows, up to about this.
const KEY_BYTES: u64 = 128 << 20;

/// Estimates the most memory that processing a large payload takes.
pub fn memory_for(pending: &Pending, manifest: &Manifest, first_range: &[u8]) -> u64 {
    let size = pending.size;
    if manifest.format == Format::Xlsx {
        // The file is held twice for a moment, and its texts and styles are loaded whole.
        return 2 * size + (size * MAX_COMPRESSION).min(WORKBOOK_HELD_BYTES + RANGE_BYTES);
    }
    if manifest.format == Format::Parquet {
        // A row group is held whole, beside an inflated page of each column.
        return size.min(PARQUET_GROUP_BYTES) + (size * USUAL_COMPRESSION).min(KEY_BYTES);
    }
    let text_bytes = if is_gzip(first_range) { size * USUAL_COMPRESSION } else { size };
    (text_bytes / 2).min(KEY_BYTES)
}

pub struct Pass<'a> {
    task: &'a DatasetTask<'a>,
    pending: &'a Pending,
    pub records: RecordStream<Ranges<'a>>,
    /// The latest checkpoint, if it is beyond the stored one.
    unsaved: Option<Checkpoint>,
    saved_offset: u64,
    /// A payload that cannot have checkpoints holds this until it has spent long enough on writing,
    /// because stopping earlier would lose more than the pass has gained.
    yield_deferral: Option<TaskTrackerToken>,
}

fn object_of<'a>(task: &DatasetTask<'a>, pending: &Pending) -> RangedObject<'a> {
    let key = pending.key.pending();
    RangedObject { bucket: task.bucket, key, size: pending.size, range_bytes: RANGE_BYTES }
}

/// Fetches the range that every pass starts with.
pub async fn first_range(
    task: &DatasetTask<'_>,
    pending: &Pending,
) -> Result<Object, Interruption> {
    object_of(task, pending).first_range().await?.ok_or(Interruption::GoneOrOutOfTime)
}

impl<'a> Pass<'a> {
    pub fn new(
        task: &'a DatasetTask<'a>,
        read_ahead: &'a Semaphore,
        pending: &'a Pending,
        manifest: &Manifest,
        first_range: Bytes,
    ) -> Result<Self, Interruption> {
        let ranges = Ranges::new(object_of(task, pending), first_range.len() as u64);
        let reader = Reader::new(manifest, first_range, pending.size, UPLOAD_BYTES)?;
        let yield_deferral = reader.offset().is_none().then(|| task.control.defer_yield());
        let records = RecordStream::new(reader, ranges.in_run(&task.control, read_ahead));
        Ok(Self { task, pending, records, unsaved: None, saved_offset: 0, yield_deferral })
    }

    /// Jumps to the stored checkpoint, unless that lies beyond the first row that is needed.
    pub async fn resume(&mut self, needed_row: u32) -> Result<(), Interruption> {
        self.records.reader.skip_comparing_rows();
        if needed_row == 0 || !self.has_checkpoints() {
            return Ok(());
        }
        match self.task.state.checkpoint(&self.pending.key).await? {
            Some(checkpoint) if checkpoint.records() <= needed_row => {
                self.jump_to(checkpoint).await
            }
            _ => Ok(()),
        }
    }

    /// Continues reading from a checkpoint. The pass must be at the start of the payload.
    pub async fn jump_to(&mut self, checkpoint: Checkpoint) -> Result<(), Interruption> {
        // The text before the first record has the header, or the start of the envelope.
        self.records.skip().await?;
        self.saved_offset = checkpoint.offset;
        self.records.row = checkpoint.records();
        self.records.source.seek(checkpoint.offset);
        self.records.reader.jump_to(checkpoint);
        Ok(())
    }

    /// Keeps fetching ranges ahead during `work`.
    pub fn alongside<T>(&mut self, work: impl Future<Output = T>) -> impl Future<Output = T> {
        self.records.source.alongside(work)
    }

    /// Takes a checkpoint in memory if one is due and `needed_row` is still to come. Call this just
    /// after a record. Returns the number of bytes from the stored checkpoint to the previous one
    /// in memory.
    pub fn take_checkpoint(&mut self, needed_row: u32) -> u64 {
        let latest =
            self.unsaved.as_ref().map_or(self.saved_offset, |checkpoint| checkpoint.offset);
        let offset = self.records.reader.offset();
        let is_due = offset.is_some_and(|offset| offset >= latest + BYTES_BETWEEN_CHECKPOINTS);
        if is_due && self.records.row <= needed_row && self.has_checkpoints() {
            self.unsaved = self.records.reader.checkpoint();
        }
        latest - self.saved_offset
    }

    /// Hands over the latest checkpoint, which the caller is to store.
    pub fn checkpoint_to_save(&mut self) -> Option<Checkpoint> {
        let checkpoint = self.unsaved.take()?;
        self.saved_offset = checkpoint.offset;
        Some(checkpoint)
    }

    /// Takes a checkpoint as [`take_checkpoint`](Self::take_checkpoint) does, and stores one from
    /// time to time.
    pub async fn checkpoint_before(&mut self, needed_row: u32) {
        if self.take_checkpoint(needed_row) >= BYTES_BETWEEN_SAVES {
            self.save_checkpoint().await;
        }
    }

    /// Stores the latest checkpoint for the next run that writes this payload's rows.
    pub async fn save_checkpoint(&mut self) {
        let Some(checkpoint) = self.checkpoint_to_save() else { return };
        let task = self.task;
        let put = task.state.put_checkpoint(&self.pending.key, &checkpoint, task.clock.now());
        self.alongside(task.run_or_report(put)).await;
    }

    pub fn allow_yield(&mut self) {
        self.yield_deferral = None;
    }

    fn has_checkpoints(&self) -> bool {
        self.pending.size > CHECKPOINTED_BYTES && self.records.reader.offset().is_some()
    }
}
