//! Copies objects, and safely deletes objects that a sender may overwrite at any moment.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::{
    error::ProvideErrorMetadata,
    types::{AnnotationDirective, MetadataDirective, TaggingDirective},
};
use forebay_format::{model::limits::BODY_BYTES, read::Manifest};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Bucket, MANIFEST, has_status, listing::ListedObject};
use crate::store::StoreError;

/// The time-out for copying a large object. S3 copies a gigabyte within one call, which therefore
/// takes longer than any other call.
const LARGE_COPY: Duration = Duration::from_secs(120);
/// The characters that are percent-encoded in the source key of a copy.
const NOT_IN_SOURCE: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

impl Bucket {
    /// Copies an object of `size` bytes, with a new manifest if one is given. Returns false if the
    /// source is gone.
    pub async fn copy(
        &self,
        from: &str,
        to: &str,
        size: u64,
        manifest: Option<&Manifest>,
    ) -> Result<bool, StoreError> {
        self.copy_if((from, None), to, size, manifest).await
    }

    /// Copies a listed object, with a new manifest if one is given. Returns false if the source is gone, or if its
    /// bytes have changed since it was listed.
    pub async fn copy_unchanged(
        &self,
        from: &ListedObject,
        to: &str,
        manifest: Option<&Manifest>,
    ) -> Result<bool, StoreError> {
        self.copy_if((&from.key, Some(&from.etag)), to, from.size, manifest).await
    }

    /// Deletes a listed object, unless it has been put again since it was listed.
    pub async fn delete_unchanged(&self, object: &ListedObject) -> Result<(), StoreError> {
        // The delete's own condition cannot tell when the same bytes were put a second time.
        match self.client.head_object().bucket(&self.name).key(&object.key).send().await {
            Ok(now)
                if now
                    .last_modified
                    .is_some_and(|time| time.secs() == object.modified.as_second()) => {}
            Err(error) if !has_status(&error, &[404]) => {
                return Err(StoreError::from_sdk("HeadObject", error));
            }
            _ => return Ok(()),
        }
        let call = self.client.delete_object().bucket(&self.name).key(&object.key);
        match call.if_match(&object.etag).send().await {
            Err(error) if !has_status(&error, &[404, 409, 412]) => {
                Err(StoreError::from_sdk("DeleteObject", error))
            }
            _ => Ok(()),
        }
    }

    async fn copy_if(
        &self,
        (from, etag): (&str, Option<&str>),
        to: &str,
        size: u64,
        manifest: Option<&Manifest>,
    ) -> Result<bool, StoreError> {
        let mut call = self
            .client
            .copy_object()
            .bucket(&self.name)
            .key(to)
            .copy_source(format!("{}/{}", self.name, utf8_percent_encode(from, NOT_IN_SOURCE)))
            .set_copy_source_if_match(etag.map(Into::into))
            // A tool such as a malware scanner may have tagged or annotated the source. S3 would
            // copy those marks, and would deny the whole copy to a role that may not read them.
            .tagging_directive(TaggingDirective::Replace)
            .annotation_directive(AnnotationDirective::Exclude);
        if let Some(manifest) = manifest {
            call = call
                .metadata_directive(MetadataDirective::Replace)
                .metadata(MANIFEST, manifest.to_metadata());
        }

        let mut call = call.customize();
        if size > BODY_BYTES {
            let timeouts = TimeoutConfig::builder()
                .operation_attempt_timeout(LARGE_COPY)
                .operation_timeout(LARGE_COPY);
            call = call
                .config_override(aws_sdk_s3::Config::builder().timeout_config(timeouts.build()));
        }

        match call.send().await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.code(), Some("NoSuchKey" | "PreconditionFailed")) => {
                Ok(false)
            }
            Err(error) => Err(StoreError::from_sdk("CopyObject", error)),
        }
    }
}
