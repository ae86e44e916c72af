//! A request's receipt: the sum of its chunks.

use jiff::Timestamp;

use crate::{
    deployment::Deployment,
    model::{
        ids::{CopyId, RequestRef},
        receipt::{PayloadError, Receipt, RowCounts, RowState, SnapshotResult, Status},
        warnings::WarningCode,
    },
    payload::Manifest,
    store::{
        Class, StoreError,
        bucket::keys::{ChunkKey, PayloadKey},
        state::chunk::{Chunk, SnapshotState, chunks_of},
    },
    value::time::fixed_width,
};

/// Nothing if there is no such request, or its receipt has expired.
pub async fn receipt(
    deployment: &Deployment,
    request: &RequestRef,
) -> Result<Option<Receipt>, StoreError> {
    match head(deployment, request).await? {
        Some(head) => receipt_from(deployment, request, &head).await.map(Some),
        None => Ok(None),
    }
}

/// A known request's first chunk, which is the default one while it is pending.
pub async fn head(
    deployment: &Deployment,
    request: &RequestRef,
) -> Result<Option<Chunk>, StoreError> {
    let key = ChunkKey::head(request);
    let mut head = deployment.stores.state().chunk(&key).await;
    if !head.as_ref().is_ok_and(Chunk::exists) {
        if let Some(manifest) = pending_manifest(deployment, request).await? {
            let mut unread = Chunk::default();
            unread.set_origin(&manifest.origin());
            return Ok(Some(unread));
        }
        // It may have been processed between the two looks.
        head = head.and(deployment.stores.state().chunk(&key).await);
    }
    Ok(Some(head?).filter(|head| head.exists() && !has_expired(deployment, head)))
}

async fn pending_manifest(
    deployment: &Deployment,
    request: &RequestRef,
) -> Result<Option<Manifest>, StoreError> {
    let (bucket, settings) = (deployment.stores.bucket(), &deployment.settings);
    // A vendor's redelivery may be the only copy, and a file from the inbox is never the original.
    let may_be_a_copy =
        settings.sender(&request.sender).is_some_and(|sender| !sender.signature.is_standard())
            || settings.datasets.get(&request.dataset).is_some_and(|dataset| dataset.inbox);
    let key = match may_be_a_copy {
        true => bucket.find_pending(&request.dataset, request.id).await?,
        false => {
            let original =
                bucket.manifest(&PayloadKey::original(request.clone()).pending()).await?;
            if original.is_some() {
                return Ok(original);
            }
            Some(PayloadKey { request: request.clone(), copy_id: CopyId::REPLAY })
        }
    };
    match key.filter(|key| key.request == *request) {
        Some(key) => bucket.manifest(&key.pending()).await,
        None => Ok(None),
    }
}

/// Says on a receipt whether its request waits out a pause, or is cancelled. It is worth having
/// without that, so the state table may fail.
pub async fn note_switches(deployment: &Deployment, receipt: &mut Receipt) {
    let switches = deployment.stores.state().switches(&receipt.dataset).await.unwrap_or_default();
    let waits = matches!(receipt.status, Status::Pending | Status::Processing | Status::Retrying);
    receipt.paused = switches.paused && waits;
    receipt.cancelled = switches.cancelled.contains(&receipt.request_id);
}

/// For a list, which leaves out a receipt that has expired, or that this release cannot read.
pub async fn listed_receipt(
    deployment: &Deployment,
    request: &RequestRef,
    head: Result<Chunk, StoreError>,
) -> Result<Option<Receipt>, StoreError> {
    let receipt = match head {
        Ok(head) if has_expired(deployment, &head) => return Ok(None),
        Ok(head) => receipt_from(deployment, request, &head).await,
        Err(error) => Err(error),
    };
    match receipt {
        Err(error) if error.class == Class::Unreadable => {
            tracing::warn!(dataset = request.dataset.as_str(), requestId = %request.id, "{error}");
            Ok(None)
        }
        receipt => receipt.map(Some),
    }
}

// DynamoDB deletes expired items late and one by one, so a part of a receipt can linger.
fn has_expired(deployment: &Deployment, head: &Chunk) -> bool {
    head.expires_at.is_some_and(|time| time <= deployment.clock.now().as_second())
}

async fn receipt_from(
    deployment: &Deployment,
    request: &RequestRef,
    head: &Chunk,
) -> Result<Receipt, StoreError> {
    let (mut counts, mut updated_at) = (head.counts(0), head.updated_at);
    let mut warnings = head.warnings.clone();
    if chunks_of(head.total) > 1 {
        let visit = |index, chunk: Chunk| {
            counts += chunk.counts(index);
            chunk.warnings.iter().for_each(|warning| warning.add_to(&mut warnings));
            updated_at = updated_at.max(chunk.updated_at);
            true
        };
        deployment.stores.state().later_chunks(request, 1, visit).await?;
        counts.add(RowState::Waiting, u64::from(head.total).saturating_sub(counts.total));
    }
    if let Some(dataset) = deployment.settings.datasets.get(&request.dataset) {
        dataset.own_row_states().for_each(|state| counts.add(state, 0));
    }
    let rows: Option<RowCounts> = head.is_read().then_some(counts);
    let status = match rows {
        _ if head.has_open_snapshot() => Status::Processing,
        Some(rows) => match rows.status() {
            // Items that its sender has dropped are still in the table.
            Status::Completed
                if warnings.iter().any(|it| it.is(WarningCode::SnapshotIncomplete)) =>
            {
                Status::CompletedWithErrors
            }
            status => status,
        },
        None if head.exists() => Status::Failed,
        None => Status::Pending,
    };
    let is_finished =
        matches!(status, Status::Completed | Status::CompletedWithErrors | Status::Failed);
    Ok(Receipt {
        request_id: request.id,
        dataset: request.dataset.clone(),
        sender: request.sender.clone(),
        source: head.source.clone(),
        status,
        replay_of: head.replay_of,
        paused: false,
        cancelled: false,
        received_at: fixed_width(request.id.received_at()),
        finished_at: Timestamp::from_millisecond(updated_at)
            .ok()
            .filter(|_| is_finished)
            .map(fixed_width),
        rows,
        snapshot: head.snapshot().map(|state| match state {
            SnapshotState::Open => SnapshotResult { removed: 0 },
            SnapshotState::Closed { removed } => SnapshotResult { removed },
        }),
        warnings,
        error: head.error.clone().map(PayloadError::from),
    })
}
