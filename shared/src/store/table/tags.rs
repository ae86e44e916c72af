//! Reads items' tags, by their keys or by their parents. Every read is consistent.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_dynamodb::types::AttributeValue::S;
use backon::Retryable;
use forebay_format::map::{ItemKey, KeyText, tag::Tag};
use futures::{StreamExt, TryStreamExt, stream};

use super::{DataTable, DataTables};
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
        let stored = keys.iter().map(|key| {
            let item = found.get(&(key.kind.table.as_deref(), key.text()));
            StoredTag { has_item: item.is_some(), tag: item.cloned().flatten() }
        });
        Ok(stored.collect())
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

/// A table's name in the settings, and a key in that table.
type TableAndKey<'a> = (Option<&'a str>, KeyText);

impl<'a> DataTable<'a> {
    /// Returns each item that exists, with its tag if it has one. The keys must be distinct, and must
    /// fit one `BatchGetItem` call.
    async fn tags(
        self,
        keys: &[&ItemKey<'_>],
    ) -> Result<Vec<(TableAndKey<'a>, Option<Tag>)>, StoreError> {
        let names = self.schema.keys.iter().map(|key| key.name.as_str());
        let names: Vec<_> = names.chain([self.schema.tag_attribute.as_str()]).collect();
        let read = || {
            let keys = keys.iter().map(|key| self.key_attributes(&key.values)).collect();
            batch_get(self.client, self.name, keys, Some(&names))
        };
        let items = read.retry(backoff::throttled_write()).when(StoreError::is_retryable).await?;
        let table = self.schema.table.as_deref();
        Ok(items.iter().map(|item| ((table, self.key_in(item)), self.tag_in(item))).collect())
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
