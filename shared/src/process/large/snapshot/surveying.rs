//! Steps 2 and 3: indexes the payload, and reads the scope against it.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    deployment::DatasetRun,
    mapping::Mapper,
    process::{
        finish,
        large::pass::{Next, Pass, Stop},
        rows::Payload,
    },
    snapshot::{Claim, Index, Indexing, Shelf, Survey},
    store::Class,
};

/// The reading that a kill can lose.
const SAVE_EVERY: Duration = Duration::from_secs(20);

/// Starts a pass over the payload.
pub type Reread<'a, 'f> = &'f (dyn Fn() -> Result<Pass<'a>, Stop> + Sync);

pub struct Surveying<'a, 's> {
    run: &'a DatasetRun<'a>,
    payload: &'s Payload,
    claim: &'s Claim,
    reread: Reread<'a, 's>,
    /// It is built when it is first needed, and is never stored.
    index: Option<Index>,
}

impl<'a, 's> Surveying<'a, 's> {
    pub fn new(
        run: &'a DatasetRun<'a>,
        payload: &'s Payload,
        claim: &'s Claim,
        reread: Reread<'a, 's>,
    ) -> Self {
        Self { run, payload, claim, reread, index: None }
    }

    /// Reads the rest of the scope. If it stops, the shelf has what it read.
    pub async fn complete(
        &mut self,
        survey: &mut Survey,
        shelf: &mut Shelf<'_>,
    ) -> Result<(), Stop> {
        if survey.is_complete {
            return Ok(());
        }
        let (run, began) = (self.run, Instant::now());
        // A stop loses the index, so the place is kept until the reading has paid for that.
        let mut overtime = Some(run.control.ask_for_overtime());
        let index = match self.index.take() {
            Some(index) => index,
            None => self.build_index().await?,
        };
        let (index, table) = (&*self.index.insert(index), run.deployment.stores.table(run.dataset));
        let (paid_off_at, mut saved_at) = (Instant::now() + began.elapsed() * 2, Instant::now());
        while !survey.is_complete {
            let read = table.read_scope(
                self.claim.partition.as_ref(),
                survey.after.as_ref(),
                &index.fingerprints,
            );
            let stop = match run.control.until_over(read).await {
                Some(Ok(page)) => {
                    survey.take_in(page, index, &self.claim.rank);
                    shelf.spill(survey).await?;
                    None
                }
                Some(Err(error)) if error.class == Class::Configuration => {
                    run.writer.cannot_use_table(&error);
                    Some(Stop::Later)
                }
                Some(Err(error)) => Some(error.into()),
                None => Some(Stop::Leave),
            };
            if survey.after.is_some() && (stop.is_some() || saved_at.elapsed() >= SAVE_EVERY) {
                shelf.save(survey).await?;
                saved_at = Instant::now();
            }
            overtime.take_if(|_| Instant::now() >= paid_off_at);
            stop.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn build_index(&self) -> Result<Index, Stop> {
        let mut pass = (self.reread)()?;
        let mut indexing = Indexing::of(self.payload.total, self.payload.has_open_end);
        for row in 0..self.payload.total {
            let Next::Record(record) = pass.next(true).await? else {
                return Err(finish::reads_differently("it has fewer rows now").into());
            };
            let mapper = Mapper::new(&self.run.dataset.schema, &self.payload.context);
            indexing.add(mapper, row, &record);
        }
        Ok(indexing.finish())
    }
}
