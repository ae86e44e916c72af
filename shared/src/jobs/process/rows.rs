//! Maps, writes and commits rows, for small and large payloads alike.

use forebay_format::{
    map::Mapper,
    model::{receipt::RowState, warnings::Warning},
    read::Record,
};

use super::processor::Processor;
use crate::{
    jobs::{
        decisions::{
            drop_needless_copies, key_digests, limit_replayed_row, report_rejections,
            stop_cancelled_deletes,
        },
        retry::set_early_retry,
    },
    ledger::{Committed, Decision, Edit, KeyDigests, OriginalChunk, Stale},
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
    write::{Calls, MappedRow, Outcome, PreviousItems},
};

/// Records with their positions in their request.
pub type Records = Vec<(u32, Record)>;

/// Some waiting records of one chunk. A request's records are written and committed in such parts.
pub struct ChunkRecords<'p> {
    pub payload: &'p Payload,
    pub index: u32,
    /// The chunk as it was last read or committed.
    pub chunk: Chunk,
    pub records: Records,
}

/// Writes the records of all parts together, and then commits each part, even if the time for
/// writing has run out. Returns each part's chunk after its commit.
pub async fn write_and_commit(
    processor: &Processor<'_>,
    parts: &[ChunkRecords<'_>],
) -> Vec<Result<Chunk, StoreError>> {
    let dataset = processor.task.dataset;
    let originals =
        in_order(STORE_CALLS, parts.iter().map(|part| original_of(processor, part))).await;

    // The rows are mapped lazily, as the writer takes them.
    let mut details: Vec<Vec<KeysAndWarnings>> = parts.iter().map(|_| Vec::new()).collect();
    let mapped =
        parts.iter().zip(&mut details).enumerate().flat_map(|(position, (part, details))| {
            // The writer needs one number for each request, so use the index of the request's first
            // entry in `parts`.
            let request =
                parts.iter().take_while(|other| !std::ptr::eq(other.payload, part.payload)).count();
            let mapper = Mapper::new(&dataset.schema, &part.payload.context);
            let original = &originals[position];
            part.records.iter().map(move |(row, record)| {
                let (mut items, warnings) = mapper.map_and_warn(*row, record);
                details.push((key_digests(mapper, record, &items), warnings));
                if let Ok(Some(original)) = original {
                    limit_replayed_row(original, *row, &mut items);
                }
                let items = match original {
                    Err(_) => Err(Outcome::Waiting),
                    Ok(_) => part.payload.items_to_write(*row, items),
                };
                MappedRow { items, request, chunk: position }
            })
        });
    let mut outcomes = processor.writer.write(Box::new(mapped), Calls::Batched).await.into_iter();

    let decided = parts.iter().zip(details).zip(originals).map(|((part, details), original)| {
        let outcomes = outcomes.by_ref().take(part.records.len()).collect();
        async move { decide(processor, part, outcomes, details, original?).await }
    });
    commit(processor, parts, in_order(STORE_CALLS, decided).await).await
}

/// The digests of a row's keys and the row's warnings, which mapping produces besides the items.
type KeysAndWarnings = (KeyDigests, Vec<Warning>);
/// Reads the state of the original's chunk. Returns `None` unless the part belongs to a replay.
async fn original_of(
    processor: &Processor<'_>,
    part: &ChunkRecords<'_>,
) -> Result<Option<OriginalChunk>, StoreError> {
    let context = &part.payload.context;
    if context.replay_of.is_none() {
        return Ok(None);
    }
    // This is boxed, so that the futures of ordinary requests stay small.
    Box::pin(processor.ledger.original_chunk(context, part.index)).await
}

/// The key of a part's chunk, and the new states of its rows.
type DecidedChunk = (ChunkKey, Vec<Decision>);

async fn decide(
    processor: &Processor<'_>,
    part: &ChunkRecords<'_>,
    outcomes: Vec<(Outcome, PreviousItems)>,
    details: Vec<KeysAndWarnings>,
    original: Option<OriginalChunk>,
) -> Result<DecidedChunk, StoreError> {
    let now = processor.task.clock.millis();
    let mut decisions: Vec<_> = (part.records.iter().zip(outcomes).zip(details))
        .filter_map(|(((row, record), (outcome, previous)), (keys, warnings))| {
            // A row that is still waiting gets no decision.
            let earlier_attempts = 0;
            let decision = Decision {
                previous,
                ..Decision::new(*row, record, outcome, earlier_attempts, now)?
            };
            Some(
                decision
                    .with_keys_and_warnings(keys, warnings)
                    .ignoring_age(part.payload.ignores_age),
            )
        })
        .collect();
    if part.payload.error_for_every_row.is_some() {
        Box::pin(stop_cancelled_deletes(processor.task, &part.payload.context, &mut decisions))
            .await?;
    }
    if let Some(original) = &original {
        drop_needless_copies(original, &mut decisions);
        Box::pin(processor.ledger.record_replayed(original, &decisions)).await?;
    }

    let key = ChunkKey { request: part.payload.context.request.clone(), index: part.index };
    if decisions.iter().any(|decision| decision.state == RowState::Retrying) {
        // The timer is set before the commit, so that a kill cannot leave failed rows without a
        // timer.
        set_early_retry(processor.task, &key, now, now).await?;
    }
    Ok((key, decisions))
}

async fn commit(
    processor: &Processor<'_>,
    parts: &[ChunkRecords<'_>],
    decided: Vec<Result<DecidedChunk, StoreError>>,
) -> Vec<Result<Chunk, StoreError>> {
    let edits = parts.iter().zip(&decided).filter_map(|(part, decided)| {
        let (key, decisions) = decided.as_ref().ok()?;
        let facts = part.payload.facts_for_chunk(part.index);
        let context = &part.payload.context;
        Some((key, part.chunk.clone(), Edit::Decide { facts, context, decisions }))
    });
    let mut commits = processor.ledger.commit_together(edits.collect()).await.into_iter();

    // A part that could not be decided has no commit, and keeps its error.
    let clean_ups = parts.iter().zip(decided).filter_map(|(part, decided)| {
        let result = match decided {
            Ok((_, decisions)) => {
                commits.next()?.map(|committed| report(processor, part, &decisions, committed))
            }
            Err(error) => Err(error),
        };
        Some(async move {
            let (committed, stale) = result?;
            processor.ledger.delete_stale(stale).await.map(|()| committed)
        })
    });
    in_order(STORE_CALLS, Vec::from_iter(clean_ups).into_iter()).await
}

fn report(
    processor: &Processor<'_>,
    part: &ChunkRecords<'_>,
    decisions: &[Decision],
    Committed { chunk, counts, is_ours, stale }: Committed,
) -> (Chunk, Stale) {
    let is_closed_by_us = is_ours && chunk.is_closed(part.index);
    let request_work = Work::done_if(
        is_closed_by_us && chunks_of(part.payload.total) == 1 && !chunk.has_open_snapshot(),
    );
    if is_ours {
        report_rejections(processor.task, decisions);
    }
    processor.task.reporter.committed(part.payload.context.request.id, counts, request_work);
    (chunk, stale)
}
