//! The heart of the run, for small and large payloads alike: map, write, commit.

use forebay_format::{
    map::{KeyDigest, Mapper},
    model::{codes::RowCode, receipt::RowState, warnings::Warning},
    read::Record,
};

use super::processor::Processor;
use crate::{
    jobs::{
        decisions::{key_digest, report_rejections},
        retry::set_early_retry,
    },
    ledger::{Committed, Decision, Edit, OriginalChunk, Rejections, Stale},
    payloads::Payload,
    runtime::{
        Work,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        bucket::keys::ChunkKey,
        state::chunk::{Chunk, chunks_of},
    },
    write::{Calls, MappedRow, Outcome},
};

/// Records with their positions in their request.
pub type Records = Vec<(u32, Record)>;

/// Waiting records of one chunk.
pub struct ChunkRecords<'p> {
    pub payload: &'p Payload,
    pub index: u32,
    /// As it was last seen.
    pub chunk: Chunk,
    pub records: Records,
}

/// A part after its commit.
pub struct CommittedChunk {
    pub chunk: Chunk,
    /// It was this run that decided the chunk's last waiting rows.
    pub is_closed_by_us: bool,
}

/// Writes the parts' records together and commits each part, also when time runs out.
pub async fn write_and_commit(
    processor: &Processor<'_>,
    parts: &[ChunkRecords<'_>],
) -> Vec<Result<CommittedChunk, StoreError>> {
    let originals =
        in_order(STORE_CALLS, parts.iter().map(|part| original_of(processor, part))).await;
    let mut notes: Vec<Vec<Note>> = parts.iter().map(|_| Vec::new()).collect();
    let mapped = parts.iter().zip(&mut notes).enumerate().flat_map(|(index, (part, notes))| {
        let request =
            parts.iter().take_while(|other| !std::ptr::eq(other.payload, part.payload)).count();
        let mapper = Mapper::new(&processor.task.dataset.schema, &part.payload.context);
        let original = &originals[index];
        part.records.iter().map(move |(row, record)| {
            let (mut item, warnings) = mapper.map_and_warn(*row, record);
            let key = key_digest(processor.task.dataset, mapper, record, &item);
            notes.push((key, warnings));
            if let (Ok(Some((chunk, _))), Ok(item), Some(key)) = (original, &mut item, key) {
                chunk.restrict(item, *row, key);
            }
            let item = match original {
                Err(_) => Err(Outcome::Waiting),
                Ok(Some((_, rejections))) if rejections.discarded.contains(row) => {
                    Err(Outcome::Rejected(RowCode::Cancelled.because("it was discarded")))
                }
                Ok(_) => part.payload.item_to_write(*row, item),
            };
            MappedRow { request, chunk: index, ..MappedRow::new(item) }
        })
    });
    let mut outcomes = processor.writer.write(Box::new(mapped), Calls::Batched).await.into_iter();
    let decided = parts.iter().zip(notes).zip(originals).map(|((part, notes), original)| {
        let outcomes = outcomes.by_ref().take(part.records.len()).collect();
        async move { decide(processor, part, outcomes, notes, original?).await }
    });
    commit(processor, parts, in_order(STORE_CALLS, decided).await).await
}

/// What mapping has learned of a row, besides its item.
type Note = (Option<KeyDigest>, Vec<Warning>);
/// A replay writes no row that was discarded, and keeps none that its original keeps.
type Original = (OriginalChunk, Rejections);

/// Gives `None` unless the part is of a replay.
async fn original_of(
    processor: &Processor<'_>,
    part: &ChunkRecords<'_>,
) -> Result<Option<Original>, StoreError> {
    let context = &part.payload.context;
    if context.replay_of.is_none() {
        return Ok(None);
    }
    // This is boxed, so that the futures of ordinary requests stay small.
    let read = Box::pin(async {
        let Some(original) = processor.ledger.original_chunk(context, part.index).await? else {
            return Ok(None);
        };
        let rejections = processor.ledger.rejections(&original.key, &original.chunk).await?;
        Ok(Some((original, rejections)))
    });
    read.await
}

/// A part's chunk, and its rows' new states.
type Decided = (ChunkKey, Vec<Decision>);

async fn decide(
    processor: &Processor<'_>,
    part: &ChunkRecords<'_>,
    outcomes: Vec<Outcome>,
    notes: Vec<Note>,
    original: Option<Original>,
) -> Result<Decided, StoreError> {
    let now = processor.task.clock.millis();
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
        Box::pin(processor.ledger.note_replayed(chunk, &decisions)).await?;
    }
    let key = ChunkKey { request: part.payload.context.request.clone(), index: part.index };
    if decisions.iter().any(|decision| decision.state == RowState::Retrying) {
        // Before the commit, so that no kill leaves failed rows without it.
        set_early_retry(processor.task, &key, now, now).await?;
    }
    Ok((key, decisions))
}

async fn commit(
    processor: &Processor<'_>,
    parts: &[ChunkRecords<'_>],
    decided: Vec<Result<Decided, StoreError>>,
) -> Vec<Result<CommittedChunk, StoreError>> {
    let edits = parts.iter().zip(&decided).filter_map(|(part, decided)| {
        let ((key, decisions), payload) = (decided.as_ref().ok()?, part.payload);
        let (reading, context) = (payload.reading(part.index), &payload.context);
        Some((key, part.chunk.clone(), Edit::Decide { reading, context, decisions }))
    });
    let mut commits = processor.ledger.commit_together(edits.collect()).await.into_iter();
    let ends = parts.iter().zip(decided).filter_map(|(part, decided)| {
        let end = match decided {
            Ok((_, decisions)) => {
                commits.next()?.map(|committed| report(processor, part, &decisions, committed))
            }
            Err(error) => Err(error),
        };
        Some(async move {
            let (end, stale) = end?;
            processor.ledger.delete_stale(stale).await.map(|()| end)
        })
    });
    in_order(STORE_CALLS, Vec::from_iter(ends).into_iter()).await
}

fn report(
    processor: &Processor<'_>,
    part: &ChunkRecords<'_>,
    decisions: &[Decision],
    Committed { chunk, counts, is_ours, stale }: Committed,
) -> (CommittedChunk, Stale) {
    let is_closed_by_us = is_ours && chunk.is_closed(part.index);
    let request = Work::done_if(
        is_closed_by_us && chunks_of(part.payload.total) == 1 && !chunk.has_open_snapshot(),
    );
    if is_ours {
        report_rejections(processor.task, decisions);
    }
    processor.task.reporter.committed(part.payload.context.request.id, counts, request);
    (CommittedChunk { chunk, is_closed_by_us }, stale)
}
