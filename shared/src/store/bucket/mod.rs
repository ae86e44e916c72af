//! Reads, writes and deletes the objects in the deployment's S3 bucket.

pub mod keys;
pub mod listing;
mod moving;
pub mod timers;

use std::{collections::BTreeMap, ops::Range, time::Duration};

use aws_sdk_s3::{
    Client,
    error::SdkError,
    presigning::PresigningConfig,
    types::{Delete, ObjectIdentifier},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use forebay_format::{
    model::ids::{DatasetName, RequestId, RequestRef},
    read::{Layout, Manifest},
};

use super::{
    ErrorClass, StoreError,
    clients::{Lazy, S3_ATTEMPT},
    error::in_call,
};
use listing::{ListedObject, ListingRequest};

/// The name of the metadata entry that holds a payload's manifest.
const MANIFEST: &str = "forebay";

pub struct Bucket {
    pub(super) client: Lazy<Client>,
    pub(super) name: String,
}

#[derive(Clone)]
pub struct Object {
    pub body: Bytes,
    pub etag: String,
    /// The manifest, as it is stored.
    pub metadata: Option<String>,
}

impl Object {
    /// Returns the manifest, completed by what the body's first bytes and `layout` show. The
    /// payload must have been read from its start.
    pub fn manifest(&self, layout: Layout<'_>) -> Result<Manifest, StoreError> {
        let mut manifest = self.stored_manifest()?;
        manifest.recognise(&self.body);
        manifest.name_columns(layout);
        Ok(manifest)
    }

    /// Returns the manifest as it is stored, with the format that the sender declared.
    pub fn stored_manifest(&self) -> Result<Manifest, StoreError> {
        read_manifest(self.metadata.as_deref())
    }
}

fn read_manifest(metadata: Option<&str>) -> Result<Manifest, StoreError> {
    Manifest::from_metadata(metadata.unwrap_or_default())
        .map_err(|cause| StoreError::unreadable("Reading a payload's metadata", cause))
}

pub(super) fn has_status<E>(error: &SdkError<E>, statuses: &[u16]) -> bool {
    error.raw_response().is_some_and(|reply| statuses.contains(&reply.status().as_u16()))
}

impl Bucket {
    pub(super) fn new(client: Lazy<Client>, name: &str) -> Self {
        Self { client, name: name.into() }
    }

    pub async fn put_payload(
        &self,
        key: &str,
        body: Bytes,
        manifest: &Manifest,
    ) -> Result<(), StoreError> {
        let call = self
            .client
            .put_object()
            .bucket(&self.name)
            .key(key)
            .metadata(MANIFEST, manifest.to_metadata());
        call.body(body.into()).send().await.map_err(in_call("PutObject")).map(drop)
    }

    pub async fn put_lines(&self, key: &str, lines: String) -> Result<(), StoreError> {
        self.put(key, "application/x-ndjson", lines.into_bytes()).await
    }

    pub async fn put(&self, key: &str, media_type: &str, body: Vec<u8>) -> Result<(), StoreError> {
        let call = self.client.put_object().bucket(&self.name).key(key).content_type(media_type);
        call.body(body.into()).send().await.map_err(in_call("PutObject")).map(drop)
    }

    /// Writes the object only if it has `etag`, or if it is absent when `etag` is `None`. Returns
    /// false if another write came first, which may have been this call's own first attempt.
    pub async fn put_if(
        &self,
        key: &str,
        body: impl Into<Bytes>,
        etag: Option<&str>,
    ) -> Result<bool, StoreError> {
        let call = self.client.put_object().bucket(&self.name).key(key).body(body.into().into());
        let call = match etag {
            Some(etag) => call.if_match(etag),
            None => call.if_none_match("*"),
        };
        match call.send().await {
            Ok(_) => Ok(true),
            Err(error)
                if has_status(&error, &[409, 412])
                    || (etag.is_some() && has_status(&error, &[404])) =>
            {
                Ok(false)
            }
            Err(error) => Err(StoreError::from_sdk("PutObject", error)),
        }
    }

    /// Returns a URL and headers that can store exactly one body, because the signature covers the
    /// body's length and hash.
    pub async fn presign_payload(
        &self,
        key: &str,
        manifest: &Manifest,
        (bytes, sha256): (u64, [u8; 32]),
        valid_for: Duration,
    ) -> Result<(String, BTreeMap<String, String>), StoreError> {
        let config = PresigningConfig::expires_in(valid_for).map_err(|cause| {
            StoreError::new(
                ErrorClass::Configuration,
                "Signing an upload",
                "its lifetime is refused",
                cause,
            )
        })?;
        let call = self
            .client
            .put_object()
            .bucket(&self.name)
            .key(key)
            .metadata(MANIFEST, manifest.to_metadata());
        let call = call
            .content_length(bytes.cast_signed())
            .checksum_sha256(BASE64_STANDARD.encode(sha256));
        let signed = call.presigned(config).await.map_err(in_call("Signing an upload"))?;
        Ok((
            signed.uri().into(),
            signed.headers().map(|(name, value)| (name.into(), value.into())).collect(),
        ))
    }

    /// Returns the object or a range of it, or `None` if S3 says that there is no such key. A 403
    /// is an error, because it does not show that the object is absent.
    pub async fn get(
        &self,
        key: &str,
        range: Option<Range<u64>>,
    ) -> Result<Option<Object>, StoreError> {
        let range = range.map(|range| format!("bytes={}-{}", range.start, range.end - 1));
        let reply = match self
            .client
            .get_object()
            .bucket(&self.name)
            .key(key)
            .set_range(range)
            .send()
            .await
        {
            Ok(reply) => reply,
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => {
                return Ok(None);
            }
            Err(error) => return Err(StoreError::from_sdk("GetObject", error)),
        };

        // The SDK's time-outs end when the headers arrive, so the body needs its own.
        let body = tokio::time::timeout(S3_ATTEMPT, reply.body.collect()).await;
        let body = body.map_err(|cause| {
            StoreError::new(ErrorClass::Transient, "GetObject", "timed out", cause)
        })?;
        let body = body.map_err(|cause| {
            StoreError::new(ErrorClass::Transient, "GetObject", "the body was cut short", cause)
        })?;
        let metadata = reply.metadata.and_then(|mut metadata| metadata.remove(MANIFEST));
        Ok(Some(Object {
            body: body.into_bytes(),
            etag: reply.e_tag.unwrap_or_default(),
            metadata,
        }))
    }

    /// Returns a payload's manifest, or `None` if the payload does not exist.
    pub async fn manifest(&self, key: &str) -> Result<Option<Manifest>, StoreError> {
        match self.client.head_object().bucket(&self.name).key(key).send().await {
            Ok(reply) => read_manifest(
                reply.metadata().and_then(|metadata| metadata.get(MANIFEST)).map(String::as_str),
            )
            .map(Some),
            Err(error) if has_status(&error, &[404]) => Ok(None),
            Err(error) => Err(StoreError::from_sdk("HeadObject", error)),
        }
    }

    pub async fn delete(&self, keys: Vec<String>) -> Result<(), StoreError> {
        let objects: Vec<_> = keys
            .into_iter()
            .filter_map(|key| ObjectIdentifier::builder().key(key).build().ok())
            .collect();
        for batch in objects.chunks(1000) {
            let delete = Delete::builder().set_objects(Some(batch.into())).quiet(true).build().ok();
            let reply = self
                .client
                .delete_objects()
                .bucket(&self.name)
                .set_delete(delete)
                .send()
                .await
                .map_err(in_call("DeleteObjects"))?;
            if let Some(error) = reply.errors().first() {
                return Err(StoreError::from_code(
                    "DeleteObjects",
                    error.code().unwrap_or("InternalError"),
                    error.message(),
                ));
            }
        }
        Ok(())
    }

    /// Returns whether any copy of the request's payload is pending.
    pub async fn has_pending(&self, request: &RequestRef) -> Result<bool, StoreError> {
        Ok(self.find_pending(&request.dataset, request.id).await?.is_some())
    }

    /// Returns the key of a pending payload with this request id in this dataset, from any sender.
    pub async fn find_pending(
        &self,
        dataset: &DatasetName,
        id: RequestId,
    ) -> Result<Option<keys::PayloadKey>, StoreError> {
        Ok(self.find_pending_object(dataset, id).await?.map(|(key, _)| key))
    }

    /// Returns the key that [`find_pending`](Self::find_pending) finds, with its listing entry.
    pub async fn find_pending_object(
        &self,
        dataset: &DatasetName,
        id: RequestId,
    ) -> Result<Option<(keys::PayloadKey, ListedObject)>, StoreError> {
        let page = self.list(format!("{}{id}", keys::pending_prefix(dataset))).top_level().await?;
        Ok(page
            .objects
            .into_iter()
            .find_map(|object| Some((keys::PayloadKey::parse(&object.key)?, object))))
    }

    pub fn list(&self, prefix: impl Into<String>) -> ListingRequest {
        ListingRequest::new(self.client.list_objects_v2().bucket(&self.name), prefix.into())
    }
}
