//! Small payloads, worked in groups that share their state reads, batches and deletes.

use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::{
        codes::{Refusal, RequestCode},
        ids::RequestRef,
        receipt::RowState,
    },
    read::{BodySummary, Manifest, RecordStream},
};

use super::{
    processor::Processor,
    rows::{self, ChunkRecords, Records},
};
use crate::{
    payloads::{
        Payload, Pending, SMALL_BYTES,
        finish::{self, Finished},
    },
    runtime::{
        Work,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        bucket::{Object, keys::ChunkKey},
        state::chunk::{CHUNK_ROWS, Chunk},
    },
};

pub const GROUP_REQUESTS: usize = 25;

/// A group's payloads, by what reading them showed.
#[derive(Default)]
struct Opened {
    /// Each with its bytes, its one chunk and its waiting records.
    small: Vec<((Payload, Object), (Chunk, Records))>,
    /// They have more rows, or inflate to more, than their stored size suggested, or are snapshots.
    large: Vec<Pending>,
    finished: Vec<Finished>,
}

pub fn groups_of(small: Vec<Pending>) -> Vec<Vec<Pending>> {
    let (mut groups, mut bytes) = (Vec::<Vec<Pending>>::new(), 0);
    for pending in small {
        bytes += pending.size;
        match groups.last_mut() {
            Some(group) if group.len() < GROUP_REQUESTS && bytes <= SMALL_BYTES => {
                group.push(pending)
            }
            _ => {
                bytes = pending.size;
                groups.push(vec![pending]);
            }
        }
    }
    groups
}

/// Reads, writes, commits and finishes a group. Gives back the payloads that turn out to be large.
pub async fn process_group(processor: &Processor<'_>, group: &[Pending]) -> (Work, Vec<Pending>) {
    let (mut work, Opened { small, large, mut finished }) = open_group(processor, group).await;

    let (payloads, rows): (Vec<_>, Vec<_>) = small.into_iter().unzip();
    let parts = payloads.iter().zip(rows);
    let parts: Vec<_> = parts
        .map(|((payload, _), (chunk, records))| ChunkRecords { payload, index: 0, chunk, records })
        .collect();
    let ends = rows::write_and_commit(processor, &parts).await;

    for ((payload, object), end) in payloads.iter().zip(ends) {
        let pending = &payload.pending;
        match end.map(|end| end.chunk) {
            Ok(head) if pending.is_obsolete(&head) => {
                finished.push(Finished::ToDelete(pending.clone()))
            }
            Ok(head) if head.is_read() && head.is_closed(0) => {
                finished.push(Finished::processed(payload, Some(object.clone())))
            }
            Ok(_) => work = Work::Remains,
            Err(error) => {
                work &= processor.task.reporter.failed(Some(pending.key.request.id), error)
            }
        }
    }
    let left = finish::archive_and_delete(processor.task, &processor.ledger, finished).await;
    (work & left.unwrap_or_else(|error| processor.task.reporter.failed(None, error)), large)
}

/// Fetches each payload with its first chunk, and reads it.
async fn open_group(processor: &Processor<'_>, group: &[Pending]) -> (Work, Opened) {
    let (mut work, mut opened) = (Work::Done, Opened::default());
    let keys: Vec<_> = group.iter().map(|pending| ChunkKey::head(&pending.key.request)).collect();
    let gets = group
        .iter()
        .map(|pending| async { processor.task.bucket.get(&pending.key.pending(), None).await });
    let fetching =
        futures::future::join(processor.task.state.chunks(&keys), in_order(STORE_CALLS, gets));
    let (heads, objects) = match processor.task.control.until_over(fetching).await {
        Some((Ok(heads), objects)) => (heads, objects),
        Some((Err(error), _)) => return (processor.task.reporter.failed(None, error), opened),
        None => return (Work::Remains, opened),
    };
    for ((pending, head), object) in group.iter().zip(heads).zip(objects) {
        if let Err(error) =
            async { open(processor, pending, head?, object?, &mut opened).await }.await
        {
            work &= processor.task.reporter.failed(Some(pending.key.request.id), error);
        }
    }
    (work, opened)
}

async fn open(
    processor: &Processor<'_>,
    pending: &Pending,
    head: Chunk,
    object: Option<Object>,
    opened: &mut Opened,
) -> Result<(), StoreError> {
    // Another run has finished it since it was listed.
    let Some(object) = object else { return Ok(()) };
    if pending.is_obsolete(&head) {
        opened.finished.push(Finished::ToDelete(pending.clone()));
        return Ok(());
    }
    let manifest = object.manifest(processor.task.dataset.layout())?;
    if manifest.snapshot().is_some() {
        opened.large.push(pending.clone());
        return Ok(());
    }
    let refusal = match read(&manifest, &object).await {
        Ok(Some((mut records, summary))) => {
            let (request, body) = (&pending.key.request, (&manifest, &summary));
            let inspection = inspect(processor, request, body, &records);
            let mut conclusion = processor.checks.conclude(request, body, inspection).await?;
            // A request that has rows on its receipt can no longer be stopped.
            let refusal = conclusion.refusal.take().filter(|_| !head.is_read());
            processor
                .checks
                .remember(request, conclusion.columns.take(), refusal.is_none())
                .await?;
            match refusal {
                Some(refusal) => refusal,
                None => {
                    let payload = Payload::new(&processor.writer, pending, &head, body, conclusion);
                    records.retain(|(row, _)| {
                        *row < payload.total && head.state(*row) == RowState::Waiting
                    });
                    opened.small.push(((payload, object), (head, records)));
                    return Ok(());
                }
            }
        }
        Err(refusal) if refusal.code != RequestCode::InflatedTooLarge => refusal,
        Ok(None) | Err(_) => {
            opened.large.push(pending.clone());
            return Ok(());
        }
    };
    let origin = manifest.origin();
    opened.finished.push(
        finish::reject_payload(processor.task, &processor.ledger, pending, head, &refusal, &origin)
            .await?,
    );
    Ok(())
}

fn inspect(
    processor: &Processor<'_>,
    request: &RequestRef,
    (manifest, summary): (&Manifest, &BodySummary),
    records: &Records,
) -> Inspection {
    let schema = &processor.task.dataset.schema;
    let size = records.iter().map(|(_, record)| record.bytes() as u64).sum();
    let mut inspection = Inspection::new(schema, manifest, size, false);
    // Most JSON has nothing to inspect, and is spared a second mapper.
    let mut telling =
        records.iter().filter(|(_, record)| inspection.may_learn_from(schema, record));
    if telling.next().is_some() {
        let context = RequestContext::new(request.clone(), manifest, summary);
        let mapper = Mapper::new(schema, &context);
        records.iter().for_each(|(row, record)| inspection.add(mapper, *row, record));
    }
    inspection
}

/// Nothing if the records are too many or too large.
async fn read(
    manifest: &Manifest,
    object: &Object,
) -> Result<Option<(Records, BodySummary)>, Refusal> {
    let mut stream = RecordStream::in_memory(manifest, &object.body, SMALL_BYTES)?;
    let mut records = Records::new();
    let mut bytes = 0;
    while let Some((row, record)) = stream.next().await? {
        bytes += record.held_bytes() as u64;
        if bytes > SMALL_BYTES || row == CHUNK_ROWS {
            return Ok(None);
        }
        records.push((row, record));
    }
    Ok(Some((records, stream.reader.summary())))
}
