//! The heart of the run, for small and large payloads alike: map, write, commit.

use super::backlog::Pending;
use crate::{
    deployment::DatasetRun,
    ledger::{Decision, Edit, Reading},
    mapping::{Item, Mapper, NoItem, RequestContext},
    model::{codes::RowError, warnings::Warning},
    payload::{BodySummary, Manifest, Record},
    run::{
        Work,
        concurrently::{STORE_CALLS, in_order},
    },
    snapshot::{self, RowSet},
    store::{
        StoreError,
        bucket::keys::ChunkKey,
        state::chunk::{Chunk, chunks_of},
    },
    write::{Calls, Mapped, Outcome},
};

/// Records with their positions in their request.
pub type Records = Vec<(u32, Record)>;

/// A pending payload that has been read to its end once.
pub struct Payload {
    pub pending: Pending,
    pub context: RequestContext,
    pub total: u32,
    /// A snapshot's rows that equal their items.
    pub unchanged: RowSet,
    /// Why all of its rows are rejected.
    pub too_old: Option<RowError>,
    warnings: Vec<Warning>,
    pub source: Option<String>,
}

/// Waiting records of one chunk.
pub struct Part<'p> {
    pub payload: &'p Payload,
    pub index: u32,
    /// As it was last seen.
    pub chunk: Chunk,
    pub records: Records,
}

/// A part after its commit.
pub struct PartEnd {
    pub chunk: Chunk,
    /// It was this run that decided the chunk's last waiting rows.
    pub is_closed_by_us: bool,
}

impl Payload {
    pub fn new(
        run: &DatasetRun<'_>,
        pending: &Pending,
        manifest: Manifest,
        summary: BodySummary,
    ) -> Self {
        let BodySummary { total, envelope, mut warnings, .. } = summary;
        if manifest.snapshot_ignored {
            snapshot::ignored().add_to(&mut warnings);
        }
        warnings.retain(|warning| run.dataset.schema.shows(warning));
        let (is_forced, source) = (manifest.waivers.age, manifest.source.clone());
        let context = RequestContext::new(pending.key.request.clone(), manifest, envelope);
        let too_old = run
            .dataset
            .outlived_by(context.original_request(), run.clock.now())
            .filter(|_| !is_forced);
        Self {
            pending: pending.clone(),
            context,
            total,
            unchanged: RowSet::default(),
            too_old,
            warnings,
            source,
        }
    }

    /// The item, or the outcome that its row has without a write.
    fn to_write<'i>(&self, row: u32, item: Result<Item<'i>, NoItem>) -> Result<Item<'i>, Outcome> {
        match (item, &self.too_old) {
            (Err(reason), _) => Err(reason.into()),
            (_, Some(error)) => Err(Outcome::Rejected(error.clone())),
            _ if self.unchanged.has(row) => Err(Outcome::Unchanged),
            (Ok(item), None) => Ok(item),
        }
    }

    /// For the chunk of this index.
    pub fn reading(&self, index: u32) -> Reading<'_> {
        let warnings = if index == 0 { self.warnings.as_slice() } else { &[] };
        Reading {
            copy_id: self.pending.key.copy_id,
            total: self.total,
            warnings,
            source: self.source.as_deref().filter(|_| index == 0),
        }
    }
}

/// Writes the parts' records together and commits each part, also when time runs out.
pub async fn write_and_commit(
    run: &DatasetRun<'_>,
    parts: &[Part<'_>],
) -> Vec<Result<PartEnd, StoreError>> {
    let mut warnings: Vec<Vec<_>> = parts.iter().map(|_| Vec::new()).collect();
    let mapped =
        parts.iter().zip(&mut warnings).enumerate().flat_map(|(index, (part, warnings))| {
            let request =
                parts.iter().take_while(|other| !std::ptr::eq(other.payload, part.payload)).count();
            let mapper = Mapper::new(&run.dataset.schema, &part.payload.context);
            part.records.iter().map(move |(row, record)| {
                let (item, of_row) = mapper.map_and_warn(*row, record);
                warnings.push(of_row);
                Mapped { item: part.payload.to_write(*row, item), request, part: index }
            })
        });
    let mut outcomes = run.writer.write(Box::new(mapped), Calls::Batched).await.into_iter();
    let commits = parts.iter().zip(warnings).map(|(part, warnings)| {
        commit(run, part, outcomes.by_ref().take(part.records.len()).collect(), warnings)
    });
    in_order(STORE_CALLS, commits).await
}

async fn commit(
    run: &DatasetRun<'_>,
    part: &Part<'_>,
    outcomes: Vec<Outcome>,
    warnings: Vec<Vec<Warning>>,
) -> Result<PartEnd, StoreError> {
    let (payload, now) = (part.payload, run.clock.millis());
    let decisions: Vec<_> = (part.records.iter().zip(outcomes).zip(warnings))
        .filter_map(|(((row, record), outcome), warnings)| {
            Some(Decision { warnings, ..Decision::new(*row, record, outcome, 0, now)? })
        })
        .collect();
    let edit = Edit::Decide {
        reading: payload.reading(part.index),
        context: &payload.context,
        decisions: &decisions,
    };
    let key = ChunkKey { request: payload.context.request.clone(), index: part.index };
    let committed = run.ledger.commit(&key, part.chunk.clone(), edit).await?;

    let is_closed_by_us = committed.is_ours && committed.chunk.is_closed(part.index);
    let request = Work::done_if(
        is_closed_by_us && chunks_of(payload.total) == 1 && !committed.chunk.has_open_snapshot(),
    );
    run.reporter.committed(key.request.id, committed.counts, request);
    run.ledger.delete_stale(committed.stale).await?;
    Ok(PartEnd { chunk: committed.chunk, is_closed_by_us })
}
