//! The items that mapping produces from a record.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{
    item_key::{ItemKey, KeyDigest},
    tag::Tag,
};
use crate::{model::errors::RowError, schema::Only, value::Value};

/// This is DynamoDB's limit on the size of an item.
pub const MAX_ITEM_BYTES: usize = 409_600;

/// A name and a value, either of which may be shared by all rows of the request.
pub type Attribute<'a> = (Cow<'a, str>, Cow<'a, Value>);

/// The items of one row, one for each kind that its record fits. There is at least one.
pub type Items<'a> = SmallVec<[Item<'a>; 1]>;

/// An item that is ready to write.
#[derive(Debug)]
pub struct Item<'a> {
    pub action: Action,
    pub key: ItemKey<'a>,
    pub attributes: Vec<Attribute<'a>>,
    /// A patch removes these attributes.
    pub removed: Vec<Cow<'a, str>>,
    pub tag: Tag,
    pub stored_bytes: usize,
    /// The write applies only if the stored item has the dataset's tag. It therefore leaves alone
    /// an item that the table's owner has deleted or replaced.
    pub only_if_tagged: bool,
    /// The write also applies if the stored item has exactly this tag, however high it ranks. An
    /// undo uses this to replace what the undone request has written.
    pub replaces: Option<Tag>,
    /// These are all of the item's children. They are written with the item's tag, whatever their own.
    pub children: Vec<Self>,
}

/// The reason why a record produces no item.
#[derive(Debug)]
pub enum NoItem {
    Skipped,
    Rejected(RowError),
}

impl From<RowError> for NoItem {
    fn from(error: RowError) -> Self {
        Self::Rejected(error)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Upsert,
    /// The row meets `delete_when`. Like any row, it beats an item that has no tag.
    DeleteByRow,
    /// Forebay itself deletes the item, for a snapshot or a delete recheck. An item that has no tag
    /// is left alone.
    DeleteByForebay,
}

impl<'a> Item<'a> {
    pub fn new(action: Action, key: ItemKey<'a>, tag: Tag) -> Self {
        Self {
            action,
            key,
            attributes: Vec::new(),
            removed: Vec::new(),
            tag,
            stored_bytes: 0,
            only_if_tagged: false,
            replaces: None,
            children: Vec::new(),
        }
    }

    pub fn removal(key: ItemKey<'a>, rank: Tag) -> Self {
        // The item's size is unknown, so its removal is paced as one write unit.
        Self {
            stored_bytes: 1024,
            only_if_tagged: true,
            ..Self::new(Action::DeleteByForebay, key, rank)
        }
    }

    /// Returns a removal that leaves the item alone if a higher tag has replaced `stored`.
    pub fn removal_if_tagged(key: ItemKey<'a>, stored: &Tag) -> Self {
        Self { replaces: Some(stored.clone()), ..Self::removal(key, stored.clone()) }
    }

    /// Returns the kind's `only`, if that applies to this write.
    pub fn only(&self) -> Option<Only> {
        self.key.kind.only.filter(|_| self.action == Action::Upsert)
    }

    /// Returns the attributes that a patch sets or removes, apart from those that are set only once.
    pub fn ranked_names(&self) -> impl Iterator<Item = &str> {
        let names = self.attributes.iter().map(|(name, _)| name).chain(&self.removed);
        names.map(Cow::as_ref).filter(|name| !self.key.kind.is_set_once(name))
    }

    pub fn key_digest(&self) -> KeyDigest {
        self.key.digest(self.action == Action::DeleteByRow)
    }

    pub fn write_units(&self) -> u32 {
        self.stored_bytes.div_ceil(1024) as u32
    }

    pub fn with_children(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.children)
    }
}
