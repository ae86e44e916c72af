//! The first pass over a large payload: it counts the rows, finds the envelope, proves that the
//! body parses, and inspects each record.
//!
//! The pass stores its results in the bucket, so that a later run can resume or skip the pass.
//! Losing that object only means that the payload is read again.

use bytes::Bytes;
use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::versions::InspectionVersion,
    read::{BodySummary, Checkpoint, Manifest, is_gzip},
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use crate::{
    jobs::process::processor::Processor,
    payloads::{BYTES_BETWEEN_SAVES, CHECKPOINTED_BYTES, Interruption, Pass, Pending},
    store::{StoreError, bucket::keys, state::chunk::Chunk},
};

/// For a compressed payload with no more rows than this, repeating the pass is faster than storing
/// and fetching its result.
const FEW_ROWS: u32 = 2000;

/// The results of the first pass so far. The stored object consists of this value as JSON, a zero
/// byte (which JSON never contains), and the Bloom filter of keys.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstPassProgress {
    v: InspectionVersion,
    /// A hash of the settings, because the inspection is not valid under other settings.
    settings: String,
    #[serde(rename = "bookmark")]
    checkpoint: Option<Checkpoint>,
    /// Until the pass is complete, this has at most the envelope.
    summary: BodySummary,
    is_complete: bool,
    inspection: Inspection,
}

pub struct FirstPass<'a> {
    processor: &'a Processor<'a>,
    pending: &'a Pending,
    is_stored: bool,
    loaded: Option<Box<FirstPassProgress>>,
}

impl<'a> FirstPass<'a> {
    pub fn new(processor: &'a Processor<'a>, pending: &'a Pending) -> Self {
        Self { processor, pending, is_stored: false, loaded: None }
    }

    /// Loads the stored progress if the payload's size alone shows that this is worthwhile. It
    /// needs nothing from the first range, so it can run while that is fetched.
    pub async fn load_if_large(&mut self) -> Result<(), Interruption> {
        if self.pending.size > CHECKPOINTED_BYTES {
            self.load().await?;
        }
        Ok(())
    }

    /// Completes the pass, starting where an earlier run has stopped. `first` is the payload's
    /// first range.
    pub async fn complete(
        &mut self,
        manifest: &Manifest,
        first: &Bytes,
        head: &Chunk,
    ) -> Result<(BodySummary, Inspection), Interruption> {
        let Processor { run, task, .. } = self.processor;
        let pending = self.pending;
        let schema = &task.dataset.schema;
        let is_compressed = is_gzip(first) || manifest.format.is_compressed();
        let is_worth_storing =
            |rows: u32| pending.size > CHECKPOINTED_BYTES || (is_compressed && rows > FEW_ROWS);
        if pending.size <= CHECKPOINTED_BYTES && is_worth_storing(head.total) {
            self.load().await?;
        }
        let mut progress = match self.loaded.take() {
            Some(stored) => *stored,
            None => FirstPassProgress {
                v: InspectionVersion::default(),
                settings: run.deployment.settings.hash(),
                checkpoint: None,
                summary: BodySummary::default(),
                is_complete: false,
                inspection: Inspection::new(schema, manifest, pending.size, is_compressed),
            },
        };
        if progress.is_complete {
            return Ok((progress.summary, progress.inspection));
        }

        let start = || Pass::new(task, &run.read_ahead, pending, manifest, first.clone());
        let lacks_envelope = manifest.records.is_some() && progress.summary.envelope.is_none();
        if lacks_envelope && progress.inspection.needs_envelope(schema) {
            let mut pass = start()?;
            while pass.records.skip().await? {}
            progress.summary.envelope = pass.records.reader.summary().envelope;
        }

        let mut pass = start()?;
        let read = self.inspect(&mut pass, manifest, &mut progress).await;
        if let Err(Interruption::GoneOrOutOfTime | Interruption::Store(_)) = &read {
            self.save_checkpoint(&mut pass, &mut progress).await;
        }
        read?;

        progress.summary = pass.records.reader.summary();
        progress.is_complete = true;
        *progress.inspection.seen_keys() = Vec::new();
        if is_worth_storing(progress.summary.total) {
            self.save(&mut progress).await;
        }
        Ok((progress.summary, progress.inspection))
    }

    async fn inspect(
        &mut self,
        pass: &mut Pass<'_>,
        manifest: &Manifest,
        progress: &mut FirstPassProgress,
    ) -> Result<(), Interruption> {
        if let Some(checkpoint) = progress.checkpoint.take() {
            pass.jump_to(checkpoint).await?;
        }
        let context =
            RequestContext::new(self.pending.key.request.clone(), manifest, &progress.summary);
        // Storing a large filter must stay a small part of the work.
        let between_saves =
            BYTES_BETWEEN_SAVES.max(4 * progress.inspection.seen_keys().len() as u64);
        while let Some((row, record)) = pass.records.next().await? {
            let mapper = Mapper::new(&self.processor.task.dataset.schema, &context);
            progress.inspection.add(mapper, row, &record);
            if pass.take_checkpoint(u32::MAX) >= between_saves {
                self.save_checkpoint(pass, progress).await;
            }
        }
        Ok(())
    }

    async fn save_checkpoint(&mut self, pass: &mut Pass<'_>, progress: &mut FirstPassProgress) {
        progress.checkpoint = pass.checkpoint_to_save();
        // A load repeats the pass in seconds, and storing the filter would double its memory.
        if progress.checkpoint.is_some() && !self.processor.run.deployment.is_load {
            pass.alongside(self.save(progress)).await;
        }
    }

    async fn save(&mut self, progress: &mut FirstPassProgress) {
        let mut body = (to_json(progress) + "\0").into_bytes();
        body.extend_from_slice(progress.inspection.seen_keys());
        let key = keys::inspection(&self.pending.key);
        self.is_stored = true;
        let task = self.processor.task;
        task.run_or_report(task.bucket.put(&key, "application/octet-stream", body)).await;
    }

    async fn load(&mut self) -> Result<(), StoreError> {
        let Processor { run, task, .. } = self.processor;
        let object = task.bucket.get(&keys::inspection(&self.pending.key), None).await?;
        self.is_stored = object.is_some();
        let parse = |body: Bytes| {
            let (json, filter) = body.split_at(memchr::memchr(0, &body)?);
            let mut progress: FirstPassProgress = serde_json::from_slice(json).ok()?;
            *progress.inspection.seen_keys() = filter[1..].into();
            Some(progress)
        };
        let progress = object.and_then(|object| parse(object.body));
        let settings = run.deployment.settings.hash();
        self.loaded = progress.filter(|progress| progress.settings == settings).map(Box::new);
        Ok(())
    }

    /// Deletes the stored progress of a finished payload. If a killed run leaves it behind, the
    /// bucket's lifecycle rule deletes it.
    pub async fn clear(&self) {
        if self.is_stored {
            let key = keys::inspection(&self.pending.key);
            let task = self.processor.task;
            task.run_or_report(task.bucket.delete(vec![key])).await;
        }
    }
}
