//! Works out what the table should hold, using only the meaning of a delete and of a snapshot. The
//! model knows nothing of tags, watermarks or tombstones.

use std::collections::{BTreeMap, BTreeSet};

pub const SHOPS: [&str; 2] = ["north", "south"];
/// With both shops there are at most ten items, so only an empty snapshot is ever held.
pub const SKUS: [&str; 5] = ["a", "b", "c", "d", "e"];

pub type Key = (&'static str, &'static str);
pub type Table = BTreeMap<Key, u8>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MirrorRow {
    Price(&'static str, u8),
    Delete(&'static str),
    Rejected(&'static str),
    WithoutKey,
}

#[derive(Debug)]
pub struct MirrorRequest {
    pub id: String,
    pub phase: usize,
    pub shop: &'static str,
    pub version: u32,
    pub rows: Vec<MirrorRow>,
    /// The shops whose items this snapshot lists in full. This is empty for an ordinary request.
    pub covers: Vec<&'static str>,
}

/// A version, an arrival and a position. The removal of a key that a snapshot omits has no
/// position.
type Rank<'a> = (u32, &'a str, Option<usize>);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Effect {
    Sets(Option<u8>),
    /// A snapshot's rejected row leaves the item unchanged, and blocks older rows.
    Freezes,
}

impl MirrorRow {
    pub fn word(self) -> String {
        match self {
            Self::Price(sku, price) => format!("{sku}={price} "),
            Self::Delete(sku) => format!("-{sku} "),
            Self::Rejected(sku) => format!("{sku}=x "),
            Self::WithoutKey => "=1 ".into(),
        }
    }
}

impl MirrorRequest {
    fn effects_on(&self, (shop, sku): Key) -> Vec<(Rank<'_>, Effect)> {
        let rows = if shop == self.shop { self.rows.as_slice() } else { &[] };
        let mut effects = Vec::new();
        if self.covers.contains(&shop) && !self.rows.contains(&MirrorRow::WithoutKey) {
            let effect = if rows.contains(&MirrorRow::Rejected(sku)) {
                Effect::Freezes
            } else {
                Effect::Sets(None)
            };
            effects.push((None, effect));
        }
        for (position, row) in rows.iter().enumerate() {
            match *row {
                MirrorRow::Price(own, price) if own == sku => {
                    effects.push((Some(position), Effect::Sets(Some(price))))
                }
                MirrorRow::Delete(own) if own == sku => {
                    effects.push((Some(position), Effect::Sets(None)))
                }
                _ => {}
            }
        }
        effects
            .into_iter()
            .map(|(position, effect)| ((self.version, self.id.as_str(), position), effect))
            .collect()
    }
}

/// Returns the prices that a key may have once a phase's work is done, given its price before that
/// phase. There is only one, unless a rejected row froze the key at a moment that depends on
/// timing.
pub fn allowed(
    requests: &[MirrorRequest],
    phase: usize,
    key: Key,
    before: Option<u8>,
) -> BTreeSet<Option<u8>> {
    let effects = |of_this_phase: bool| {
        let requests =
            requests.iter().filter(move |request| (request.phase == phase) == of_this_phase);
        requests.flat_map(move |request| request.effects_on(key))
    };
    let settled = effects(false).map(|(rank, _)| rank).max();
    let mut newer: Vec<_> = effects(true).filter(|(rank, _)| Some(*rank) > settled).collect();
    newer.sort_by_key(|(rank, _)| *rank);
    let prices = newer.iter().filter_map(|(_, effect)| match effect {
        Effect::Sets(price) => Some(*price),
        Effect::Freezes => None,
    });
    match newer.last() {
        Some((_, Effect::Sets(price))) => [*price].into(),
        _ => prices.chain([before]).collect(),
    }
}
