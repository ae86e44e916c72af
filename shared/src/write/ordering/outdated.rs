//! The part of the ordering check that handles replays.
//!
//! A wrong setting may have given a row too high a tag. If the check supersedes that row's replay,
//! no write would replace the tag, and the item would outrank all later rows.

use forebay_format::map::{Action, tag::Tag};

use crate::{
    runtime::concurrently::{STORE_CALLS, any_order},
    store::StoreError,
    write::{
        Outcome,
        execute::Executor,
        plan::{PlannedRow, PlannedRows},
        send_deadline::SendDeadline,
    },
};

/// If a removal supersedes a replayed row, the item may still carry the wrongly high tag that the
/// row's original wrote. This lowers that tag, and changes nothing else. Each superseded replayed
/// row counts as waiting until this is done.
pub async fn lower_tags<'r>(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    round: &[&'r PlannedRow<'r>],
) -> Result<(), StoreError> {
    let mut rows = PlannedRows::new();
    for row in round.iter().filter(|row| row.item.tag.is_replay()) {
        if row.item.action != Action::DeleteByForebay
            && row.outcome() == Outcome::SupersededByRemoval
        {
            row.set_outcome(Outcome::Waiting);
            rows.push(row);
        }
    }
    let keys = Vec::from_iter(rows.iter().map(|row| &row.item.key));
    let stored = executor.task.tables.tags(&keys).await?;
    let lowered = rows.iter().zip(&stored).map(|(row, stored)| {
        lower(executor, send_deadline, row, stored.too_high_for(&row.item.tag))
    });
    any_order(STORE_CALLS, Vec::from_iter(lowered).into_iter()).await.into_iter().collect()
}

async fn lower(
    executor: &Executor<'_>,
    send_deadline: &SendDeadline,
    row: &PlannedRow<'_>,
    too_high: Option<&Tag>,
) -> Result<(), StoreError> {
    let outcome = match too_high {
        Some(tag) => executor.lower_tag(send_deadline, &row.item, tag).await?,
        None => Outcome::SupersededByRemoval,
    };
    row.set_outcome(if outcome.is_settled() { Outcome::SupersededByRemoval } else { outcome });
    Ok(())
}
