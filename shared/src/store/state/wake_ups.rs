//! The wake-up item, through which the invocations that S3 events start leave all their work to one
//! invocation.
//!
//! Each invocation adds its signals to the item's counts. One invocation holds the item like a
//! lease and watches the counts, and it can clear the item only if it has seen every signal. Every
//! call may be repeated, and losing the item loses no row.

use std::{collections::BTreeMap, ops::Range};

use aws_sdk_dynamodb::operation::put_item::PutItemError;
use forebay_format::model::versions::WAKE_UP_ITEM;

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in},
};

/// The prefix of the name of each attribute that holds a count.
const COUNT_PREFIX: &str = "rung:";

/// The numbers of signals since the wake-up item was last cleared.
#[derive(Default)]
pub struct WakeUpCounts {
    pub holder: Option<u64>,
    pub total: u64,
    by_name: BTreeMap<String, u64>,
}

impl WakeUpCounts {
    fn of(item: &Attributes) -> Self {
        let count =
            |name: &String| Some((name.strip_prefix(COUNT_PREFIX)?.into(), number_in(item, name)?));
        Self {
            holder: number_in(item, "holder"),
            total: number_in(item, "rings").unwrap_or_default(),
            by_name: item.keys().filter_map(count).collect(),
        }
    }

    /// Returns the names that have been signalled since the `earlier` counts were read.
    pub fn since(&self, earlier: &Self) -> impl Iterator<Item = &str> {
        let is_new = |(name, count): &(&String, &u64)| earlier.by_name.get(*name) != Some(count);
        self.by_name.iter().filter(is_new).map(|(name, _)| name.as_str())
    }
}

fn wake_up_key() -> Attributes {
    key_of("doorbell".into(), WAKE_UP_ITEM.into())
}

impl StateTable {
    /// Signals each of `names`. Returns whether an invocation holds the item at `now`, and will
    /// therefore see the signals.
    pub async fn request_wake_up(&self, names: &[String], now: i64) -> Result<bool, StoreError> {
        let mut call = self.update(wake_up_key()).expression_attribute_values(":one", number(1));
        let mut expression = String::from("ADD rings :one");
        for (index, name) in names.iter().enumerate() {
            expression += &format!(", #n{index} :one");
            call = call
                .expression_attribute_names(format!("#n{index}"), format!("{COUNT_PREFIX}{name}"));
        }
        let (old, _) = Self::send(call.update_expression(expression)).await?;
        Ok(number_in::<i64>(&old, "heldUntil").is_some_and(|until| until > now))
    }

    pub async fn wake_up_counts(&self) -> Result<WakeUpCounts, StoreError> {
        Ok(WakeUpCounts::of(&self.item(wake_up_key()).await?.unwrap_or_default()))
    }

    /// Takes or renews the hold on the item for `term`, which is in epoch milliseconds. Returns
    /// `None` if another invocation holds the item.
    pub async fn hold_wake_up_item(
        &self,
        holder: u64,
        term: Range<i64>,
    ) -> Result<Option<WakeUpCounts>, StoreError> {
        let (old, is_held) = self.hold(wake_up_key(), holder, term).await?;
        Ok(is_held.then(|| WakeUpCounts::of(&old)))
    }

    /// Releases the item and clears its counts, if the total of its signals is still `seen`.
    /// Returns whether the item was cleared.
    pub async fn clear_wake_up_item(&self, holder: u64, seen: u64) -> Result<bool, StoreError> {
        let call = self
            .client
            .put_item()
            .table_name(&self.name)
            .set_item(Some(wake_up_key()))
            .condition_expression(
                "holder = :holder AND rings = :rings \
                 OR holder = :holder AND attribute_not_exists(rings)",
            )
            .expression_attribute_values(":holder", number(holder))
            .expression_attribute_values(":rings", number(seen));
        let Err(error) = call.send().await else { return Ok(true) };
        match error.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(_)) => Ok(false),
            _ => Err(StoreError::from_sdk("PutItem", error)),
        }
    }

    /// Releases the item and keeps its counts, so that the next holder looks at every name that was
    /// signalled.
    pub async fn release_wake_up_item(&self, holder: u64) -> Result<WakeUpCounts, StoreError> {
        let call = self
            .update(wake_up_key())
            .update_expression("REMOVE holder, heldUntil")
            .condition_expression("holder = :holder")
            .expression_attribute_values(":holder", number(holder));
        Ok(WakeUpCounts::of(&Self::send(call).await?.0))
    }

    /// Ends the hold on the item, whichever invocation has it.
    pub async fn break_wake_up_item(&self) -> Result<(), StoreError> {
        self.end_hold(wake_up_key()).await
    }
}
