//! One item for each scope that snapshots can cover: its floor, and who is writing to it.

use aws_sdk_dynamodb::types::AttributeValue::{S, Ss};
use forebay_format::{
    map::{KeyHash, tag::Tag},
    model::{ids::DatasetName, versions::SCOPE_ITEM},
    read::SnapshotScope,
    value::{Value, json::to_json},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, number_in, text_in},
};

/// A scope's recent peak is its size before the snapshots of this many days.
pub const PEAK_DAYS: i64 = 7;

/// The hash of a partition key, or nothing for the whole dataset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScopeId(pub Option<KeyHash>);

/// Says that its holder's writes may land until it lapses: `<epoch milliseconds>#<random>`.
#[derive(Debug, Clone)]
pub struct WriterRegistration(String);

#[derive(Debug, Default)]
pub struct ScopeState {
    /// The rank of the highest snapshot.
    pub watermark: Option<Tag>,
    pub writers: Vec<WriterRegistration>,
    /// Those of them that were taken before the floor was raised.
    pub earlier_writers: Vec<WriterRegistration>,
    /// The tickets ever taken, and that count when the floor was raised.
    pub writer_count: u64,
    pub writer_count_at_watermark: u64,
    pub losses: Losses,
}

/// How many items snapshots have shrunk a scope by and not made up for, by the day since 1970.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Losses(Vec<(i64, u64)>);

impl Losses {
    fn recent(&self, now: Timestamp) -> impl Iterator<Item = (i64, u64)> {
        self.0.iter().copied().filter(move |(day, _)| day_of(now) - day <= PEAK_DAYS)
    }

    /// How far the scope is below its recent peak.
    pub fn total(&self, now: Timestamp) -> u64 {
        self.recent(now).map(|(_, items)| items).sum()
    }

    /// The losses after a snapshot that removes and adds so many items.
    pub fn after(&self, removed: u64, added: u64, now: Timestamp) -> Self {
        let (mut days, mut gained) =
            (Vec::from_iter(self.recent(now)), added.saturating_sub(removed));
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
    /// The scope that these keys are in. Only the first is looked at.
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

impl From<Attributes> for ScopeState {
    fn from(item: Attributes) -> Self {
        let registrations = |name| {
            let set = item.get(name).and_then(|set| set.as_ss().ok());
            set.into_iter().flatten().cloned().map(WriterRegistration).collect()
        };
        Self {
            watermark: text_in(&item, "floorTag").map(Tag::stored),
            writers: registrations("writers"),
            earlier_writers: registrations("stragglers"),
            writer_count: number_in(&item, "visits").unwrap_or(0),
            writer_count_at_watermark: number_in(&item, "visitsAtFloor").unwrap_or(0),
            losses: text_in(&item, "losses")
                .and_then(|json| serde_json::from_str(json).ok())
                .unwrap_or_default(),
        }
    }
}

fn scope_item(dataset: &DatasetName, scope: ScopeId) -> Attributes {
    let name = scope.0.map_or("all".into(), |hash| hex::encode(hash.0));
    key_of(format!("scopes#{dataset}"), format!("{SCOPE_ITEM}#{name}"))
}

impl StateTable {
    pub async fn scope(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
    ) -> Result<ScopeState, StoreError> {
        Ok(self.item(scope_item(dataset, scope)).await?.unwrap_or_default().into())
    }

    /// Gives the state just before. So a writer either sees a floor, or is among its stragglers.
    pub async fn register_writer(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        registration: &WriterRegistration,
    ) -> Result<ScopeState, StoreError> {
        let call = self
            .update(scope_item(dataset, scope))
            .update_expression("ADD writers :ticket, visits :one")
            .expression_attribute_values(":ticket", Ss(vec![registration.0.clone()]))
            .expression_attribute_values(":one", number(1));
        Ok(Self::send(call).await?.0.into())
    }

    /// `tickets` must not be empty.
    pub async fn deregister_writers(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        registrations: Vec<WriterRegistration>,
    ) -> Result<(), StoreError> {
        let registrations =
            Ss(registrations.into_iter().map(|registration| registration.0).collect());
        let call = self
            .update(scope_item(dataset, scope))
            .update_expression("DELETE writers :tickets, stragglers :tickets")
            .expression_attribute_values(":tickets", registrations);
        Self::send(call).await.map(drop)
    }

    pub async fn clear_watermark(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
    ) -> Result<(), StoreError> {
        Self::send(
            self.update(scope_item(dataset, scope)).update_expression("REMOVE floorTag, losses"),
        )
        .await
        .map(drop)
    }

    /// Does nothing if the floor is no longer `from`.
    pub async fn move_watermark(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        from: Option<&Tag>,
        to: &Tag,
        losses: &Losses,
    ) -> Result<(), StoreError> {
        let call = self
            .update(scope_item(dataset, scope))
            .update_expression(
                "SET floorTag = :to, losses = :losses, stragglers = if_not_exists(writers, :nobody), \
                 visitsAtFloor = if_not_exists(visits, :zero)",
            )
            .expression_attribute_values(":to", S(to.as_str().into()))
            .expression_attribute_values(":losses", S(to_json(losses)))
            // A set cannot be empty, so this holds a ticket that has lapsed.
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
