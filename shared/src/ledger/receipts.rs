//! Builds a request's receipt, which is the sum of its chunks.

use forebay_format::{
    model::{
        ids::{CopyId, RequestRef},
        receipt::{
            PayloadError, PreviewResult, Receipt, RowCounts, RowState, SnapshotResult, Status,
        },
        remedy::Remedy,
        warnings::WarningCode,
    },
    read::Manifest,
    value::time::fixed_width,
};
use jiff::Timestamp;

use super::{HeldPreview, Ledger};
use crate::store::{
    ErrorClass, StoreError,
    bucket::keys::{ChunkKey, PayloadKey},
    state::chunk::{Chunk, SnapshotState, chunks_of},
};

impl Ledger<'_> {
    /// Returns the receipt, or `None` if there is no such request or its receipt has expired.
    pub async fn receipt(&self, request: &RequestRef) -> Result<Option<Receipt>, StoreError> {
        match self.head(request).await? {
            Some(head) => self.receipt_from(request, &head).await.map(Some),
            None => Ok(None),
        }
    }

    /// Returns a request's head, or `None` if the request is unknown or has expired. A request that
    /// is still pending gets an empty head with only its origin.
    pub async fn head(&self, request: &RequestRef) -> Result<Option<Chunk>, StoreError> {
        let key = ChunkKey::head(request);
        let mut head = self.state.chunk(&key).await;
        if !head.as_ref().is_ok_and(Chunk::exists) {
            if let Some(manifest) = self.pending_manifest(request).await? {
                let mut unread = Chunk::default();
                unread.set_origin(&manifest.origin());
                return Ok(Some(unread));
            }
            // The request may have been processed between the two reads.
            head = head.and(self.state.chunk(&key).await);
        }
        Ok(Some(head?).filter(|head| head.exists() && !self.has_expired(head)))
    }

    async fn pending_manifest(&self, request: &RequestRef) -> Result<Option<Manifest>, StoreError> {
        let Self { bucket, settings, .. } = self;
        // The payload's key cannot be predicted in two cases, which need a listing. A vendor's
        // redelivery may be the only copy, and a file from the inbox never has the original's key.
        let may_be_a_copy = self
            .senders
            .find(&request.sender)
            .await?
            .is_some_and(|sender| !sender.signature.is_standard())
            || settings
                .datasets
                .get(&request.dataset)
                .is_some_and(|dataset| dataset.inbox.is_some());
        let key = if may_be_a_copy {
            bucket.find_pending(&request.dataset, request.id).await?
        } else {
            let original =
                bucket.manifest(&PayloadKey::original(request.clone()).pending()).await?;
            if original.is_some() {
                return Ok(original);
            }
            Some(PayloadKey { request: request.clone(), copy_id: CopyId::REPLAY })
        };
        match key.filter(|key| key.request == *request) {
            Some(key) => bucket.manifest(&key.pending()).await,
            None => Ok(None),
        }
    }

    /// Marks a receipt if its request is delayed by a pause, or is cancelled. The receipt is useful
    /// without these marks, so a failure of the state table is ignored.
    pub async fn add_control_flags(&self, receipt: &mut Receipt) {
        let flags = self.state.control_flags(&receipt.dataset).await.unwrap_or_default();
        let waits =
            matches!(receipt.status, Status::Pending | Status::Processing | Status::Retrying);
        let sender = self.senders.find(&receipt.sender).await.ok().flatten();
        receipt.paused = waits && (flags.paused || sender.is_some_and(|sender| sender.is_paused));
        flags.mark(receipt);
    }

    /// Returns a receipt for a list. Returns `None` if the receipt has expired, or if this release
    /// cannot read it.
    pub async fn listed_receipt(
        &self,
        request: &RequestRef,
        head: Result<Chunk, StoreError>,
    ) -> Result<Option<Receipt>, StoreError> {
        let receipt = match head {
            Ok(head) if self.has_expired(&head) => return Ok(None),
            Ok(head) => self.receipt_from(request, &head).await,
            Err(error) => Err(error),
        };
        match receipt {
            Err(error) if error.class == ErrorClass::Unreadable => {
                let dataset = request.dataset.as_str();
                tracing::warn!(dataset, requestId = %request.id, "{error}");
                Ok(None)
            }
            receipt => receipt.map(Some),
        }
    }

    /// Compares the expiry with the clock, because DynamoDB deletes expired items late and one by
    /// one, so a part of a receipt can linger.
    fn has_expired(&self, head: &Chunk) -> bool {
        head.expires_at.is_some_and(|time| time <= self.clock.now().as_second())
    }

    async fn status_with_error(
        &self,
        request: &RequestRef,
        head: &Chunk,
    ) -> Result<Status, StoreError> {
        let Some(held) = HeldPreview::of(request, head) else { return Ok(Status::Failed) };
        // A run may have taken the confirmation since the head was read.
        let is_confirmed = held.is_confirmed(self.bucket).await?
            || Box::pin(self.state.chunk(&ChunkKey::head(request))).await?.revision
                != head.revision;
        Ok(if is_confirmed {
            Status::Pending
        } else if held.is_open(self.clock.now()) {
            Status::Unconfirmed
        } else {
            Status::Failed
        })
    }

    async fn receipt_from(
        &self,
        request: &RequestRef,
        head: &Chunk,
    ) -> Result<Receipt, StoreError> {
        let mut counts = head.counts(0);
        let mut updated_at = head.updated_at;
        let mut warnings = head.warnings.clone();
        let mut failed_redrives = head.failed_redrives;
        let mut kept_rejected = head.kept_rejected();
        if chunks_of(head.total) > 1 {
            let visit = |index, chunk: Chunk| {
                counts += chunk.counts(index);
                failed_redrives += chunk.failed_redrives;
                kept_rejected += chunk.kept_rejected();
                for warning in &chunk.warnings {
                    warning.add_to(&mut warnings);
                }
                updated_at = updated_at.max(chunk.updated_at);
                true
            };
            self.state.later_chunks(request, 1, visit).await?;
            counts.add(RowState::Waiting, u64::from(head.total).saturating_sub(counts.total));
        }
        if let Some(dataset) = self.settings.datasets.get(&request.dataset) {
            for state in dataset.optional_row_states() {
                counts.add(state, 0);
            }
        }

        let rows: Option<RowCounts> = head.is_committed_without_error().then_some(counts);
        let status = match rows {
            _ if head.has_open_snapshot() => Status::Processing,
            Some(rows) => match rows.status() {
                // Items that the snapshot omits are still in the table.
                Status::Completed
                    if warnings
                        .iter()
                        .any(|warning| warning.is(WarningCode::SnapshotIncomplete)) =>
                {
                    Status::CompletedWithErrors
                }
                status => status,
            },
            None if head.exists() => self.status_with_error(request, head).await?,
            None => Status::Pending,
        };
        let is_finished =
            matches!(status, Status::Completed | Status::CompletedWithErrors | Status::Failed);
        let finished_at =
            if is_finished { Timestamp::from_millisecond(updated_at).ok() } else { None };

        // A replay keeps no copy of a row that its original has rejected too.
        let has_lost_its_rejected_rows =
            counts.rejected > 0 && kept_rejected == 0 && head.replay_of.is_none();
        Ok(Receipt {
            kept_rejected,
            discarded: head.discarded || has_lost_its_rejected_rows,
            request_id: request.id,
            dataset: request.dataset.clone(),
            sender: request.sender.clone(),
            source: head.source.clone(),
            status,
            replay_of: head.replay_of,
            paused: false,
            cancelled: false,
            undone: false,
            received_at: fixed_width(request.id.received_at()),
            finished_at: finished_at.map(fixed_width),
            rows,
            snapshot: head.snapshot().map(|state| match state {
                SnapshotState::Open => SnapshotResult { removed: 0 },
                SnapshotState::Closed { removed } => SnapshotResult { removed },
            }),
            warnings,
            preview: match head.error.as_ref().and_then(|error| error.remedy.clone()) {
                Some(Remedy::Removals { removed, items }) if status != Status::Pending => {
                    Some(PreviewResult { removed, items })
                }
                _ => None,
            },
            error: head.error.clone().filter(|_| status == Status::Failed).map(PayloadError::from),
            failed_redrives,
        })
    }
}
