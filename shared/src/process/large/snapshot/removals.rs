//! Steps 8 and 9: removes the items that a snapshot lacks, and closes it.

use tokio::time::Instant;

use crate::{
    deployment::DatasetRun,
    mapping::{Item, tag::Tag},
    model::{codes::Code, warnings::Warning},
    process::{
        large::{Turn, TurnEnd, pass::Stop},
        rows::Payload,
    },
    run::Work,
    snapshot::{Shelf, Survey},
    store::{StoreError, bucket::keys::ChunkKey},
    write::Outcome,
};

/// Between two saves of the survey.
const KEYS_AT_ONCE: usize = 2000;

pub struct Removals<'a> {
    run: &'a DatasetRun<'a>,
    rank: Tag,
    survey: Survey,
    shelf: Shelf<'a>,
    /// This goes on the receipt when the snapshot is closed.
    warning: Option<Warning>,
}

impl<'a> Removals<'a> {
    /// The survey must be exact.
    pub fn new(
        run: &'a DatasetRun<'a>,
        rank: Tag,
        survey: Survey,
        shelf: Shelf<'a>,
        warning: Option<Warning>,
    ) -> Self {
        Self { run, rank, survey, shelf, warning }
    }

    /// Spares the next turn the reading.
    pub async fn save(&mut self) {
        self.run.attempt(self.shelf.save(&mut self.survey)).await;
    }

    /// For a snapshot none of whose rows is waiting. Nothing if it is closed now.
    pub async fn carry_out(
        mut self,
        payload: &Payload,
        turn: Turn<'_>,
        began: Instant,
    ) -> Result<Option<TurnEnd>, Stop> {
        let (run, mut end) = (self.run, None);
        // A new survey would not find what is gone already, so the count rests on this one.
        while self.survey.has_absent() {
            self.shelf.save(&mut self.survey).await?;
            if end.is_some() {
                return Ok(end);
            }
            if !self.shelf.refill(&mut self.survey, KEYS_AT_ONCE).await? {
                return Err(Stop::Later);
            }
            if self.remove_some(payload).await? == Work::Remains {
                end = Some(TurnEnd::Left(Work::Remains));
            } else if began.elapsed() >= turn.length && (turn.others_wait)() {
                end = Some(TurnEnd::Yielded);
            }
        }
        let head = run.state.chunk(&ChunkKey::head(&payload.context.request)).await?;
        super::close(run, payload, head, self.survey.removed, self.warning, true).await?;
        self.shelf.clear().await?;
        Ok(None)
    }

    /// A key whose removal fails stays in the survey, and keeps the snapshot open.
    async fn remove_some(&mut self, payload: &Payload) -> Result<Work, StoreError> {
        let (run, absent) = (self.run, &mut self.survey.absent);
        let keys = absent.split_off(absent.len().saturating_sub(KEYS_AT_ONCE));
        let items = keys
            .iter()
            .map(|key| Some(Item::removal(run.dataset.schema.keys_from(key)?, self.rank.clone())));
        let items = items
            .collect::<Option<_>>()
            .ok_or_else(|| StoreError::unreadable("Reading a survey", "it holds a wrong key"))?;
        let (mut left, mut removed, mut failure) = (Vec::new(), 0, None);
        for (key, outcome) in keys.into_iter().zip(run.writer.remove(items).await) {
            removed += u64::from(outcome == Outcome::Deleted);
            left.extend((!outcome.is_settled()).then_some(key));
            if let Outcome::Retrying(error) | Outcome::Rejected(error) = outcome {
                failure = Some(error.code.as_str());
            }
        }
        if let Some(code) = failure {
            let problem = format_args!(
                "{} absent items could not be removed ({code}), and are tried again in each run",
                left.len()
            );
            run.reporter.problem(Some(payload.context.request.id), problem);
        }
        self.survey.removed += removed;
        run.reporter.update(|report| report.removed += removed);
        let work = Work::done_if(left.is_empty());
        // In front, so that they hold up no others in the next run.
        absent.splice(..0, left);
        Ok(work)
    }
}
