//! Decides what an undo does with one key. No I/O happens here.

use forebay_format::{
    map::tag::{RowDigest, Tag},
    model::ids::RequestId,
    schema::{ItemSchema, Only, WriteMode},
};

use super::{
    history::{History, KeptRow, KeyHistory, RowEffect, ScopeHistory, UndoneRow},
    patch::PatchPlan,
    report::Uncertainty,
    scopes::ScopePlan,
};
use crate::{
    store::{PreviousItem, table::ListedChild},
    write::StoredRanks,
};

#[derive(Debug, PartialEq)]
pub enum ItemChange {
    None,
    /// The row is written with this tag.
    Restore(KeptRow, Tag),
    /// The item is deleted at this rank.
    Delete(Tag),
    /// The item keeps its values, and its tag is reset.
    Uncertain(Uncertainty),
    Patch(Box<PatchPlan>),
    /// A snapshot that is being applied has compared its row with the item as it is now.
    Postponed,
}

/// All that is known of one key.
pub struct KeyFacts<'a> {
    pub history: &'a History,
    pub rows: &'a KeyHistory,
    pub scope: &'a ScopeHistory,
    pub scope_plan: &'a ScopePlan,
    pub stored: &'a StoredRanks,
    pub kind: &'a ItemSchema,
}

/// The row, the tombstone or the snapshot that decides a key once the undone requests are gone.
#[derive(Clone, Copy)]
struct Winner<'a> {
    tag: &'a Tag,
    /// This is `None` for a snapshot that lacks the key, and for a tombstone whose row was not found.
    row: Option<&'a KeptRow>,
}

impl Winner<'_> {
    fn is_upsert(self) -> bool {
        self.row.is_some_and(|row| !row.is_delete)
    }

    fn has(self, effect: RowEffect) -> bool {
        self.row.is_some_and(|row| row.effect == effect)
    }
}

impl<'a> KeyFacts<'a> {
    pub fn item_change(&self) -> ItemChange {
        let winner = self.winner();
        let change = match &self.stored.item {
            Some(tag) if self.is_undone_and_unbeaten(tag, winner) => {
                self.for_undone_item(tag, winner)
            }
            // Only the target's own item can have kept a row out, whatever the rows' ranks.
            _ if self.kind.only == Some(Only::New) => ItemChange::None,
            Some(tag)
                if self.history.is_undone(tag)
                    && winner.is_some_and(|winner| self.should_have_an_item(winner)) =>
            {
                ItemChange::Uncertain(Uncertainty::WasReset)
            }
            Some(tag) => self.for_other_item(tag, winner),
            // The table's owner has replaced the item since.
            None if self.stored.has_item && self.kind.write == WriteMode::Replace => {
                ItemChange::None
            }
            None => self.for_absent_item(winner),
        };
        if change != ItemChange::None && self.rows.awaits_a_snapshot {
            return ItemChange::Postponed;
        }
        change
    }

    /// Returns the restoration of a parent that is right already, if its children are not yet its
    /// row's. An undo that is killed after the parent's write leaves it so.
    pub fn parent_to_write_again(&self, children: &[ListedChild<'_>]) -> Option<ItemChange> {
        let (parent, row) = (self.stored.item.as_ref()?, self.winner()?.row?);
        let tags = children.iter().filter_map(|child| child.tag.as_ref());
        let (own, others): (Vec<_>, Vec<_>) = tags.partition(|tag| tag.is_same_row(parent));
        let is_restored = parent.is_same_row(&row.tag) && self.target_outranks(&row.tag);
        (is_restored && !row.is_delete && (own.len() < row.children || !others.is_empty()))
            .then(|| ItemChange::Restore(row.clone(), parent.clone()))
    }

    /// Returns whether a child with this tag is left over from an undone request, or from a parent that
    /// an undo has deleted.
    pub fn is_left_over(&self, child: &Tag) -> bool {
        match &self.stored.item {
            Some(parent) => self.history.is_undone(child) && !child.is_same_row(parent),
            // The table's owner has replaced the parent, and may count on its children.
            None if self.stored.has_item && self.kind.write == WriteMode::Replace => false,
            None => {
                self.history.is_undone(child)
                    || self.tombstone().is_some_and(|delete| child < delete)
            }
        }
    }

    /// Returns the request on whose behalf the key loses its item, unless a row decides the key.
    pub fn remover(&self) -> Option<RequestId> {
        let Some(winner) = self.winner() else { return Some(self.history.target) };
        winner
            .tag
            .parts()
            .filter(|parts| parts.row.is_none() && winner.row.is_none())
            .map(|parts| parts.origin)
    }

    /// Returns whether the winner has written an item, and no undone request has removed it.
    fn should_have_an_item(&self, winner: Winner<'_>) -> bool {
        winner.is_upsert()
            && winner.has(RowEffect::Applied)
            && !self.was_removed_by_an_undone_request(Some(winner))
    }

    /// Returns the tombstone that the key should have.
    pub fn tombstone(&self) -> Option<&'a Tag> {
        let stored = self.stored.delete.as_ref();
        let is_undone = stored.is_some_and(|tag| self.history.is_undone(tag));
        let delete = self.winner().and_then(|winner| winner.row).filter(|row| row.is_delete);
        match delete {
            Some(row) if is_undone => Some(&row.tag),
            None if is_undone => None,
            // A delete that a watermark has superseded has stored no tombstone.
            Some(row)
                if self.target_outranks(&row.tag)
                    && !stored.is_some_and(|tag| tag.is_same_row(&row.tag)) =>
            {
                Some(&row.tag)
            }
            _ => stored,
        }
    }

    fn winner(&self) -> Option<Winner<'a>> {
        let rows = self.rows;
        let lacking = self.scope_plan.applied.iter().find(|(id, _)| !rows.spared_by.contains(id));
        let tombstone = self.stored.delete.as_ref().filter(|tag| !self.history.is_undone(tag));
        let highest_with = |row: Option<&'a KeptRow>| {
            let tombstone =
                tombstone.filter(|tag| !row.is_some_and(|row| tag.is_same_row(&row.tag)));
            let removals = lacking.map(|(_, rank)| rank).into_iter().chain(tombstone);
            let removals = removals.map(|tag| Winner { tag, row: None });
            removals
                .chain(row.map(|row| Winner { tag: &row.tag, row: Some(row) }))
                .max_by_key(|winner| winner.tag)
        };
        let highest = highest_with(rows.best.as_ref());
        // The snapshot that has the watermark left this item as it was, and supersedes older rows.
        if highest.is_some_and(|winner| self.is_below_the_watermark(winner.tag)) {
            return highest_with(rows.best_applied.as_ref());
        }
        highest
    }

    fn is_below_the_watermark(&self, tag: &Tag) -> bool {
        self.scope_plan
            .watermark
            .as_ref()
            .is_some_and(|watermark| tag.is_below_watermark(watermark))
    }

    /// Returns false for an item that has only kept an undone tag because a later snapshot equalled it.
    fn is_undone_and_unbeaten(&self, tag: &Tag, winner: Option<Winner<'_>>) -> bool {
        let before_the_reset =
            self.row_of(tag).and_then(|row| row.tag.as_ref()).filter(|_| tag.is_reset());
        let is_beaten = match before_the_reset {
            Some(rank) => winner.is_some_and(|winner| winner.tag > rank),
            None => !tag.is_reset() && winner.is_some_and(|winner| winner.tag > tag),
        };
        self.history.is_undone(tag) && !is_beaten
    }

    fn row_of(&self, tag: &Tag) -> Option<&'a UndoneRow> {
        self.rows.undone_row(tag.row_digest()?)
    }

    fn for_undone_item(&self, tag: &Tag, winner: Option<Winner<'_>>) -> ItemChange {
        let previous = self.row_of(tag).map(|row| self.rows.before_undone_rows(row));
        let delete = || ItemChange::Delete(self.passing_the_watermark(&tag.reset()));
        match (previous.unwrap_or_default(), winner) {
            (PreviousItem::None, None) => delete(),
            // The winner was written earlier and its item was gone, so the table's owner had deleted it.
            (PreviousItem::None, Some(winner))
                if winner.is_upsert()
                    && !winner.has(RowEffect::Superseded)
                    && arrived_before(winner.tag, tag)
                    && !self.has_equalled_an_undone_row(winner, tag)
                    && !self.was_removed_by_an_undone_request(Some(winner)) =>
            {
                delete()
            }
            (PreviousItem::None, Some(winner)) => self.give_to(winner),
            (PreviousItem::OfRow(digest), Some(winner))
                if self.is_accounted_for(digest, winner) =>
            {
                self.give_to(winner)
            }
            (PreviousItem::OfRow(_), _) => ItemChange::Uncertain(Uncertainty::NotArchived),
            // The winner came after the undone row, and would have replaced whatever was there.
            (_, Some(winner)) if winner.has(RowEffect::Superseded) => self.give_to(winner),
            (PreviousItem::OfAnotherWriter, _) => ItemChange::Uncertain(Uncertainty::AnotherWriter),
            (_, Some(winner)) if winner.is_upsert() => self.give_to(winner),
            _ => ItemChange::Uncertain(Uncertainty::NotRecorded),
        }
    }

    /// Returns whether the winner found its values in an item that an undone row had made, and so left
    /// no tag of its own for the row of `tag` to replace.
    fn has_equalled_an_undone_row(&self, winner: Winner<'_>, tag: &Tag) -> bool {
        let first = self.row_of(tag).and_then(|row| self.rows.first_undone_row(row)?.tag.as_ref());
        winner.has(RowEffect::Unchanged)
            && first.is_some_and(|first| arrived_before(first, winner.tag))
    }

    /// Another request has written the item, but the target may have kept a higher row from it.
    fn for_other_item(&self, tag: &Tag, winner: Option<Winner<'_>>) -> ItemChange {
        let was_kept_out = |winner: &Winner<'_>| {
            winner.tag > tag
                && !winner.tag.is_same_row(tag)
                && !winner.has(RowEffect::Unchanged)
                && !self.is_below_the_watermark(winner.tag)
                && self.target_outranks(winner.tag)
        };
        winner.filter(was_kept_out).map_or(ItemChange::None, |winner| self.give_to(winner))
    }

    fn for_absent_item(&self, winner: Option<Winner<'_>>) -> ItemChange {
        if winner.is_some_and(|winner| !winner.is_upsert() || !self.target_outranks(winner.tag)) {
            return ItemChange::None;
        }
        let own_rows =
            || self.rows.undone.iter().filter(|row| row.is_of_the_target && row.effect.is_some());
        let has_had_an_effect = self.scope.target_rank.is_some()
            || own_rows().next().is_some()
            || self.may_have_deleted_late();
        let was_removed = has_had_an_effect && self.was_removed_by_an_undone_request(winner);
        // If the target has made or kept an item, the table's owner has deleted that since.
        let had_an_item =
            own_rows().any(|row| !row.is_delete && row.effect != Some(RowEffect::Superseded));
        let was_kept_out = winner.is_some_and(|winner| winner.has(RowEffect::Superseded));
        if !was_removed && (had_an_item || !was_kept_out) {
            return ItemChange::None;
        }
        let previous =
            self.undone_delete_above(winner).map(|row| self.rows.before_undone_rows(row));
        match (previous.unwrap_or_default(), winner) {
            (PreviousItem::OfAnotherWriter, Some(winner)) if was_kept_out => self.give_to(winner),
            (PreviousItem::OfAnotherWriter, _) => ItemChange::Uncertain(Uncertainty::AnotherWriter),
            (PreviousItem::OfRow(digest), Some(winner))
                if self.is_accounted_for(digest, winner) =>
            {
                self.give_to(winner)
            }
            (PreviousItem::OfRow(_), _) => ItemChange::Uncertain(Uncertainty::NotArchived),
            // A delete whose first attempt had no answer finds no item, so that proves nothing.
            (_, Some(winner)) => self.give_to(winner),
            (_, None) if self.rows.was_removed && self.rows.undone.is_empty() => {
                ItemChange::Uncertain(Uncertainty::NotArchived)
            }
            (_, None) => ItemChange::None,
        }
    }

    /// Returns whether a delete of the target may have been sent, and have taken effect only after it
    /// was cancelled. It had then stored its tombstone, unless a higher delete had.
    fn may_have_deleted_late(&self) -> bool {
        let deletes = self.rows.undone.iter().filter(|row| row.is_of_the_target && row.is_delete);
        let withdrawn = self.stored.withdrawn_delete.as_ref();
        deletes.filter_map(|row| row.tag.as_ref()).any(|tag| Some(tag) <= withdrawn)
    }

    /// Returns whether the row that an undone row has replaced is among those that were compared.
    /// Otherwise it may outrank the winner.
    fn is_accounted_for(&self, replaced: RowDigest, winner: Winner<'_>) -> bool {
        let mut snapshots = self.scope.snapshots.keys().chain(&self.history.flags.undone);
        self.rows.seen.contains(&replaced)
            || winner.has(RowEffect::Unchanged)
            || snapshots.any(|id| RowDigest::of(*id, None) == replaced)
    }

    fn was_removed_by_an_undone_request(&self, winner: Option<Winner<'_>>) -> bool {
        self.rows.was_removed
            || self.scope.has_unlisted_removals
            || self.undone_delete_above(winner).is_some()
    }

    fn undone_delete_above(&self, winner: Option<Winner<'_>>) -> Option<&'a UndoneRow> {
        let deletes = self.rows.undone.iter().filter(|row| row.is_delete);
        let above = deletes.filter(|row| winner.is_none_or(|winner| outranks(row, winner.tag)));
        // Only the first of several deletes has found the item.
        above.max_by_key(|row| !matches!(row.previous, PreviousItem::None | PreviousItem::Unknown))
    }

    fn target_outranks(&self, tag: &Tag) -> bool {
        self.scope.target_rank.as_ref().is_some_and(|rank| rank > tag)
            || self.rows.undone.iter().any(|row| row.is_of_the_target && outranks(row, tag))
    }

    fn give_to(&self, winner: Winner<'_>) -> ItemChange {
        let tag = self.passing_the_watermark(winner.tag);
        match winner.row {
            Some(row) if !row.is_delete => ItemChange::Restore(row.clone(), tag),
            _ => ItemChange::Delete(tag),
        }
    }

    /// Returns the tag, or the watermark if that would supersede a write with the tag.
    fn passing_the_watermark(&self, tag: &Tag) -> Tag {
        let watermark =
            self.scope_plan.watermark.as_ref().filter(|_| self.is_below_the_watermark(tag));
        watermark.unwrap_or(tag).clone()
    }
}

/// A row that the current settings reject has no known rank, and may have had any.
fn outranks(row: &UndoneRow, tag: &Tag) -> bool {
    row.tag.as_ref().map_or(row.effect.is_some(), |own| own > tag)
}

fn arrived_before(first: &Tag, second: &Tag) -> bool {
    first.parts().zip(second.parts()).is_some_and(|(first, second)| first.origin < second.origin)
}
