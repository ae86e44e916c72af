//! Reads a dataset's items: a snapshot's scope, a page to browse, or one item. Every read is consistent.

use aws_sdk_dynamodb::types::AttributeValue;
use backon::Retryable;
use forebay_format::{
    map::{KeyText, tag::Tag},
    schema::{UnknownFields, WriteMode},
    value::{Value, number::Decimal},
};
use serde_json::value::RawValue;

use super::{DataTable, Fingerprints};
use crate::store::{
    StoreError,
    attributes::{Attributes, attribute, plain_json, text_in},
    backoff,
    batch_get::batch_get,
    error::in_call,
};

/// An item that carries the dataset's tag.
pub struct StoredItem {
    pub key: KeyText,
    pub tag: Tag,
    /// The fingerprint of what a row's write would replace.
    pub content: u64,
}

pub struct ScopePage {
    pub items: Vec<StoredItem>,
    /// The key after which the next page starts. This is `None` on the last page.
    pub next: Option<KeyText>,
}

impl DataTable<'_> {
    /// Reads up to a megabyte of one partition, or of the whole table if `partition` is `None`.
    pub async fn read_scope(
        &self,
        partition: Option<&Value>,
        after: Option<&KeyText>,
        fingerprints: &Fingerprints,
    ) -> Result<ScopePage, StoreError> {
        let start = after.map(|key| {
            let keys = self.schema.key_from(key);
            keys.ok_or_else(|| {
                StoreError::unreadable("Resuming a scope scan", "its checkpoint holds no valid key")
            })
        });
        let start = start.transpose()?.map(|key| self.key_attributes(&key.values));
        let read = || self.page(partition, start.clone(), None);
        let (items, last) =
            read.retry(backoff::throttled_write()).when(StoreError::is_retryable).await?;
        let items = items.iter().filter_map(|item| {
            let owned = item.iter().filter(|(name, _)| self.is_replaced_by_a_row(name));
            Some(StoredItem {
                key: self.key_in(item),
                tag: self.tag_in(item)?,
                content: fingerprints.of_stored(self.schema, owned),
            })
        });
        Ok(ScopePage { items: items.collect(), next: last.map(|key| self.key_in(&key)) })
    }

    /// Reads the next `limit` items of a partition or of the table. Returns those that belong to
    /// the dataset, each with its key, and the key after which the next page starts.
    pub async fn browse(
        &self,
        partition: Option<&Value>,
        after: Option<&[Value]>,
        limit: u16,
    ) -> Result<(Vec<(KeyText, Box<RawValue>)>, Option<KeyText>), StoreError> {
        let (items, last) = self
            .page(partition, after.map(|keys| self.key_attributes(keys)), Some(limit.into()))
            .await?;
        let plain = |mut item: Attributes| {
            item.retain(|name, _| !self.schema.holds_ranks(name));
            (self.key_in(&item), plain_json(&AttributeValue::M(item)))
        };
        Ok((items.into_iter().map(plain).collect(), last.map(|key| self.key_in(&key))))
    }

    /// Returns one item as plain JSON without the dataset's tag, and that tag separately.
    pub async fn item(
        &self,
        keys: &[Value],
    ) -> Result<Option<(Box<RawValue>, Option<Tag>)>, StoreError> {
        let found =
            batch_get(self.client, self.name, vec![self.key_attributes(keys)], None).await?;
        Ok(found.into_iter().next().map(|mut item| {
            let tag = self.tag_in(&item);
            item.retain(|name, _| !self.schema.holds_ranks(name));
            (plain_json(&AttributeValue::M(item)), tag)
        }))
    }

    async fn page(
        &self,
        partition: Option<&Value>,
        start: Option<Attributes>,
        limit: Option<i32>,
    ) -> Result<(Vec<Attributes>, Option<Attributes>), StoreError> {
        const TAGGED: &str = "attribute_exists(#tag)";
        let tag = &self.schema.tag_attribute;
        let Some(partition) = partition else {
            let call =
                self.client.scan().table_name(self.name).set_limit(limit).consistent_read(true);
            let call = call.filter_expression(TAGGED).expression_attribute_names("#tag", tag);
            let reply =
                call.set_exclusive_start_key(start).send().await.map_err(in_call("Scan"))?;
            return Ok((reply.items.unwrap_or_default(), reply.last_evaluated_key));
        };
        let call = self.client.query().table_name(self.name).set_limit(limit).consistent_read(true);
        let call = call
            .key_condition_expression("#key = :partition")
            .expression_attribute_names("#key", &self.schema.keys[0].name)
            .expression_attribute_values(":partition", attribute(partition))
            .filter_expression(TAGGED)
            .expression_attribute_names("#tag", tag);
        let reply = call.set_exclusive_start_key(start).send().await.map_err(in_call("Query"))?;
        Ok((reply.items.unwrap_or_default(), reply.last_evaluated_key))
    }

    pub(super) fn is_replaced_by_a_row(&self, name: &str) -> bool {
        let schema = self.schema;
        // Only `replace`, and a patch that keeps undeclared fields, can write any name.
        if schema.write != WriteMode::Replace && schema.unknown_fields != UnknownFields::Keep {
            return schema.stored_field(name).is_some();
        }
        name != schema.tag_attribute && schema.keys.iter().all(|key| key.name != name)
    }

    /// Returns an item's key, formatted in the same way as a row's key.
    pub(super) fn key_in(&self, item: &Attributes) -> KeyText {
        let texts = self.schema.keys.iter().map(|key| match item.get(&key.name) {
            Some(AttributeValue::N(text)) => Decimal::from_json(text)
                .map_or_else(|_| text.clone(), |number| number.as_str().into()),
            _ => text_in(item, &key.name).unwrap_or_default().into(),
        });
        texts.collect()
    }

    pub(super) fn tag_in(&self, item: &Attributes) -> Option<Tag> {
        text_in(item, &self.schema.tag_attribute).map(Tag::stored)
    }
}
