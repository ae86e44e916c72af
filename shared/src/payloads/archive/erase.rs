//! Removes one request's payload from the archive, and keeps the other payloads in its object.

use forebay_format::model::ids::{DatasetName, RequestId};
use futures::TryStreamExt;

use super::{group, listing::objects};
use crate::{
    ledger::Ledger,
    runtime::Selection,
    store::{
        ErrorClass, StoreError,
        bucket::{
            Bucket,
            keys::{GroupKey, removed_keys_folder},
        },
    },
};

const MAX_CONFLICTS: usize = 8;

/// Erases a payload and its list of removed keys, and returns the keys of the objects that held
/// them. A dry run only finds them.
pub async fn erase(
    bucket: &Bucket,
    ledger: &Ledger<'_>,
    dataset: &DatasetName,
    id: RequestId,
    dry_run: bool,
) -> Result<Vec<String>, StoreError> {
    let selection = Selection { request: Some(id), ..Selection::default() };
    let lists = bucket.list(removed_keys_folder(dataset, id)).all().await?;
    let mut keys = Vec::from_iter(lists.into_iter().map(|object| object.key));
    if !dry_run {
        bucket.delete(keys.clone()).await?;
    }
    for object in objects(bucket, dataset, &selection).try_concat().await? {
        if GroupKey::parse(&object.key).is_some() {
            if !erase_from_group(bucket, ledger, dataset, &object.key, id, dry_run).await? {
                continue;
            }
        } else if !dry_run {
            bucket.delete(vec![object.key.clone()]).await?;
        }
        keys.push(object.key);
    }
    Ok(keys)
}

/// Rewrites a group without one request, and returns whether the request was in it. The put is
/// conditional, because two erasures in one group would otherwise each bring back the other's
/// request.
async fn erase_from_group(
    bucket: &Bucket,
    ledger: &Ledger<'_>,
    dataset: &DatasetName,
    key: &str,
    id: RequestId,
    dry_run: bool,
) -> Result<bool, StoreError> {
    let mut was_there = false;
    for _ in 0..MAX_CONFLICTS {
        let Some(object) = bucket.get(key, None).await? else { return Ok(was_there) };
        let mut members = group::read(dataset, object.body)?;
        let count_before = members.len();
        members.retain(|(request, _)| request.id != id);
        if members.len() == count_before {
            return Ok(was_there);
        }
        was_there = true;
        if dry_run {
            return Ok(true);
        }
        if members.is_empty() {
            bucket.delete(vec![key.into()]).await?;
            return Ok(true);
        }
        // S3 counts the rewritten object's age from now, so it would outlive the receipts that keep
        // the other requests' discarded rows out of replays.
        let others = Vec::from_iter(members.iter().map(|(request, _)| request));
        ledger.keep_discards(&others).await?;
        if bucket.put_if(key, group::write(&members)?, Some(&object.etag)).await? {
            return Ok(true);
        }
    }
    Err(StoreError::new(
        ErrorClass::Transient,
        "The erasure",
        "its group kept changing",
        "try again",
    ))
}
