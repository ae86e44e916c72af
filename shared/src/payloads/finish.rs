//! The two ways in which a payload leaves `pending/`: processed, or rejected as a whole.

use forebay_format::{
    model::{
        codes::{Code, Refusal, RequestCode},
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
    /// With its bytes, if it is small.
    ToArchive(Pending, Option<Object>),
    /// It is kept elsewhere: in the archive, under `rejected/`, or as another copy.
    ToDelete(Pending),
}

impl Finished {
    /// None of its rows is waiting.
    pub fn processed(payload: &Payload, object: Option<Object>) -> Self {
        match payload.context.replay_of {
            None => Self::ToArchive(payload.pending.clone(), object),
            Some(_) => Self::ToDelete(payload.pending.clone()),
        }
    }
}

/// Archives the payloads, owes their notices, and then deletes them from `pending/` in one call. One
/// that cannot be archived stays.
pub async fn archive_and_delete(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    finished: Vec<Finished>,
) -> Result<Work, StoreError> {
    let (mut work, mut keys, mut archived) = (Work::Done, Vec::new(), Vec::new());
    for finished in finished {
        match finished {
            Finished::ToArchive(pending, object) if ledger.archive_days > 0 => {
                archived.push((pending, object))
            }
            Finished::ToArchive(pending, _) | Finished::ToDelete(pending) => keys.push(pending.key),
        }
    }
    archived.sort_by_key(|(pending, _)| pending.key.request.id);
    let groups = archive::groups_among(&archived, |(pending, _)| &pending.key.request);
    for stored in any_order(STORE_CALLS, groups.into_iter().map(|group| store(task, group))).await {
        match stored {
            Ok(stored) => keys.extend(stored),
            Err(left) => work &= left,
        }
    }
    let count = keys.len() as u64;
    ledger.enqueue_notifications(&Vec::from_iter(keys.iter().map(|key| &key.request))).await?;
    task.bucket.delete(keys.iter().map(PayloadKey::pending).collect()).await?;
    task.reporter.update(|report| report.requests += count);
    Ok(work)
}

/// Archives several small payloads in one object, or one by a copy. Gives the keys that may now be
/// deleted, unless another run has done that.
async fn store(
    task: &DatasetTask<'_>,
    group: &[(Pending, Option<Object>)],
) -> Result<Vec<PayloadKey>, Work> {
    let members = group.iter().map(|(it, object)| Some((it.key.request.clone(), object.clone()?)));
    if let Some(members) = members.collect::<Option<Vec<_>>>().filter(|all| all.len() > 1) {
        let put = archive::put_group(task.bucket, &members).await;
        put.map_err(|error| task.reporter.failed(None, error))?;
        return Ok(group.iter().map(|(pending, _)| pending.key.clone()).collect());
    }
    let mut keys = Vec::new();
    for (Pending { key, size }, _) in group {
        let copied = task.bucket.copy(&key.pending(), &key.archived(), *size, None).await;
        let copied = copied.map_err(|error| task.reporter.failed(Some(key.request.id), error))?;
        keys.extend(copied.then(|| key.clone()));
    }
    Ok(keys)
}

/// Copies a payload that cannot be read, is stopped or is held to `rejected/`, and says so on its receipt.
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
    if !pending.is_obsolete(&committed.chunk) {
        return Err(reads_differently(error.code.as_str()));
    }
    if committed.is_ours {
        let what = match error.code {
            RequestCode::TooManyDeletes => "the snapshot is held",
            code if code.as_str().parse::<WarningCode>().is_ok() => "the request is stopped",
            _ => "the payload cannot be read",
        };
        tracing::warn!(dataset = request.dataset.as_str(), requestId = %request.id, code = error.code.as_str(), "{what}");
        task.reporter.update(|report| report.failed_requests += 1);
        task.reporter.finished(request.id);
    }
    ledger.delete_stale(committed.stale).await?;
    Ok(Finished::ToDelete(pending.clone()))
}

/// A payload whose rows are on a receipt is never rejected as a whole. It stays pending.
pub fn reads_differently(how: &'static str) -> StoreError {
    StoreError::unreadable("Reading a payload that was read before", how)
}
