//! Confirms a preview, which is a snapshot that was counted and then held for its sender's answer.
//!
//! The held payload is copied back to `pending/`, with the number of removals that the sender has agreed
//! to. A run counts again, and asks again if the snapshot would remove more by then.

use forebay_format::{
    model::{codes::RequestCode, ids::RequestRef},
    read::SnapshotPreview,
};

use super::accept::NotAccepted;
use crate::{deployment::Deployment, ledger::HeldPreview, store::state::chunk::Chunk};

/// Confirming twice is harmless, and so is confirming a request that is being applied.
pub async fn confirm(
    deployment: &Deployment,
    request: &RequestRef,
    head: &Chunk,
    removed: u64,
) -> Result<(), NotAccepted> {
    if head.is_committed_without_error() {
        return Ok(());
    }
    let held = HeldPreview::of(request, head);
    let Some(held) = held.filter(|held| held.is_open(deployment.clock.now())) else {
        let why = if head.exists() {
            "the request has failed, or is a preview that was counted over a day ago; its receipt says which. \
             Send the file again"
        } else {
            "the request has not been read yet; confirm it once its status is `unconfirmed`"
        };
        return Err(NotAccepted::Refused(RequestCode::NotConfirmable.because(why)));
    };
    let bucket = deployment.stores.bucket();
    // If the object is gone, a run has taken an earlier confirmation.
    if let Some(mut manifest) = bucket.manifest(&held.object).await? {
        manifest.preview = Some(SnapshotPreview { confirmed: Some(removed) });
        bucket.copy(&held.object, &held.confirmed.pending(), u64::MAX, Some(&manifest)).await?;
    }
    Ok(())
}
