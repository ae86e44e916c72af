//! The item through which the invocations that arrivals start leave the work to one of them.
//!
//! Each counts its rings on it. One holds it like a lease and watches the counts, and can only let go
//! if it has seen them all. Every call may be repeated, and losing the item loses no row.

use std::{collections::BTreeMap, ops::Range};

use aws_sdk_dynamodb::operation::put_item::PutItemError;
use forebay_format::model::versions::WAKE_UP_ITEM;

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in},
};

/// What the name of a count's attribute starts with.
const COUNT_PREFIX: &str = "rung:";

/// The counts since the doorbell was last left with nothing to do.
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

    /// The names that have been rung for since `earlier`.
    pub fn since(&self, earlier: &Self) -> impl Iterator<Item = &str> {
        let is_new = |(name, count): &(&String, &u64)| earlier.by_name.get(*name) != Some(count);
        self.by_name.iter().filter(is_new).map(|(name, _)| name.as_str())
    }
}

fn wake_up_item() -> Attributes {
    key_of("doorbell".into(), WAKE_UP_ITEM.into())
}

impl StateTable {
    /// Says whether someone holds the doorbell at `now`, and so will hear.
    pub async fn request_wake_up(&self, names: &[String], now: i64) -> Result<bool, StoreError> {
        let mut call = self.update(wake_up_item()).expression_attribute_values(":one", number(1));
        let mut expression = String::from("ADD rings :one");
        for (index, name) in names.iter().enumerate() {
            expression += &format!(", #n{index} :one");
            call = call
                .expression_attribute_names(format!("#n{index}"), format!("{COUNT_PREFIX}{name}"));
        }
        let (old, _) = Self::send(call.update_expression(expression)).await?;
        Ok(number_in::<i64>(&old, "heldUntil").is_some_and(|until| until > now))
    }

    /// Takes or keeps the doorbell for the epoch milliseconds in `term`. Nothing if another has it.
    pub async fn hold_wake_up_item(
        &self,
        holder: u64,
        term: Range<i64>,
    ) -> Result<Option<WakeUpCounts>, StoreError> {
        let (old, is_held) = self.hold(wake_up_item(), holder, term).await?;
        Ok(is_held.then(|| WakeUpCounts::of(&old)))
    }

    /// Lets go of the doorbell and clears it, unless it has been rung more often than `answered`.
    pub async fn clear_wake_up_item(&self, holder: u64, answered: u64) -> Result<bool, StoreError> {
        let call = (self.client.put_item().table_name(&self.name).set_item(Some(wake_up_item())))
            .condition_expression(
                "holder = :holder AND rings = :rings OR holder = :holder AND attribute_not_exists(rings)",
            )
            .expression_attribute_values(":holder", number(holder))
            .expression_attribute_values(":rings", number(answered));
        let Err(error) = call.send().await else { return Ok(true) };
        match error.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(_)) => Ok(false),
            _ => Err(StoreError::from_sdk("PutItem", error)),
        }
    }

    /// Lets go of the doorbell as it is, so that the next holder looks at all that was rung for.
    pub async fn release_wake_up_item(&self, holder: u64) -> Result<WakeUpCounts, StoreError> {
        let call = (self.update(wake_up_item()).update_expression("REMOVE holder, heldUntil"))
            .condition_expression("holder = :holder")
            .expression_attribute_values(":holder", number(holder));
        Ok(WakeUpCounts::of(&Self::send(call).await?.0))
    }

    /// Ends the hold, whoever has it.
    pub async fn break_wake_up_item(&self) -> Result<(), StoreError> {
        self.end_hold(wake_up_item()).await
    }
}
