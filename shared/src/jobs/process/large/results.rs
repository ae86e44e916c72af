//! What the first pass over a large payload has found, as it is kept in the bucket.
//!
//! A later run resumes or skips the pass with these results, and workers take their segments from
//! them. Losing them only means that the payload is read again.

use bytes::Bytes;
use forebay_format::{
    map::inspection::{Conclusion, Inspection},
    model::versions::InspectionVersion,
    read::{BodySummary, Checkpoint},
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use crate::{
    jobs::process::processor::Processor,
    payloads::{Interruption, LargeBody, Segment, ended_early},
    runtime::DatasetTask,
    store::{
        StoreError,
        bucket::keys::{FirstPassKey, PayloadKey},
    },
};

/// The stored object consists of this value as JSON, a zero byte (which JSON never contains), and the
/// Bloom filter of keys.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassResults {
    v: InspectionVersion,
    /// A hash of the settings, because the results are not valid under other settings.
    settings: String,
    pub segments: Vec<Segment>,
    /// The pass can go on from here, which is not beyond the end of the last segment.
    pub checkpoint: Option<Checkpoint>,
    /// Until the pass is complete, this has at most the envelope and the format of the parts.
    pub summary: BodySummary,
    pub is_complete: bool,
    pub inspection: Inspection,
    /// The bucket may hold objects of this pass.
    #[serde(skip)]
    pub is_stored: bool,
}

impl PassResults {
    pub fn new(processor: &Processor<'_>) -> Self {
        Self { settings: processor.run.deployment.settings.hash(), ..Self::default() }
    }

    /// Returns the stored results, or new ones if there are none for the current settings.
    pub async fn load(processor: &Processor<'_>, payload: &PayloadKey) -> Result<Self, StoreError> {
        let object = processor.task.bucket.get(&FirstPassKey::Results.of(payload), None).await?;
        let new = Self { is_stored: object.is_some(), ..Self::new(processor) };
        let parse = |body: Bytes| {
            let (json, filter) = body.split_at(memchr::memchr(0, &body)?);
            let mut stored: Self = serde_json::from_slice(json).ok()?;
            *stored.inspection.seen_keys() = filter[1..].into();
            Some(Self { is_stored: true, ..stored })
        };
        let stored = object.and_then(|object| parse(object.body));
        Ok(stored.filter(|stored| stored.settings == new.settings).unwrap_or(new))
    }

    /// Returns the position of the first row that is in no segment yet.
    pub fn next_row(&self) -> u32 {
        self.segments.last().map_or(0, |last| last.rows.end)
    }

    /// Ends the inspection of a body whose pass is complete.
    pub async fn conclude(
        &mut self,
        processor: &Processor<'_>,
        body: &LargeBody<'_>,
    ) -> Result<Conclusion, StoreError> {
        let inspection = std::mem::take(&mut self.inspection);
        let facts = (&body.manifest, &self.summary);
        processor.checks.conclude(&body.pending.key.request, facts, inspection).await
    }

    /// Cuts off the records that are a footer, so that the segments have the request's `total` rows.
    pub fn end_at(&mut self, total: u32) -> Result<(), Interruption> {
        if self.next_row() < total {
            return Err(ended_early());
        }
        for Segment { rows, .. } in &mut self.segments {
            *rows = rows.start.min(total)..rows.end.min(total);
        }
        Ok(())
    }

    pub async fn save(&mut self, task: &DatasetTask<'_>, payload: &PayloadKey) {
        self.is_stored = true;
        let mut body = (to_json(self) + "\0").into_bytes();
        body.extend_from_slice(self.inspection.seen_keys());
        let key = FirstPassKey::Results.of(payload);
        task.run_or_report(task.bucket.put(&key, "application/octet-stream", body)).await;
    }

    /// Deletes the objects of a payload that needs them no more. The bucket's lifecycle rule deletes
    /// any that a killed run leaves behind.
    pub async fn clear(&self, task: &DatasetTask<'_>, payload: &PayloadKey) {
        if !self.is_stored {
            return;
        }
        let clearing = async {
            let objects = task.bucket.list(FirstPassKey::prefix(payload)).all().await?;
            task.bucket.delete(objects.into_iter().map(|object| object.key).collect()).await
        };
        task.run_or_report(clearing).await;
    }
}
