//! Explains why one key has its present item, or why it has no item.

mod attributes;
mod history;
mod provenance;

use forebay_format::{map::ItemKey, model::ids::DatasetName, settings::Dataset};
use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    budget::{KeyError, Queries},
    keys::{KeyJson, key_json},
};
use crate::{
    deployment::Deployment,
    runtime::Selection,
    store::{StoreError, state::scopes::ScopeId},
    write::StoredRanks,
};
pub use attributes::AttributeOrigin;
pub use history::Candidate;
use provenance::KeyLookup;
pub use provenance::Provenance;

/// One key's item, and the rows and snapshots that a new row must outrank.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub key: KeyJson,
    /// The kind of item, if the dataset lists kinds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The item as plain JSON, without the dataset's tag.
    pub item: Option<Box<RawValue>>,
    /// The row that wrote the item. This is `None` if there is no item, or another writer made it.
    pub written_by: Option<Provenance>,
    /// The rows that decide the attributes of a patched item, the highest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<AttributeOrigin>,
    /// The key's highest delete, for as long as its tombstone is kept.
    pub deleted_by: Option<Provenance>,
    /// The highest snapshot of the key's scope, which beats every lower row.
    pub snapshot: Option<Provenance>,
    /// Each stored row with this key, the highest ranked first. This is `None` unless the caller
    /// asked for the history.
    pub history: Option<Vec<Candidate>>,
    /// The keys of the objects that could not be read for `history`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
    /// The keys of a parent's stored children.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<KeyJson>,
    /// A child's parent, whose rows decide it. The history is then the parent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Box<Self>>,
}

impl<'a> Queries<'a> {
    /// Returns one key's item or its tombstone, and where that came from. `fields` are the names
    /// and values from which the key is built. With `history`, this reads every selected payload
    /// and set-aside row, to find the key's other rows.
    pub fn explain(
        self,
        dataset: &'a DatasetName,
        fields: &'a [(String, String)],
        history: Option<&'a Selection>,
    ) -> BoxFuture<'a, Result<Explanation, KeyError>> {
        let explaining = async move {
            let (dataset, key) = self.key_of(dataset, fields).await?;
            let Some(parent) = key.parent(&dataset.schema) else {
                return Ok(explain(self.deployment, dataset, (&key, &key), history).await?);
            };
            let child = explain(self.deployment, dataset, (&key, &parent), None).await?;
            let parent = explain(self.deployment, dataset, (&parent, &parent), history).await?;
            Ok(Explanation { parent: Some(Box::new(parent)), ..child })
        };
        explaining.boxed()
    }
}

/// `ranked` is the key itself, or for a child its parent's.
async fn explain(
    deployment: &Deployment,
    dataset: &Dataset,
    (key, ranked): (&ItemKey<'_>, &ItemKey<'_>),
    history: Option<&Selection>,
) -> Result<Explanation, StoreError> {
    let state = deployment.stores.state();
    let name = &dataset.name;
    let tables = deployment.stores.tables();
    let (item, tag) = tables.of(key.kind).item(&key.values).await?.unzip();
    let watermark = match &dataset.snapshot {
        Some(rules) => {
            state.scope(name, ScopeId::around(&key.values, rules.scope)).await?.watermark
        }
        None => None,
    };
    let delete =
        state.tombstones(name, &[key.hash()]).await?.pop().and_then(|tombstone| tombstone.tag);
    let mut ranked_item = None;
    if key.kind.is_patched() {
        ranked_item = Some(tables.ranked_item(key).await?.into());
    }
    let ranks = StoredRanks {
        ranked: ranked_item,
        has_item: item.is_some(),
        item: tag.flatten(),
        delete,
        watermark,
        withdrawn_delete: None,
    };
    let flags = state.control_flags(name).await?;
    let lookup = KeyLookup { deployment, dataset, key, ranked_by: ranked.kind, flags, ranks };

    let (history, unread) = match history {
        Some(selection) => Some(lookup.history(selection).await?).unzip(),
        None => (None, None),
    };
    Ok(Explanation {
        key: key_json(key),
        kind: key.kind.name.clone(),
        children: (tables.children(key).await?.iter())
            .filter(|child| child.tag.is_some())
            .map(|child| key_json(&child.key))
            .collect(),
        parent: None,
        item,
        written_by: lookup.trace(lookup.ranks.item.as_ref()).await?,
        attributes: lookup.attribute_origins().await?,
        deleted_by: lookup.trace(lookup.ranks.delete.as_ref()).await?,
        snapshot: lookup.trace(lookup.ranks.watermark.as_ref()).await?,
        history,
        unread: unread.unwrap_or_default(),
    })
}
