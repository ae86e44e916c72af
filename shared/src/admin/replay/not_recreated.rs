//! Counts the rows that a replay will leave out, so that the command can report them.
//!
//! The command only queues a replay, so it predicts the count by reading the rows' items. What
//! really leaves a row out is the condition on its write, and the replay's receipt has the final
//! count.

use forebay_format::{
    map::{Items, Mapper, RequestContext},
    model::ids::{RequestId, RequestRef},
};

use crate::{
    ledger::{Ledger, WrittenBefore},
    payloads::archive::Archived,
    runtime::{DatasetTask, Work},
    store::{ErrorClass, StoreError, state::chunk::CHUNK_ROWS},
    write::{self, Outcome},
};

/// Adds the rows of one archived request to the report.
pub async fn count(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    original: Archived,
) -> Result<Work, StoreError> {
    match count_rows(task, ledger, &original).await {
        // The request's replay will fail for the same reason, and get a receipt that says so.
        Err(error) if error.class == ErrorClass::Unreadable => Ok(Work::Done),
        counted => counted.map(|()| Work::Done),
    }
}

async fn count_rows(
    task: &DatasetTask<'_>,
    ledger: &Ledger<'_>,
    original: &Archived,
) -> Result<(), StoreError> {
    let request = RequestRef { id: RequestId::new(&task.clock), ..original.request.clone() };
    let Some((mut body, context)) =
        original.open(task.bucket, request, task.dataset.layout()).await?
    else {
        return Ok(());
    };
    let context = RequestContext { replay_of: Some(original.request.id), ..context };
    let mapper = Mapper::new(&task.dataset.schema, &context).without_checks();
    loop {
        let records = body.next_batch().await?;
        let Some((first, _)) = records.first() else { return Ok(()) };
        let Some(chunk) = ledger.original_chunk(&context, first / CHUNK_ROWS).await? else {
            return Ok(());
        };
        let mut items = Vec::new();
        let mut evidence = Vec::new();
        for (row, record) in &records {
            let Ok(mut own) = mapper.map(*row, record) else { continue };
            own.retain(|item| chunk.written_before(*row, item.key_digest()) != WrittenBefore::No);
            own.iter_mut().for_each(|item| item.only_if_tagged = true);
            if let Some(first) = own.first() {
                evidence.push(chunk.written_before(*row, first.key_digest()));
                items.push(Ok::<Items, _>(own));
            }
        }
        for (outcome, before) in write::predict(task, &items).await?.into_iter().zip(evidence) {
            if outcome == Outcome::NotRecreated {
                task.reporter.update(|report| match before {
                    WrittenBefore::Unknown => report.not_recreated_unsure += 1,
                    _ => report.not_recreated += 1,
                });
            }
        }
    }
}
