//! Why one key has the item that it has, or none.

mod history;

use forebay_format::{
    map::{KeyHash, RequestContext, tag::Tag, version_as_text},
    model::ids::{DatasetName, RequestId, SenderName},
    settings::Dataset,
    value::{Value, time::fixed_width},
};
use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    budget::{CallBudget, KeyError, Queries},
    keys::{KeyJson, key_json},
};
use crate::{
    deployment::Deployment,
    payloads::{StoredBody, archive},
    runtime::Selection,
    store::{
        StoreError,
        state::{control_flags::ControlFlags, scopes::ScopeId},
    },
};
pub use history::Candidate;

/// One key's item, and what ranks it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub key: KeyJson,
    /// As plain JSON, without the dataset's tag.
    pub item: Option<Box<RawValue>>,
    /// Nothing if there is no item, or another writer made it.
    pub written_by: Option<Provenance>,
    /// The key's highest delete, while that is remembered.
    pub deleted_by: Option<Provenance>,
    /// The highest snapshot of the key's scope, which beats every lower row.
    pub snapshot: Option<Provenance>,
    /// Each stored row with this key, the highest first, if that was asked for.
    pub history: Option<Vec<Candidate>>,
    /// Objects that could not be read for that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

/// Where a row or a snapshot came from.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub request_id: RequestId,
    /// Nothing once neither its receipt nor its payload is left.
    pub sender: Option<SenderName>,
    /// The name of its file in the inbox.
    pub source: Option<String>,
    pub received_at: String,
    /// Nothing for a snapshot as a whole.
    pub row: Option<u32>,
    /// Nothing once its payload has left the archive.
    pub line: Option<u32>,
    /// A value for each field of the dataset's `version`.
    pub version: Vec<String>,
    /// The replay that last wrote it.
    pub replay: Option<RequestId>,
    pub cancelled: bool,
    /// It has been reset, so any row beats it.
    pub reset: bool,
}

/// All that a row of one key must beat.
struct Standing {
    item: Option<Tag>,
    delete: Option<Tag>,
    watermark: Option<Tag>,
}

struct Inquiry<'a> {
    deployment: &'a Deployment,
    dataset: &'a Dataset,
    keys: &'a [Value],
    flags: ControlFlags,
    standing: Standing,
}

impl<'a> Queries<'a> {
    /// Returns one key's item or its tombstone, and where that came from. `fields` are the names and values
    /// from which the key is built. With `history`, this reads every selected payload and set-aside row, to
    /// find the key's other rows.
    pub fn explain(
        self,
        dataset: &'a DatasetName,
        fields: &'a [(String, String)],
        history: Option<&'a Selection>,
    ) -> BoxFuture<'a, Result<Explanation, KeyError>> {
        let explaining = async move {
            let (dataset, keys) = self.key_of(dataset, fields)?;
            Ok(explain(self.deployment, dataset, &keys, history).await?)
        };
        explaining.boxed()
    }
}

async fn explain(
    deployment: &Deployment,
    dataset: &Dataset,
    keys: &[Value],
    history: Option<&Selection>,
) -> Result<Explanation, StoreError> {
    let (state, name) = (deployment.stores.state(), &dataset.name);
    let (item, tag) = deployment.stores.table(dataset).item(keys).await?.unzip();
    let watermark = match &dataset.snapshot {
        Some(rules) => state.scope(name, ScopeId::around(keys, rules.scope)).await?.watermark,
        None => None,
    };
    let delete = state.tombstones(name, &[KeyHash::of(keys)]).await?.pop().flatten();
    let standing = Standing { item: tag.flatten(), delete, watermark };
    let inquiry =
        Inquiry { deployment, dataset, keys, flags: state.control_flags(name).await?, standing };
    let (history, unread) = match history {
        Some(selection) => Some(inquiry.history(selection).await?).unzip(),
        None => (None, None),
    };
    Ok(Explanation {
        key: key_json(&dataset.schema, keys),
        item,
        written_by: inquiry.trace(inquiry.standing.item.as_ref()).await?,
        deleted_by: inquiry.trace(inquiry.standing.delete.as_ref()).await?,
        snapshot: inquiry.trace(inquiry.standing.watermark.as_ref()).await?,
        history,
        unread: unread.unwrap_or_default(),
    })
}

impl Provenance {
    async fn with_what_is_in(
        mut self,
        (mut body, context): (StoredBody<'_>, RequestContext),
    ) -> Result<Self, StoreError> {
        (self.sender, self.source) = (Some(context.request.sender), body.manifest.source.clone());
        while self.row.is_some() && self.line.is_none() {
            let Some((row, record)) = body.next().await? else { break };
            self.line = record.line.filter(|_| self.row == Some(row));
        }
        Ok(self)
    }
}

impl Inquiry<'_> {
    /// What the tag itself says.
    fn provenance(&self, id: RequestId, tag: Option<&Tag>) -> Provenance {
        let parts = tag.and_then(Tag::parts);
        Provenance {
            request_id: id,
            sender: None,
            source: None,
            received_at: fixed_width(id.received_at()),
            row: parts.and_then(|parts| parts.row),
            line: None,
            version: parts
                .map(|parts| version_as_text(&self.dataset.schema, parts.version))
                .unwrap_or_default(),
            replay: parts.and_then(|parts| parts.replay),
            cancelled: self.flags.cancelled.contains(&id),
            reset: parts.is_some_and(|parts| parts.is_reset),
        }
    }

    /// Adds what is left of the tag's request.
    async fn trace(&self, tag: Option<&Tag>) -> Result<Option<Provenance>, StoreError> {
        let Some(parts) = tag.and_then(Tag::parts) else { return Ok(None) };
        let (bucket, mut found) =
            (self.deployment.stores.bucket(), self.provenance(parts.origin, tag));
        let (name, layout) = (&self.dataset.name, self.dataset.layout());
        if let Some((key, object)) = bucket.find_pending_object(name, parts.origin).await?
            && let Some(opened) =
                StoredBody::open(bucket, &object.key, object.size, key.request, layout).await?
        {
            return found.with_what_is_in(opened).await.map(Some);
        }
        if let Some(archived) = archive::find(bucket, name, parts.origin).await?
            && let Some(opened) = archived.open(bucket, archived.request.clone(), layout).await?
        {
            return found.with_what_is_in(opened).await.map(Some);
        }
        let queries = Queries::new(self.deployment, CallBudget::UNLIMITED);
        found.sender =
            queries.locate_receipt(Some(name), parts.origin).await?.map(|request| request.sender);
        Ok(Some(found))
    }
}
