//! Works out the write that a row, a delete or a repair needs, from the stored item. No I/O happens here.

use forebay_format::{
    map::{
        Action, Item,
        rank_entry::{NameHash, NameSet},
        tag::{Tag, TagConflict},
    },
    model::{codes::RowCode, limits::RANKED_NAMES},
    schema::{ItemSchema, Only},
};
use jiff::Timestamp;

use crate::{
    store::table::{AttributeRanks, Edit, RankChanges, RankedItem},
    write::outcome::Outcome,
};

/// One write removes at most this many attributes, which keeps its expression under DynamoDB's 4 KB.
const REMOVED_AT_ONCE: usize = 500;

/// What is to be done with an item.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// The item is a row's patch, or a delete.
    Row,
    /// A repair replaces each rank for which `lower` returns another, and removes some attributes. With
    /// `empties`, it removes all ranks too, unless one is neither lowered nor covered by the delete `deleted`.
    Repair {
        lower: &'a (dyn Fn(&Tag) -> Option<Tag> + Sync),
        remove: &'a [NameHash],
        empties: bool,
        deleted: Option<&'a Tag>,
    },
}

pub enum Step<'a> {
    /// No write is needed.
    None(Outcome),
    /// The item has no tag, so the row is its newest.
    FirstWrite,
    /// The edit gives this outcome. With `None`, it removes only some attributes, and another must follow.
    Edit(Edit<'a>, Option<Outcome>),
}

/// Plans for one item, and the item that is stored under its key.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub item: &'a Item<'a>,
    pub stored: &'a RankedItem,
    /// A removed attribute's rank is dropped if its row arrived before this time.
    pub forget_before: Timestamp,
}

impl<'a> Planner<'a> {
    pub fn plan(self, change: Change<'_>) -> Step<'a> {
        match change {
            Change::Row if self.item.action == Action::Upsert => self.patch(),
            Change::Row => self.delete(),
            Change::Repair { lower, remove, empties, deleted } => {
                self.repair(lower, remove, (empties, deleted))
            }
        }
    }

    fn kind(self) -> &'a ItemSchema {
        self.item.key.kind
    }

    fn beats(self, rank: &Tag) -> bool {
        let Item { tag, replaces, .. } = self.item;
        rank < tag || tag.corrects(rank) || replaces.as_ref() == Some(rank)
    }

    fn is_ours(self, rank: &Tag) -> bool {
        self.item.tag.against(rank.as_str()) == TagConflict::Ours
    }

    fn patch(self) -> Step<'a> {
        let Self { item, stored, .. } = self;
        let Some(highest) = &stored.ranks.highest else {
            return match item.only() {
                _ if item.only_if_tagged => Step::None(Outcome::NotRecreated),
                Some(Only::Existing) if !stored.exists => Step::None(Outcome::Skipped),
                _ => Step::FirstWrite,
            };
        };
        let wins = |name: &str| {
            stored.ranks.of_name(NameHash::of(name)).is_none_or(|rank| self.beats(rank))
        };
        let won = Vec::from_iter(item.ranked_names().filter(|name| wins(name)));
        let mut names = item.attributes.iter().map(|(name, _)| name.as_ref());
        let has_a_first_value = names
            .any(|name| self.kind().is_set_once(name) && !stored.names.contains(name))
            && stored.ranks.base.as_ref().is_none_or(|base| self.beats(base));
        if won.is_empty() && !has_a_first_value && !self.beats(highest) {
            let was_written = stored.ranks.all().any(|rank| self.is_ours(rank));
            return Step::None(if was_written { Outcome::Written } else { Outcome::Superseded });
        }

        let mut ranks = self.without_expired_ranks();
        let new_name = won.iter().find(|name| !ranks.by_name.contains_key(&NameHash::of(name)));
        if let Some(name) = new_name.filter(|_| ranks.by_name.len() >= RANKED_NAMES) {
            let message = format!(
                "the item has ranks for {RANKED_NAMES} names, including removed ones, so it takes no new \
                 name; send such values inside one attribute"
            );
            return Step::None(Outcome::Rejected(
                RowCode::TooManyAttributes.because(message).in_field(name),
            ));
        }
        ranks.by_name.extend(won.iter().map(|name| (NameHash::of(name), item.tag.clone())));
        ranks.lower(|rank| item.tag.corrects(rank).then(|| item.tag.clone()));
        ranks.highest = ranks.highest.max(Some(item.tag.clone()));

        let is_set = |name: &str| won.contains(&name) || self.kind().is_set_once(name);
        let set = item.attributes.iter().enumerate().filter(|(_, (name, _))| is_set(name));
        let edit = Edit {
            stored,
            set: set.map(|(at, _)| at).collect(),
            remove: item
                .removed
                .iter()
                .filter(|name| won.contains(&name.as_ref()))
                .map(|name| name.to_string())
                .collect(),
            ranks: stored.changes_for(self.kind(), &ranks, Some(&NameSet::of(item).id)),
            deletes_the_item: false,
        };
        Step::Edit(edit, Some(Outcome::Written))
    }

    fn without_expired_ranks(self) -> AttributeRanks {
        let mut ranks = self.stored.ranks.clone();
        let is_old = |rank: &Tag| {
            rank.parts().is_some_and(|parts| parts.origin.received_at() < self.forget_before)
        };
        if ranks.by_name.values().any(is_old) {
            let present = std::collections::BTreeSet::from_iter(
                self.stored.names.iter().map(|name| NameHash::of(name)),
            );
            ranks.by_name.retain(|name, rank| present.contains(name) || !is_old(rank));
        }
        ranks
    }

    fn delete(self) -> Step<'a> {
        let Self { item, stored, .. } = self;
        let mut ranks = stored.ranks.clone();
        if !stored.exists || (item.only_if_tagged && ranks.highest.is_none()) {
            return Step::None(Outcome::Deleted);
        }
        if ranks.base.as_ref().is_some_and(|base| !self.beats(base) && !self.is_ours(base))
            && !stored.has_attribute_with(|rank| self.beats(rank))
        {
            return Step::None(Outcome::Superseded);
        }

        let is_highest = ranks.all().all(|rank| self.beats(rank));
        let is_removed = |name: &str| match (
            stored.ranks.by_name.get(&NameHash::of(name)),
            self.kind().stored_field(name),
        ) {
            (Some(rank), _) => self.beats(rank),
            // A recheck only takes back what a slow writer has written, and that has a rank.
            (None, Some(field)) => {
                is_highest || (item.action == Action::DeleteByRow && !field.once)
            }
            (None, None) => false,
        };
        if is_highest {
            ranks = AttributeRanks::default();
        } else {
            ranks.by_name.retain(|_, rank| !self.beats(rank));
            ranks.base = ranks.base.filter(|base| !self.beats(base)).or(Some(item.tag.clone()));
            ranks.lower(|rank| item.tag.corrects(rank).then(|| item.tag.clone()));
        }
        match self.removal(is_removed, &ranks, Outcome::Deleted) {
            // The tombstone holds the delete's rank, so a base alone is not worth a write.
            Step::Edit(edit, _) if !is_highest && edit.remove.is_empty() => {
                Step::None(Outcome::Deleted)
            }
            step => step,
        }
    }

    fn repair(
        self,
        lower: impl Fn(&Tag) -> Option<Tag>,
        remove: &[NameHash],
        (empties, deleted): (bool, Option<&Tag>),
    ) -> Step<'a> {
        let mut ranks = self.stored.ranks.clone();
        if ranks.highest.is_none() {
            return Step::None(Outcome::Written);
        }
        // A newer row may have won an attribute since the repair was planned, and is left alone.
        let is_affected = |rank: &Tag| rank.is_reset() || lower(rank).is_some();
        let empties = empties
            && ranks
                .all()
                .all(|rank| is_affected(rank) || deleted.is_some_and(|delete| delete.covers(rank)))
            && !self.stored.has_attribute_with(|rank| !is_affected(rank));
        let is_removed = |name: &str| {
            let hash = NameHash::of(name);
            (remove.contains(&hash) && self.stored.ranks.of_name(hash).is_some_and(is_affected))
                || (empties && self.kind().is_set_once(name))
        };
        ranks.lower(&lower);
        if empties {
            ranks = AttributeRanks::default();
        }
        match self.removal(is_removed, &ranks, Outcome::Written) {
            Step::Edit(edit, _) if edit.remove.is_empty() && ranks == self.stored.ranks => {
                Step::None(Outcome::Written)
            }
            step => step,
        }
    }

    /// Returns the step that removes some attributes, and leaves the item with these ranks.
    fn removal(
        self,
        is_removed: impl Fn(&str) -> bool,
        ranks: &AttributeRanks,
        outcome: Outcome,
    ) -> Step<'a> {
        let (stored, kind) = (self.stored, self.kind());
        let is_shared = kind.sharing.tags.iter().any(|tag| stored.names.contains(tag));
        let mut remove =
            Vec::from_iter(stored.names.iter().filter(|name| is_removed(name)).cloned());
        remove.retain(|name| !(is_shared && kind.sharing.fields.contains(name)));

        // A merge leaves an item that has only its keys, as it does when it shares no field.
        let deletes_the_item =
            kind.is_patched() && ranks.highest.is_none() && remove.len() == stored.names.len();
        let mut edit = Edit {
            stored,
            set: Vec::new(),
            remove,
            ranks: RankChanges::default(),
            deletes_the_item,
        };
        if edit.remove.len() > REMOVED_AT_ONCE && !deletes_the_item {
            edit.remove.truncate(REMOVED_AT_ONCE);
            return Step::Edit(edit, None);
        }
        if edit.remove.is_empty() && stored.ranks.highest.is_none() && !deletes_the_item {
            return Step::None(outcome);
        }
        edit.ranks = stored.changes_for(kind, ranks, None);
        Step::Edit(edit, Some(outcome))
    }
}
