//! Decides what an undo does with one patched item, attribute by attribute. No I/O happens here.

use std::{collections::BTreeSet, sync::Arc};

use forebay_format::map::{rank_entry::NameHash, tag::Tag};

use super::{
    history::{History, KeptRow, KeyHistory, RowEffect, UndoneRow},
    report::Uncertainty,
};
use crate::{
    store::{PreviousItem, table::RankedItem},
    write::StoredRanks,
};

/// The changes to one patched item, in the order in which they are made.
#[derive(Debug, Default, PartialEq)]
pub struct PatchPlan {
    /// The item has a rank of an undone request that is not reset yet.
    pub has_ranks_to_reset: bool,
    pub remove: Vec<NameHash>,
    /// Only undone requests have written the item, so it loses its tag too.
    pub empties: bool,
    /// This delete was kept out by an undone one, and has attributes to remove.
    pub delete: Option<Tag>,
    /// Each of these attributes gets its value from this row, which is written again.
    pub restore: Vec<(NameHash, Arc<KeptRow>)>,
    pub uncertainty: Option<Uncertainty>,
}

impl PatchPlan {
    /// Returns whether the item's own write is needed, besides those of the rows to restore.
    pub fn needs_an_edit(&self) -> bool {
        self.has_ranks_to_reset || self.empties || !self.remove.is_empty()
    }

    pub fn changes_values(&self) -> bool {
        self.empties || self.delete.is_some() || !self.remove.is_empty() || !self.restore.is_empty()
    }
}

/// All that is known of one patched key.
#[derive(Clone, Copy)]
pub struct PatchFacts<'a> {
    pub history: &'a History,
    pub rows: &'a KeyHistory,
    pub stored: &'a StoredRanks,
    pub item: &'a RankedItem,
}

impl<'a> PatchFacts<'a> {
    pub fn plan(self) -> PatchPlan {
        let Self { history, rows, item, .. } = self;
        let is_undone = |rank: &Tag| history.is_undone(rank);
        let undone_delete = self.undone_delete();
        let mut names = BTreeSet::from_iter(rows.undone.iter().flat_map(|row| &row.names).copied());
        names.extend(
            item.ranks.by_name.iter().filter(|(_, rank)| is_undone(rank)).map(|(name, _)| *name),
        );
        if undone_delete.is_some() || item.ranks.base.as_ref().is_some_and(is_undone) {
            names.extend(rows.by_name.keys());
        }

        let present = BTreeSet::from_iter(item.names.iter().map(|name| NameHash::of(name)));
        let mut plan = PatchPlan::default();
        for name in names {
            let rank = item.ranks.of_name(name);
            match self.winner(name) {
                Some(row) if self.is_missing(row, rank) => plan.restore.push((name, row.clone())),
                None if item.ranks.by_name.get(&name).is_some_and(is_undone) => {
                    if !self.knows_every_earlier_value() {
                        plan.uncertainty = Some(self.reason());
                    } else if present.contains(&name) {
                        plan.remove.push(name);
                    }
                }
                _ => {}
            }
        }

        let has_removed_something =
            |row: &UndoneRow| row.previous.was_replaced() && row.previous != PreviousItem::None;
        if undone_delete.is_some_and(has_removed_something) && !self.knows_every_earlier_value() {
            plan.uncertainty = Some(self.reason());
        }
        plan.empties = self.exists_only_for_undone_rows()
            && plan.restore.is_empty()
            && plan.uncertainty.is_none();
        plan.has_ranks_to_reset = item.ranks.all().any(|rank| is_undone(rank) && !rank.is_reset());
        let is_unapplied = |delete: &&Tag| {
            undone_delete.is_some()
                && item.has_attribute_with(|rank| rank < *delete && !is_undone(rank))
        };
        plan.delete = self.tombstone().filter(is_unapplied).cloned();
        plan
    }

    /// Returns the tombstone that the key should have.
    pub fn tombstone(self) -> Option<&'a Tag> {
        let kept = self.rows.best_delete.as_ref();
        match self.stored.delete.as_ref().filter(|tag| !self.history.is_undone(tag)) {
            // A delete that an undone one has superseded has stored no tombstone.
            None if self.stored.delete.is_some() || self.undone_delete().is_some() => kept,
            Some(stored)
                if kept.is_some_and(|kept| kept > stored) && self.undone_delete().is_some() =>
            {
                kept
            }
            stored => stored,
        }
    }

    /// Returns whether only undone rows have written the item since its last delete. The item may still hold
    /// the rank of that delete, and those of lower nulls.
    fn exists_only_for_undone_rows(self) -> bool {
        let Self { history, rows, item, .. } = self;
        let is_deleted = |rank: &Tag| self.tombstone().is_some_and(|delete| delete.covers(rank));
        item.ranks.all().any(|rank| history.is_undone(rank))
            && item.ranks.all().all(|rank| history.is_undone(rank) || is_deleted(rank))
            && !item.has_attribute_with(|rank| !history.is_undone(rank))
            && rows.best_applied.as_ref().is_none_or(|row| row.is_delete || is_deleted(&row.tag))
    }

    /// Returns the highest undone delete that has superseded rows or removed attributes, or may have.
    fn undone_delete(self) -> Option<&'a UndoneRow> {
        let stored = self.stored;
        let begun = stored
            .delete
            .as_ref()
            .filter(|tag| self.history.is_undone(tag))
            .max(stored.withdrawn_delete.as_ref());
        let deletes = self.rows.undone.iter().filter(|row| row.is_delete);
        deletes
            .filter(|row| row.effect.is_some() || row.tag.as_ref() <= begun)
            .max_by_key(|row| &row.tag)
    }

    /// Returns the highest other row that has named an attribute, unless a higher one has removed it.
    fn winner(self, name: NameHash) -> Option<&'a Arc<KeptRow>> {
        let base = self.item.ranks.base.as_ref().filter(|base| !self.history.is_undone(base));
        let mut removals = self.rows.best_delete.iter().chain(self.tombstone()).chain(base);
        let row = self.rows.by_name.get(&name)?;
        removals.all(|rank| row.tag.covers(rank)).then_some(row)
    }

    /// Returns whether an attribute with this rank lacks its winner's value because of an undone request.
    fn is_missing(self, winner: &KeptRow, rank: Option<&Tag>) -> bool {
        let is_above = |row: &UndoneRow| row.tag.as_ref().is_none_or(|tag| *tag > winner.tag);
        match rank {
            Some(rank) if self.history.is_undone(rank) => true,
            // An undo that was killed may have restored a lower row, and not yet this one.
            Some(rank) => {
                *rank < winner.tag
                    && !rank.is_same_row(&winner.tag)
                    && self.rows.undone.iter().any(is_above)
            }
            None if winner.effect == RowEffect::Superseded => self.rows.undone.iter().any(is_above),
            // If a later row has made the item again and it is gone, the table's owner has deleted it.
            None => self.undone_delete().is_some_and(|delete| {
                let is_later =
                    |row: &KeptRow| !row.is_delete && Some(&row.tag) > delete.tag.as_ref();
                is_above(delete)
                    && (self.stored.item.is_some()
                        || !self.rows.best_applied.as_ref().is_some_and(is_later))
            }),
        }
    }

    /// Returns whether the archive has every row that can have given the item a value. That is so if it
    /// has the row that created the item, or one that named every attribute.
    fn knows_every_earlier_value(self) -> bool {
        let base = self.item.ranks.base.as_ref().and_then(Tag::row_digest);
        self.rows.has_found_no_item
            || self.rows.best_delete.is_some()
            || self.tombstone().is_some()
            || base.is_some_and(|digest| self.rows.seen.contains(&digest))
    }

    fn reason(self) -> Uncertainty {
        let has_found = |previous: fn(&PreviousItem) -> bool| {
            self.rows.undone.iter().any(|row| previous(&row.previous))
        };
        if has_found(|previous| *previous == PreviousItem::OfAnotherWriter) {
            Uncertainty::AnotherWriter
        } else if has_found(|previous| matches!(previous, PreviousItem::OfRow(_))) {
            Uncertainty::NotArchived
        } else {
            Uncertainty::NotRecorded
        }
    }
}
