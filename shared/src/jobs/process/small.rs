//! Processes small payloads in groups, which share their state reads, batches and deletes.

use forebay_format::{
    map::{Mapper, RequestContext, inspection::Inspection},
    model::{codes::RequestCode, errors::Refusal, ids::RequestRef, receipt::RowState},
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

/// A group's payloads, sorted by what reading them has shown.
#[derive(Default)]
struct Opened {
    small: Vec<SmallPayload>,
    /// These payloads need the large path, because they are snapshots, folders or redriven copies, or exceed
    /// a small payload's limits once they are read.
    large: Vec<Pending>,
    finished: Vec<Finished>,
}

/// A small payload that has been read and checked.
struct SmallPayload {
    payload: Payload,
    /// The stored bytes are kept for the archive.
    object: Object,
    /// This is the request's first chunk, and a small payload has no other.
    head: Chunk,
    waiting_records: Records,
}

/// Reads, writes, commits and finishes a group. Also returns the payloads that turn out to be
/// large.
pub async fn process_group(processor: &Processor<'_>, group: &[Pending]) -> (Work, Vec<Pending>) {
    let Processor { task, ledger, .. } = processor;
    let (mut work, Opened { small, large, mut finished }) = open_group(processor, group).await;

    let (payloads, rows): (Vec<_>, Vec<_>) = small
        .into_iter()
        .map(|small| ((small.payload, small.object), (small.head, small.waiting_records)))
        .unzip();
    let parts = payloads.iter().zip(rows);
    let parts: Vec<_> = parts
        .map(|((payload, _), (chunk, records))| ChunkRecords { payload, index: 0, chunk, records })
        .collect();
    let commits = rows::write_and_commit(processor, &parts).await;

    for ((payload, object), commit) in payloads.iter().zip(commits) {
        let pending = &payload.pending;
        match commit {
            Ok(head) if pending.is_rejected_or_replaced(&head) => {
                finished.push(Finished::ToDelete(pending.clone()))
            }
            Ok(head) if head.is_committed_without_error() && head.is_closed(0) => {
                finished.push(Finished::processed(payload, Some(object.clone())))
            }
            Ok(_) => work = Work::Remains,
            Err(error) => work &= task.reporter.failed(Some(pending.key.request.id), error),
        }
    }

    let archived = finish::archive_and_delete(task, ledger, finished).await;
    work &= archived.unwrap_or_else(|error| task.reporter.failed(None, error));
    (work, large)
}

/// Fetches each payload and its request's first chunk, and reads the payload.
async fn open_group(processor: &Processor<'_>, group: &[Pending]) -> (Work, Opened) {
    let task = processor.task;
    let mut opened = Opened::default();
    let keys: Vec<_> = group.iter().map(|pending| ChunkKey::head(&pending.key.request)).collect();
    let gets =
        group.iter().map(|pending| async { task.bucket.get(&pending.key.pending(), None).await });
    let fetching = futures::future::join(task.state.chunks(&keys), in_order(STORE_CALLS, gets));
    let (heads, objects) = match task.control.until_writing_ends(fetching).await {
        Some((Ok(heads), objects)) => (heads, objects),
        Some((Err(error), _)) => return (task.reporter.failed(None, error), opened),
        None => return (Work::Remains, opened),
    };

    let mut work = Work::Done;
    for ((pending, head), object) in group.iter().zip(heads).zip(objects) {
        let result = match (head, object) {
            (Ok(head), Ok(object)) => open(processor, pending, head, object, &mut opened).await,
            (Err(error), _) | (_, Err(error)) => Err(error),
        };
        if let Err(error) = result {
            work &= task.reporter.failed(Some(pending.key.request.id), error);
        }
    }
    (work, opened)
}

/// Reads and checks one payload, and adds it to the right list of `opened`.
async fn open(
    processor: &Processor<'_>,
    pending: &Pending,
    head: Chunk,
    object: Option<Object>,
    opened: &mut Opened,
) -> Result<(), StoreError> {
    let Processor { task, writer, ledger, checks, .. } = processor;
    // If the object is gone, another run has finished the payload since it was listed.
    let Some(object) = object else { return Ok(()) };
    if pending.is_rejected_or_replaced(&head) {
        opened.finished.push(Finished::ToDelete(pending.clone()));
        return Ok(());
    }
    let mut manifest = object.manifest(task.dataset.layout())?;
    // The large path commits the head before it writes a row. A redriven copy needs that, because an
    // operator can discard the request until then.
    if manifest.snapshot().is_some() || manifest.parts.is_some() || head.error.is_some() {
        opened.large.push(pending.clone());
        return Ok(());
    }

    let refusal = match read(&manifest, &object).await {
        Ok(Some((mut records, summary))) => {
            manifest.format = summary.format.unwrap_or(manifest.format);
            let request = &pending.key.request;
            let body = (&manifest, &summary);
            let inspection = inspect(processor, request, body, &records);
            let mut conclusion = checks.conclude(request, body, inspection).await?;
            // A request that has rows on its receipt can no longer be stopped.
            let refusal =
                if head.is_committed_without_error() { None } else { conclusion.refusal.take() };
            checks.remember_columns(request, conclusion.columns.take(), refusal.is_none()).await?;
            match refusal {
                Some(refusal) => refusal,
                None => {
                    let payload = Payload::new(writer, pending, &head, body, conclusion).await?;
                    records.retain(|(row, _)| {
                        *row < payload.total && head.state(*row) == RowState::Waiting
                    });
                    opened.small.push(SmallPayload {
                        payload,
                        object,
                        head,
                        waiting_records: records,
                    });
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
    let rejected = finish::reject_payload(task, ledger, pending, head, &refusal, &origin).await?;
    opened.finished.push(rejected);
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
    // The size is that of the parsed records, even if the body was gzip.
    let is_size_compressed = false;
    let mut inspection = Inspection::new(schema, manifest, size, is_size_compressed);
    // Most JSON has nothing to inspect, so a second mapper is created only if it is needed.
    if records.iter().any(|(_, record)| inspection.may_learn_from(schema, record)) {
        let context = RequestContext::new(request.clone(), manifest, summary);
        let mapper = Mapper::new(schema, &context);
        for (row, record) in records {
            inspection.add(mapper, *row, record);
        }
    }
    inspection
}

/// Reads all of a payload's records. Returns `None` if they are too many or too large for a small
/// payload.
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
