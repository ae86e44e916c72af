//! Takes one request's payload out of the archive, and leaves those that share its object.

use forebay_format::model::ids::{DatasetName, RequestId};
use futures::TryStreamExt;

use super::{group, objects};
use crate::{
    runtime::Selection,
    store::{
        Class, StoreError,
        bucket::{Bucket, keys::GroupKey},
    },
};

const MAX_CONFLICTS: usize = 8;

/// Gives the keys of the objects that held it. A dry run only finds them.
pub async fn erase(
    bucket: &Bucket,
    dataset: &DatasetName,
    id: RequestId,
    dry_run: bool,
) -> Result<Vec<String>, StoreError> {
    let selection = Selection { request: Some(id), ..Selection::default() };
    let mut held = Vec::new();
    for object in objects(bucket, dataset, &selection).try_concat().await? {
        if GroupKey::parse(&object.key).is_none() {
            bucket.delete(Vec::from_iter((!dry_run).then(|| object.key.clone()))).await?;
        } else if !erase_from_group(bucket, dataset, &object.key, id, dry_run).await? {
            continue;
        }
        held.push(object.key);
    }
    Ok(held)
}

/// The put has a condition, or two erasures in one group would each bring back the other's request.
async fn erase_from_group(
    bucket: &Bucket,
    dataset: &DatasetName,
    key: &str,
    id: RequestId,
    dry_run: bool,
) -> Result<bool, StoreError> {
    let mut was_there = false;
    for _ in 0..MAX_CONFLICTS {
        let Some(object) = bucket.get(key, None).await? else { return Ok(was_there) };
        let mut members = group::read(dataset, object.body)?;
        if members.extract_if(.., |(request, _)| request.id == id).count() == 0 {
            return Ok(was_there);
        }
        was_there = true;
        if dry_run {
            return Ok(true);
        } else if members.is_empty() {
            return bucket.delete(vec![key.into()]).await.map(|()| true);
        } else if bucket.put_if(key, group::write(&members)?, Some(&object.etag)).await? {
            return Ok(true);
        }
    }
    Err(StoreError::new(Class::Transient, "The erasure", "its group kept changing", "try again"))
}
