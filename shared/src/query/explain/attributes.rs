//! Says which row each attribute of a patched item has come from.

use std::{cmp::Reverse, collections::BTreeMap};

use forebay_format::map::{Item, rank_entry::NameHash, tag::Tag};
use serde::Serialize;

use super::provenance::{KeyLookup, Provenance};
use crate::{
    store::{StoreError, table::RankedItem},
    write::Outcome,
};

/// Finding a row's sender and line takes a read of its payload, so only this many rows get one.
const TRACED_ROWS: usize = 20;

/// The attributes that one row decides.
#[derive(Debug, Serialize)]
pub struct AttributeOrigin {
    pub set: Vec<String>,
    /// The item keeps only hashes of removed names, so this has only the declared ones.
    pub removed: Vec<String>,
    #[serde(flatten)]
    pub from: Provenance,
}

impl KeyLookup<'_> {
    /// Returns the rows that decide a patched item's attributes, the highest first.
    pub(super) async fn attribute_origins(&self) -> Result<Vec<AttributeOrigin>, StoreError> {
        let Some(item) = &self.ranks.ranked else { return Ok(Vec::new()) };
        let rank_of = |name: &str| item.ranks.by_name.get(&NameHash::of(name)).map(Reverse);
        let mut by_rank = BTreeMap::<_, (Vec<String>, Vec<String>)>::new();
        for name in &item.names {
            if let Some(rank) = rank_of(name) {
                by_rank.entry(rank).or_default().0.push(name.clone());
            }
        }
        for field in self
            .key
            .kind
            .fields
            .iter()
            .filter(|field| field.store && !item.names.contains(&field.name))
        {
            // An undo leaves such a rank where it has removed what the row had set.
            if let Some(rank) = rank_of(&field.name).filter(|rank| !rank.0.is_reset()) {
                by_rank.entry(rank).or_default().1.push(field.name.clone());
            }
        }

        let mut origins = Vec::new();
        for (Reverse(tag), (set, removed)) in by_rank {
            let from = match tag.parts() {
                Some(parts) if origins.len() >= TRACED_ROWS => {
                    Some(self.provenance(parts.origin, Some(tag)))
                }
                _ => self.trace(Some(tag)).await?,
            };
            origins.extend(from.map(|from| AttributeOrigin { set, removed, from }));
        }
        Ok(origins)
    }

    /// Returns the verdict on one of a patched item's rows that is no delete, and its reason.
    pub(super) fn verdict_of_a_patch(
        &self,
        row: &Item<'_>,
        stored: &RankedItem,
    ) -> (&'static str, String) {
        let is_ours = |rank: &Tag| rank.is_same_row(&row.tag);
        let decided = row
            .ranked_names()
            .filter(|name| stored.ranks.of_name(NameHash::of(name)).is_some_and(is_ours));
        let decided = Vec::from_iter(decided.map(|name| serde_json::json!(name).to_string()));
        match self.ranks.outcome_of(row) {
            _ if !decided.is_empty() => ("won", format!("it decides {}", decided.join(", "))),
            Outcome::SupersededByRemoval => ("lost", "a delete ranks higher".into()),
            Outcome::Superseded => ("lost", "higher rows have named each of its attributes".into()),
            _ => (
                "ahead",
                "it outranks an attribute, which it wins once it is written or replayed".into(),
            ),
        }
    }
}
