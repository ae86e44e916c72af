//! Accepts a request. This touches S3 only, so it works while DynamoDB is down.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use forebay_format::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
        versions::ClaimVersion,
    },
    read::Manifest,
    value::json::to_json,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    deployment::Deployment,
    runtime::concurrently::{STORE_CALLS, in_order},
    store::{
        ErrorClass, StoreError, backoff,
        bucket::{
            Bucket,
            keys::{self, PayloadKey},
        },
    },
};

const KEY_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const UPLOAD_LIFETIME: Duration = Duration::from_secs(3600);

/// A request that has passed its checks.
pub struct CheckedRequest<'a> {
    pub dataset: &'a DatasetName,
    pub sender: &'a SenderName,
    pub manifest: Manifest,
    pub idempotency: Option<Idempotency<'a>>,
}

/// The value that distinguishes a resend from a new request.
#[derive(Clone, Copy)]
pub enum Idempotency<'a> {
    /// An idempotency key, with which the sender promises the same body each time.
    Key(&'a [u8]),
    /// A vendor's id for an event, whose bytes can differ from one try to the next.
    Delivery(&'a [u8]),
}

pub struct Upload {
    pub id: RequestId,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub expires_at: Timestamp,
}

pub enum NotAccepted {
    Refused(Refusal),
    Store(StoreError),
}

impl From<StoreError> for NotAccepted {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// The object that ties an idempotency key to its request.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct IdempotencyRecord {
    v: ClaimVersion,
    request_id: RequestId,
    body_sha256: String,
    manifest: Manifest,
}

/// Puts the body under `pending/`. Without an idempotency key, this is one S3 call.
///
/// With an idempotency key, the key is claimed first, and every resend stores the payload again.
/// That repairs a crash between the two writes. It is harmless otherwise, because the receipt
/// records which rows are already done.
pub async fn store_body(
    deployment: &Deployment,
    checked: CheckedRequest<'_>,
    body: Bytes,
) -> Result<RequestId, NotAccepted> {
    let (key, manifest) = identify(deployment, checked, || Sha256::digest(&body).into()).await?;
    let bucket = deployment.stores.bucket();
    let request = &key.request;
    if key.copy_id != CopyId::ORIGINAL {
        tracing::info!(
            dataset = request.dataset.as_str(),
            requestId = %request.id,
            "a redelivery differs from the first"
        );
        // If two different copies were pending, a run would write the rows of both.
        if bucket.has_pending(request).await? {
            return Ok(request.id);
        }
    }
    bucket.put_payload(&key.pending(), body, &manifest).await?;
    Ok(request.id)
}

/// Presigns a PUT of exactly this body, straight into `pending/`.
pub async fn offer_upload(
    deployment: &Deployment,
    checked: CheckedRequest<'_>,
    bytes: u64,
    sha256: [u8; 32],
) -> Result<Upload, NotAccepted> {
    let (key, manifest) = identify(deployment, checked, || sha256).await?;
    let expires_at = deployment.clock.now() + UPLOAD_LIFETIME;
    let (url, headers) = deployment
        .stores
        .bucket()
        .presign_payload(&key.pending(), &manifest, (bytes, sha256), UPLOAD_LIFETIME)
        .await?;
    Ok(Upload { id: key.request.id, url, headers, expires_at })
}

/// Returns the payload's key and manifest. They are those of a new request, unless an earlier
/// request holds the idempotency key.
async fn identify(
    deployment: &Deployment,
    checked: CheckedRequest<'_>,
    body_hash: impl FnOnce() -> [u8; 32],
) -> Result<(PayloadKey, Manifest), NotAccepted> {
    let request = RequestRef {
        dataset: checked.dataset.clone(),
        sender: checked.sender.clone(),
        id: RequestId::new(&deployment.clock),
    };
    let Some(idempotency @ (Idempotency::Key(key) | Idempotency::Delivery(key))) =
        checked.idempotency
    else {
        return Ok((PayloadKey::original(request), checked.manifest));
    };

    let ours = IdempotencyRecord {
        v: ClaimVersion::default(),
        request_id: request.id,
        body_sha256: hex::encode(body_hash()),
        manifest: checked.manifest,
    };
    let key = keys::idempotency(&request, &hex::encode(Sha256::digest(key)));
    let Some(theirs) = claim(deployment, &key, &ours).await? else {
        return Ok((PayloadKey::original(request), ours.manifest));
    };

    let request = RequestRef { id: theirs.request_id, ..request };
    let is_same =
        theirs.body_sha256 == ours.body_sha256 && theirs.manifest.describes_as(&ours.manifest);
    if is_same {
        return Ok((PayloadKey::original(request), theirs.manifest));
    }
    match idempotency {
        // The new body is stored as another copy, because a crash may have lost the first body. If
        // the first has been read, this copy is dropped unread.
        Idempotency::Delivery(_) => {
            Ok((PayloadKey { request, copy_id: CopyId::new(&deployment.clock) }, ours.manifest))
        }
        Idempotency::Key(_) => {
            let message = format!(
                "this key belongs to request {}, which had another body, type, charset, \
                 parameters, declared headers, `rows` or `snapshot`; use a new key for new or \
                 corrected data",
                request.id
            );
            Err(NotAccepted::Refused(RequestCode::IdempotencyKeyReused.because(message)))
        }
    }
}

/// Claims an idempotency key. Returns `None` on success, or the record of the earlier request that
/// holds the key.
async fn claim(
    deployment: &Deployment,
    key: &str,
    ours: &IdempotencyRecord,
) -> Result<Option<IdempotencyRecord>, StoreError> {
    let bucket = deployment.stores.bucket();
    let mut expired_etag = None;
    for wait in backoff::lost_race() {
        if bucket.put_if(key, to_json(ours), expired_etag.take().as_deref()).await? {
            return Ok(None);
        }
        let Some(object) = bucket.get(key, None).await? else {
            // The PUT of the request that won the key is still under way.
            tokio::time::sleep(wait).await;
            continue;
        };
        let theirs: IdempotencyRecord = serde_json::from_slice(&object.body)
            .map_err(|cause| StoreError::unreadable("Reading an idempotency key", cause))?;
        if deployment.clock.now().duration_since(theirs.request_id.received_at()) <= KEY_LIFETIME {
            return Ok(Some(theirs));
        }
        expired_etag = Some(object.etag);
    }
    Err(StoreError::new(
        ErrorClass::Transient,
        "Claiming an idempotency key",
        "other requests kept racing for it",
        key.to_owned(),
    ))
}

/// Returns the key of the object that ties an idempotency key to this request, if there is one.
/// Only the object's content names its request, so this reads the sender's objects, starting with
/// those that were written closest to the request's arrival.
pub async fn idempotency_record_of(
    bucket: &Bucket,
    request: &RequestRef,
) -> Result<Option<String>, StoreError> {
    let mut objects = bucket.list(keys::idempotency_folder(request)).all().await?;
    objects.sort_by_key(|object| object.modified.duration_since(request.id.received_at()).abs());
    for objects in objects.chunks(STORE_CALLS) {
        let reads = objects.iter().map(|object| bucket.get(&object.key, None));
        for (listed, read) in objects.iter().zip(in_order(STORE_CALLS, reads).await) {
            let record = read?
                .and_then(|object| serde_json::from_slice::<IdempotencyRecord>(&object.body).ok());
            if record.is_some_and(|record| record.request_id == request.id) {
                return Ok(Some(listed.key.clone()));
            }
        }
    }
    Ok(None)
}
