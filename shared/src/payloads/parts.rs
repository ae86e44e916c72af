//! Deletes the stored parts of a folder, once no copy of its payload is left.
//!
//! The payload of a folder from the inbox is only the list of its parts. That list moves between
//! `pending/`, `rejected/` and the archive, while the parts stay under `parts/`.

use forebay_format::model::ids::{DatasetName, RequestRef};
use jiff::{SignedDuration, Timestamp};

use crate::store::{
    StoreError,
    bucket::{
        Bucket,
        keys::{ChunkKey, PARTS, PartsFolder, PayloadKey, SetAside},
    },
};

/// A run relies on a part that an earlier run has copied only if the copy is younger than this.
pub const TRUSTED_AGE: SignedDuration = SignedDuration::from_hours(6);
/// Younger parts may belong to a folder that is still being taken.
const LEAST_AGE: SignedDuration = SignedDuration::from_hours(12);

pub async fn delete_unused(
    bucket: &Bucket,
    dataset: &DatasetName,
    now: Timestamp,
) -> Result<(), StoreError> {
    for name in bucket.list(format!("{PARTS}{dataset}/")).top_level().await?.folders {
        let Some(folder) = PartsFolder::parse(dataset, &name) else { continue };
        let archived = PayloadKey::original(folder.0.clone()).archived();
        if is_unfinished(bucket, &folder.0).await? || has_any(bucket, archived).await? {
            continue;
        }

        // A replay leaves its mark before it copies the list from the archive, so this listing comes last.
        let objects = bucket.list(folder.prefix()).all().await?;
        let mut is_used =
            objects.iter().any(|object| now.duration_since(object.modified) < LEAST_AGE);
        for replay in objects.iter().filter_map(|object| folder.replay_in(&object.key)) {
            is_used = is_used || is_unfinished(bucket, &replay).await?;
        }
        if !is_used {
            bucket.delete(objects.into_iter().map(|object| object.key).collect()).await?;
        }
    }
    Ok(())
}

/// Returns whether the request's payload is pending or rejected. A payload moves both ways between
/// those, so this looks for it twice.
async fn is_unfinished(bucket: &Bucket, request: &RequestRef) -> Result<bool, StoreError> {
    if bucket.has_pending(request).await? {
        return Ok(true);
    }
    let set_aside = bucket.list(SetAside::Rejected.stem(&ChunkKey::head(request))).all().await?;
    Ok(set_aside.iter().any(|object| object.key.ends_with(".payload"))
        || bucket.has_pending(request).await?)
}

async fn has_any(bucket: &Bucket, prefix: String) -> Result<bool, StoreError> {
    Ok(!bucket.list(prefix).all().await?.is_empty())
}
