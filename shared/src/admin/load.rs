//! What a load needs besides the ordinary pipeline: a check of its table, and a way in that takes
//! a file where it lies.

use backon::Retryable;
use forebay_format::{
    model::ids::{RequestId, RequestRef},
    read::{Body, ReadError},
    settings::Dataset,
};

use crate::{
    deployment::Deployment,
    query::DraftRequest,
    store::{StoreError, backoff, bucket::keys::PayloadKey},
};

#[derive(Debug, thiserror::Error)]
pub enum AcceptError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Checks that the table takes the dataset's writes, with a write that cannot take effect.
pub async fn probe_table(deployment: &Deployment, dataset: &Dataset) -> Result<(), StoreError> {
    let table = deployment.stores.tables().of(dataset.schema.first_kind());
    let probe = || table.probe();
    probe.retry(backoff::throttled_write()).when(StoreError::is_retryable).await
}

/// Makes the bucket's object `key`, which holds the draft's body, a pending request with this id.
pub async fn accept_object(
    deployment: &Deployment,
    dataset: &Dataset,
    draft: &DraftRequest<&dyn Body>,
    key: &str,
    id: RequestId,
) -> Result<(), AcceptError> {
    let manifest = draft.read_manifest(&deployment.settings, dataset)?;
    let request = RequestRef { dataset: dataset.name.clone(), sender: draft.sender.clone(), id };
    let pending = PayloadKey::original(request).pending();
    deployment.stores.bucket().copy(key, &pending, draft.body.size(), Some(&manifest)).await?;
    Ok(())
}
