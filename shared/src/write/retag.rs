//! Changes items' tags and tombstones for an operator's repairs, and leaves the items' other
//! attributes unchanged.

use forebay_format::map::{Item, ItemKey, rank_entry::NameHash, tag::Tag};

use super::{RowWriter, patch::Change, send_deadline::SendDeadline};
use crate::{
    runtime::{
        Work,
        concurrently::{STORE_CALLS, any_order},
    },
    store::StoreError,
};

impl RowWriter<'_> {
    /// Replaces tags. Each change holds an item's keys, the tag that was read, and the new tag. An
    /// item whose tag has changed since it was read is left as it is.
    pub async fn retag(&self, changes: Vec<(ItemKey<'_>, Tag, Tag)>) -> Result<Work, StoreError> {
        let writes = changes.into_iter().map(|(key, stored, lower)| async move {
            let item = Item::removal(key, lower);
            let executor = self.executor_of(item.key.kind);
            Ok(Work::done_if(
                executor.lower_tag(&SendDeadline::default(), &item, &stored).await?.is_settled(),
            ))
        });
        any_order(STORE_CALLS, writes).await.into_iter().collect()
    }

    /// Resets each rank of a patched item that `is_undone`, and removes those attributes of such a rank
    /// that `remove` lists. With `empties`, an item that has no other ranks above `deleted` loses its tag too.
    pub async fn take_back_patches(
        &self,
        key: ItemKey<'_>,
        is_undone: &(dyn Fn(&Tag) -> bool + Sync),
        (remove, empties): (&[NameHash], bool),
        deleted: Option<&Tag>,
    ) -> Result<Work, StoreError> {
        let lower = |rank: &Tag| (is_undone(rank) && !rank.is_reset()).then(|| rank.reset());
        let item = Item::removal(key, Tag::stored(""));
        let no_deadline = SendDeadline::default();
        let patches = self.executor_of(item.key.kind).patches(&no_deadline);
        let result = patches
            .write(&item, Change::Repair { lower: &lower, remove, empties, deleted }, None)
            .await?;
        Ok(Work::done_if(result.outcome.is_settled()))
    }

    /// Replaces a key's tombstone if it is still `stored`, or ranks below `new`. With no `new` tag,
    /// the tombstone is cleared.
    pub async fn replace_tombstone(
        &self,
        key: &ItemKey<'_>,
        stored: Option<&Tag>,
        new: Option<&Tag>,
    ) -> Result<(), StoreError> {
        match self.ordering.as_ref().and_then(|ordering| ordering.tombstones.as_ref()) {
            Some(tombstones) => tombstones.replace(key, stored, new).await,
            None => Ok(()),
        }
    }

    /// Lowers the tags and tombstones that these replayed rows left behind earlier, when a wrong
    /// setting gave them too high a version.
    pub async fn correct_ranks(&self, items: &[Item<'_>]) -> Result<Work, StoreError> {
        if let Some(tombstones) =
            self.ordering.as_ref().and_then(|ordering| ordering.tombstones.as_ref())
        {
            tombstones.correct(items).await?;
        }

        let keys = Vec::from_iter(items.iter().map(|item| &item.key));
        let stored = self.task.tables.tags(&keys).await?;
        let changes = items.iter().zip(stored).filter_map(|(item, stored)| {
            let too_high = stored.too_high_for(&item.tag)?.clone();
            Some((item.key.clone(), too_high, item.tag.clone()))
        });
        self.retag(changes.collect()).await
    }
}
