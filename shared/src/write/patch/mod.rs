//! Writes the changes that depend on the ranks of an item's attributes: a patch that is not the item's
//! newest, a delete that must leave some attributes, and the repairs of such items.
//!
//! `docs/internals/patches.md` has the reasoning.

mod plan;

use forebay_format::{
    map::{Action, Item},
    model::codes::RowCode,
};
use jiff::Timestamp;

use super::{
    outcome::{Outcome, WriteFailure},
    send_deadline::SendDeadline,
    single::{SingleResult, SingleWriter},
};
use crate::{
    runtime::DatasetTask,
    store::{
        PreviousItem, StoreError,
        table::{KeyWas, RankedItem, Write, WriteReply},
    },
};
pub use plan::Change;
use plan::{Planner, Step};

/// Each lost race means that another write has succeeded, so only a very busy item needs more tries.
const MAX_WRITES: usize = 30;

/// Returns whether an item is written here. A merge's delete is, if it has to see whose tags the item has.
pub fn needs_ranks(item: &Item<'_>) -> bool {
    let kind = item.key.kind;
    kind.is_patched() || (item.action != Action::Upsert && !kind.sharing.fields.is_empty())
}

/// Returns the outcome that a row would have, if the table accepted its write.
pub fn predict(item: &Item<'_>, stored: &RankedItem) -> Outcome {
    match (Planner { item, stored, forget_before: Timestamp::MIN }).plan(Change::Row) {
        Step::None(outcome) | Step::Edit(_, Some(outcome)) => outcome,
        Step::FirstWrite => Outcome::Written,
        Step::Edit(_, None) => Outcome::Deleted,
    }
}

#[derive(Clone, Copy)]
pub struct PatchWriter<'a> {
    pub task: &'a DatasetTask<'a>,
    pub singles: &'a SingleWriter<'a>,
    pub send_deadline: &'a SendDeadline,
}

impl PatchWriter<'_> {
    /// Makes a change. `stored` is the item, if a failed statement has already brought it.
    pub async fn write(
        self,
        item: &Item<'_>,
        change: Change<'_>,
        mut stored: Option<RankedItem>,
    ) -> Result<SingleResult, StoreError> {
        let is_a_patch = matches!(change, Change::Row) && item.action == Action::Upsert;
        let forget_before =
            self.task.clock.now() - self.task.dataset.removals_kept_for().unwrap_or_default();
        let ended = |outcome| Ok(SingleResult::without_effect(outcome, KeyWas::Present));
        for _ in 0..MAX_WRITES {
            let known = match stored.take() {
                None if !is_a_patch => match self.task.tables.ranked_item(&item.key).await {
                    Ok(read) => Some(read),
                    Err(error) => return ended(self.singles.classify(error).await?),
                },
                known => known,
            };
            let step = known.as_ref().map_or(Step::FirstWrite, |stored| {
                Planner { item, stored, forget_before }.plan(change)
            });
            let write = match &step {
                Step::None(outcome) => return ended(outcome.clone()),
                Step::FirstWrite => Write::of(item),
                Step::Edit(edit, _) => Write::edit(item, edit),
            };
            match (self.singles.send(self.send_deadline, write).await?, &step) {
                (Err(outcome), _) => {
                    return Ok(SingleResult::without_effect(
                        naming_the_size(outcome),
                        KeyWas::Unknown,
                    ));
                }
                (Ok(WriteReply::Found { stored: found, .. }), _) => stored = Some(*found),
                (Ok(WriteReply::Done { key, previous, .. }), Step::FirstWrite) => {
                    return Ok(SingleResult { outcome: Outcome::Written, key, previous });
                }
                (Ok(_), Step::Edit(edit, Some(outcome))) => {
                    let previous =
                        match edit.stored.ranks.highest.as_ref().and_then(|tag| tag.row_digest()) {
                            Some(digest) => PreviousItem::OfRow(digest),
                            None => PreviousItem::OfAnotherWriter,
                        };
                    return Ok(SingleResult {
                        outcome: outcome.clone(),
                        key: KeyWas::Present,
                        previous,
                    });
                }
                (Ok(_), _) => {}
            }
        }
        let cause = "the item changed before each write, or its tag is not a string".into();
        ended(Outcome::Retrying(WriteFailure { code: RowCode::WriteFailed, cause }))
    }
}

/// A row that fits by itself can still make its item too large, which only DynamoDB notices.
fn naming_the_size(outcome: Outcome) -> Outcome {
    match outcome {
        Outcome::Rejected(error) if error.message.contains("maximum allowed size") => Outcome::Rejected(RowCode::ItemTooLarge.because(
            "with the attributes that it has already, and with their ranks, the item would pass \
             DynamoDB's 400 KB; shorten the row, or remove an attribute first",
        )),
        outcome => outcome,
    }
}
