//! The notices that are owed: a partition for each destination, in the order in which they are due.
//!
//! An entry is never changed. One that must wait is put again under a later key and then deleted, so
//! no write needs a condition, and a kill can only double an entry.

use std::fmt;

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::{
    model::{
        ids::{DatasetName, RequestId, RequestRef, SenderName},
        versions::OUTBOX_ITEM,
    },
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{number, text_in},
    error::in_call,
};

/// Who is told.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Destination {
    Bus,
    Sender(SenderName),
}

impl Destination {
    pub fn in_words(&self) -> String {
        match self {
            Self::Bus => "the event bus".into(),
            Self::Sender(name) => format!("the sender {name}"),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bus => f.write_str("bus"),
            Self::Sender(name) => write!(f, "sender#{name}"),
        }
    }
}

/// Requests whose status may have changed. What it has become is read when the notice is sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedNotifications {
    pub dataset: DatasetName,
    pub requests: Vec<(RequestId, SenderName)>,
    /// Epoch milliseconds.
    pub since: i64,
    /// Those that have failed.
    pub tries: u32,
    /// Why the last one did, in words that are safe to log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl QueuedNotifications {
    pub fn requests(&self) -> impl Iterator<Item = RequestRef> + Send {
        let requests = self.requests.iter().cloned();
        requests.map(|(id, sender)| RequestRef { dataset: self.dataset.clone(), sender, id })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum OutboxQueue {
    /// By when the next try is due.
    Waiting,
    /// By when they were given up.
    GivenUp,
}

/// An entry as it is stored.
pub struct OutboxEntry {
    sort_key: String,
    /// Nothing if it is damaged.
    pub queued: Option<QueuedNotifications>,
}

fn partition(destination: &Destination) -> String {
    format!("outbox#{destination}")
}

fn position(queue: OutboxQueue, millis: i64) -> String {
    format!("{OUTBOX_ITEM}#{queue}#{millis:015}")
}

impl StateTable {
    /// `at` is in epoch milliseconds, and `expires_at` in epoch seconds.
    pub async fn put_in_outbox(
        &self,
        destination: &Destination,
        (queue, at, random): (OutboxQueue, i64, u64),
        queued: &QueuedNotifications,
        expires_at: i64,
    ) -> Result<(), StoreError> {
        let mut item =
            key_of(partition(destination), format!("{}#{random:x}", position(queue, at)));
        item.insert("owed".into(), AttributeValue::S(to_json(queued)));
        item.insert("expiresAt".into(), number(expires_at));
        let call = self.client.put_item().table_name(&self.name).set_item(Some(item));
        call.send().await.map_err(in_call("PutItem")).map(drop)
    }

    /// The first of a tray's entries between two epoch milliseconds, and whether there may be more.
    pub async fn outbox(
        &self,
        destination: &Destination,
        queue: OutboxQueue,
        [first, last]: [i64; 2],
        limit: u16,
    ) -> Result<(Vec<OutboxEntry>, bool), StoreError> {
        let (first, after) = (position(queue, first), position(queue, last + 1));
        let call = self.query(partition(destination), first, after).limit(limit.into());
        let page = call.send().await.map_err(in_call("Query"))?;
        let entries = page.items().iter().map(|item| OutboxEntry {
            sort_key: text_in(item, "sk").unwrap_or_default().into(),
            queued: text_in(item, "owed").and_then(|json| serde_json::from_str(json).ok()),
        });
        Ok((entries.collect(), page.last_evaluated_key.is_some()))
    }

    pub async fn remove_from_outbox(
        &self,
        destination: &Destination,
        entry: &OutboxEntry,
    ) -> Result<(), StoreError> {
        let key = key_of(partition(destination), entry.sort_key.clone());
        let call = self.client.delete_item().table_name(&self.name).set_key(Some(key));
        call.send().await.map_err(in_call("DeleteItem")).map(drop)
    }
}
