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
    store::StoreError,
};

const ROWS_AT_ONCE: usize = 500;
const BYTES_AT_ONCE: usize = 1 << 20;

pub async fn correct(
    run: &DatasetRun<'_>,
    original: Archived,
    generation: RequestId,
) -> Result<Work, StoreError> {
    let request = RequestRef { id: generation, ..original.request.clone() };
    let Some((mut body, context)) = original.open(run.bucket, request).await? else {
        return Ok(Work::Done);
    };
    let context = RequestContext { replay_of: Some(original.request.id), ..context };
    if let Some(claim) =
        body.manifest.snapshot().and_then(|scope| Claim::of(run.dataset, scope, &context).ok())
    {
        let floor = run.state.scope(&run.dataset.name, claim.scope()).await?.floor;
        if floor.as_ref().is_some_and(|floor| claim.rank.corrects(floor)) {
            run.state
                .move_floor(&run.dataset.name, claim.scope(), floor.as_ref(), &claim.rank)
                .await?;
        }
    }
    let (mapper, mut work) = (Mapper::new(&run.dataset.schema, &context), Work::Done);
    loop {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while records.len() < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE {
            let Some(record) = body.next().await? else { break };
            bytes += record.1.held_bytes();
            records.push(record);
        }
        let items = records.iter().filter_map(|(row, record)| mapper.map(*row, record).ok());
        let ranks = Vec::from_iter(items.map(|item| Item::removal(item.keys, item.tag)));
        work &= run.writer.correct_ranks(&ranks).await?;
        if records.len() < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE {
            return Ok(work);
        }
    }
}
