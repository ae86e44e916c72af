//! The state items that keep runs from interfering with each other: leases, and the bookings of the
//! shared write cap. Losing any of these items loses no row.

use std::{fmt, ops::Range};

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::model::{
    ids::{DatasetName, SenderName},
    versions::{LEASE_ITEM, RATE_ITEM},
};

use super::{StateTable, Updated, key_of, outbox::Destination};
use crate::store::{
    ErrorClass, StoreError,
    attributes::{Attributes, number, number_in, text_in},
};

/// Identifies a lease by the work that it covers.
#[derive(Debug, Clone)]
pub enum LeaseKey {
    Process(DatasetName),
    /// One worker's share of a dataset's backlog.
    Share(DatasetName, u32),
    Retry(DatasetName),
    EarlyRetry(DatasetName),
    Notifications(Destination),
    /// The right to invoke workers, which one run holds at a time.
    Workers,
}

impl LeaseKey {
    pub fn dataset(&self) -> Option<&DatasetName> {
        match self {
            Self::Process(name) | Self::Share(name, _) => Some(name),
            Self::Retry(name) | Self::EarlyRetry(name) => Some(name),
            Self::Notifications(_) | Self::Workers => None,
        }
    }

    /// Returns the partition key and the sort key of the lease's item. The sort key is the item's
    /// format version.
    fn key_text(&self) -> (String, String) {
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
            Self::Notifications(destination) => write!(f, "notices#{destination}"),
            Self::Workers => f.write_str("workers"),
        }
    }
}

/// What the last holder of a lease left behind.
#[derive(Default)]
pub struct Handover {
    /// The last holder never released the lease.
    pub died: bool,
    /// The lease state that the last holder saved, as JSON.
    pub notes: Option<String>,
}

fn lease_key(key: &LeaseKey) -> Attributes {
    let (partition, sort) = key.key_text();
    key_of(partition, sort)
}

/// Whose `max_writes_per_second` a rate slot belongs to.
#[derive(Clone)]
pub enum RateKey {
    Dataset(DatasetName),
    Sender(SenderName),
}

fn rate_key(key: &RateKey) -> Attributes {
    let partition = match key {
        RateKey::Dataset(dataset) => format!("rate#{dataset}"),
        RateKey::Sender(sender) => format!("rate#sender#{sender}"),
    };
    key_of(partition, RATE_ITEM.into())
}

impl StateTable {
    /// Takes an item for `term`, which is in epoch milliseconds, unless another holder's term lasts
    /// into it. The condition compares times, because DynamoDB deletes expired items days late.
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

    /// Takes a lease. Returns `None` if another run holds it.
    pub async fn take_lease(
        &self,
        key: &LeaseKey,
        holder: u64,
        term: Range<i64>,
    ) -> Result<Option<Handover>, StoreError> {
        let (old, taken) = self.hold(lease_key(key), holder, term).await?;
        let died = number_in::<u64>(&old, "holder").is_some_and(|last| last != holder);
        Ok(taken.then(|| Handover { died, notes: text_in(&old, "notes").map(Into::into) }))
    }

    /// Saves the lease state for the next holder. Renews the lease until `until`, or releases the
    /// lease if `until` is `None`. Returns false if the lease has passed to another run.
    pub async fn update_lease(
        &self,
        key: &LeaseKey,
        holder: u64,
        until: Option<i64>,
        notes: String,
    ) -> Result<bool, StoreError> {
        let call = self
            .update(lease_key(key))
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

    /// Ends a lease, whichever run holds it.
    pub async fn break_lease(&self, key: &LeaseKey) -> Result<(), StoreError> {
        self.end_hold(lease_key(key)).await
    }

    /// Returns the saved state of each lease, without taking any lease.
    pub async fn lease_states(&self, keys: &[LeaseKey]) -> Result<Vec<Option<String>>, StoreError> {
        let items = self.items(&Vec::from_iter(keys.iter().map(LeaseKey::key_text))).await?;
        Ok(items.iter().map(|item| text_in(item.as_ref()?, "notes").map(Into::into)).collect())
    }

    /// Books a rate slot: the next `length` milliseconds that no other run has booked, in which
    /// this run may write at the full cap. `free_at` is the time at which the caller
    /// believes the bookings to end.
    ///
    /// Returns `None` unless the slot can start `within` the run's time. Otherwise bookings that
    /// nobody uses would run ahead of the clock.
    pub async fn book_slot(
        &self,
        key: &RateKey,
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
                .update(rate_key(key))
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
            ErrorClass::Throttled,
            "Booking write capacity",
            "other runs kept taking it",
            "too many runs share the cap",
        ))
    }
}
