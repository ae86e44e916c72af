//! Reads items' tags, by their keys or by their parents. Every read is consistent.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use aws_sdk_dynamodb::types::AttributeValue::S;
use backon::Retryable;
use forebay_format::map::{ItemKey, tag::Tag};
use futures::{StreamExt, TryStreamExt, stream};

use super::{DataTable, DataTables, RankedItem};
use crate::store::{
    StoreError,
    attributes::{Attributes, attribute},
    backoff,
    batch_get::{BATCH_KEYS, batch_get},
    error::in_call,
};

/// A read of many tags makes this many calls at once.
const BATCHES_AT_ONCE: usize = 16;

/// What a key has in its table.
#[derive(Debug, Clone, Default)]
pub struct StoredTag {
    pub has_item: bool,
    /// This is `None` if there is no item, or if another writer has made it.
    pub tag: Option<Tag>,
    /// This is `None` unless the key's kind is patched.
    pub ranked: Option<Arc<RankedItem>>,
}

impl StoredTag {
    /// Returns the item's tag, or the lowest rank of a patched item's attributes, which the tag hides.
    pub fn lowest_rank(&self) -> Option<&Tag> {
        let of_attributes = self.ranked.iter().flat_map(|item| item.ranks.by_name.values());
        self.tag.iter().chain(of_attributes).min()
    }

    /// Returns a rank of the item's that a wrong version has given to an older generation of this row.
    pub fn too_high_for(&self, row: &Tag) -> Option<&Tag> {
        let of_attributes = self.ranked.iter().flat_map(|item| item.ranks.all());
        self.tag.iter().chain(of_attributes).find(|stored| row.corrects(stored))
    }
}

/// An item under the prefix of a parent's children.
#[derive(Debug, Clone)]
pub struct ListedChild<'a> {
    pub key: ItemKey<'a>,
    /// This is `None` if another writer has made the item.
    pub tag: Option<Tag>,
}

impl DataTables<'_> {
    /// Returns what each key has, in the order of `keys`. The keys may repeat.
    pub async fn tags(self, keys: &[&ItemKey<'_>]) -> Result<Vec<StoredTag>, StoreError> {
        let mut seen = BTreeSet::new();
        let mut distinct = keys.to_vec();
        distinct.retain(|key| seen.insert(key.identity()));
        distinct.sort_by_key(|key| &key.kind.table);
        let by_table = distinct.chunk_by(|a, b| a.kind.table == b.kind.table);
        let batches = by_table.flat_map(|keys| keys.chunks(BATCH_KEYS));
        let reads = Vec::from_iter(batches.map(|keys| self.of(keys[0].kind).tags(keys)));
        let found: Vec<_> =
            stream::iter(reads).buffer_unordered(BATCHES_AT_ONCE).try_collect().await?;

        let found = BTreeMap::from_iter(found.into_iter().flatten());
        Ok(keys.iter().map(|key| found[&key.identity()].clone()).collect())
    }

    /// Reads one item with the ranks of its attributes, whatever its kind's write mode.
    pub async fn ranked_item(self, key: &ItemKey<'_>) -> Result<RankedItem, StoreError> {
        Ok(RankedItem::of(key.kind, self.of(key.kind).items(&[key], None).await?.first()))
    }

    /// Returns the items under each of a parent's prefixes.
    pub async fn children<'k>(
        self,
        parent: &ItemKey<'k>,
    ) -> Result<Vec<ListedChild<'k>>, StoreError> {
        let table = self.of(parent.kind);
        let mut children = Vec::new();
        for child in &parent.kind.children {
            // The mapping rejects a parent that has no valid prefix, so it has no children.
            let Ok(prefix) = parent.children_prefix(child) else { continue };
            let mut start = None;
            loop {
                let read = || table.page_of_children(parent, &prefix, start.clone());
                let (items, last) =
                    read.retry(backoff::throttled_write()).when(StoreError::is_retryable).await?;
                children.extend(items.iter().filter_map(|item| {
                    Some(ListedChild {
                        key: child.schema.key_from(&table.key_in(item))?,
                        tag: table.tag_in(item),
                    })
                }));
                start = last;
                if start.is_none() {
                    break;
                }
            }
        }
        Ok(children)
    }
}

/// The value of [`ItemKey::identity`].
type Identity<'k> = (usize, [Option<&'k str>; 2]);

impl DataTable<'_> {
    /// Returns what each key has. The keys must be distinct, and must fit one `BatchGetItem` call.
    async fn tags<'k>(
        self,
        keys: &[&'k ItemKey<'_>],
    ) -> Result<Vec<(Identity<'k>, StoredTag)>, StoreError> {
        let names = self.schema.keys.iter().map(|key| key.name.as_str());
        let names: Vec<_> = names.chain([self.schema.tag_attribute.as_str()]).collect();
        let needs_all = keys.iter().any(|key| key.kind.is_patched());
        let items = self.items(keys, (!needs_all).then_some(&names)).await?;
        let items: HashMap<_, _> = items.iter().map(|item| (self.key_in(item), item)).collect();
        let stored = keys.iter().map(|key| {
            let item = items.get(&key.text()).copied();
            let ranked = key.kind.is_patched().then(|| Arc::new(RankedItem::of(key.kind, item)));
            let tag = item.and_then(|item| self.tag_in(item));
            (key.identity(), StoredTag { has_item: item.is_some(), tag, ranked })
        });
        Ok(stored.collect())
    }

    async fn items(
        self,
        keys: &[&ItemKey<'_>],
        only: Option<&[&str]>,
    ) -> Result<Vec<Attributes>, StoreError> {
        let read = || {
            let keys = keys.iter().map(|key| self.key_attributes(&key.values)).collect();
            batch_get(self.client, self.name, keys, only)
        };
        read.retry(backoff::throttled_write()).when(StoreError::is_retryable).await
    }

    async fn page_of_children(
        self,
        parent: &ItemKey<'_>,
        prefix: &str,
        start: Option<Attributes>,
    ) -> Result<(Vec<Attributes>, Option<Attributes>), StoreError> {
        let call = self.client.query().table_name(self.name).consistent_read(true);
        let call = call
            .projection_expression("#p,#s,#tag")
            .expression_attribute_names("#p", &self.schema.keys[0].name)
            .expression_attribute_names("#s", &self.schema.keys[1].name)
            .expression_attribute_names("#tag", &self.schema.tag_attribute)
            .expression_attribute_values(":p", attribute(&parent.values[0]))
            .key_condition_expression("#p = :p AND begins_with(#s, :prefix)")
            .expression_attribute_values(":prefix", S(prefix.into()));
        let reply = call.set_exclusive_start_key(start).send().await.map_err(in_call("Query"))?;
        Ok((reply.items.unwrap_or_default(), reply.last_evaluated_key))
    }
}
