//! One item for each dataset, which every run reads before it writes and every few seconds after.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::types::AttributeValue::{self, Bool, S, Ss};
use forebay_format::model::{
    ids::{DatasetName, RequestId},
    versions::CONTROL_FLAGS_ITEM,
};

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in, text_in},
};

#[derive(Debug, Clone, Default)]
pub struct ControlFlags {
    pub paused: bool,
    /// Kept for good, since the archive can outlast any receipt.
    pub cancelled: BTreeSet<RequestId>,
    /// Why the table took nothing from the last run that tried it.
    pub blocked: Option<String>,
    /// When a run first looked out for the dataset's silence, in epoch milliseconds.
    pub watched_since: Option<i64>,
}

fn key_text(dataset: &DatasetName) -> (String, String) {
    (format!("pause#{dataset}"), CONTROL_FLAGS_ITEM.into())
}

fn item_of(dataset: &DatasetName) -> Attributes {
    let (partition, sort) = key_text(dataset);
    key_of(partition, sort)
}

fn flags_in(item: Option<Attributes>) -> ControlFlags {
    let item = item.unwrap_or_default();
    let cancelled = item.get("cancelled").and_then(|set| set.as_ss().ok()).into_iter().flatten();
    ControlFlags {
        paused: item.get("paused") == Some(&Bool(true)),
        cancelled: cancelled.filter_map(|id| id.parse().ok()).collect(),
        blocked: text_in(&item, "blocked").filter(|why| !why.is_empty()).map(Into::into),
        watched_since: number_in(&item, "watchedSince"),
    }
}

impl StateTable {
    pub async fn control_flags(&self, dataset: &DatasetName) -> Result<ControlFlags, StoreError> {
        self.item(item_of(dataset)).await.map(flags_in)
    }

    /// In their order, a hundred to a call.
    pub async fn control_flags_of(
        &self,
        datasets: &[DatasetName],
    ) -> Result<Vec<ControlFlags>, StoreError> {
        let items = self.items(&Vec::from_iter(datasets.iter().map(key_text))).await?;
        Ok(items.into_iter().map(flags_in).collect())
    }

    pub async fn set_paused(&self, dataset: &DatasetName, paused: bool) -> Result<(), StoreError> {
        self.set_flag(dataset, "SET paused = :value", Bool(paused)).await
    }

    pub async fn cancel(&self, dataset: &DatasetName, id: RequestId) -> Result<(), StoreError> {
        self.set_flag(dataset, "ADD cancelled :value", Ss(vec![id.to_string()])).await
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
        let call = self.update(item_of(dataset)).update_expression(update);
        Self::send(call.expression_attribute_values(":value", value)).await.map(drop)
    }
}
