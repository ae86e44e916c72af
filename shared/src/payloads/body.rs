//! The body of a large payload, of which the first range has been fetched.

use bytes::Bytes;
use forebay_format::{
    model::limits::{PARQUET_GROUP_BYTES, PART_LIST_BYTES, UPLOAD_BYTES, WORKBOOK_HELD_BYTES},
    read::{Format, Manifest, Reader, RecordStream, is_gzip},
};
use tokio::sync::Semaphore;

use super::{
    interruption::Interruption,
    pending::Pending,
    ranges::{RangedObject, Ranges},
};
use crate::runtime::DatasetTask;

/// The first range holds all of a folder's list.
pub const RANGE_BYTES: u64 = PART_LIST_BYTES;

/// Deflate compresses by at most this factor.
const MAX_COMPRESSION: u64 = 1032;
/// Gzip compresses a table by about this factor.
const USUAL_COMPRESSION: u64 = 10;
/// The filter of keys, the repeated keys and a snapshot's index grow with the rows, up to about this.
const KEY_BYTES: u64 = 128 << 20;
/// Two segments and their steps take up to about this. A leader of workers holds it for a whole run, so it
/// leaves room in the budget for any other payload's first pass.
const WRITING_BYTES: u64 = 64 << 20;

pub struct LargeBody<'a> {
    pub(super) task: &'a DatasetTask<'a>,
    pub pending: &'a Pending,
    pub manifest: Manifest,
    object: RangedObject<'a>,
    first: Bytes,
}

impl<'a> LargeBody<'a> {
    pub async fn fetch(
        task: &'a DatasetTask<'a>,
        pending: &'a Pending,
    ) -> Result<Self, Interruption> {
        let object =
            RangedObject::new(task.bucket, pending.key.pending(), pending.size, RANGE_BYTES);
        let first = object.first_range().await?.ok_or(Interruption::GoneOrOutOfTime)?;
        let manifest = first.manifest(task.dataset.layout())?;
        let object = object.with_parts(&pending.key.request, &manifest, &first.body)?;
        Ok(Self { task, pending, manifest, object, first: first.body })
    }

    /// Returns the size of the body as it is stored, with its parts if it has any.
    pub fn size(&self) -> u64 {
        self.object.size
    }

    pub fn is_compressed(&self) -> bool {
        is_gzip(&self.first) || self.manifest.format.is_compressed() || self.has_parts()
    }

    /// Returns whether reading can start in the middle of the body.
    pub fn is_plain_text(&self) -> bool {
        !self.is_compressed()
            && self
                .start(self.object.clone(), None)
                .is_ok_and(|records| records.reader.offset().is_some())
    }

    pub fn has_parts(&self) -> bool {
        self.manifest.container.is_some()
    }

    /// Starts reading at the top. Ranges are fetched ahead if `read_ahead` has a permit.
    pub fn records(&self, read_ahead: &'a Semaphore) -> Result<Records<'a>, Interruption> {
        self.start(self.object.clone(), Some(read_ahead))
    }

    /// Starts reading at the top, and fetches this many bytes at once when the first range is used up.
    pub(super) fn records_by(
        &self,
        range_bytes: u64,
        read_ahead: &'a Semaphore,
    ) -> Result<Records<'a>, Interruption> {
        self.start(RangedObject { range_bytes, ..self.object.clone() }, Some(read_ahead))
    }

    fn start(
        &self,
        object: RangedObject<'a>,
        read_ahead: Option<&'a Semaphore>,
    ) -> Result<Records<'a>, Interruption> {
        let reader = Reader::new(&self.manifest, self.first.clone(), self.size(), UPLOAD_BYTES)?;
        let ranges = Ranges::new(object, self.first.len() as u64);
        Ok(RecordStream::new(reader, ranges.in_run(&self.task.control, read_ahead)))
    }

    /// Estimates the most memory that reading the body from its top takes.
    pub fn memory_to_check(&self) -> u64 {
        let size = self.size();
        let held = match self.manifest.format {
            // The file is held twice for a moment, and its texts and styles are loaded whole.
            Format::Xlsx if !self.has_parts() => {
                return 2 * size + (size * MAX_COMPRESSION).min(WORKBOOK_HELD_BYTES + RANGE_BYTES);
            }
            // A row group is held whole, beside an inflated page of each column.
            Format::Parquet => size.min(PARQUET_GROUP_BYTES),
            _ if self.has_parts() => size.min(PARQUET_GROUP_BYTES),
            _ => 0,
        };
        // Parquet needs a filter of keys only as a snapshot, whose filter is small.
        held.max(self.memory_for_keys())
    }

    /// Estimates the most memory that the steps between the two passes take.
    pub fn memory_to_begin(&self) -> u64 {
        if self.manifest.snapshot().is_some() {
            self.memory_for_keys()
        } else {
            self.memory_to_write()
        }
    }

    pub fn memory_to_write(&self) -> u64 {
        self.memory_for_keys().min(WRITING_BYTES)
    }

    fn memory_for_keys(&self) -> u64 {
        let text_bytes = self.size() * if self.is_compressed() { USUAL_COMPRESSION } else { 1 };
        (text_bytes / 2).min(KEY_BYTES)
    }
}

pub type Records<'a> = RecordStream<Ranges<'a>>;
