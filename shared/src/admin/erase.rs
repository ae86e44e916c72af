//! Removes a request's payload from the archive for good.

use forebay_format::model::ids::RequestId;

use crate::{
    payloads::archive,
    store::{
        StoreError,
        bucket::{Bucket, keys::ARCHIVE},
    },
};

/// Returns the keys of the objects that held the payload. A dry run only finds them.
pub async fn erase(
    bucket: &Bucket,
    id: RequestId,
    dry_run: bool,
) -> Result<Vec<String>, StoreError> {
    let mut keys = Vec::new();
    // This goes by the bucket's folders, because the dataset may have been removed from the
    // settings.
    for folder in bucket.list(ARCHIVE).top_level().await?.folders {
        if let Ok(dataset) = folder.parse() {
            keys.extend(archive::erase(bucket, &dataset, id, dry_run).await?);
        }
    }
    Ok(keys)
}
