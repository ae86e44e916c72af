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
    model::{
        codes::{Refusal, RowCode},
        warnings::{Warning, WarningCode},
    },
    payload::Manifest,
    process::{
        finish::{self, Finished},
        rows::Payload,
    },
    snapshot::{self, Claim, Floor, Shelf, Survey},
    store::{
        StoreError, backoff,
        bucket::keys::ChunkKey,
        state::{chunk::Chunk, scopes::ScopeState},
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

enum Verdict<'a> {
    Apply(Claim<'a>, Survey),
    Hold(Refusal),
    /// With no warning, a higher snapshot speaks for the scope, or another run has ended this one.
    Close(Option<Warning>),
}

/// One attempt at steps 1 to 6.
struct Admitting<'a, 'p> {
    run: &'a DatasetRun<'a>,
    payload: &'p Payload,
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
    let mut admitting = Admitting { run, payload, head, shelf, removed: 0 };
    let verdict = admitting.judge(manifest, reread).await?;
    let Admitting { mut shelf, removed, .. } = admitting;
    let warning = match verdict {
        Verdict::Apply(claim, survey) => {
            payload.unchanged.clone_from(&survey.unchanged);
            return Ok(Admission::Open(Box::new(Removals::new(run, claim.rank, survey, shelf))));
        }
        Verdict::Hold(refusal) if !head.is_read() => {
            let finished = finish::reject_payload(run, &payload.pending, head.clone(), &refusal, &payload.origin).await?;
            shelf.clear().await?;
            return Ok(Admission::Held(finished));
        }
        Verdict::Hold(_) => Some(WarningCode::SnapshotIncomplete.because(
            "the scope grew after the snapshot had passed the guard, and it would remove too much now, so it \
             removes no more; send it again, or replay it"
                .into(),
        )),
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
    ) -> Result<Verdict<'a>, Stop> {
        let (run, payload) = (self.run, self.payload);
        let (mut survey, removed) = self.shelf.load().await?;
        self.removed = removed;
        let claim = match self.claim(manifest) {
            Ok(claim) => claim,
            Err(warning) => return Ok(Verdict::Close(Some(warning))),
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
            if let Err(warning) = surveying.complete(&mut current, &mut self.shelf).await? {
                return Ok(Verdict::Close(Some(warning)));
            }
            let guard = current.tally.check(payload.total, claim.rules.max_deleted_percent);
            if let Some(refusal) = guard.err().filter(|_| !manifest.waivers.max_deleted) {
                return Ok(Verdict::Hold(refusal));
            }
            begin(run, payload, self.head, true).await?;
            if payload.pending.is_obsolete(self.head) || !self.head.has_open_snapshot() {
                return Ok(Verdict::Close(None));
            }
            if floor == Floor::Ours {
                drop(surveying);
                return Ok(Verdict::Apply(claim, current));
            }
            run.state
                .move_floor(&run.dataset.name, claim.scope(), scope.floor.as_ref(), &claim.rank)
                .await?;
            survey = Some(current);
        }
        if let Some(survey) = &mut survey {
            self.shelf.save(survey).await?;
        }
        Err(Stop::Leave)
    }

    fn claim(&self, manifest: &Manifest) -> Result<Claim<'a>, Warning> {
        match &self.payload.barred {
            Some(error) if error.code == RowCode::Cancelled => {
                return Err(WarningCode::SnapshotIncomplete
                    .because("it was cancelled, and removes no more".into()));
            }
            Some(_) => return Err(snapshot::incomplete("it is older than deletes are remembered")),
            None => {}
        }
        let scope = manifest.snapshot().ok_or_else(snapshot::ignored)?;
        Claim::of(self.run.dataset, scope, &self.payload.context)
    }

    /// If the floor is ours, waits a little for the writers that have missed it.
    async fn scope_without_stragglers(&self, claim: &Claim<'_>) -> Result<ScopeState, Stop> {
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
    let warning = warning.as_ref().filter(|warning| run.dataset.schema.shows(warning));
    let key = ChunkKey::head(&payload.context.request);
    let committed = run.ledger.commit(&key, head, Edit::CloseSnapshot { removed, warning }).await?;
    if committed.is_ours && is_last_step {
        run.reporter.finished(key.request.id);
    }
    Ok(committed.chunk)
}
