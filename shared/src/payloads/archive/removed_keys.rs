//! Lists the keys whose items are removed on a request's behalf without a row that says so: by the
//! request as a snapshot, or by an undo.
//!
//! An undo needs the list to tell those items from the ones that the table's owner has deleted.

use forebay_format::{
    map::StoredKey,
    model::ids::{DatasetName, RequestId},
    value::json::to_json,
};
use sha2::{Digest, Sha256};

use crate::store::{
    StoreError,
    bucket::{Bucket, keys::removed_keys_folder},
};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum RemovedBy {
    Snapshot,
    Undo,
}

#[derive(Default)]
pub struct RemovedKeys {
    /// The keys that were removed, or were about to be. A key may be repeated.
    pub keys: Vec<StoredKey>,
    pub has_any_by_the_snapshot: bool,
}

/// Stores keys that are about to be removed. The object is named by its content, so a repeated
/// attempt adds none.
pub async fn put_removed_keys(
    bucket: &Bucket,
    dataset: &DatasetName,
    request: RequestId,
    by: RemovedBy,
    keys: &[StoredKey],
) -> Result<(), StoreError> {
    let json = to_json(&keys);
    let hash = hex::encode(&Sha256::digest(&json)[..16]);
    let key = format!("{}{by}-{hash}.json", removed_keys_folder(dataset, request));
    bucket.put(&key, "application/json", json.into_bytes()).await
}

pub async fn removed_keys(
    bucket: &Bucket,
    dataset: &DatasetName,
    request: RequestId,
) -> Result<RemovedKeys, StoreError> {
    let folder = removed_keys_folder(dataset, request);
    let by_the_snapshot = format!("{folder}{}-", RemovedBy::Snapshot);
    let mut removed = RemovedKeys::default();
    for listed in bucket.list(folder).all().await? {
        if let Some(object) = bucket.get(&listed.key, None).await? {
            let part = serde_json::from_slice::<Vec<StoredKey>>(&object.body);
            removed.keys.extend(
                part.map_err(|cause| StoreError::unreadable("Reading removed keys", cause))?,
            );
            removed.has_any_by_the_snapshot |= listed.key.starts_with(&by_the_snapshot);
        }
    }
    Ok(removed)
}
