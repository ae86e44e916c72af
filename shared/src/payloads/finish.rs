//! The two ways in which a payload leaves `pending/`: processed, or rejected as a whole.

use forebay_format::{
    model::{
        codes::{Code, RequestCode},
        errors::Refusal,
        warnings::WarningCode,
    },
    read::Origin,
};

use super::{archive, payload::Payload, pending::Pending};
use crate::{
    ledger::{Edit, Ledger},
    runtime::{
        DatasetTask, Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{
        StoreError,
        bucket::{
            Object,
            keys::{ChunkKey, PayloadKey},
        },
        state::chunk::Chunk,
    },
};

/// A payload that no row needs any more.
pub enum Finished {
    /// The payload still has to be archived. A small payload comes with its bytes.
    ToArchive(Pending, Option<Object>),
    /// The payload is already kept elsewhere: in the archive, under `rejected/`, or as another
    /// copy.
    ToDelete(Pending),
}

impl Finished {
    /// Returns what to do with a payload that has no waiting rows. A replay is not archived,
    /// because it was copied from the archive.
    pub fn processed(payload: &Payload, object: Option<Object>) -> Self {
        match payload.context.replay_of {
            None => Self::ToArchive(payload.pending.clone(), object),
            Some(_) => Self::ToDelete(payload.pending.clone()),
        }
    }
}

/// Archives the payloads, queues their notifications, and then deletes them from `pending/` in one
/// call. A payload that cannot be archived stays pending.
pub async fn archive_and_delete(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    finished: Vec<Finished>,
) -> Result<Work, StoreError> {
    let mut to_delete = Vec::new();
    let mut to_archive = Vec::new();
    for finished in finished {
        match finished {
            Finished::ToArchive(pending, object) if ledger.archive_days > 0 => {
                to_archive.push((pending, object))
            }
            Finished::ToArchive(pending, _) | Finished::ToDelete(pending) => {
                to_delete.push(pending.key)
            }
        }
    }

    to_archive.sort_by_key(|(pending, _)| pending.key.request.id);
    let groups = archive::split_into_groups(&to_archive, |(pending, _)| &pending.key.request);
    let archiving = groups.into_iter().map(|group| archive_group(task, group));
    let mut work = Work::Done;
    for result in any_order(STORE_CALLS, archiving).await {
        match result {
            Ok(archived) => to_delete.extend(archived),
            Err(remaining) => work &= remaining,
        }
    }

    let count = to_delete.len() as u64;
    let requests = Vec::from_iter(to_delete.iter().map(|key| &key.request));
    ledger.enqueue_notifications(&requests).await?;
    task.bucket.delete(to_delete.iter().map(PayloadKey::pending).collect()).await?;
    task.reporter.update(|report| report.requests += count);
    Ok(work)
}

/// Archives several small payloads in one object, or a single payload by copying it. Returns the
/// keys that may now be deleted, without any that the copy found already gone.
async fn archive_group(
    task: &DatasetTask<'_>,
    group: &[(Pending, Option<Object>)],
) -> Result<Vec<PayloadKey>, Work> {
    let members =
        group.iter().map(|(pending, object)| Some((pending.key.request.clone(), object.clone()?)));
    if let Some(members) = members.collect::<Option<Vec<_>>>().filter(|all| all.len() > 1) {
        let put = archive::put_group(task.bucket, &members).await;
        put.map_err(|error| task.reporter.failed(None, error))?;
        return Ok(group.iter().map(|(pending, _)| pending.key.clone()).collect());
    }
    let mut keys = Vec::new();
    for (Pending { key, size }, _) in group {
        let copied = task.bucket.copy(&key.pending(), &key.archived(), *size, None).await;
        let copied = copied.map_err(|error| task.reporter.failed(Some(key.request.id), error))?;
        if copied {
            keys.push(key.clone());
        }
    }
    Ok(keys)
}

/// Copies a payload to `rejected/`, and records the error on its receipt. This happens if the
/// payload cannot be read, a check has stopped it, or it is a held snapshot.
pub async fn reject_payload(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    pending: &Pending,
    head: Chunk,
    error: &Refusal,
    origin: &Origin,
) -> Result<Finished, StoreError> {
    let request = &pending.key.request;
    let error = &origin.with_own_advice(error);
    let edit = Edit::RejectPayload { payload: &pending.key, size: pending.size, error, origin };
    let committed = ledger.commit(&ChunkKey::head(request), head, edit).await?;
    if !pending.is_rejected_or_replaced(&committed.chunk) {
        return Err(reread_mismatch_error(error.code.as_str()));
    }
    if committed.is_ours && error.code == RequestCode::NotConfirmed {
        task.reporter.finished(request.id);
    } else if committed.is_ours {
        let what = match error.code {
            RequestCode::TooManyDeletes => "the snapshot is held",
            code if code.as_str().parse::<WarningCode>().is_ok() => "the request is stopped",
            _ => "the payload cannot be read",
        };
        tracing::warn!(
            dataset = request.dataset.as_str(),
            requestId = %request.id,
            code = error.code.as_str(),
            "{what}"
        );
        task.reporter.update(|report| report.failed_requests += 1);
        task.reporter.finished(request.id);
    }
    ledger.delete_stale(committed.stale).await?;
    Ok(Finished::ToDelete(pending.clone()))
}

/// Returns the error for a payload that reads differently than it did before. A payload whose rows
/// are on a receipt is never rejected as a whole, so it stays pending.
pub fn reread_mismatch_error(how: &'static str) -> StoreError {
    StoreError::unreadable("Reading a payload that was read before", how)
}
