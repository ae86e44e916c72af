//! One write to a dataset's table, as a value. No I/O happens here.
//!
//! [`Write::of`] is the only place that decides which operation and which condition a row gets.

use forebay_format::{
    map::{Action, Item},
    schema::{Only, WriteMode},
};

use super::ranked_item::{RankChanges, RankedItem};

/// A change that has been worked out from a stored item, and applies only while that item's ranks are
/// unchanged.
#[derive(Debug)]
pub struct Edit<'a> {
    pub stored: &'a RankedItem,
    /// These are positions among the attributes of the write's item.
    pub set: Vec<usize>,
    pub remove: Vec<String>,
    pub ranks: RankChanges,
    pub deletes_the_item: bool,
}

/// One conditional write of one item.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub item: &'a Item<'a>,
    pub operation: Operation<'a>,
    pub condition: TagCondition<'a>,
    /// The reply carries the old item, which shows what the write has replaced. That costs no
    /// capacity.
    pub returns_old_item: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Operation<'a> {
    /// Replaces the whole item.
    Put,
    /// Sets the row's attributes, and removes the declared fields that the row lacks.
    Merge,
    /// Sets and removes the attributes that the row names, as the item's newest row, and stores its entry.
    Patch,
    /// This has a condition of its own.
    Edit(&'a Edit<'a>),
    /// Deletes the whole item.
    Delete,
    /// Removes the declared fields and the tag, and leaves other writers' attributes.
    RemoveFields,
    /// Sets the tag, and changes nothing else.
    SetTag,
}

/// What the stored item's tag must be for the write to take effect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TagCondition<'a> {
    AbsentOrLower,
    /// The item must also exist.
    AbsentOrLowerOnAnItem,
    NoItem,
    /// The item must exist, without a tag.
    Absent,
    /// The write leaves alone an item that the table's owner has deleted or replaced.
    Lower,
    Equals(&'a str),
    /// No item meets this condition, so the write only shows whether the table accepts calls.
    Never,
}

impl<'a> Write<'a> {
    /// Returns the ordinary write of an item.
    pub fn of(item: &'a Item<'a>) -> Self {
        let kind = item.key.kind;
        let operation = match (item.action, kind.write) {
            (Action::Upsert, WriteMode::Replace) => Operation::Put,
            (Action::Upsert, WriteMode::Merge) => Operation::Merge,
            (Action::Upsert, WriteMode::Patch) => Operation::Patch,
            (Action::DeleteByRow | Action::DeleteByForebay, WriteMode::Replace) => {
                Operation::Delete
            }
            (
                Action::DeleteByRow | Action::DeleteByForebay,
                WriteMode::Merge | WriteMode::Patch,
            ) => Operation::RemoveFields,
        };
        let condition = match (item.only(), item.only_if_tagged) {
            // A replay may then neither create the item nor change it.
            (Some(Only::New), true) => TagCondition::Never,
            (_, true) => TagCondition::Lower,
            (Some(Only::New), false) => TagCondition::NoItem,
            (Some(Only::Existing), false) => TagCondition::AbsentOrLowerOnAnItem,
            // The update would otherwise create the item that it is to empty.
            (None, false) if matches!(operation, Operation::RemoveFields) => {
                TagCondition::AbsentOrLowerOnAnItem
            }
            (None, false) => TagCondition::AbsentOrLower,
        };
        let returns_old_item = item.action != Action::DeleteByForebay;
        Self { item, operation, condition, returns_old_item }
    }

    pub fn edit(item: &'a Item<'a>, edit: &'a Edit<'a>) -> Self {
        let condition = match &edit.stored.ranks.highest {
            Some(tag) => TagCondition::Equals(tag.as_str()),
            None => TagCondition::Absent,
        };
        Self { item, operation: Operation::Edit(edit), condition, returns_old_item: false }
    }

    /// Returns a write that gives the stored item `item`'s tag, if its tag is still `stored`.
    pub fn set_tag(item: &'a Item<'a>, stored: &'a str) -> Self {
        let condition = TagCondition::Equals(stored);
        Self { item, operation: Operation::SetTag, condition, returns_old_item: false }
    }

    /// Makes the write take effect only if the stored tag is exactly `stored`.
    pub fn replacing_tag(self, stored: &'a str) -> Self {
        Self { condition: TagCondition::Equals(stored), returns_old_item: false, ..self }
    }
}
