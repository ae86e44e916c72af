//! The index of the outbox, which names the destinations that may have entries. A run reads it with
//! one query, so a destination without entries costs nothing.
//!
//! A destination is marked after each entry is put, with a new random number. The mark is removed
//! only on condition that it still has the number that it had before the outbox was found empty.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use forebay_format::model::{ids::SenderName, versions::OUTBOX_INDEX_ITEM};

use super::{StateTable, item::key_of, outbox::Destination};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in, text_in},
    error::in_call,
};

const PARTITION: &str = "outboxes";
/// This stands in place of a destination in the item that says that the index is complete.
const COMPLETE: &str = "complete";

#[derive(Default)]
pub struct OutboxIndex {
    /// The random number of each mark, by the destination as it is displayed.
    marks: BTreeMap<String, u64>,
}

impl OutboxIndex {
    pub fn mark_of(&self, destination: &Destination) -> Option<u64> {
        self.marks.get(&destination.to_string()).copied()
    }

    pub fn marked_senders(&self) -> impl Iterator<Item = SenderName> {
        self.marks.keys().filter_map(|name| name.strip_prefix("sender#")?.parse().ok())
    }

    /// Returns false until the entries that release 0.2.0 stored without a mark have been marked.
    pub fn is_complete(&self) -> bool {
        self.marks.contains_key(COMPLETE)
    }
}

fn sort_key(name: &str) -> String {
    format!("{OUTBOX_INDEX_ITEM}#{name}")
}

fn mark_item(name: &str, mark: u64) -> Attributes {
    let mut item = key_of(PARTITION.into(), sort_key(name));
    item.insert("mark".into(), number(mark));
    item
}

impl StateTable {
    pub async fn outbox_index(&self) -> Result<OutboxIndex, StoreError> {
        let call = self.query(PARTITION.into(), sort_key(""), sort_key("~"));
        let items =
            call.into_paginator().items().send().try_collect().await.map_err(in_call("Query"))?;
        let marks = items.iter().filter_map(|item| {
            let (_, name) = text_in(item, "sk")?.split_once('#')?;
            Some((name.to_owned(), number_in(item, "mark")?))
        });
        Ok(OutboxIndex { marks: marks.collect() })
    }

    /// `expires_at` is in epoch seconds.
    pub async fn mark_outbox(
        &self,
        destination: &Destination,
        mark: u64,
        expires_at: i64,
    ) -> Result<(), StoreError> {
        let mut item = mark_item(&destination.to_string(), mark);
        item.insert("expiresAt".into(), number(expires_at));
        self.put(item).await
    }

    pub async fn mark_outbox_index_complete(&self) -> Result<(), StoreError> {
        self.put(mark_item(COMPLETE, 0)).await
    }

    /// Removes a destination's mark, unless the destination has been marked again.
    pub async fn unmark_outbox(
        &self,
        destination: &Destination,
        mark: u64,
    ) -> Result<(), StoreError> {
        let call = self
            .client
            .delete_item()
            .table_name(&self.name)
            .set_key(Some(key_of(PARTITION.into(), sort_key(&destination.to_string()))))
            .condition_expression("#mark = :mark")
            .expression_attribute_names("#mark", "mark")
            .expression_attribute_values(":mark", number(mark));
        let Err(error) = call.send().await else { return Ok(()) };
        match error.as_service_error() {
            Some(DeleteItemError::ConditionalCheckFailedException(_)) => Ok(()),
            _ => Err(StoreError::from_sdk("DeleteItem", error)),
        }
    }
}
