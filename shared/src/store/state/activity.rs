//! One item for each added sender, and each with `expect_every`, which says when it last sent a request.
//!
//! The items share a partition, so one query shows which senders are silent, and which have recent receipts.

use std::collections::BTreeMap;

use forebay_format::model::{
    ids::{DatasetName, SenderName},
    versions::ACTIVITY_ITEM,
};
use jiff::SignedDuration;

use super::{StateTable, item::key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in, text_in},
    error::in_call,
};

const PARTITION: &str = "senders";
/// A request may go unrecorded if it came this soon after one that is recorded.
pub const NOTED_WITHIN_MILLIS: i64 = 10_000;

/// A replay has a receipt, but is no sign of life from its sender.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum RequestKind {
    Sent,
    Replay,
}

/// All times are in epoch milliseconds.
#[derive(Default)]
pub struct Activity {
    /// An added sender's `expect_every`, in milliseconds.
    pub expect_every: Option<i64>,
    /// The time from which the sender has been expected.
    pub watched_since: Option<i64>,
    pub last_arrival: Option<i64>,
    /// The time of the newest request in each dataset that a run has seen.
    pub last_requests: BTreeMap<DatasetName, i64>,
}

fn sort_key(name: &str) -> String {
    format!("{ACTIVITY_ITEM}#{name}")
}

fn key(sender: &SenderName) -> Attributes {
    key_of(PARTITION.into(), sort_key(sender.as_str()))
}

fn read(item: &Attributes) -> Option<(SenderName, Activity)> {
    let mut activity = Activity {
        expect_every: number_in(item, "every"),
        watched_since: number_in(item, "since"),
        ..Activity::default()
    };
    let request = |name: &String| {
        let (kind, dataset) = name.split_once('#')?;
        Some((
            kind.parse::<RequestKind>().ok()?,
            dataset.parse().ok()?,
            number_in::<i64>(item, name)?,
        ))
    };
    for (kind, dataset, time) in item.keys().filter_map(request) {
        let last = activity.last_requests.entry(dataset).or_default();
        *last = time.max(*last);
        if kind == RequestKind::Sent {
            activity.last_arrival = activity.last_arrival.max(Some(time));
        }
    }
    Some((text_in(item, "sk")?.split_once('#')?.1.parse().ok()?, activity))
}

impl StateTable {
    pub async fn activity(&self) -> Result<BTreeMap<SenderName, Activity>, StoreError> {
        let call = self.query(PARTITION.into(), sort_key(""), sort_key("~"));
        let items = call.into_paginator().items().send().try_collect().await;
        Ok(items.map_err(in_call("Query"))?.iter().filter_map(read).collect())
    }

    /// Records a request's time, unless a later one is recorded.
    pub async fn note_request(
        &self,
        sender: &SenderName,
        (dataset, kind): (&DatasetName, RequestKind),
        time: i64,
    ) -> Result<(), StoreError> {
        let call = self
            .update(key(sender))
            .update_expression("SET #last = :time")
            .condition_expression("attribute_not_exists(#last) OR #last < :time")
            .expression_attribute_names("#last", format!("{kind}#{dataset}"))
            .expression_attribute_values(":time", number(time));
        Self::send(call).await.map(drop)
    }

    /// Starts to expect a sender from `now`. `every` is an added sender's setting, or `None` if that has none.
    pub async fn expect_sender(
        &self,
        sender: &SenderName,
        every: Option<SignedDuration>,
        now: i64,
    ) -> Result<(), StoreError> {
        let call = self
            .update(key(sender))
            .expression_attribute_names("#since", "since")
            .expression_attribute_names("#every", "every")
            .expression_attribute_values(":now", number(now));
        let call = match every {
            Some(every) => call
                .update_expression("SET #since = :now, #every = :every")
                .expression_attribute_values(":every", number(every.as_millis())),
            None => call.update_expression("SET #since = :now REMOVE #every"),
        };
        Self::send(call).await.map(drop)
    }
}
