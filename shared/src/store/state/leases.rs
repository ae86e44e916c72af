//! The state items through which runs keep out of each other's way: leases, and
//! the shared write cap. Losing any of them loses no row.

use std::{fmt, ops::Range};

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::model::{
    ids::DatasetName,
    versions::{LEASE_ITEM, RATE_ITEM},
};

use super::{StateTable, Updated, key_of, outbox::Destination};
use crate::store::{
    Class, StoreError,
    attributes::{Attributes, number, number_in, text_in},
};

/// What a lease is for.
#[derive(Debug, Clone)]
pub enum LeaseKey {
    Process(DatasetName),
    /// One worker's share of a dataset's backlog.
    Share(DatasetName, u32),
    Retry(DatasetName),
    EarlyRetry(DatasetName),
    Notices(Destination),
    /// The right to invoke workers, which one run holds at a time.
    Workers,
}

impl LeaseKey {
    pub fn dataset(&self) -> Option<&DatasetName> {
        match self {
            Self::Process(name) | Self::Share(name, _) => Some(name),
            Self::Retry(name) | Self::EarlyRetry(name) => Some(name),
            Self::Notices(_) | Self::Workers => None,
        }
    }

    /// Its item's partition key and sort key. The format version of these items is their sort key.
    fn texts(&self) -> (String, String) {
        (format!("lease#{self}"), LEASE_ITEM.into())
    }
}

impl fmt::Display for LeaseKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Process(dataset) => write!(f, "process#{dataset}"),
            Self::Share(dataset, share) => write!(f, "process#{dataset}#{share}"),
            Self::Retry(dataset) => write!(f, "retry#{dataset}"),
            Self::EarlyRetry(dataset) => write!(f, "early#{dataset}"),
            Self::Notices(destination) => write!(f, "notices#{destination}"),
            Self::Workers => f.write_str("workers"),
        }
    }
}

/// What the last holder of a lease left behind.
#[derive(Default)]
pub struct Handover {
    /// It never released the lease.
    pub died: bool,
    pub notes: Option<String>,
}

fn lease_item(key: &LeaseKey) -> Attributes {
    let (partition, sort) = key.texts();
    key_of(partition, sort)
}

fn rate_item(dataset: &DatasetName) -> Attributes {
    key_of(format!("rate#{dataset}"), RATE_ITEM.into())
}

impl StateTable {
    /// Takes an item for the epoch milliseconds in `term`, unless another's hold lasts into them.
    /// The condition compares times because DynamoDB deletes expired items days late.
    pub(super) async fn hold(
        &self,
        item: Attributes,
        holder: u64,
        term: Range<i64>,
    ) -> Result<Updated, StoreError> {
        let call = self
            .update(item)
            .update_expression("SET holder = :holder, heldUntil = :until")
            .condition_expression(
                "attribute_not_exists(holder) OR holder = :holder OR heldUntil <= :now",
            )
            .expression_attribute_values(":holder", number(holder))
            .expression_attribute_values(":now", number(term.start))
            .expression_attribute_values(":until", number(term.end));
        Self::send(call).await
    }

    pub(super) async fn end_hold(&self, item: Attributes) -> Result<(), StoreError> {
        Self::send(self.update(item).update_expression("REMOVE holder, heldUntil")).await.map(drop)
    }

    /// Nothing if another holds it.
    pub async fn take_lease(
        &self,
        key: &LeaseKey,
        holder: u64,
        term: Range<i64>,
    ) -> Result<Option<Handover>, StoreError> {
        let (old, taken) = self.hold(lease_item(key), holder, term).await?;
        let died = number_in::<u64>(&old, "holder").is_some_and(|last| last != holder);
        Ok(taken.then(|| Handover { died, notes: text_in(&old, "notes").map(Into::into) }))
    }

    /// Saves notes for the next holder, and keeps the lease until `until` or, with none, lets it
    /// go. False means that it has passed to another.
    pub async fn update_lease(
        &self,
        key: &LeaseKey,
        holder: u64,
        until: Option<i64>,
        notes: String,
    ) -> Result<bool, StoreError> {
        let call = self
            .update(lease_item(key))
            .condition_expression("holder = :holder")
            .expression_attribute_values(":holder", number(holder))
            .expression_attribute_values(":notes", AttributeValue::S(notes));
        let call = match until {
            Some(until) => call
                .update_expression("SET notes = :notes, heldUntil = :until")
                .expression_attribute_values(":until", number(until)),
            None => call.update_expression("SET notes = :notes REMOVE holder, heldUntil"),
        };
        Ok(Self::send(call).await?.1)
    }

    /// Ends a lease whoever holds it.
    pub async fn break_lease(&self, key: &LeaseKey) -> Result<(), StoreError> {
        self.end_hold(lease_item(key)).await
    }

    /// What each lease's holders pass on, read without taking it.
    pub async fn lease_states(&self, keys: &[LeaseKey]) -> Result<Vec<Option<String>>, StoreError> {
        let items = self.items(&Vec::from_iter(keys.iter().map(LeaseKey::texts))).await?;
        Ok(items.iter().map(|item| text_in(item.as_ref()?, "notes").map(Into::into)).collect())
    }

    /// Books the next `length` milliseconds that no other run has, in which to write at the
    /// dataset's full cap. `free_at` is where the bookings are believed to end. A slot must start
    /// `within` the run's time, or bookings that nobody uses would run ahead of the clock.
    pub async fn book_slot(
        &self,
        dataset: &DatasetName,
        mut free_at: i64,
        within: Range<i64>,
        length: i64,
    ) -> Result<Option<Range<i64>>, StoreError> {
        for _ in 0..8 {
            let start = free_at.max(within.start);
            if start >= within.end {
                return Ok(None);
            }
            let call = self
                .update(rate_item(dataset))
                .update_expression("SET freeAt = :end")
                .condition_expression("attribute_not_exists(freeAt) OR freeAt <= :start")
                .expression_attribute_values(":start", number(start))
                .expression_attribute_values(":end", number(start + length));
            match Self::send(call).await? {
                (_, true) => return Ok(Some(start..start + length)),
                (stored, false) => free_at = number_in(&stored, "freeAt").unwrap_or(start),
            }
        }
        Err(StoreError::new(
            Class::Throttled,
            "Booking write capacity",
            "other runs kept taking it",
            "too many runs share the cap",
        ))
    }
}
