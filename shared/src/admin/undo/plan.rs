//! Compares the stored ranks of an undo's keys with their history, and lists the differences.

use std::collections::BTreeMap;

use forebay_format::{
    map::{Item, ItemKey, tag::Tag},
    model::ids::RequestId,
    value::json::to_json,
};

use super::{
    decide::{ItemChange, KeyFacts},
    history::{History, ScopeHistory},
    patch::{PatchFacts, PatchPlan},
    report::{UncertainKey, Undo},
    scopes::ScopePlan,
};
use crate::{
    deployment::Deployment,
    query::key_json,
    runtime::{
        DatasetTask, RunOptions,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{StoreError, state::scopes::ScopeId, table::ListedChild},
    write::StoredRanks,
};

/// The ranks of this many keys are read at a time.
const KEYS_AT_ONCE: usize = 2000;

/// A preview's name for the move of a watermark.
const WATERMARK: &str = "watermark";

/// The changes of one pass.
#[derive(Default)]
pub struct Plan<'a> {
    /// The keys that change or are uncertain.
    pub keys: Vec<KeyPlan<'a>>,
    pub scopes: BTreeMap<ScopeId, ScopePlan>,
    /// The number of changes that were left out, because the preview had not shown them.
    not_previewed: u64,
}

pub struct KeyPlan<'a> {
    pub key: ItemKey<'a>,
    pub stored: StoredRanks,
    pub item: ItemChange,
    /// The children to remove although their parent does not change, each with its tag.
    leftover_children: Vec<(ItemKey<'a>, Tag)>,
    /// The tombstone that the key should have.
    pub tombstone: Option<Tag>,
    /// The request under which the key is listed as removed, if it loses its item.
    pub remover: Option<RequestId>,
}

impl<'a> KeyPlan<'a> {
    fn of(key: ItemKey<'a>, facts: &KeyFacts<'_>, children: Vec<ListedChild<'a>>) -> Self {
        if let Some(item) = &facts.stored.ranked {
            let KeyFacts { history, rows, stored, .. } = *facts;
            return Self::of_a_patch(key, PatchFacts { history, rows, stored, item });
        }
        let mut item = facts.item_change();
        if item == ItemChange::None && !key.kind.children.is_empty() {
            item = facts.parent_to_write_again(&children).unwrap_or(item);
        }
        let tagged = children.into_iter().filter_map(|child| Some((child.key, child.tag?)));
        let leftover =
            tagged.filter(|(_, tag)| item == ItemChange::None && facts.is_left_over(tag));
        // Once its tag is reset, an uncertain item loses even to an old delete's recheck.
        let is_uncertain = matches!(item, ItemChange::Uncertain(_));
        Self {
            leftover_children: leftover.collect(),
            // A kind that has lost its `delete_when` neither reads nor stores tombstones.
            tombstone: key.kind.delete_when.as_ref().and(facts.tombstone().cloned()),
            remover: facts.remover().or(is_uncertain.then_some(facts.history.target)),
            stored: facts.stored.clone(),
            key,
            item,
        }
    }

    fn of_a_patch(key: ItemKey<'a>, facts: PatchFacts<'_>) -> Self {
        let plan = facts.plan();
        Self {
            item: if plan == PatchPlan::default() {
                ItemChange::None
            } else {
                ItemChange::Patch(Box::new(plan))
            },
            tombstone: key.kind.delete_when.as_ref().and(facts.tombstone().cloned()),
            // The ranks in the item are not needed again, and an undo can have a million keys.
            stored: StoredRanks { ranked: None, ..facts.stored.clone() },
            leftover_children: Vec::new(),
            remover: None,
            key,
        }
    }

    pub fn patch(&self) -> Option<&PatchPlan> {
        match &self.item {
            ItemChange::Patch(plan) => Some(plan),
            _ => None,
        }
    }

    /// Returns the deletes that the key needs. The writer removes a deleted parent's children itself.
    pub fn deletes(&self) -> Vec<Item<'a>> {
        if let ItemChange::Delete(rank) = &self.item {
            let removal = Item::removal(self.key.clone(), rank.clone());
            return vec![Item { replaces: self.stored.item.clone(), ..removal }];
        }
        let children = self.leftover_children.iter();
        children.map(|(key, tag)| Item::removal_if_tagged(key.clone(), tag)).collect()
    }
    pub fn changes_the_tombstone(&self) -> bool {
        self.tombstone != self.stored.delete
    }

    /// Returns the tag of an uncertain item, if that has yet to be reset.
    pub fn tag_to_reset(&self) -> Option<&Tag> {
        let is_uncertain = matches!(self.item, ItemChange::Uncertain(_));
        self.stored.item.as_ref().filter(|tag| is_uncertain && !tag.is_reset())
    }

    fn changes_something(&self) -> bool {
        matches!(self.item, ItemChange::Restore(..) | ItemChange::Delete(_))
            || self.patch().is_some_and(|plan| plan.needs_an_edit() || plan.changes_values())
            || !self.leftover_children.is_empty()
            || self.changes_the_tombstone()
            || self.tag_to_reset().is_some()
    }

    /// Names the change for a preview, so that a key which was shown with one kind of change gets no
    /// other.
    fn name(&self) -> String {
        let kind = match &self.item {
            ItemChange::Patch(plan) if plan.empties => "delete",
            ItemChange::Patch(plan) if plan.changes_values() => "restore",
            ItemChange::Restore(..) => "restore",
            ItemChange::Delete(_) => "delete",
            _ if !self.leftover_children.is_empty() => "delete",
            ItemChange::None
            | ItemChange::Patch(_)
            | ItemChange::Uncertain(_)
            | ItemChange::Postponed => "ranks",
        };
        to_json(&(kind, self.key.stored()))
    }
}

impl<'a> Plan<'a> {
    pub async fn make(
        deployment: &Deployment,
        task: &DatasetTask<'a>,
        history: &History,
        options: &RunOptions,
    ) -> Result<Self, StoreError> {
        let dataset = task.dataset;
        let mut plan = Self::default();
        for (&id, scope) in &history.scopes {
            let mut scope_plan = ScopePlan::make(deployment, task, history, (id, scope)).await?;
            let not_previewed = scope_plan.to_replay.extract_if(.., |id| !options.may_touch(id));
            plan.not_previewed += not_previewed.count() as u64;
            if scope_plan.moves_the_watermark() && !options.may_touch(&WATERMARK) {
                scope_plan.watermark.clone_from(&scope_plan.stored_watermark);
                plan.not_previewed += 1;
            }
            plan.scopes.insert(id, scope_plan);
        }

        let no_scope = (ScopeHistory::default(), ScopePlan::default());
        let all = history
            .keys
            .iter()
            .filter_map(|(text, rows)| Some((dataset.schema.key_from(text)?, rows)));
        for some in Vec::from_iter(all).chunks(KEYS_AT_ONCE) {
            let keys = Vec::from_iter(some.iter().map(|(key, _)| key));
            // The children come first, so that none can be of a later row than its parent's tag.
            let lists = Vec::from_iter(keys.iter().map(|key| task.tables.children(key)));
            let lists = in_order(STORE_CALLS, lists.into_iter()).await;
            let ranks = StoredRanks::read(task, &keys).await?;
            for (((key, rows), stored), children) in some.iter().zip(ranks).zip(lists) {
                let id = dataset
                    .snapshot
                    .as_ref()
                    .map(|rules| ScopeId::around(&key.values, rules.scope));
                let scope = id.and_then(|id| history.scopes.get(&id).zip(plan.scopes.get(&id)));
                let (scope, scope_plan) = scope.unwrap_or((&no_scope.0, &no_scope.1));
                let facts =
                    KeyFacts { history, rows, scope, scope_plan, stored: &stored, kind: key.kind };
                let key_plan = KeyPlan::of(key.clone(), &facts, children?);
                if key_plan.changes_something() && !options.may_touch(&key_plan.name()) {
                    plan.not_previewed += 1;
                } else if key_plan.changes_something() || key_plan.item != ItemChange::None {
                    plan.keys.push(key_plan);
                }
            }
        }
        Ok(plan)
    }

    pub fn snapshots_to_replay(&self) -> impl Iterator<Item = RequestId> + Send {
        self.scopes.values().flat_map(|scope| scope.to_replay.iter().copied())
    }

    fn changes(&self) -> usize {
        self.keys.iter().filter(|key| key.changes_something()).count()
            + self.scopes.values().filter(|scope| scope.moves_the_watermark()).count()
            + self.snapshots_to_replay().count()
    }

    pub fn is_empty(&self) -> bool {
        self.changes() == 0
    }

    /// Adds the last plan of an undo to its report. In a dry run its changes are what would be done,
    /// and otherwise they are what is left.
    pub fn report(&self, dry_run: bool, undo: &mut Undo) {
        for key in &self.keys {
            let uncertainty = match key.item {
                ItemChange::Uncertain(reason) => Some(reason),
                _ => key.patch().and_then(|plan| plan.uncertainty),
            };
            if let Some(reason) = uncertainty {
                let has_item = key.stored.item.is_some();
                undo.uncertain.push(UncertainKey { key: key_json(&key.key), has_item, reason });
            }
            match &key.item {
                ItemChange::Patch(plan) if dry_run => {
                    undo.count_patched(&key.key, plan.empties, plan.changes_values())
                }
                ItemChange::Postponed => undo.left += 1,
                ItemChange::Restore(..) if dry_run => undo.restored += 1,
                _ if dry_run => undo.deleted += key.deletes().len() as u64,
                _ => {}
            }
        }
        if !dry_run {
            undo.left += self.not_previewed + self.changes() as u64;
            return;
        }
        undo.tombstones = self.keys.iter().filter(|key| key.changes_the_tombstone()).count() as u64;
        undo.watermark = self.scopes.values().any(ScopePlan::moves_the_watermark);
        undo.replayed_snapshots = self.snapshots_to_replay().collect();
        let replays = self.snapshots_to_replay().map(|id| id.to_string());
        undo.previewed = self.keys.iter().map(KeyPlan::name).chain(replays).collect();
        if undo.watermark {
            undo.previewed.insert(WATERMARK.into());
        }
    }
}
