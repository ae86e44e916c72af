//! Finds and reads processed payloads, whether each has an object of its own or is in a `group`.
//!
//! A run that is killed before it deletes a payload leaves it to be archived again, perhaps in other
//! company. So a request can be in several objects, with the same bytes in each.

mod erase;
mod group;

use forebay_format::{
    map::RequestContext,
    model::ids::{DatasetName, RequestId, RequestRef},
    read::{Layout, Manifest},
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::stored::StoredBody;
use crate::{
    runtime::Selection,
    store::{
        StoreError,
        bucket::{
            Bucket, Object,
            keys::{GroupKey, PayloadKey, archive_prefix},
            listing::{ListPage, Listed},
        },
    },
};
pub use erase::erase;
pub use group::{Member, groups_among, put_group};

/// One request's payload in one object.
#[derive(Clone)]
pub struct Archived {
    pub request: RequestRef,
    pub key: String,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Alone {
        size: u64,
    },
    /// With the payload, unless that has been let go.
    InGroup(Option<Object>),
}

/// The objects that may hold selected requests, a page at a time. The listing starts at the first such
/// request, and ends where no group can hold the last.
pub fn objects<'a>(
    bucket: &Bucket,
    dataset: &DatasetName,
    selection: &'a Selection,
) -> BoxStream<'a, Result<Vec<Listed>, StoreError>> {
    let pages = bucket.list(archive_prefix(dataset)).after(selection.first_id()).pages();
    let last = selection.request.or(selection.end_id()).map(RequestId::received_at);
    let is_past = move |object: &Listed| {
        let arrival = span_of(&object.key).map(|(_, last)| last.received_at());
        arrival.zip(last).is_some_and(|(arrival, last)| arrival.duration_since(last) > group::SPAN)
    };
    let next = move |pages: Option<BoxStream<'static, Result<ListPage, StoreError>>>| async move {
        let Some(mut pages) = pages else { return Ok(None) };
        let Some(ListPage { mut objects, .. }) = pages.try_next().await? else { return Ok(None) };
        let goes_on = !objects.iter().any(is_past);
        objects.retain(|object| may_hold(&object.key, selection));
        Ok(Some((objects, goes_on.then_some(pages))))
    };
    stream::try_unfold(Some(pages), next).boxed()
}

/// The first and the last request of an object.
fn span_of(key: &str) -> Option<(RequestId, RequestId)> {
    let alone = || PayloadKey::parse(key).map(|key| (key.request.id, key.request.id));
    GroupKey::parse(key).map(|group| (group.first, group.last)).or_else(alone)
}

fn may_hold(key: &str, selection: &Selection) -> bool {
    span_of(key).is_some_and(|(first, last)| {
        selection.request.is_none_or(|id| (first..=last).contains(&id))
            && selection.end_id().is_none_or(|end| first < end)
    })
}

/// An object's selected requests. It fetches a group, and makes no call for another.
pub async fn requests_in(
    bucket: &Bucket,
    object: &Listed,
    selection: &Selection,
) -> Result<Vec<Archived>, StoreError> {
    let places = match GroupKey::parse(&object.key) {
        Some(_) => (members_of(bucket, &object.key).await?.into_iter())
            .map(|(request, payload)| (request, Place::InGroup(Some(payload))))
            .collect(),
        None => Vec::from_iter(
            PayloadKey::parse(&object.key)
                .map(|key| (key.request, Place::Alone { size: object.size })),
        ),
    };
    let selected = places.into_iter().filter(|(request, _)| selection.has(request));
    Ok(selected
        .map(|(request, place)| Archived { request, key: object.key.clone(), place })
        .collect())
}

/// None if the group is gone.
async fn members_of(bucket: &Bucket, key: &str) -> Result<Vec<Member>, StoreError> {
    match GroupKey::parse(key).zip(bucket.get(key, None).await?) {
        Some((key, object)) => group::read(&key.dataset, object.body),
        None => Ok(Vec::new()),
    }
}

/// As a rule it takes one listing, and for a request in a group one GET.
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

impl Archived {
    /// For a long list. The payload is fetched again when it is needed.
    pub fn without_payload(mut self) -> Self {
        if let Place::InGroup(payload) = &mut self.place {
            *payload = None;
        }
        self
    }

    /// Its records, as those of `request`. Nothing if it is gone.
    pub async fn open<'a>(
        &'a self,
        bucket: &'a Bucket,
        request: RequestRef,
        layout: Layout<'_>,
    ) -> Result<Option<(StoredBody<'a>, RequestContext)>, StoreError> {
        if let Place::Alone { size } = self.place {
            return StoredBody::open(bucket, &self.key, size, request, layout).await;
        }
        let Some(payload) = self.in_its_group(bucket).await? else { return Ok(None) };
        let size = payload.body.len() as u64;
        StoredBody::starting_with(payload, bucket, &self.key, size, request, layout).await.map(Some)
    }

    /// Puts it under another key, with a `change` to its manifest. False if it is gone.
    pub async fn copy_to(
        &self,
        bucket: &Bucket,
        key: &str,
        change: impl FnOnce(Manifest) -> Manifest,
    ) -> Result<bool, StoreError> {
        if let Place::Alone { size } = self.place {
            let Some(manifest) = bucket.manifest(&self.key).await? else { return Ok(false) };
            return bucket.copy(&self.key, key, size, Some(&change(manifest))).await;
        }
        let Some(payload) = self.in_its_group(bucket).await? else { return Ok(false) };
        let manifest = change(payload.stored_manifest()?);
        bucket.put_payload(key, payload.body, &manifest).await.map(|()| true)
    }

    async fn in_its_group(&self, bucket: &Bucket) -> Result<Option<Object>, StoreError> {
        if let Place::InGroup(Some(payload)) = &self.place {
            return Ok(Some(payload.clone()));
        }
        let mut members = members_of(bucket, &self.key).await?.into_iter();
        Ok(members.find(|(request, _)| *request == self.request).map(|(_, payload)| payload))
    }
}
