//! Steps 1 to 6 of a snapshot, which come before its rows are written: the scope scan, the removal
//! guard and the watermark.

use forebay_format::{
    map::{inspection::snapshot_ignored, tag::Tag},
    model::{
        codes::RowCode,
        errors::Refusal,
        warnings::{Warning, WarningCode},
    },
    read::Manifest,
};
use tokio::time::sleep;

use super::{
    checkpoints::CheckpointStore,
    counts::ScopeCounts,
    guard::{RemovalGuard, check_confirmation, check_row_limit},
    job::SnapshotJob,
    removals::Removals,
    scan::ScopeScan,
    scanner::{Rows, ScopeScanner},
    target::{SnapshotTarget, WatermarkOrder, incomplete},
};
use crate::{
    payloads::{Finished, HeadKind, Interruption, Payload, finish},
    store::{
        backoff,
        state::{
            chunk::Chunk,
            scopes::{ScopeState, Shrinkage},
        },
    },
};

/// The state of a snapshot after steps 1 to 6.
pub enum SnapshotStart<'a> {
    /// The snapshot has had no effect, and has been copied to `rejected/`.
    Held(Finished),
    /// The snapshot has raised the watermark, and the payload knows which of its rows are
    /// unchanged.
    Open(Box<Removals<'a>>),
    /// The snapshot removes nothing more, and its rows are written as ordinary rows.
    Closed,
}

enum StartDecision {
    Apply(SnapshotTarget, Box<ScopeScan>),
    Hold(Refusal),
    /// The snapshot is closed without further removals. The warning is `None` if a newer snapshot
    /// covers the scope, or if another run has closed this one.
    Close(Option<Warning>),
}

/// One attempt at steps 1 to 6.
struct StartAttempt<'a, 'p> {
    job: SnapshotJob<'a>,
    payload: &'p Payload,
    /// This is set if the snapshot has passed the guard only because an operator allowed a failed
    /// check for this request.
    override_warning: Option<Warning>,
    head: &'p mut Chunk,
    checkpoints: CheckpointStore<'a>,
    /// The number of items that earlier runs have removed for this snapshot.
    removed: u64,
    /// The counts of the last scan of the scope.
    counts: ScopeCounts,
}

/// Performs steps 1 to 6 for a snapshot that is open, or whose first chunk is not yet committed.
/// `head` is updated to that chunk as it was last read or committed.
pub async fn start<'a>(
    job: SnapshotJob<'a>,
    payload: &mut Payload,
    manifest: &Manifest,
    head: &mut Chunk,
    rows: Rows<'a, '_>,
) -> Result<SnapshotStart<'a>, Interruption> {
    let SnapshotJob { task, ledger, .. } = job;
    let checkpoints =
        CheckpointStore::new(task.bucket, task.clock, &payload.pending.key, job.settings);
    let mut attempt = StartAttempt {
        job,
        payload,
        override_warning: None,
        head,
        checkpoints,
        removed: 0,
        counts: ScopeCounts::default(),
    };
    let mut decision = attempt.decide(manifest, rows).await?;
    // Not even the rows of a preview that removes no absent item are written before it is confirmed.
    if matches!(decision, StartDecision::Close(_))
        && !attempt.head.is_committed_without_error()
        && let Err(refusal) =
            check_confirmation(manifest, attempt.counts.deleted, attempt.counts.items)
    {
        decision = StartDecision::Hold(refusal);
    }
    let StartAttempt { mut checkpoints, removed, override_warning, .. } = attempt;

    let warning = match decision {
        StartDecision::Apply(target, scan) => {
            payload.unchanged.clone_from(&scan.unchanged);
            let removals = Removals::new(job, target.rank, *scan, checkpoints, override_warning);
            return Ok(SnapshotStart::Open(Box::new(removals)));
        }
        StartDecision::Hold(refusal) if !head.is_committed_without_error() => {
            let finished = finish::reject_payload(
                task,
                ledger,
                &payload.pending,
                head.clone(),
                &refusal,
                &payload.origin,
            )
            .await?;
            checkpoints.clear().await?;
            return Ok(SnapshotStart::Held(finished));
        }
        StartDecision::Hold(_) => {
            // No row is rejected for this, so nothing else would raise the alarm.
            task.reporter.update(|report| report.alarming_rows += 1);
            Some(WarningCode::SnapshotIncomplete.because(
                "the scope grew after the snapshot had passed the guard, and it would remove too \
                 much now, so it removes no more; send it again, or replay it"
                    .into(),
            ))
        }
        StartDecision::Close(warning) => warning,
    };

    payload.commit_head(&task.reporter, ledger, head, HeadKind::Snapshot).await?;
    if !payload.pending.is_rejected_or_replaced(head) {
        *head = job.close(payload, head.clone(), removed, warning, payload.total == 0).await?;
    }
    checkpoints.clear().await?;
    Ok(SnapshotStart::Closed)
}

impl<'a> StartAttempt<'a, '_> {
    async fn decide(
        &mut self,
        manifest: &Manifest,
        rows: Rows<'a, '_>,
    ) -> Result<StartDecision, Interruption> {
        let SnapshotJob { task, ledger, .. } = self.job;
        let payload = self.payload;
        let (mut scan, removed) = self.checkpoints.load().await?;
        self.removed = removed;
        let target = match self.target(manifest) {
            Ok(target) => target,
            Err(warning) => {
                let check_result = task
                    .dataset
                    .schema
                    .allowed_checks(&manifest.allowed)
                    .refuse_unless_allowed(&warning);
                return Ok(match check_result {
                    Err(refusal) if !self.head.is_committed_without_error() => {
                        StartDecision::Hold(refusal)
                    }
                    _ => StartDecision::Close(Some(warning)),
                });
            }
        };
        if let Err(refusal) = check_row_limit(payload.total) {
            return Ok(StartDecision::Hold(refusal));
        }

        // The loop normally runs twice: once to raise the watermark, and once to check that the
        // scan has missed no writes.
        let mut scanner = ScopeScanner::new(self.job, payload, &target, rows);
        while !task.control.is_writing_over() {
            let scope = self.scope_after_earlier_writers(&target).await?;
            let watermark = target.compare_watermark(scope.watermark.as_ref());
            if watermark == WatermarkOrder::SetByNewerSnapshot {
                return Ok(StartDecision::Close(None));
            }

            if watermark == WatermarkOrder::ToBeMoved
                && self.must_let_the_holder_land(&scope).await?
            {
                return Err(Interruption::Postponed);
            }
            let usable = scan
                .take()
                .filter(|scan| watermark != WatermarkOrder::Ours || scan.missed_no_writes(&scope));
            let mut current = usable.unwrap_or_else(|| {
                ScopeScan::begin(&scope, watermark, task.clock.millis(), removed)
            });
            scanner.scan_to_end(&mut current, &mut self.checkpoints).await?;

            self.counts.clone_from(&current.counts);
            let now = task.clock.now();
            // Once this snapshot has raised the watermark, the stored shrinkage includes its own
            // removals, which must not be counted twice.
            let recent_shrinkage =
                if watermark == WatermarkOrder::Ours { 0 } else { scope.shrinkage.total(now) };
            let guard = RemovalGuard {
                dataset: task.dataset,
                manifest,
                total: payload.total,
                recent_shrinkage,
            };
            match guard.check(&current.counts, current.evidence.as_ref()) {
                Ok(override_warning) => self.override_warning = override_warning,
                Err(refusal) => return Ok(StartDecision::Hold(refusal)),
            }
            if let Some(warning) =
                current.evidence.as_ref().and_then(|rows| rows.unreadable_key.clone())
            {
                return Ok(StartDecision::Close(Some(warning)));
            }

            if let Err(refusal) =
                check_confirmation(manifest, self.counts.to_remove, self.counts.items)
            {
                return Ok(StartDecision::Hold(refusal));
            }

            payload.commit_head(&task.reporter, ledger, self.head, HeadKind::Snapshot).await?;
            if payload.pending.is_rejected_or_replaced(self.head) || !self.head.has_open_snapshot()
            {
                return Ok(StartDecision::Close(None));
            }
            if watermark == WatermarkOrder::Ours {
                drop(scanner);
                return Ok(StartDecision::Apply(target, Box::new(current)));
            }

            // If an operator has allowed the removals, the scope's size after them becomes its new
            // peak.
            let shrinkage = match &current.evidence {
                Some(rows) if !manifest.overrides.allow_deletes => {
                    scope.shrinkage.after(current.counts.to_remove, current.counts.added(rows), now)
                }
                _ => Shrinkage::default(),
            };
            task.state
                .move_watermark(
                    &task.dataset.name,
                    target.scope(),
                    scope.watermark.as_ref(),
                    &target.rank,
                    &shrinkage,
                )
                .await?;
            scan = Some(current);
        }

        if let Some(scan) = &mut scan {
            self.checkpoints.save(scan).await?;
        }
        Err(Interruption::GoneOrOutOfTime)
    }

    /// Returns whether this snapshot must wait for the one that holds the watermark. If each snapshot
    /// took over from one that is still waiting, then with frequent failed writes none would land.
    async fn must_let_the_holder_land(&self, scope: &ScopeState) -> Result<bool, Interruption> {
        let task = self.job.task;
        let Some(holder) = scope.watermark.as_ref().and_then(Tag::parts) else { return Ok(false) };
        if !scope.would_prolong_a_wait(task.clock.millis()) {
            return Ok(false);
        }
        let id = holder.replay.unwrap_or(holder.origin);
        let pending = Box::pin(task.bucket.find_pending(&task.dataset.name, id)).await?;
        Ok(pending.is_some_and(|key| key.request != self.payload.context.request))
    }

    fn target(&self, manifest: &Manifest) -> Result<SnapshotTarget, Warning> {
        match &self.payload.error_for_every_row {
            Some(error) if error.code == RowCode::Cancelled => {
                return Err(WarningCode::SnapshotIncomplete
                    .because("it was cancelled, and removes no more".into()));
            }
            Some(_) => return Err(incomplete("it is older than `remember_deletes`")),
            None => {}
        }
        let scope = manifest.snapshot().ok_or_else(snapshot_ignored)?;
        SnapshotTarget::of(self.job.task.dataset, scope, &self.payload.context)
    }

    /// Reads the scope's state. If this snapshot has raised the watermark, this waits briefly for
    /// the earlier writers, which did not see the watermark, and postpones the snapshot if any
    /// remain.
    async fn scope_after_earlier_writers(
        &self,
        target: &SnapshotTarget,
    ) -> Result<ScopeState, Interruption> {
        let task = self.job.task;
        for wait in backoff::lost_race() {
            let scope = task.state.scope(&task.dataset.name, target.scope()).await?;
            let are_gone = scope
                .earlier_writers
                .iter()
                .all(|registration| registration.has_expired(task.clock.millis()));
            if are_gone
                || target.compare_watermark(scope.watermark.as_ref()) != WatermarkOrder::Ours
            {
                return Ok(scope);
            }
            sleep(wait).await;
        }
        let id = self.payload.context.request.id;
        tracing::info!(
            dataset = task.dataset.name.as_str(),
            requestId = %id,
            "the snapshot waits up to five minutes for earlier writes that may still land"
        );
        Err(Interruption::Postponed)
    }
}
