//! The first pass over a large payload: it counts the rows, finds the envelope, proves that the
//! body parses, and inspects each record.
//!
//! What it has found is kept in the bucket, so that a later run can go on from there or skip the
//! pass. Losing that object costs only reading.

use bytes::Bytes;
use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::versions::InspectionVersion,
    read::{BodySummary, Checkpoint, Format, Manifest, is_gzip},
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use crate::{
    jobs::process::processor::Processor,
    payloads::{BYTES_BETWEEN_SAVES, CHECKPOINTED_BYTES, Interruption, Pass, Pending},
    store::{StoreError, bucket::keys, state::chunk::Chunk},
};

/// A compressed payload with fewer rows is read again sooner than the result is stored and fetched.
const FEW_ROWS: u32 = 2000;

/// The stored object is this as JSON, a zero byte, which no JSON holds, and the filter of keys.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstPassProgress {
    v: InspectionVersion,
    /// This is a hash of the settings, since the inspection says nothing under others.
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

    /// This can go beside the fetch of the first range, since the size alone says that it pays.
    pub async fn load_if_large(&mut self) -> Result<(), Interruption> {
        if self.pending.size > CHECKPOINTED_BYTES {
            self.load().await?;
        }
        Ok(())
    }

    /// Makes as much of the pass as no earlier run has. `first` is the payload's first range.
    pub async fn complete(
        &mut self,
        manifest: &Manifest,
        first: &Bytes,
        head: &Chunk,
    ) -> Result<(BodySummary, Inspection), Interruption> {
        let (processor, pending) = (self.processor, self.pending);
        let is_compressed = is_gzip(first) || manifest.format == Format::Xlsx;
        let is_worth_storing =
            |rows: u32| pending.size > CHECKPOINTED_BYTES || (is_compressed && rows > FEW_ROWS);
        if pending.size <= CHECKPOINTED_BYTES && is_worth_storing(head.total) {
            self.load().await?;
        }
        let mut progress =
            self.loaded.take().map(|stored| *stored).unwrap_or_else(|| FirstPassProgress {
                v: InspectionVersion::default(),
                settings: processor.run.deployment.settings.hash(),
                checkpoint: None,
                summary: BodySummary::default(),
                is_complete: false,
                inspection: Inspection::new(
                    &processor.task.dataset.schema,
                    manifest,
                    pending.size,
                    is_compressed,
                ),
            });
        if !progress.is_complete {
            let start = || {
                Pass::new(
                    processor.task,
                    &processor.run.read_ahead,
                    pending,
                    manifest,
                    first.clone(),
                )
            };
            let lacks_envelope = manifest.records.is_some() && progress.summary.envelope.is_none();
            if lacks_envelope && progress.inspection.needs_envelope(&processor.task.dataset.schema)
            {
                let mut pass = start()?;
                while pass.records.skip().await? {}
                progress.summary.envelope = pass.records.reader.summary().envelope;
            }
            let mut pass = start()?;
            let read = self.inspect(&mut pass, manifest, &mut progress).await;
            if let Err(Interruption::Abandoned | Interruption::Store(_)) = &read {
                self.save_place(&mut pass, &mut progress).await;
            }
            read?;
            progress.summary = pass.records.reader.summary();
            progress.is_complete = true;
            *progress.inspection.seen_keys() = Vec::new();
            if is_worth_storing(progress.summary.total) {
                self.save(&mut progress).await;
            }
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
                self.save_place(pass, progress).await;
            }
        }
        Ok(())
    }

    async fn save_place(&mut self, pass: &mut Pass<'_>, progress: &mut FirstPassProgress) {
        progress.checkpoint = pass.checkpoint_to_save();
        if progress.checkpoint.is_some() {
            pass.alongside(self.save(progress)).await;
        }
    }

    async fn save(&mut self, progress: &mut FirstPassProgress) {
        let mut body = (to_json(progress) + "\0").into_bytes();
        body.extend_from_slice(progress.inspection.seen_keys());
        let key = keys::inspection(&self.pending.key);
        self.is_stored = true;
        self.processor
            .task
            .attempt(self.processor.task.bucket.put(&key, "application/octet-stream", body))
            .await;
    }

    async fn load(&mut self) -> Result<(), StoreError> {
        let object =
            self.processor.task.bucket.get(&keys::inspection(&self.pending.key), None).await?;
        self.is_stored = object.is_some();
        let parse = |body: Bytes| {
            let (json, filter) = body.split_at(memchr::memchr(0, &body)?);
            let mut progress: FirstPassProgress = serde_json::from_slice(json).ok()?;
            *progress.inspection.seen_keys() = filter[1..].into();
            Some(progress)
        };
        let progress = object.and_then(|object| parse(object.body));
        let settings = self.processor.run.deployment.settings.hash();
        self.loaded = progress.filter(|progress| progress.settings == settings).map(Box::new);
        Ok(())
    }

    /// For a payload that is finished. What a kill leaves behind, the bucket's lifecycle rule deletes.
    pub async fn clear(&self) {
        if self.is_stored {
            let key = keys::inspection(&self.pending.key);
            self.processor.task.attempt(self.processor.task.bucket.delete(vec![key])).await;
        }
    }
}
