//! The state item of each scope that snapshots can cover: its watermark and its registered writers.

use aws_sdk_dynamodb::types::AttributeValue::{S, Ss};
use forebay_format::{
    map::{KeyHash, tag::Tag},
    model::{ids::DatasetName, versions::SCOPE_ITEM},
    read::SnapshotScope,
    value::{Value, json::to_json},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    StateTable,
    item::{from_item, key_of, or_default},
};
use crate::store::{
    StoreError,
    attributes::{Attributes, number},
};

/// A scope's recent peak is its size before the snapshots of this many days.
pub const PEAK_DAYS: i64 = 7;
/// After its wait for earlier writers, a snapshot gets this long before a later one may take over.
/// That covers a few scheduled runs.
const TIME_TO_LAND_MILLIS: i64 = 180_000;

/// Identifies a scope by the hash of its partition key, or by `None` for the whole dataset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScopeId(pub Option<KeyHash>);

/// Announces that a writer's calls may take effect until the registration expires. The text is
/// `<expiry in epoch milliseconds>#<random>`.
#[derive(Debug, Clone, PartialEq)]
pub struct WriterRegistration(String);

#[derive(Debug, Default)]
pub struct ScopeState {
    /// The rank of the highest snapshot.
    pub watermark: Option<Tag>,
    /// The watermark that the highest snapshot has replaced, to which an undo can return.
    pub previous_watermark: Option<Tag>,
    pub writers: Vec<WriterRegistration>,
    /// The writers that registered before the watermark was raised, and have not deregistered. Those
    /// that have expired stay here, and show until when the snapshot had to wait.
    pub earlier_writers: Vec<WriterRegistration>,
    /// The number of registrations that have ever been made.
    pub registrations_ever: u64,
    /// The value that `registrations_ever` had when the watermark was raised.
    pub registrations_at_watermark: u64,
    pub shrinkage: Shrinkage,
}

/// The number of items by which snapshots have shrunk a scope on each day, less what later
/// snapshots have added back. Days are counted from 1970.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shrinkage(Vec<(i64, u64)>);

impl ScopeState {
    /// Returns whether the snapshot that holds the watermark has had to wait for an earlier writer
    /// until lately or still does, while raising the watermark now would start a new wait.
    pub fn would_prolong_a_wait(&self, now_millis: i64) -> bool {
        let lately = now_millis - TIME_TO_LAND_MILLIS;
        let is_new = |writer: &WriterRegistration| {
            !writer.has_expired(now_millis) && !self.earlier_writers.contains(writer)
        };
        self.earlier_writers.iter().any(|writer| !writer.has_expired(lately))
            && self.writers.iter().any(is_new)
    }
}

impl Shrinkage {
    fn recent(&self, now: Timestamp) -> impl Iterator<Item = (i64, u64)> {
        self.0.iter().copied().filter(move |(day, _)| day_of(now) - day <= PEAK_DAYS)
    }

    /// Returns the number of items by which the scope is below its recent peak.
    pub fn total(&self, now: Timestamp) -> u64 {
        self.recent(now).map(|(_, items)| items).sum()
    }

    /// Returns the shrinkage after a snapshot that removes and adds these numbers of items.
    pub fn after(&self, removed: u64, added: u64, now: Timestamp) -> Self {
        let mut days = Vec::from_iter(self.recent(now));

        // A net gain makes up for the most recent shrinkage first.
        let mut gained = added.saturating_sub(removed);
        for (_, items) in days.iter_mut().rev() {
            let made_up = gained.min(*items);
            *items -= made_up;
            gained -= made_up;
        }

        let lost = removed.saturating_sub(added);
        match days.last_mut() {
            Some((day, items)) if *day >= day_of(now) => *items += lost,
            _ => days.push((day_of(now), lost)),
        }
        days.retain(|(_, items)| *items > 0);
        Self(days)
    }
}

fn day_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(86_400)
}

impl ScopeId {
    /// Returns the scope that contains the item with these keys. Only the partition key matters.
    pub fn around(keys: &[Value], scope: SnapshotScope) -> Self {
        Self((scope == SnapshotScope::Partition).then(|| KeyHash::of(&keys[..1])))
    }
}

impl WriterRegistration {
    pub fn new(until_millis: i64, random: u64) -> Self {
        Self(format!("{until_millis}#{random:x}"))
    }

    pub fn has_expired(&self, now_millis: i64) -> bool {
        let until = self.0.split('#').next().and_then(|until| until.parse::<i64>().ok());
        until.is_none_or(|until| until < now_millis)
    }
}

/// The attributes of a scope's item, under their stored names. [`ScopeState`] says what they mean.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ScopeItem {
    #[serde(rename = "floorTag", deserialize_with = "or_default")]
    watermark: Option<String>,
    #[serde(rename = "previousFloorTag", deserialize_with = "or_default")]
    previous_watermark: Option<String>,
    #[serde(deserialize_with = "or_default")]
    writers: Vec<String>,
    #[serde(rename = "stragglers", deserialize_with = "or_default")]
    earlier_writers: Vec<String>,
    #[serde(rename = "visits", deserialize_with = "or_default")]
    registrations_ever: u64,
    #[serde(rename = "visitsAtFloor", deserialize_with = "or_default")]
    registrations_at_watermark: u64,
    /// The [`Shrinkage`] as JSON.
    #[serde(deserialize_with = "or_default")]
    #[serde(rename = "losses")]
    shrinkage: String,
}

fn state_in(item: Attributes) -> Result<ScopeState, StoreError> {
    let item: ScopeItem = from_item(item)?;
    Ok(ScopeState {
        watermark: item.watermark.as_deref().map(Tag::stored),
        previous_watermark: item.previous_watermark.as_deref().map(Tag::stored),
        writers: item.writers.into_iter().map(WriterRegistration).collect(),
        earlier_writers: item.earlier_writers.into_iter().map(WriterRegistration).collect(),
        registrations_ever: item.registrations_ever,
        registrations_at_watermark: item.registrations_at_watermark,
        shrinkage: serde_json::from_str(&item.shrinkage).unwrap_or_default(),
    })
}

fn scope_key(dataset: &DatasetName, scope: ScopeId) -> Attributes {
    let name = scope.0.map_or("all".into(), |hash| hex::encode(hash.0));
    key_of(format!("scopes#{dataset}"), format!("{SCOPE_ITEM}#{name}"))
}

impl StateTable {
    pub async fn scope(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
    ) -> Result<ScopeState, StoreError> {
        state_in(self.item(scope_key(dataset, scope)).await?.unwrap_or_default())
    }

    /// Registers a writer, and returns the scope's state from just before. One update does both, so
    /// a writer either sees a new watermark or is among that watermark's earlier writers.
    pub async fn register_writer(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        registration: &WriterRegistration,
    ) -> Result<ScopeState, StoreError> {
        let call = self
            .update(scope_key(dataset, scope))
            .update_expression("ADD writers :registration, visits :one")
            .expression_attribute_values(":registration", Ss(vec![registration.0.clone()]))
            .expression_attribute_values(":one", number(1));
        let (old, _) = Self::send(call).await?;
        state_in(old)
    }

    /// Removes a writer's own registration, and the `expired` registrations that it has found.
    pub async fn deregister_writer(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        own: WriterRegistration,
        expired: Vec<WriterRegistration>,
    ) -> Result<(), StoreError> {
        let all = expired.into_iter().chain([own.clone()]).map(|registration| registration.0);
        let call = self
            .update(scope_key(dataset, scope))
            .update_expression("DELETE writers :all, stragglers :own")
            .expression_attribute_values(":all", Ss(all.collect()))
            .expression_attribute_values(":own", Ss(vec![own.0]));
        Self::send(call).await.map(drop)
    }

    /// Clears the watermark if it is still `watermark`, or with `None`, whatever it is.
    pub async fn clear_watermark(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        watermark: Option<&Tag>,
    ) -> Result<(), StoreError> {
        let mut call = self
            .update(scope_key(dataset, scope))
            .update_expression("REMOVE floorTag, previousFloorTag, losses");
        if let Some(watermark) = watermark {
            call = call
                .condition_expression("floorTag = :from")
                .expression_attribute_values(":from", S(watermark.as_str().into()));
        }
        Self::send(call).await.map(drop)
    }

    /// Sets the watermark to `to`, and records the registered writers as its earlier writers. Does
    /// nothing if the watermark is no longer `from`.
    pub async fn move_watermark(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        from: Option<&Tag>,
        to: &Tag,
        shrinkage: &Shrinkage,
    ) -> Result<(), StoreError> {
        let mut update = String::from(
            "SET floorTag = :to, losses = :losses, stragglers = if_not_exists(writers, :nobody), \
             visitsAtFloor = if_not_exists(visits, :zero)",
        );
        if from.is_some_and(|from| !from.shares_origin(to)) {
            update += ", previousFloorTag = :from";
        }
        let call = self
            .update(scope_key(dataset, scope))
            .update_expression(update)
            .expression_attribute_values(":to", S(to.as_str().into()))
            .expression_attribute_values(":losses", S(to_json(shrinkage)))
            // A set cannot be empty, so an expired registration stands for no writers.
            .expression_attribute_values(":nobody", Ss(vec![WriterRegistration::new(0, 0).0]))
            .expression_attribute_values(":zero", number(0));
        let call = match from {
            None => call.condition_expression("attribute_not_exists(floorTag)"),
            Some(from) => call
                .condition_expression("floorTag = :from")
                .expression_attribute_values(":from", S(from.as_str().into())),
        };
        Self::send(call).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_is_read_from_its_stored_names_despite_a_damaged_attribute() {
        let attributes = [
            ("floorTag", S("tag".into())),
            ("writers", Ss(vec!["1#a".into(), "2#b".into()])),
            ("stragglers", Ss(vec!["1#a".into()])),
            ("visits", number(5)),
            ("visitsAtFloor", number(4)),
            ("losses", number(0)),
        ];
        let state = state_in(attributes.map(|(name, value)| (name.into(), value)).into()).unwrap();
        assert_eq!(state.watermark.unwrap().as_str(), "tag");
        assert_eq!((state.writers.len(), state.earlier_writers.len()), (2, 1));
        assert_eq!((state.registrations_ever, state.registrations_at_watermark), (5, 4));
        assert!(state.shrinkage.0.is_empty());
    }

    #[test]
    fn a_scope_without_an_item_has_no_watermark() {
        assert!(state_in(Attributes::new()).unwrap().watermark.is_none());
    }
}
