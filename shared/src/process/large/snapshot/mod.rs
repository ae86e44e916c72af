//! A snapshot's own steps. Before its rows: the survey, the guard and the floor. After them: the
//! removals. `docs/mirroring-protocol.md` numbers the steps, and says why each is safe.

mod removals;
mod surveying;

pub use removals::Removals;
use surveying::{Reread, Surveying};
use tokio::time::sleep;

use super::{begin, pass::Stop};
use crate::{
    deployment::DatasetRun,
    ledger::Edit,
    mapping::inspection::snapshot_ignored,
    model::{
        codes::{Refusal, RowCode},
        warnings::{Warning, WarningCode},
    },
    payload::Manifest,
    process::{
        finish::{self, Finished},
        rows::Payload,
    },
    snapshot::{self, Claim, Floor, Guard, Shelf, Survey},
    store::{
        StoreError, backoff,
        bucket::keys::ChunkKey,
        state::{
            chunk::Chunk,
            scopes::{Losses, ScopeState},
        },
    },
};

pub enum Admission<'a> {
    /// It has had no effect, and is under `rejected/`.
    Held(Finished),
    /// The floor is its own, and the payload knows its unchanged rows.
    Open(Box<Removals<'a>>),
    /// It removes nothing more, and its rows are written as ordinary ones.
    Closed,
}

enum Verdict {
    Apply(Claim, Box<Survey>),
    Hold(Refusal),
    /// With no warning, a higher snapshot speaks for the scope, or another run has ended this one.
    Close(Option<Warning>),
}

/// One attempt at steps 1 to 6.
struct Admitting<'a, 'p> {
    run: &'a DatasetRun<'a>,
    payload: &'p Payload,
    /// The guard has passed it only because a check was lifted for this request.
    lifted: Option<Warning>,
    head: &'p mut Chunk,
    shelf: Shelf<'a>,
    /// By earlier runs.
    removed: u64,
}

/// For a snapshot that is unread or open. `head` is kept as it was last seen.
pub async fn admit<'a>(
    run: &'a DatasetRun<'a>,
    payload: &mut Payload,
    manifest: &Manifest,
    head: &mut Chunk,
    reread: Reread<'a, '_>,
) -> Result<Admission<'a>, Stop> {
    let shelf = Shelf::new(run.bucket, run.clock, &payload.pending.key, &run.deployment.settings);
    let mut admitting = Admitting { run, payload, lifted: None, head, shelf, removed: 0 };
    let verdict = admitting.judge(manifest, reread).await?;
    let Admitting { mut shelf, removed, lifted, .. } = admitting;
    let warning = match verdict {
        Verdict::Apply(claim, survey) => {
            payload.unchanged.clone_from(&survey.unchanged);
            let removals = Removals::new(run, claim.rank, *survey, shelf, lifted);
            return Ok(Admission::Open(Box::new(removals)));
        }
        Verdict::Hold(refusal) if !head.is_read() => {
            let finished = finish::reject_payload(
                run,
                &payload.pending,
                head.clone(),
                &refusal,
                &payload.origin,
            )
            .await?;
            shelf.clear().await?;
            return Ok(Admission::Held(finished));
        }
        Verdict::Hold(_) => {
            // No row is rejected for this, so nothing else would raise the alarm.
            run.reporter.update(|report| report.alarming_rows += 1);
            Some(WarningCode::SnapshotIncomplete.because(
                "the scope grew after the snapshot had passed the guard, and it would remove too much \
                 now, so it removes no more; send it again, or replay it"
                    .into(),
            ))
        }
        Verdict::Close(warning) => warning,
    };
    begin(run, payload, head, true).await?;
    if !payload.pending.is_obsolete(head) {
        *head = close(run, payload, head.clone(), removed, warning, payload.total == 0).await?;
    }
    shelf.clear().await?;
    Ok(Admission::Closed)
}

impl<'a> Admitting<'a, '_> {
    async fn judge(
        &mut self,
        manifest: &Manifest,
        reread: Reread<'a, '_>,
    ) -> Result<Verdict, Stop> {
        let (run, payload) = (self.run, self.payload);
        let (mut survey, removed) = self.shelf.load().await?;
        self.removed = removed;
        let claim = match self.claim(manifest) {
            Ok(claim) => claim,
            Err(warning) => {
                let admitted = run.dataset.schema.allowing(&manifest.allowed).admit(&warning);
                return Ok(match admitted {
                    Err(refusal) if !self.head.is_read() => Verdict::Hold(refusal),
                    _ => Verdict::Close(Some(warning)),
                });
            }
        };
        if let Err(refusal) = snapshot::check_rows(payload.total) {
            return Ok(Verdict::Hold(refusal));
        }
        let mut surveying = Surveying::new(run, payload, &claim, reread);
        while !run.control.is_over() {
            let scope = self.scope_without_stragglers(&claim).await?;
            let floor = claim.against(scope.floor.as_ref());
            if floor == Floor::Higher {
                return Ok(Verdict::Close(None));
            }
            let usable =
                survey.take().filter(|survey| floor != Floor::Ours || survey.is_exact(&scope));
            let mut current =
                usable.unwrap_or_else(|| Survey::begin(&scope, floor, run.clock.millis(), removed));
            surveying.complete(&mut current, &mut self.shelf).await?;
            let now = run.clock.now();
            // Once the floor is ours, the losses hold this snapshot's own.
            let recent_losses = if floor == Floor::Ours { 0 } else { scope.losses.total(now) };
            let guard =
                Guard { dataset: run.dataset, manifest, total: payload.total, recent_losses };
            match guard.check(&current.tally, current.evidence.as_ref()) {
                Ok(lifted) => self.lifted = lifted,
                Err(refusal) => return Ok(Verdict::Hold(refusal)),
            }
            if let Some(warning) =
                current.evidence.as_ref().and_then(|rows| rows.unreadable_key.clone())
            {
                return Ok(Verdict::Close(Some(warning)));
            }
            begin(run, payload, self.head, true).await?;
            if payload.pending.is_obsolete(self.head) || !self.head.has_open_snapshot() {
                return Ok(Verdict::Close(None));
            }
            if floor == Floor::Ours {
                drop(surveying);
                return Ok(Verdict::Apply(claim, Box::new(current)));
            }
            // What an operator has let through is the scope's new peak.
            let losses = match (&current.evidence, manifest.waivers.max_deleted) {
                (Some(rows), false) => {
                    scope.losses.after(current.tally.doomed, current.tally.added(rows), now)
                }
                _ => Losses::default(),
            };
            run.state
                .move_floor(
                    &run.dataset.name,
                    claim.scope(),
                    scope.floor.as_ref(),
                    &claim.rank,
                    &losses,
                )
                .await?;
            survey = Some(current);
        }
        if let Some(survey) = &mut survey {
            self.shelf.save(survey).await?;
        }
        Err(Stop::Leave)
    }

    fn claim(&self, manifest: &Manifest) -> Result<Claim, Warning> {
        match &self.payload.barred {
            Some(error) if error.code == RowCode::Cancelled => {
                return Err(WarningCode::SnapshotIncomplete
                    .because("it was cancelled, and removes no more".into()));
            }
            Some(_) => return Err(snapshot::incomplete("it is older than deletes are remembered")),
            None => {}
        }
        let scope = manifest.snapshot().ok_or_else(snapshot_ignored)?;
        Claim::of(self.run.dataset, scope, &self.payload.context)
    }

    /// If the floor is ours, waits a little for the writers that have missed it.
    async fn scope_without_stragglers(&self, claim: &Claim) -> Result<ScopeState, Stop> {
        let run = self.run;
        for wait in backoff::lost_race() {
            let scope = run.state.scope(&run.dataset.name, claim.scope()).await?;
            let are_gone =
                scope.stragglers.iter().all(|ticket| ticket.has_lapsed(run.clock.millis()));
            if are_gone || claim.against(scope.floor.as_ref()) != Floor::Ours {
                return Ok(scope);
            }
            sleep(wait).await;
        }
        let id = self.payload.context.request.id;
        tracing::info!(dataset = run.dataset.name.as_str(), requestId = %id, "the snapshot waits up to five minutes for earlier writes that may still land");
        Err(Stop::Later)
    }
}

/// Step 9. Gives the first chunk as it is now.
async fn close(
    run: &DatasetRun<'_>,
    payload: &Payload,
    head: Chunk,
    removed: u64,
    warning: Option<Warning>,
    is_last_step: bool,
) -> Result<Chunk, StoreError> {
    let warning =
        warning.as_ref().filter(|warning| run.dataset.schema.allowing(&[]).shows(warning));
    let key = ChunkKey::head(&payload.context.request);
    let committed = run.ledger.commit(&key, head, Edit::CloseSnapshot { removed, warning }).await?;
    if committed.is_ours && is_last_step {
        run.reporter.finished(key.request.id);
    }
    Ok(committed.chunk)
}
