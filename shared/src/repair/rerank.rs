//! The first step of a replay: takes back the ranks that a wrong `version` made too high.
//!
//! A replayed row replaces its own earlier copy, but a row that should beat that copy may be tried
//! before it. So every selected payload's ranks are corrected before any is queued.

use crate::{
    archive::Archived,
    deployment::DatasetRun,
    mapping::{Item, Mapper, RequestContext},
    model::ids::{RequestId, RequestRef},
    run::Work,
    snapshot::Claim,
    store::{StoreError, state::scopes::ScopeState},
};

pub async fn correct(
    run: &DatasetRun<'_>,
    original: Archived,
    generation: RequestId,
) -> Result<Work, StoreError> {
    let request = RequestRef { id: generation, ..original.request.clone() };
    let Some((mut body, context)) =
        original.open(run.bucket, request, run.dataset.layout()).await?
    else {
        return Ok(Work::Done);
    };
    let context = RequestContext { replay_of: Some(original.request.id), ..context };
    if let Some(claim) =
        body.manifest.snapshot().and_then(|scope| Claim::of(run.dataset, scope, &context).ok())
    {
        let ScopeState { floor, losses, .. } =
            run.state.scope(&run.dataset.name, claim.scope()).await?;
        if floor.as_ref().is_some_and(|floor| claim.rank.corrects(floor)) {
            run.state
                .move_floor(&run.dataset.name, claim.scope(), floor.as_ref(), &claim.rank, &losses)
                .await?;
        }
    }
    let (mapper, mut work) =
        (Mapper::new(&run.dataset.schema, &context).without_checks(), Work::Done);
    loop {
        let records = body.next_batch().await?;
        if records.is_empty() {
            return Ok(work);
        }
        let items = records.iter().filter_map(|(row, record)| mapper.map(*row, record).ok());
        let ranks = Vec::from_iter(items.map(|item| Item::removal(item.keys, item.tag)));
        work &= run.writer.correct_ranks(&ranks).await?;
    }
}
