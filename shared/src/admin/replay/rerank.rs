//! The first step of a replay, which lowers the ranks that a wrong `version` made too high.
//!
//! A replayed row replaces its own earlier copy, but a row that should beat that copy may be tried
//! before it. So every selected payload's ranks are corrected before any is queued.

use forebay_format::{
    map::{Item, Mapper, RequestContext},
    model::ids::{RequestId, RequestRef},
};

use crate::{
    jobs::snapshot::SnapshotTarget,
    payloads::archive::Archived,
    runtime::Work,
    store::{StoreError, state::scopes::ScopeState},
    write::RowWriter,
};

/// Lowers the watermark, tags and tombstones that one archived request has left, wherever the
/// current settings give it a lower rank.
pub async fn correct(
    writer: &RowWriter<'_>,
    original: Archived,
    generation: RequestId,
) -> Result<Work, StoreError> {
    let task = writer.task;
    let request = RequestRef { id: generation, ..original.request.clone() };
    let Some((mut body, context)) =
        original.open(task.bucket, request, task.dataset.layout()).await?
    else {
        return Ok(Work::Done);
    };
    let context = RequestContext { replay_of: Some(original.request.id), ..context };

    if let Some(scope) = body.manifest.snapshot()
        && let Ok(target) = SnapshotTarget::of(task.dataset, scope, &context)
    {
        let name = &task.dataset.name;
        let ScopeState { watermark, shrinkage, .. } =
            task.state.scope(name, target.scope()).await?;
        let watermark = watermark.as_ref();
        if watermark.is_some_and(|watermark| target.rank.corrects(watermark)) {
            task.state
                .move_watermark(name, target.scope(), watermark, &target.rank, &shrinkage)
                .await?;
        }
    }

    let mapper = Mapper::new(&task.dataset.schema, &context).without_checks();
    let mut work = Work::Done;
    loop {
        let records = body.next_batch().await?;
        if records.is_empty() {
            return Ok(work);
        }
        let items =
            records.iter().filter_map(|(row, record)| mapper.map(*row, record).ok()).flatten();
        let ranks = Vec::from_iter(items.map(|item| Item::removal(item.key, item.tag)));
        work &= writer.correct_ranks(&ranks).await?;
    }
}
