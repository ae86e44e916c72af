//! The outbox, which holds the queued notifications. Each destination has a partition, which is
//! sorted by the time at which its entries are due.
//!
//! An entry is never changed. To postpone an entry, the notifier puts a copy under a later key and
//! then deletes the original. No write therefore needs a condition, and a crash can only duplicate
//! an entry.

use std::fmt;

use forebay_format::{
    model::{
        ids::{DatasetName, RequestId, RequestRef, SenderName},
        versions::OUTBOX_ITEM,
    },
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use super::{
    StateTable,
    item::{key_of, to_item},
};
use crate::store::{
    StoreError,
    attributes::{Attributes, text_in},
    error::in_call,
};

/// The recipient of a notification.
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

/// Requests whose status may have changed. Each status is read when its notification is sent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuedNotifications {
    pub dataset: DatasetName,
    pub requests: Vec<(RequestId, SenderName)>,
    /// The time at which the notifications were first queued, in epoch milliseconds.
    pub since: i64,
    /// The number of attempts that have failed.
    pub tries: u32,
    /// The reason why the last attempt failed, in words that are safe to log.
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
    /// These entries are sorted by the time at which their next attempt is due.
    Waiting,
    /// These entries are sorted by the time at which the notifier gave up on them.
    GivenUp,
}

/// An entry as it is stored.
pub struct OutboxEntry {
    sort_key: String,
    /// This is `None` if the entry is damaged.
    pub queued: Option<QueuedNotifications>,
}

/// The attributes of an entry's item, apart from its key.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutboxItem {
    /// The [`QueuedNotifications`] as JSON.
    #[serde(rename = "owed")]
    queued: String,
    expires_at: i64,
}

fn partition(destination: &Destination) -> String {
    format!("outbox#{destination}")
}

fn position(queue: OutboxQueue, millis: i64) -> String {
    format!("{OUTBOX_ITEM}#{queue}#{millis:015}")
}

/// Reads the attributes separately, because a damaged entry is deleted by its sort key.
fn entry_from(item: &Attributes) -> OutboxEntry {
    OutboxEntry {
        sort_key: text_in(item, "sk").unwrap_or_default().into(),
        queued: text_in(item, "owed").and_then(|json| serde_json::from_str(json).ok()),
    }
}

impl StateTable {
    /// Stores a new entry. `at` is in epoch milliseconds, and `expires_at` is in epoch seconds.
    pub async fn put_in_outbox(
        &self,
        destination: &Destination,
        (queue, at, random): (OutboxQueue, i64, u64),
        queued: &QueuedNotifications,
        expires_at: i64,
    ) -> Result<(), StoreError> {
        let key = key_of(partition(destination), format!("{}#{random:x}", position(queue, at)));
        self.put(to_item(key, OutboxItem { queued: to_json(queued), expires_at })).await
    }

    /// Returns up to `limit` of a queue's earliest entries between two times in epoch milliseconds,
    /// and whether there may be more.
    pub async fn outbox(
        &self,
        destination: &Destination,
        queue: OutboxQueue,
        [first, last]: [i64; 2],
        limit: u16,
    ) -> Result<(Vec<OutboxEntry>, bool), StoreError> {
        let first = position(queue, first);
        let after = position(queue, last + 1);
        let call = self.query(partition(destination), first, after).limit(limit.into());
        let page = call.send().await.map_err(in_call("Query"))?;
        Ok((page.items().iter().map(entry_from).collect(), page.last_evaluated_key.is_some()))
    }

    /// Returns whether a destination has an entry in either queue.
    pub async fn has_outbox_entries(&self, destination: &Destination) -> Result<bool, StoreError> {
        let call = self.query(
            partition(destination),
            format!("{OUTBOX_ITEM}#"),
            format!("{OUTBOX_ITEM}#~"),
        );
        Ok(!call.limit(1).send().await.map_err(in_call("Query"))?.items().is_empty())
    }

    /// Returns all of a destination's entries that the notifier has given up on.
    pub async fn given_up(
        &self,
        destination: &Destination,
    ) -> Result<Vec<OutboxEntry>, StoreError> {
        let first = position(OutboxQueue::GivenUp, 0);
        let after = format!("{OUTBOX_ITEM}#{}#~", OutboxQueue::GivenUp);
        let call = self.query(partition(destination), first, after);
        let items =
            call.into_paginator().items().send().try_collect().await.map_err(in_call("Query"))?;
        Ok(items.iter().map(entry_from).collect())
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
