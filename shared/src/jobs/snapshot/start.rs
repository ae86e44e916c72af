//! Steps 1 to 6 of a snapshot, which come before its rows are written: the scope scan, the removal
//! guard and the watermark.

use forebay_format::{
    map::inspection::snapshot_ignored,
    model::{
        codes::{Refusal, RowCode},
        warnings::{Warning, WarningCode},
    },
    read::Manifest,
};
use tokio::time::sleep;

use super::{
    checkpoints::CheckpointStore,
    guard::{RemovalGuard, check_rows},
    job::SnapshotJob,
    removals::Removals,
    scan::ScopeScan,
    scanner::{Reread, ScopeScanner},
    target::{SnapshotTarget, WatermarkOrder, incomplete},
};
use crate::{
    payloads::{Finished, Interruption, Payload, finish},
    store::{
        backoff,
        state::{
            chunk::Chunk,
            scopes::{Losses, ScopeState},
        },
    },
};

pub enum SnapshotStart<'a> {
    /// It has had no effect, and is under `rejected/`.
    Held(Finished),
    /// The floor is its own, and the payload knows its unchanged rows.
    Open(Box<Removals<'a>>),
    /// It removes nothing more, and its rows are written as ordinary ones.
    Closed,
}

enum Verdict {
    Apply(SnapshotTarget, Box<ScopeScan>),
    Hold(Refusal),
    /// With no warning, a higher snapshot speaks for the scope, or another run has ended this one.
    Close(Option<Warning>),
}

/// One attempt at steps 1 to 6.
struct Admitting<'a, 'p> {
    job: SnapshotJob<'a>,
    payload: &'p Payload,
    /// The guard has passed it only because a check was lifted for this request.
    lifted: Option<Warning>,
    head: &'p mut Chunk,
    checkpoints: CheckpointStore<'a>,
    /// By earlier runs.
    removed: u64,
}

/// For a snapshot that is unread or open. `head` is kept as it was last seen.
pub async fn start<'a>(
    job: SnapshotJob<'a>,
    payload: &mut Payload,
    manifest: &Manifest,
    head: &mut Chunk,
    reread: Reread<'a, '_>,
) -> Result<SnapshotStart<'a>, Interruption> {
    let checkpoints =
        CheckpointStore::new(job.task.bucket, job.task.clock, &payload.pending.key, job.settings);
    let mut admitting = Admitting { job, payload, lifted: None, head, checkpoints, removed: 0 };
    let verdict = admitting.decide(manifest, reread).await?;
    let Admitting { mut checkpoints, removed, lifted, .. } = admitting;
    let warning = match verdict {
        Verdict::Apply(target, scan) => {
            payload.unchanged.clone_from(&scan.unchanged);
            let removals = Removals::new(job, target.rank, *scan, checkpoints, lifted);
            return Ok(SnapshotStart::Open(Box::new(removals)));
        }
        Verdict::Hold(refusal) if !head.is_read() => {
            let finished = finish::reject_payload(
                job.task,
                job.ledger,
                &payload.pending,
                head.clone(),
                &refusal,
                &payload.origin,
            )
            .await?;
            checkpoints.clear().await?;
            return Ok(SnapshotStart::Held(finished));
        }
        Verdict::Hold(_) => {
            // No row is rejected for this, so nothing else would raise the alarm.
            job.task.reporter.update(|report| report.alarming_rows += 1);
            Some(WarningCode::SnapshotIncomplete.because(
                "the scope grew after the snapshot had passed the guard, and it would remove too much \
                 now, so it removes no more; send it again, or replay it"
                    .into(),
            ))
        }
        Verdict::Close(warning) => warning,
    };
    payload.begin(&job.task.reporter, job.ledger, head, true).await?;
    if !payload.pending.is_obsolete(head) {
        *head = job.close(payload, head.clone(), removed, warning, payload.total == 0).await?;
    }
    checkpoints.clear().await?;
    Ok(SnapshotStart::Closed)
}

impl<'a> Admitting<'a, '_> {
    async fn decide(
        &mut self,
        manifest: &Manifest,
        reread: Reread<'a, '_>,
    ) -> Result<Verdict, Interruption> {
        let (job, payload) = (self.job, self.payload);
        let (mut scan, removed) = self.checkpoints.load().await?;
        self.removed = removed;
        let target = match self.target(manifest) {
            Ok(target) => target,
            Err(warning) => {
                let admitted = job.task.dataset.schema.allowing(&manifest.allowed).admit(&warning);
                return Ok(match admitted {
                    Err(refusal) if !self.head.is_read() => Verdict::Hold(refusal),
                    _ => Verdict::Close(Some(warning)),
                });
            }
        };
        if let Err(refusal) = check_rows(payload.total) {
            return Ok(Verdict::Hold(refusal));
        }
        let mut scanner = ScopeScanner::new(job, payload, &target, reread);
        while !job.task.control.is_over() {
            let scope = self.scope_after_earlier_writers(&target).await?;
            let watermark = target.against(scope.watermark.as_ref());
            if watermark == WatermarkOrder::Higher {
                return Ok(Verdict::Close(None));
            }
            let usable = scan
                .take()
                .filter(|scan| watermark != WatermarkOrder::Ours || scan.is_exact(&scope));
            let mut current = usable.unwrap_or_else(|| {
                ScopeScan::begin(&scope, watermark, job.task.clock.millis(), removed)
            });
            scanner.complete(&mut current, &mut self.checkpoints).await?;
            let now = job.task.clock.now();
            // Once the floor is ours, the losses hold this snapshot's own.
            let recent_losses =
                if watermark == WatermarkOrder::Ours { 0 } else { scope.losses.total(now) };
            let guard = RemovalGuard {
                dataset: job.task.dataset,
                manifest,
                total: payload.total,
                recent_losses,
            };
            match guard.check(&current.counts, current.evidence.as_ref()) {
                Ok(lifted) => self.lifted = lifted,
                Err(refusal) => return Ok(Verdict::Hold(refusal)),
            }
            if let Some(warning) =
                current.evidence.as_ref().and_then(|rows| rows.unreadable_key.clone())
            {
                return Ok(Verdict::Close(Some(warning)));
            }
            payload.begin(&job.task.reporter, job.ledger, self.head, true).await?;
            if payload.pending.is_obsolete(self.head) || !self.head.has_open_snapshot() {
                return Ok(Verdict::Close(None));
            }
            if watermark == WatermarkOrder::Ours {
                drop(scanner);
                return Ok(Verdict::Apply(target, Box::new(current)));
            }
            // What an operator has let through is the scope's new peak.
            let losses = match (&current.evidence, manifest.overrides.max_deleted) {
                (Some(rows), false) => {
                    scope.losses.after(current.counts.to_remove, current.counts.added(rows), now)
                }
                _ => Losses::default(),
            };
            job.task
                .state
                .move_watermark(
                    &job.task.dataset.name,
                    target.scope(),
                    scope.watermark.as_ref(),
                    &target.rank,
                    &losses,
                )
                .await?;
            scan = Some(current);
        }
        if let Some(scan) = &mut scan {
            self.checkpoints.save(scan).await?;
        }
        Err(Interruption::Abandoned)
    }

    fn target(&self, manifest: &Manifest) -> Result<SnapshotTarget, Warning> {
        match &self.payload.blocked {
            Some(error) if error.code == RowCode::Cancelled => {
                return Err(WarningCode::SnapshotIncomplete
                    .because("it was cancelled, and removes no more".into()));
            }
            Some(_) => return Err(incomplete("it is older than deletes are remembered")),
            None => {}
        }
        let scope = manifest.snapshot().ok_or_else(snapshot_ignored)?;
        SnapshotTarget::of(self.job.task.dataset, scope, &self.payload.context)
    }

    /// If the floor is ours, waits a little for the writers that have missed it.
    async fn scope_after_earlier_writers(
        &self,
        target: &SnapshotTarget,
    ) -> Result<ScopeState, Interruption> {
        let job = self.job;
        for wait in backoff::lost_race() {
            let scope = job.task.state.scope(&job.task.dataset.name, target.scope()).await?;
            let are_gone = scope
                .earlier_writers
                .iter()
                .all(|registration| registration.has_expired(job.task.clock.millis()));
            if are_gone || target.against(scope.watermark.as_ref()) != WatermarkOrder::Ours {
                return Ok(scope);
            }
            sleep(wait).await;
        }
        let id = self.payload.context.request.id;
        tracing::info!(dataset = job.task.dataset.name.as_str(), requestId = %id, "the snapshot waits up to five minutes for earlier writes that may still land");
        Err(Interruption::Postponed)
    }
}
