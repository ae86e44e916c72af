//! Each dataset's control flags, which a run reads before it writes and every few seconds after.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::AttributeValue::{self, Bool, S, Ss};
use forebay_format::model::{
    ids::{DatasetName, RequestId},
    receipt::Receipt,
    versions::CONTROL_FLAGS_ITEM,
};

use serde::Deserialize;

use super::{
    StateTable,
    item::{from_item, key_of, or_default},
};
use crate::store::{
    StoreError,
    attributes::{Attributes, number},
};

#[derive(Debug, Clone, Default)]
pub struct ControlFlags {
    pub paused: bool,
    /// The cancelled requests. They never expire, because the archive can outlast any receipt.
    pub cancelled: BTreeSet<RequestId>,
    /// The requests that an operator has undone. They count as cancelled too, for good.
    pub undone: BTreeSet<RequestId>,
    /// The reason why the table accepted no write from the last run that tried it.
    pub blocked: Option<String>,
    /// The time at which a run first checked whether the dataset is silent, in epoch milliseconds.
    pub watched_since: Option<i64>,
}

impl ControlFlags {
    /// Marks a receipt if its request is cancelled or undone.
    pub fn mark(&self, receipt: &mut Receipt) {
        receipt.cancelled = self.cancelled.contains(&receipt.request_id);
        receipt.undone = self.undone.contains(&receipt.replay_of.unwrap_or(receipt.request_id));
    }
}

/// The attributes of a dataset's item of control flags.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControlFlagsItem {
    #[serde(deserialize_with = "or_default")]
    paused: bool,
    #[serde(deserialize_with = "or_default")]
    cancelled: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    undone: Vec<String>,
    /// This is empty if the table is not blocked.
    #[serde(deserialize_with = "or_default")]
    blocked: String,
    #[serde(deserialize_with = "or_default")]
    watched_since: Option<i64>,
}

fn key_text(dataset: &DatasetName) -> (String, String) {
    (format!("pause#{dataset}"), CONTROL_FLAGS_ITEM.into())
}

fn flags_key(dataset: &DatasetName) -> Attributes {
    let (partition, sort) = key_text(dataset);
    key_of(partition, sort)
}

fn flags_in(item: Option<Attributes>) -> Result<ControlFlags, StoreError> {
    let item: ControlFlagsItem = from_item(item.unwrap_or_default())?;
    let cancelled = item.cancelled.iter().chain(&item.undone);
    Ok(ControlFlags {
        paused: item.paused,
        cancelled: cancelled.filter_map(|id| id.parse().ok()).collect(),
        undone: item.undone.iter().filter_map(|id| id.parse().ok()).collect(),
        blocked: Some(item.blocked).filter(|why| !why.is_empty()),
        watched_since: item.watched_since,
    })
}

impl StateTable {
    pub async fn control_flags(&self, dataset: &DatasetName) -> Result<ControlFlags, StoreError> {
        flags_in(self.item(flags_key(dataset)).await?)
    }

    /// Returns the flags in the order of `datasets`. Each call reads up to a hundred items.
    pub async fn control_flags_of(
        &self,
        datasets: &[DatasetName],
    ) -> Result<Vec<ControlFlags>, StoreError> {
        let items = self.items(&Vec::from_iter(datasets.iter().map(key_text))).await?;
        items.into_iter().map(flags_in).collect()
    }

    pub async fn set_paused(&self, dataset: &DatasetName, paused: bool) -> Result<(), StoreError> {
        self.set_flag(dataset, "SET paused = :value", Bool(paused)).await
    }

    pub async fn cancel(&self, dataset: &DatasetName, id: RequestId) -> Result<(), StoreError> {
        self.set_flag(dataset, "ADD cancelled :value", Ss(vec![id.to_string()])).await
    }

    pub async fn mark_undone(
        &self,
        dataset: &DatasetName,
        id: RequestId,
    ) -> Result<(), StoreError> {
        self.set_flag(dataset, "ADD undone :value", Ss(vec![id.to_string()])).await
    }

    pub async fn lift_cancellation(
        &self,
        dataset: &DatasetName,
        id: RequestId,
    ) -> Result<(), StoreError> {
        self.set_flag(dataset, "DELETE cancelled :value", Ss(vec![id.to_string()])).await
    }

    pub async fn set_blocked(
        &self,
        dataset: &DatasetName,
        why: Option<String>,
    ) -> Result<(), StoreError> {
        self.set_flag(dataset, "SET blocked = :value", S(why.unwrap_or_default())).await
    }

    pub async fn watch_from(&self, dataset: &DatasetName, millis: i64) -> Result<(), StoreError> {
        self.set_flag(dataset, "SET watchedSince = :value", number(millis)).await
    }

    async fn set_flag(
        &self,
        dataset: &DatasetName,
        update: &str,
        value: AttributeValue,
    ) -> Result<(), StoreError> {
        let call = self.update(flags_key(dataset)).update_expression(update);
        Self::send(call.expression_attribute_values(":value", value)).await.map(drop)
    }
}
