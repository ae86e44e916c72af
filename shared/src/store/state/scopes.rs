//! One item for each scope that snapshots can cover: its floor, and who is writing to it.

use aws_sdk_dynamodb::types::AttributeValue::{S, Ss};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{StateTable, key_of};
use crate::{
    mapping::{KeyHash, tag::Tag},
    model::{ids::DatasetName, versions::SCOPE_ITEM},
    payload::SnapshotScope,
    store::{
        StoreError,
        attributes::{Attributes, number, number_in, text_in},
    },
    value::{Value, json::to_json},
};

/// A scope's recent peak is its size before the snapshots of this many days.
pub const PEAK_DAYS: i64 = 7;

/// The hash of a partition key, or nothing for the whole dataset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScopeId(pub Option<KeyHash>);

/// Says that its holder's writes may land until it lapses: `<epoch milliseconds>#<random>`.
#[derive(Debug, Clone)]
pub struct Ticket(String);

#[derive(Debug, Default)]
pub struct ScopeState {
    /// The rank of the highest snapshot.
    pub floor: Option<Tag>,
    pub writers: Vec<Ticket>,
    /// Those of them that were taken before the floor was raised.
    pub stragglers: Vec<Ticket>,
    /// The tickets ever taken, and that count when the floor was raised.
    pub visits: u64,
    pub visits_at_floor: u64,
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

impl Ticket {
    pub fn new(until_millis: i64, random: u64) -> Self {
        Self(format!("{until_millis}#{random:x}"))
    }

    pub fn has_lapsed(&self, now_millis: i64) -> bool {
        let until = self.0.split('#').next().and_then(|until| until.parse::<i64>().ok());
        until.is_none_or(|until| until < now_millis)
    }
}

impl From<Attributes> for ScopeState {
    fn from(item: Attributes) -> Self {
        let tickets = |name| {
            let set = item.get(name).and_then(|set| set.as_ss().ok());
            set.into_iter().flatten().cloned().map(Ticket).collect()
        };
        Self {
            floor: text_in(&item, "floorTag").map(Tag::stored),
            writers: tickets("writers"),
            stragglers: tickets("stragglers"),
            visits: number_in(&item, "visits").unwrap_or(0),
            visits_at_floor: number_in(&item, "visitsAtFloor").unwrap_or(0),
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
    pub async fn take_ticket(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        ticket: &Ticket,
    ) -> Result<ScopeState, StoreError> {
        let call = self
            .update(scope_item(dataset, scope))
            .update_expression("ADD writers :ticket, visits :one")
            .expression_attribute_values(":ticket", Ss(vec![ticket.0.clone()]))
            .expression_attribute_values(":one", number(1));
        Ok(Self::send(call).await?.0.into())
    }

    /// `tickets` must not be empty.
    pub async fn hand_back(
        &self,
        dataset: &DatasetName,
        scope: ScopeId,
        tickets: Vec<Ticket>,
    ) -> Result<(), StoreError> {
        let tickets = Ss(tickets.into_iter().map(|ticket| ticket.0).collect());
        let call = self
            .update(scope_item(dataset, scope))
            .update_expression("DELETE writers :tickets, stragglers :tickets")
            .expression_attribute_values(":tickets", tickets);
        Self::send(call).await.map(drop)
    }

    pub async fn clear_floor(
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
    pub async fn move_floor(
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
            .expression_attribute_values(":nobody", Ss(vec![Ticket::new(0, 0).0]))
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
