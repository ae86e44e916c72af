//! Finds the replays of one request. Nothing points from a request to its replays, so this reads the
//! later requests of the same sender.

use std::collections::BTreeSet;

use forebay_format::model::ids::{CopyId, RequestId, RequestRef};
use jiff::Timestamp;

use crate::{
    deployment::Deployment,
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        StoreError,
        bucket::keys::{PayloadKey, pending_prefix},
    },
};

const HEADS_PER_CALL: u16 = 1000;

/// Returns the replays that are pending or have a receipt.
pub async fn replays_of(
    deployment: &Deployment,
    original: &RequestRef,
) -> Result<Vec<RequestRef>, StoreError> {
    let bucket = deployment.stores.bucket();
    let mut ids = BTreeSet::new();

    // The bucket is read first, so that a replay that is processed meanwhile has its receipt.
    let pending =
        bucket.list(pending_prefix(&original.dataset)).after(Some(original.id)).all().await?;
    let mut copies =
        Vec::from_iter(pending.iter().filter_map(|object| PayloadKey::parse(&object.key)));
    copies.retain(|key| key.copy_id != CopyId::ORIGINAL && key.request.sender == original.sender);
    let reads = copies.iter().map(|key| async move { bucket.manifest(&key.pending()).await });
    for (key, manifest) in copies.iter().zip(in_order(STORE_CALLS, reads).await) {
        if manifest?.is_some_and(|manifest| manifest.replay_of == Some(original.id)) {
            ids.insert(key.request.id);
        }
    }

    let partition = (&original.dataset, &original.sender);
    let mut newest = RequestId::before(Timestamp::MAX);
    loop {
        let heads = deployment
            .stores
            .state()
            .heads(partition, original.id..=newest, HEADS_PER_CALL)
            .await?;
        let is_last_page = heads.len() < HEADS_PER_CALL.into();
        for (id, head) in heads {
            newest = id;
            if head?.replay_of == Some(original.id) {
                ids.insert(id);
            }
        }
        if is_last_page {
            return Ok(ids.into_iter().map(|id| RequestRef { id, ..original.clone() }).collect());
        }
    }
}
