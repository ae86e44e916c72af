//! Lists the objects of the archive that may hold the selected requests, judging by their keys.

use forebay_format::model::ids::{DatasetName, RequestId};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::group;
use crate::{
    runtime::Selection,
    store::{
        StoreError,
        bucket::{
            Bucket,
            keys::{GroupKey, PayloadKey, archive_prefix},
            listing::{ListPage, ListedObject},
        },
    },
};

/// Lists the objects that may hold selected requests, a page at a time. The listing starts at the
/// first selected request, and ends where no group can hold the last selected request.
pub fn objects<'a>(
    bucket: &Bucket,
    dataset: &DatasetName,
    selection: &'a Selection,
) -> BoxStream<'a, Result<Vec<ListedObject>, StoreError>> {
    let pages = bucket.list(archive_prefix(dataset)).after(selection.first_id()).pages();
    let last = selection.request.or(selection.end_id()).map(RequestId::received_at);
    let is_past = move |object: &ListedObject| {
        let arrival = span_of(&object.key).map(|(_, last)| last.received_at());
        arrival.zip(last).is_some_and(|(arrival, last)| arrival.duration_since(last) > group::SPAN)
    };
    let next = move |pages: Option<BoxStream<'static, Result<ListPage, StoreError>>>| async move {
        let Some(mut pages) = pages else { return Ok(None) };
        let Some(ListPage { mut objects, .. }) = pages.try_next().await? else { return Ok(None) };
        let continues = !objects.iter().any(is_past);
        objects.retain(|object| may_hold(&object.key, selection));
        Ok(Some((objects, continues.then_some(pages))))
    };
    stream::try_unfold(Some(pages), next).boxed()
}

/// Returns the first and the last request in the object with this key.
fn span_of(key: &str) -> Option<(RequestId, RequestId)> {
    if let Some(group) = GroupKey::parse(key) {
        return Some((group.first, group.last));
    }
    let id = PayloadKey::parse(key)?.request.id;
    Some((id, id))
}

fn may_hold(key: &str, selection: &Selection) -> bool {
    span_of(key).is_some_and(|(first, last)| {
        selection.request.is_none_or(|id| (first..=last).contains(&id))
            && selection.end_id().is_none_or(|end| first < end)
    })
}
