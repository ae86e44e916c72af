//! The two ways in which a payload leaves `pending/`: processed, or rejected as a whole.

use super::{backlog::Pending, rows::Payload};
use crate::{
    deployment::DatasetRun,
    ledger::Edit,
    model::codes::{Code, Refusal, RequestCode},
    payload::Origin,
    run::{
        Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::{StoreError, bucket::keys::ChunkKey, state::chunk::Chunk},
};

/// A payload that no row needs any more.
pub enum Finished {
    ToArchive(Pending),
    /// It is kept elsewhere: in the archive, under `rejected/`, or as another copy.
    ToDelete(Pending),
}

impl Finished {
    fn pending(&self) -> &Pending {
        let (Self::ToArchive(pending) | Self::ToDelete(pending)) = self;
        pending
    }

    /// None of its rows is waiting.
    pub fn processed(payload: &Payload) -> Self {
        match payload.context.replay_of {
            None => Self::ToArchive(payload.pending.clone()),
            Some(_) => Self::ToDelete(payload.pending.clone()),
        }
    }
}

/// Owes the payloads' notices, archives them, and then deletes them from `pending/` in one call. One
/// whose copy fails stays.
pub async fn archive_and_delete(
    run: &DatasetRun<'_>,
    finished: Vec<Finished>,
) -> Result<Work, StoreError> {
    let (mut work, mut keys) = (Work::Done, Vec::new());
    let requests = finished.iter().map(|finished| &finished.pending().key.request);
    run.ledger.owe_notices(&Vec::from_iter(requests)).await?;
    for archived in
        any_order(STORE_CALLS, finished.into_iter().map(|payload| archive(run, payload))).await
    {
        match archived {
            Ok(key) => keys.extend(key),
            Err(left) => work &= left,
        }
    }
    let count = keys.len() as u64;
    run.bucket.delete(keys).await?;
    run.reporter.update(|report| report.requests += count);
    Ok(work)
}

/// The key that may now be deleted, unless another run has done that.
async fn archive(run: &DatasetRun<'_>, finished: Finished) -> Result<Option<String>, Work> {
    match finished {
        Finished::ToArchive(Pending { key, size })
            if run.deployment.stores.environment.archive_days > 0 =>
        {
            let copied = run.bucket.copy(&key.pending(), &key.archived(), size, None).await;
            let copied =
                copied.map_err(|error| run.reporter.failed(Some(key.request.id), error))?;
            Ok(copied.then(|| key.pending()))
        }
        Finished::ToArchive(pending) | Finished::ToDelete(pending) => {
            Ok(Some(pending.key.pending()))
        }
    }
}

/// Copies a payload that cannot be read, or a snapshot that is held, to `rejected/`, and says so on its receipt.
pub async fn reject_payload(
    run: &DatasetRun<'_>,
    pending: &Pending,
    head: Chunk,
    error: &Refusal,
    origin: &Origin,
) -> Result<Finished, StoreError> {
    let request = &pending.key.request;
    let error = &origin.with_own_advice(error);
    let edit = Edit::RejectPayload { payload: &pending.key, size: pending.size, error, origin };
    let committed = run.ledger.commit(&ChunkKey::head(request), head, edit).await?;
    if !pending.is_obsolete(&committed.chunk) {
        return Err(reads_differently(error.code.as_str()));
    }
    if committed.is_ours {
        let is_held = error.code == RequestCode::TooManyDeletes;
        let what = if is_held { "the snapshot is held" } else { "the payload cannot be read" };
        tracing::warn!(dataset = request.dataset.as_str(), requestId = %request.id, code = error.code.as_str(), "{what}");
        run.reporter.update(|report| report.failed_requests += 1);
        run.reporter.finished(request.id);
    }
    run.ledger.delete_stale(committed.stale).await?;
    Ok(Finished::ToDelete(pending.clone()))
}

/// A payload whose rows are on a receipt is never rejected as a whole. It stays pending.
pub fn reads_differently(how: &'static str) -> StoreError {
    StoreError::unreadable("Reading a payload that was read before", how)
}
