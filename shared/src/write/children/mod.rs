//! Makes the children of parents that have just been written or deleted follow those parents.
//!
//! `docs/internals/children.md` has the reasoning, and the numbers of the steps.

mod family;
mod steps;

use std::cmp::Reverse;

use forebay_format::map::{ItemKey, tag::Tag};

use super::{
    Calls, Outcome,
    execute::Executor,
    plan::{PlannedRow, PlannedRows},
};
use crate::{runtime::Work, store::PreviousItem};
use family::Family;
use steps::Steps;

/// Takes steps 2 to 7 for the parents among these rows. A row whose steps do not all succeed loses the
/// outcome of its parent's write.
pub async fn follow_parents<'r>(
    executor: &Executor<'_>,
    rows: &[&'r PlannedRow<'r>],
    calls: Calls,
) {
    let is_due = |row: &&PlannedRow<'_>| {
        !row.item.key.kind.children.is_empty() && row.outcome().is_settled()
    };
    let mut rows: PlannedRows = rows.iter().copied().filter(is_due).collect();
    rows.sort_by_key(|row| (row.item.key.identity(), Reverse(&row.item.tag)));
    let by_parent =
        Vec::from_iter(rows.chunk_by(|a, b| a.item.key.identity() == b.item.key.identity()));
    let has_won =
        |row: &&&PlannedRow<'_>| matches!(row.outcome(), Outcome::Written | Outcome::Deleted);
    let winners = Vec::from_iter(by_parent.iter().map(|rows| rows.iter().find(has_won).copied()));
    let mut families = Vec::from_iter(by_parent.iter().zip(&winners).map(|(rows, winner)| {
        let tags = rows.iter().map(|row| &row.item.tag).collect();
        Family::new(&rows[0].item.key, winner.map(|row| &row.item), tags)
    }));

    let steps = Steps { executor, calls };
    let replaced = executor.task.control.until_writing_ends(steps.take_all(&mut families)).await;
    let Some(over_other_writers) = replaced else {
        rows.iter().for_each(|row| row.set_outcome(Outcome::Waiting));
        return;
    };

    // An undo may delete only what the request has created, and that includes the children.
    for winner in over_other_writers.into_iter().filter_map(|at| winners[at]) {
        if winner.previous_item() == PreviousItem::None {
            winner.set_previous_item(PreviousItem::OfAnotherWriter);
        }
    }
    for ((family, rows), winner) in families.into_iter().zip(by_parent).zip(winners) {
        match (family.failure, winner) {
            (None, _) => {}
            (Some(refused @ Outcome::Rejected(_)), Some(winner)) => winner.set_outcome(refused),
            (Some(failure), _) => rows.iter().for_each(|row| row.set_outcome(failure.clone())),
        }
    }
}

/// Takes steps 2, 3 and 5 for a recheck. Each parent comes with the row that may have left children, or
/// with none if the parent was deleted.
pub async fn remove_leftovers<'r>(
    executor: &Executor<'_>,
    parents: &[&'r (ItemKey<'r>, Option<Tag>)],
) -> Work {
    let families = parents.iter().map(|(key, row)| Family::new(key, None, row.iter().collect()));
    let mut families = Vec::from_iter(families);
    let steps = Steps { executor, calls: Calls::OnePerRow };
    let ended = executor.task.control.until_writing_ends(steps.take_all(&mut families)).await;
    Work::done_if(ended.is_some() && families.iter().all(|family| family.failure.is_none()))
}
