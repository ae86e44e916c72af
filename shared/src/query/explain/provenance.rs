//! Traces a tag back to the request, the sender and the line that it came from.

use forebay_format::{
    map::{ItemKey, RequestContext, tag::Tag, version_as_text},
    model::ids::{RequestId, SenderName},
    schema::ItemSchema,
    settings::Dataset,
    value::time::fixed_width,
};
use serde::Serialize;

use crate::{
    deployment::Deployment,
    payloads::{StoredBody, archive},
    query::budget::{CallBudget, Queries},
    store::{StoreError, state::control_flags::ControlFlags},
    write::StoredRanks,
};

/// Where a row or a snapshot came from.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Provenance {
    pub request_id: RequestId,
    /// This is `None` once neither the request's receipt nor its payload is left.
    pub sender: Option<SenderName>,
    /// The name of the request's file, if the request came through the inbox.
    pub source: Option<String>,
    pub received_at: String,
    /// The row's position in its request. This is `None` for a snapshot as a whole.
    pub row: Option<u32>,
    /// The row's line in its file. This is `None` once the payload has left the archive.
    pub line: Option<u32>,
    /// The file that has that line, if the request is a folder or a ZIP archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    /// A value for each field of the dataset's `version`.
    pub version: Vec<String>,
    /// The replay that last wrote the row.
    pub replay: Option<RequestId>,
    pub cancelled: bool,
    /// An operator has undone the request, which also cancels it.
    pub undone: bool,
    /// An operator has reset the rank, so any row outranks it.
    pub reset: bool,
}

/// The key that is being explained, and what has been read about it.
pub(super) struct KeyLookup<'a> {
    pub deployment: &'a Deployment,
    pub dataset: &'a Dataset,
    pub key: &'a ItemKey<'a>,
    /// This is the kind whose `version` the tags hold. For a child, that is its parent's.
    pub ranked_by: &'a ItemSchema,
    pub flags: ControlFlags,
    pub ranks: StoredRanks,
}

impl Provenance {
    /// Fills in the sender, the source and the line from the request's payload.
    async fn with_details_from(
        mut self,
        (mut body, context): (StoredBody<'_>, RequestContext),
    ) -> Result<Self, StoreError> {
        self.sender = Some(context.request.sender);
        self.source = body.manifest.source.clone();
        while self.row.is_some() && self.line.is_none() {
            let Some((row, record)) = body.next().await? else { break };
            if self.row == Some(row) {
                self.line = record.line;
                self.part = record.part.as_deref().map(Into::into);
            }
        }
        Ok(self)
    }
}

impl KeyLookup<'_> {
    /// Returns as much of a provenance as the tag itself shows, which needs no call.
    pub fn provenance(&self, id: RequestId, tag: Option<&Tag>) -> Provenance {
        let parts = tag.and_then(Tag::parts);
        Provenance {
            request_id: id,
            sender: None,
            source: None,
            received_at: fixed_width(id.received_at()),
            row: parts.and_then(|parts| parts.row),
            line: None,
            part: None,
            version: parts
                .map(|parts| version_as_text(self.ranked_by, parts.version))
                .unwrap_or_default(),
            replay: parts.and_then(|parts| parts.replay),
            cancelled: self.flags.cancelled.contains(&id),
            undone: self.flags.undone.contains(&id),
            reset: parts.is_some_and(|parts| parts.is_reset),
        }
    }

    /// Returns a tag's provenance, with the details from its request's payload or receipt if either
    /// still exists.
    pub async fn trace(&self, tag: Option<&Tag>) -> Result<Option<Provenance>, StoreError> {
        let Some(parts) = tag.and_then(Tag::parts) else { return Ok(None) };
        let bucket = self.deployment.stores.bucket();
        let name = &self.dataset.name;
        let layout = self.dataset.layout();
        let mut found = self.provenance(parts.origin, tag);

        if let Some((key, object)) = bucket.find_pending_object(name, parts.origin).await?
            && let Some(opened) =
                StoredBody::open(bucket, &object.key, object.size, key.request, layout).await?
        {
            return found.with_details_from(opened).await.map(Some);
        }
        if let Some(archived) = archive::find(bucket, name, parts.origin).await?
            && let Some(opened) = archived.open(bucket, archived.request.clone(), layout).await?
        {
            return found.with_details_from(opened).await.map(Some);
        }

        let queries = Queries::new(self.deployment, CallBudget::UNLIMITED);
        found.sender =
            queries.locate_receipt(Some(name), parts.origin).await?.map(|request| request.sender);
        Ok(Some(found))
    }
}
