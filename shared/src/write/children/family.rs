//! Decides which of one parent's children to write and which to remove. No I/O happens here.

use std::{borrow::Cow, collections::HashMap};

use forebay_format::map::{
    Action, Item, ItemKey,
    tag::{Tag, TagConflict},
};

use crate::{
    store::table::ListedChild,
    write::{Outcome, ranks::StoredRanks},
};

/// One parent, and what is known of its children.
pub struct Family<'r> {
    pub parent: &'r ItemKey<'r>,
    /// This is the row that has written or deleted the parent, if one has.
    pub winner: Option<&'r Item<'r>>,
    /// These are the tags of the rows that may have left children behind.
    pub rows: Vec<&'r Tag>,
    pub listed: Vec<ListedChild<'r>>,
    /// These are the parent's ranks, if they were read after the children were listed.
    ranks: Option<StoredRanks>,
    /// This is the worst outcome so far of a step that has failed.
    pub failure: Option<Outcome>,
}

/// A child to write, and what the list has shown under its key.
pub struct ChildWrite<'r> {
    pub item: Item<'r>,
    pub is_new: bool,
    pub replaces_another_writer: bool,
}

impl<'r> Family<'r> {
    pub fn new(parent: &'r ItemKey<'r>, winner: Option<&'r Item<'r>>, rows: Vec<&'r Tag>) -> Self {
        Self { parent, winner, rows, listed: Vec::new(), ranks: None, failure: None }
    }

    /// Notes the outcome of one of the family's calls.
    pub fn note(&mut self, outcome: Outcome) {
        if !outcome.is_settled() {
            self.failure = Some(Outcome::of_row(self.failure.take().into_iter().chain([outcome])));
        }
    }

    /// Returns whether the list alone cannot say what to do.
    pub fn needs_ranks(&self) -> bool {
        let mut tags = self.listed.iter().filter_map(|child| child.tag.as_ref());
        match self.winner {
            Some(winner) => tags.any(|tag| *tag > winner.tag),
            None => tags.any(|tag| self.rows.is_empty() || self.is_of_our_rows(tag)),
        }
    }

    pub fn set_ranks(&mut self, ranks: StoredRanks) {
        self.winner = self.winner.filter(|winner| still_wins(winner, ranks.item.as_ref()));
        self.ranks = Some(ranks);
    }

    /// Starts again without a winner, if the parent's tag shows that the winner has been overtaken.
    /// Returns whether that is so.
    pub fn restart_if_overtaken(&mut self, parent: Option<&Tag>) -> bool {
        let is_overtaken = self.winner.is_some_and(|winner| !still_wins(winner, parent));
        if is_overtaken {
            (self.winner, self.ranks) = (None, None);
        }
        is_overtaken
    }

    pub fn writes(&self) -> Vec<ChildWrite<'r>> {
        let Some(winner) = self.winner else { return Vec::new() };
        let listed: HashMap<_, _> =
            self.listed.iter().map(|child| (child.key.identity(), &child.tag)).collect();
        let mut writes = Vec::new();
        for child in &winner.children {
            let found = listed.get(&child.key.identity());
            let stored = found.and_then(|tag| tag.as_ref());
            if stored.is_some_and(|tag| is_own(winner, tag)) {
                continue;
            }
            let borrowed = child
                .attributes
                .iter()
                .map(|(name, value)| (Cow::Borrowed(&**name), Cow::Borrowed(&**value)));
            let item = Item {
                attributes: borrowed.collect(),
                stored_bytes: child.stored_bytes,
                // A child can outrank its parent only because a repair has lowered the parent.
                replaces: stored.filter(|tag| **tag > winner.tag).cloned(),
                ..Item::new(Action::Upsert, child.key.clone(), winner.tag.clone())
            };
            let replaces_another_writer = found.is_some() && stored.is_none();
            writes.push(ChildWrite { item, is_new: found.is_none(), replaces_another_writer });
        }
        writes
    }

    pub fn removals(&self) -> Vec<Item<'r>> {
        let children = self.winner.iter().flat_map(|winner| &winner.children);
        let kept: std::collections::HashSet<_> =
            children.map(|child| child.key.identity()).collect();
        let is_left_over = |child: &ListedChild<'_>, tag: &Tag| match (self.winner, &self.ranks) {
            (Some(_), _) => !kept.contains(&child.key.identity()),
            (None, Some(StoredRanks { item: Some(parent), .. })) => {
                self.is_of_our_rows(tag) && !tag.is_same_row(parent)
            }
            (None, Some(StoredRanks { delete: Some(tombstone), .. })) => tag < tombstone,
            (None, _) => false,
        };
        let removals = self.listed.iter().filter_map(|child| {
            let tag = child.tag.as_ref().filter(|tag| is_left_over(child, tag))?;
            Some(Item::removal_if_tagged(child.key.clone(), tag))
        });
        removals.collect()
    }

    fn is_of_our_rows(&self, tag: &Tag) -> bool {
        self.rows.iter().any(|row| row.is_same_row(tag))
    }
}

fn is_own(item: &Item<'_>, stored: &Tag) -> bool {
    item.tag.against(stored.as_str()) == TagConflict::Ours
}

fn still_wins(winner: &Item<'_>, parent: Option<&Tag>) -> bool {
    match (winner.action, parent) {
        (Action::Upsert, Some(tag)) => is_own(winner, tag),
        (Action::Upsert, None) | (_, Some(_)) => false,
        (_, None) => true,
    }
}
