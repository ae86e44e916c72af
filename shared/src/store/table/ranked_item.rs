//! A stored item as a patch needs to know it: which attributes it has, and the rank of each.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_dynamodb::types::AttributeValue::{self, S, Ss};
use forebay_format::{
    map::{
        rank_entry::{self, NameHash},
        tag::{TAG_PREFIX, Tag},
    },
    model::limits::RANKED_NAMES,
    schema::{ItemSchema, UnknownFields},
};

use crate::store::attributes::{Attributes, text_in};

/// This is the id of the compacted entries.
pub(super) const COMPACTED: &str = "ranks";

/// The set of ids has room for the compacted entries and eight others.
pub(super) const MAX_ENTRIES: usize = 9;

/// One write removes at most this many entries that no longer count, so that its expression stays short.
const STALE_ENTRIES: usize = 20;

/// The ranks of one item's attributes.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AttributeRanks {
    /// This is the item's tag, which no other rank is above.
    pub highest: Option<Tag>,
    /// This is the rank of every name that `by_name` lacks.
    pub base: Option<Tag>,
    pub by_name: BTreeMap<NameHash, Tag>,
}

#[derive(Debug, Clone, Default)]
pub struct RankedItem {
    pub exists: bool,
    pub ranks: AttributeRanks,
    /// These are the item's attributes, apart from its keys and this dataset's ranks.
    pub names: BTreeSet<String>,
    /// This is the text of the compacted entries, whether or not they count.
    pub(super) compacted: Option<String>,
    pub(super) ids: BTreeSet<String>,
    /// These are the attributes that hold entries, whether or not they count.
    entries: Vec<String>,
}

/// The changes to the attributes that hold an item's ranks.
#[derive(Debug, Default)]
pub struct RankChanges {
    pub(super) set: Vec<(String, AttributeValue)>,
    pub(super) remove: Vec<String>,
}

impl AttributeRanks {
    pub fn of_name(&self, name: NameHash) -> Option<&Tag> {
        self.by_name.get(&name).or(self.base.as_ref())
    }

    pub fn all(&self) -> impl Iterator<Item = &Tag> {
        self.highest.iter().chain(&self.base).chain(self.by_name.values())
    }

    /// Replaces each rank for which `lower` returns another.
    pub fn lower(&mut self, lower: impl Fn(&Tag) -> Option<Tag>) {
        for rank in self.highest.iter_mut().chain(&mut self.base).chain(self.by_name.values_mut()) {
            if let Some(lowered) = lower(rank) {
                *rank = lowered;
            }
        }
        self.highest = self.all().max().cloned();
    }

    fn add(&mut self, tag: Tag, names: Option<Vec<NameHash>>) {
        let Some(names) = names else { return self.base = Some(tag) };
        for name in names {
            if self.by_name.get(&name).is_none_or(|known| *known < tag) {
                self.by_name.insert(name, tag.clone());
            }
        }
    }

    fn compacted(&self) -> String {
        let mut by_tag = BTreeMap::<&Tag, Vec<NameHash>>::new();
        for (name, tag) in &self.by_name {
            by_tag.entry(tag).or_default().push(*name);
        }
        let base = self.base.iter().map(|tag| rank_entry::entry(tag, None));
        let named = by_tag.iter().map(|(tag, names)| rank_entry::entry(tag, Some(names)));
        Vec::from_iter(base.chain(named)).join("\n")
    }
}

impl RankedItem {
    pub(super) fn of(kind: &ItemSchema, item: Option<&Attributes>) -> Self {
        let Some(item) = item else { return Self::default() };
        let is_key = |name: &String| kind.keys.iter().any(|key| key.name == *name);
        let (entries, names): (Vec<_>, Vec<_>) = item
            .keys()
            .filter(|name| !is_key(name))
            .cloned()
            .partition(|name| kind.holds_ranks(name));
        let names = BTreeSet::from_iter(names);
        let ids = item.get(&kind.entry_ids_attribute()).and_then(|ids| ids.as_ss().ok());
        let highest = text_in(item, &kind.tag_attribute).map(Tag::stored);

        let mut ranks = AttributeRanks::default();
        match (&highest, ids) {
            (None, _) => {}
            (Some(_), Some(ids)) => {
                let texts = ids.iter().filter_map(|id| text_in(item, &kind.entry_attribute(id)));
                for (tag, names) in texts.flat_map(str::lines).filter_map(rank_entry::parse) {
                    ranks.add(tag, names);
                }
            }
            // Another write mode has given the item all of the dataset's attributes at once. Only
            // `replace` can have kept undeclared fields, and it leaves no other writer's.
            (Some(tag), None) => {
                let keeps = kind.unknown_fields == UnknownFields::Keep;
                let is_ours = |name: &&String| match kind.stored_field(name) {
                    Some(field) => !field.once,
                    None => keeps && !name.starts_with(TAG_PREFIX),
                };
                ranks.add(
                    tag.clone(),
                    Some(names.iter().filter(is_ours).map(|name| NameHash::of(name)).collect()),
                );
                ranks.add(tag.clone(), None);
            }
        }
        Self {
            exists: true,
            ranks: AttributeRanks { highest, ..ranks },
            names,
            compacted: text_in(item, &kind.entry_attribute(COMPACTED)).map(String::from),
            ids: ids.into_iter().flatten().cloned().collect(),
            entries,
        }
    }

    /// Returns whether the item has an attribute whose rank meets `test`.
    pub fn has_attribute_with(&self, test: impl Fn(&Tag) -> bool) -> bool {
        self.names.iter().filter_map(|name| self.ranks.by_name.get(&NameHash::of(name))).any(test)
    }

    /// Returns the changes that compact the item's entries and give it these ranks, or that remove all of
    /// its ranks if there is no highest. `id` is that of the row's own names, if a row is being written.
    pub fn changes_for(
        &self,
        kind: &ItemSchema,
        ranks: &AttributeRanks,
        id: Option<&str>,
    ) -> RankChanges {
        let mut set = Vec::new();
        if let Some(highest) = &ranks.highest {
            set.push((kind.tag_attribute.clone(), S(highest.as_str().into())));
            set.push((kind.entry_attribute(COMPACTED), S(ranks.compacted())));
            set.push((kind.entry_ids_attribute(), Ss(self.next_ids(ranks, id))));
        }
        let mut remove = self.entries.clone();
        remove.retain(|name| set.iter().all(|(kept, _)| kept != name));
        // The entries that count come first, because they must not outlast this write.
        remove.sort_by_key(|name| {
            let id = name.strip_prefix(&kind.entry_ids_attribute());
            (id.is_some_and(|id| !id.is_empty() && !self.ids.contains(id)), name.clone())
        });
        remove.truncate(2 + MAX_ENTRIES + STALE_ENTRIES);
        RankChanges { set, remove }
    }

    /// Keeps the ids while there is room for more, so that the next row of each feed fits a batch.
    fn next_ids(&self, ranks: &AttributeRanks, id: Option<&str>) -> Vec<String> {
        let mut ids = BTreeSet::from([COMPACTED.to_owned()]);
        if ranks.by_name.len() >= RANKED_NAMES {
            // No row has such an id, so every row then takes the write that can refuse new names.
            ids.extend((1..MAX_ENTRIES).map(|filler| filler.to_string()));
        } else {
            ids.extend(self.ids.iter().filter(|_| self.ids.len() < MAX_ENTRIES - 1).cloned());
            ids.extend(id.map(String::from));
        }
        ids.into_iter().collect()
    }
}
