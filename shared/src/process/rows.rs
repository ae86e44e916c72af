//! The heart of the run, for small and large payloads alike: map, write, commit.

use super::backlog::Pending;
use crate::{
    deployment::DatasetRun,
    ledger::{Committed, Decision, Edit, OriginalChunk, Reading, Rejections, Stale},
    mapping::{Item, KeyDigest, Mapper, NoItem, RequestContext, inspection::Conclusion},
    model::{
        codes::{RowCode, RowError},
        receipt::RowState,
        warnings::Warning,
    },
    payload::{BodySummary, Manifest, Origin, Record},
    repair,
    run::{
        Work,
        concurrently::{STORE_CALLS, in_order},
    },
    snapshot::RowSet,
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
    /// Nothing shows that its last record is whole.
    pub has_open_end: bool,
    /// A snapshot's rows that equal their items.
    pub unchanged: RowSet,
    /// Why all of its rows are rejected.
    pub barred: Option<RowError>,
    warnings: Vec<Warning>,
    pub origin: Origin,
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
    /// `head` is the request's first chunk, whose total holds once a run has committed it.
    pub fn new(
        run: &DatasetRun<'_>,
        pending: &Pending,
        head: &Chunk,
        (manifest, summary): (&Manifest, &BodySummary),
        Conclusion { warnings, other_rows, .. }: Conclusion,
    ) -> Self {
        let context = RequestContext::new(pending.key.request.clone(), manifest, summary);
        let context = RequestContext { other_rows, ..context };
        let barred = run.bar_on(&context, manifest.waivers);
        let origin = manifest.origin();
        Self {
            pending: pending.clone(),
            context,
            total: if head.is_read() { head.total } else { summary.total },
            has_open_end: summary.has_open_end,
            unchanged: RowSet::default(),
            barred,
            warnings,
            origin,
        }
    }

    /// The item, or the outcome that its row has without a write.
    fn to_write<'i>(&self, row: u32, item: Result<Item<'i>, NoItem>) -> Result<Item<'i>, Outcome> {
        match (item, &self.barred) {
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
            origin: Some(&self.origin).filter(|_| index == 0),
        }
    }
}

/// Writes the parts' records together and commits each part, also when time runs out.
pub async fn write_and_commit(
    run: &DatasetRun<'_>,
    parts: &[Part<'_>],
) -> Vec<Result<PartEnd, StoreError>> {
    let originals = in_order(STORE_CALLS, parts.iter().map(|part| original_of(run, part))).await;
    let mut notes: Vec<Vec<Note>> = parts.iter().map(|_| Vec::new()).collect();
    let mapped = parts.iter().zip(&mut notes).enumerate().flat_map(|(index, (part, notes))| {
        let request =
            parts.iter().take_while(|other| !std::ptr::eq(other.payload, part.payload)).count();
        let mapper = Mapper::new(&run.dataset.schema, &part.payload.context);
        let original = &originals[index];
        part.records.iter().map(move |(row, record)| {
            let (mut item, warnings) = mapper.map_and_warn(*row, record);
            let key = run.key_digest(mapper, record, &item);
            notes.push((key, warnings));
            if let (Ok(Some((chunk, _))), Ok(item), Some(key)) = (original, &mut item, key) {
                chunk.restrict(item, *row, key);
            }
            let item = match original {
                Err(_) => Err(Outcome::Waiting),
                Ok(Some((_, rejections))) if rejections.discarded.contains(row) => {
                    Err(Outcome::Rejected(RowCode::Cancelled.because("it was discarded")))
                }
                Ok(_) => part.payload.to_write(*row, item),
            };
            Mapped { item, request, part: index }
        })
    });
    let mut outcomes = run.writer.write(Box::new(mapped), Calls::Batched).await.into_iter();
    let decided = parts.iter().zip(notes).zip(originals).map(|((part, notes), original)| {
        let outcomes = outcomes.by_ref().take(part.records.len()).collect();
        async move { decide(run, part, outcomes, notes, original?).await }
    });
    commit(run, parts, in_order(STORE_CALLS, decided).await).await
}

/// What mapping has learned of a row, besides its item.
type Note = (Option<KeyDigest>, Vec<Warning>);
/// A replay writes no row that was discarded, and keeps none that its original keeps.
type Original = (OriginalChunk, Rejections);

/// Gives `None` unless the part is of a replay.
async fn original_of(
    run: &DatasetRun<'_>,
    part: &Part<'_>,
) -> Result<Option<Original>, StoreError> {
    let context = &part.payload.context;
    if context.replay_of.is_none() {
        return Ok(None);
    }
    // This is boxed, so that the futures of ordinary requests stay small.
    let read = Box::pin(async {
        let Some(original) = run.ledger.original_chunk(context, part.index).await? else {
            return Ok(None);
        };
        let rejections = run.ledger.rejections(&original.key, &original.chunk).await?;
        Ok(Some((original, rejections)))
    });
    read.await
}

/// A part's chunk, and its rows' new states.
type Decided = (ChunkKey, Vec<Decision>);

async fn decide(
    run: &DatasetRun<'_>,
    part: &Part<'_>,
    outcomes: Vec<Outcome>,
    notes: Vec<Note>,
    original: Option<Original>,
) -> Result<Decided, StoreError> {
    let now = run.clock.millis();
    let mut decisions: Vec<_> = (part.records.iter().zip(outcomes).zip(notes))
        .filter_map(|(((row, record), outcome), (key, warnings))| {
            Some(Decision::new(*row, record, outcome, 0, now)?.mapped(key, warnings))
        })
        .collect();
    if let Some((chunk, rejections)) = &original {
        for decision in &mut decisions {
            if decision.state == RowState::Rejected && rejections.all.contains(&decision.row) {
                decision.set_aside = None;
            }
        }
        Box::pin(run.ledger.note_replayed(chunk, &decisions)).await?;
    }
    let key = ChunkKey { request: part.payload.context.request.clone(), index: part.index };
    if decisions.iter().any(|decision| decision.state == RowState::Retrying) {
        // Before the commit, so that no kill leaves failed rows without it.
        repair::mark_for_early_retry(run, &key, now, now).await?;
    }
    Ok((key, decisions))
}

async fn commit(
    run: &DatasetRun<'_>,
    parts: &[Part<'_>],
    decided: Vec<Result<Decided, StoreError>>,
) -> Vec<Result<PartEnd, StoreError>> {
    let edits = parts.iter().zip(&decided).filter_map(|(part, decided)| {
        let ((key, decisions), payload) = (decided.as_ref().ok()?, part.payload);
        let (reading, context) = (payload.reading(part.index), &payload.context);
        Some((key, part.chunk.clone(), Edit::Decide { reading, context, decisions }))
    });
    let mut commits = run.ledger.commit_together(edits.collect()).await.into_iter();
    let ends = parts.iter().zip(decided).filter_map(|(part, decided)| {
        let end = match decided {
            Ok((_, decisions)) => {
                commits.next()?.map(|committed| report(run, part, &decisions, committed))
            }
            Err(error) => Err(error),
        };
        Some(async move {
            let (end, stale) = end?;
            run.ledger.delete_stale(stale).await.map(|()| end)
        })
    });
    in_order(STORE_CALLS, Vec::from_iter(ends).into_iter()).await
}

fn report(
    run: &DatasetRun<'_>,
    part: &Part<'_>,
    decisions: &[Decision],
    Committed { chunk, counts, is_ours, stale }: Committed,
) -> (PartEnd, Stale) {
    let is_closed_by_us = is_ours && chunk.is_closed(part.index);
    let request = Work::done_if(
        is_closed_by_us && chunks_of(part.payload.total) == 1 && !chunk.has_open_snapshot(),
    );
    if is_ours {
        run.note_rejections(decisions);
    }
    run.reporter.committed(part.payload.context.request.id, counts, request);
    (PartEnd { chunk, is_closed_by_us }, stale)
}
