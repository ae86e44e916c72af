//! Finds and reads processed payloads, whether each has an object of its own or is in a `group`.
//!
//! If a run is killed before it deletes a payload, the payload is archived again, perhaps in a
//! different group. So a request can be in several objects, with the same bytes in each.

mod erase;
mod group;
mod listing;
mod removed_keys;

use forebay_format::{
    map::RequestContext,
    model::ids::{DatasetName, RequestId, RequestRef},
    read::{Layout, Manifest},
};
use futures::TryStreamExt;

use super::stored::StoredBody;
use crate::{
    runtime::{DatasetTask, Selection},
    store::{
        StoreError,
        bucket::{
            Bucket, Object,
            keys::{GroupKey, PartsFolder, PayloadKey},
            listing::ListedObject,
        },
    },
};
pub use erase::erase;
pub use group::{Member, put_group, split_into_groups};
pub use listing::objects;
pub use removed_keys::{RemovedBy, put_removed_keys, removed_keys};

/// One request's payload in one object.
#[derive(Clone)]
pub struct Archived {
    pub request: RequestRef,
    pub key: String,
    location: ArchiveLocation,
}

#[derive(Clone)]
enum ArchiveLocation {
    OwnObject {
        size: u64,
    },
    /// This holds the payload, unless that has been dropped to save memory.
    InGroup(Option<Object>),
}

/// Returns the selected requests in an object. This fetches a group, and makes no call for a single
/// payload.
pub async fn requests_in(
    bucket: &Bucket,
    object: &ListedObject,
    selection: &Selection,
) -> Result<Vec<Archived>, StoreError> {
    let mut found = Vec::new();
    let mut add_if_selected = |request, location| {
        if selection.has(&request) {
            found.push(Archived { request, key: object.key.clone(), location });
        }
    };
    if GroupKey::parse(&object.key).is_some() {
        for (request, payload) in members_of(bucket, &object.key).await? {
            add_if_selected(request, ArchiveLocation::InGroup(Some(payload)));
        }
    } else if let Some(key) = PayloadKey::parse(&object.key) {
        add_if_selected(key.request, ArchiveLocation::OwnObject { size: object.size });
    }
    Ok(found)
}

/// Fetches a group's members. The list is empty if the group is gone.
async fn members_of(bucket: &Bucket, key: &str) -> Result<Vec<Member>, StoreError> {
    match GroupKey::parse(key).zip(bucket.get(key, None).await?) {
        Some((key, object)) => group::read(&key.dataset, object.body),
        None => Ok(Vec::new()),
    }
}

/// Finds one request in the archive. This usually takes one listing, plus one GET if the request is
/// in a group.
pub async fn find(
    bucket: &Bucket,
    dataset: &DatasetName,
    id: RequestId,
) -> Result<Option<Archived>, StoreError> {
    let selection = Selection { request: Some(id), ..Selection::default() };
    let mut pages = objects(bucket, dataset, &selection);
    while let Some(page) = pages.try_next().await? {
        for object in &page {
            if let Some(found) = requests_in(bucket, object, &selection).await?.pop() {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

/// Looks under `pending/` first, so that a payload that is archived meanwhile is not missed.
pub async fn find_pending_or_archived(
    bucket: &Bucket,
    request: &RequestRef,
) -> Result<Option<Archived>, StoreError> {
    if let Some((key, object)) = bucket.find_pending_object(&request.dataset, request.id).await? {
        return Ok(Some(Archived::still_pending(&key, object.size)));
    }
    find(bucket, &request.dataset, request.id).await
}

impl Archived {
    /// Describes a payload that is still under `pending/`, so that it can be read in the same way.
    pub fn still_pending(key: &PayloadKey, size: u64) -> Self {
        let location = ArchiveLocation::OwnObject { size };
        Self { request: key.request.clone(), key: key.pending(), location }
    }

    /// Drops the payload's bytes, so that a long list of requests takes little memory. The payload
    /// is fetched again when it is needed.
    pub fn without_payload(mut self) -> Self {
        if let ArchiveLocation::InGroup(payload) = &mut self.location {
            *payload = None;
        }
        self
    }

    /// Opens the payload's records as those of its own request. Returns `None` if the payload is gone.
    pub async fn open_in<'a>(
        &'a self,
        task: &DatasetTask<'a>,
    ) -> Result<Option<(StoredBody<'a>, RequestContext)>, StoreError> {
        self.open(task.bucket, self.request.clone(), task.dataset.layout()).await
    }

    /// Opens the payload's records as those of `request`. Returns `None` if the payload is gone.
    pub async fn open<'a>(
        &'a self,
        bucket: &'a Bucket,
        request: RequestRef,
        layout: Layout<'_>,
    ) -> Result<Option<(StoredBody<'a>, RequestContext)>, StoreError> {
        if let ArchiveLocation::OwnObject { size } = self.location {
            return StoredBody::open(bucket, &self.key, size, request, layout).await;
        }
        let Some(payload) = self.payload_from_group(bucket).await? else { return Ok(None) };
        let size = payload.body.len() as u64;
        StoredBody::starting_with(payload, bucket, &self.key, size, request, layout).await.map(Some)
    }

    /// Copies the payload to `pending/`, with a `change` to its manifest. Returns false if the
    /// payload is gone.
    pub async fn copy_to(
        &self,
        bucket: &Bucket,
        replay: &PayloadKey,
        change: impl FnOnce(Manifest) -> Manifest,
    ) -> Result<bool, StoreError> {
        let key = &replay.pending();
        if let ArchiveLocation::OwnObject { size } = self.location {
            let Some(manifest) = bucket.manifest(&self.key).await? else { return Ok(false) };
            if manifest.parts.is_some() {
                let mark = PartsFolder(self.request.clone()).replay(replay.request.id);
                bucket.put_lines(&mark, String::new()).await?;
            }
            return bucket.copy(&self.key, key, size, Some(&change(manifest))).await;
        }
        let Some(payload) = self.payload_from_group(bucket).await? else { return Ok(false) };
        let manifest = change(payload.stored_manifest()?);
        bucket.put_payload(key, payload.body, &manifest).await.map(|()| true)
    }

    async fn payload_from_group(&self, bucket: &Bucket) -> Result<Option<Object>, StoreError> {
        if let ArchiveLocation::InGroup(Some(payload)) = &self.location {
            return Ok(Some(payload.clone()));
        }
        let mut members = members_of(bucket, &self.key).await?.into_iter();
        Ok(members.find(|(request, _)| *request == self.request).map(|(_, payload)| payload))
    }
}
