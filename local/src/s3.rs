//! The local S3, which has one bucket and serves the calls that Forebay and `aws s3 ls`, `cp` and
//! `rm` make.

use std::{
    ops::Range,
    time::{Duration, UNIX_EPOCH},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures::TryStreamExt;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use md5::{Digest, Md5};
use s3s::{
    S3, S3Error, S3Request, S3Response, S3Result,
    access::{S3Access, S3AccessContext},
    auth::SimpleAuth,
    dto::*,
    s3_error,
    service::{S3Service, S3ServiceBuilder},
};
use sha2::Sha256;
use tokio::{net::TcpListener, sync::mpsc::UnboundedSender};
use tower::Layer;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::{
    error_reporter::ErrorReporter,
    hosts::TrustedHosts,
    listing,
    objects::{LockedObjects, ObjectContent, ObjectHead, ObjectStore},
    uploads::Uploads,
};

pub const ACCESS_KEY: &str = "forebaylocal";
pub const SECRET_KEY: &str = "forebaylocalsecret";
pub const BUCKET: &str = "forebay";

type S3Reply<T> = S3Result<S3Response<T>>;

pub struct LocalS3 {
    objects: ObjectStore,
    uploads: Uploads,
    reporter: Option<ErrorReporter>,
    stored_keys: Option<UnboundedSender<String>>,
    linked: Option<LinkedBody>,
}

/// A body that the store does not copy, but reads from where it lies.
pub struct LinkedBody {
    pub size: u64,
    pub read: Box<dyn Fn(Range<u64>) -> std::io::Result<Bytes> + Send + Sync>,
}

/// This marks an object that has the linked body. A copy keeps its source's ETag, and so its link.
const LINKED_ETAG: &str = "linked";

/// A test on a simulated clock sets this header on a PUT to give the object's time, in epoch
/// milliseconds.
pub const STORED_AT: &str = "forebay-test-stored-at";

pub fn service(store: LocalS3, hosts: TrustedHosts) -> S3Service {
    let mut builder = S3ServiceBuilder::new(store);
    builder.set_access(hosts);
    builder.set_auth(SimpleAuth::from_single(ACCESS_KEY, SECRET_KEY));
    builder.build()
}

pub async fn serve(listener: TcpListener, store: LocalS3, hosts: TrustedHosts) {
    // As in the template's bucket, a page may put a file with a presigned URL.
    let trusted = hosts.clone();
    let from_pages = CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |_, request| {
            trusted.check(&request.headers).is_ok()
        }))
        .allow_methods([http::Method::PUT])
        .allow_headers(AllowHeaders::mirror_request());
    let service = service(store, hosts);
    let calls = tower::service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let service = service.clone();
        async move { service.call(request.map(s3s::Body::from)).await }
    });
    let service = TowerToHyperService::new(from_pages.layer(calls));
    loop {
        let Ok((socket, _)) = listener.accept().await else { continue };
        // Without `TCP_NODELAY`, a reply that takes two writes waits 40 ms. An error is ignored,
        // because the socket is then only slower.
        let _ = socket.set_nodelay(true);
        let connection = auto::Builder::new(TokioExecutor::new())
            .serve_connection(TokioIo::new(socket), service.clone())
            .into_owned();
        tokio::spawn(connection);
    }
}

impl LocalS3 {
    pub fn new(
        objects: ObjectStore,
        reporter: Option<ErrorReporter>,
        stored_keys: Option<UnboundedSender<String>>,
    ) -> Self {
        Self { objects, uploads: Uploads::default(), reporter, stored_keys, linked: None }
    }

    /// Adds an object that has the linked body.
    pub fn linking(self, key: &str, linked: LinkedBody) -> rusqlite::Result<Self> {
        let head = ObjectHead {
            key: key.into(),
            size: linked.size,
            etag: LINKED_ETAG.into(),
            modified_millis: now_millis(),
            content_type: None,
            metadata: metadata_json(None),
        };
        self.objects.lock().put(&head, ObjectContent::Bytes(&[]))?;
        Ok(Self { linked: Some(linked), ..self })
    }

    fn read(
        &self,
        objects: &LockedObjects<'_>,
        head: &ObjectHead,
        range: Range<u64>,
    ) -> S3Result<Bytes> {
        match &self.linked {
            Some(linked) if head.etag == LINKED_ETAG => {
                (linked.read)(range).map_err(S3Error::internal_error)
            }
            _ => self.report_error(objects.read(&head.key, range)).map(Bytes::from),
        }
    }

    fn put(
        &self,
        objects: &mut LockedObjects<'_>,
        head: &ObjectHead,
        content: ObjectContent<'_>,
    ) -> S3Result<()> {
        self.report_error(objects.put(head, content))?;
        if let Some(stored_keys) = &self.stored_keys {
            // The receiver may have stopped, which does not make the PUT fail.
            let _ = stored_keys.send(head.key.clone());
        }
        Ok(())
    }

    fn open(&self, bucket: &str) -> S3Result<LockedObjects<'_>> {
        if bucket == BUCKET { Ok(self.objects.lock()) } else { Err(s3_error!(NoSuchBucket)) }
    }

    /// Converts a SQLite error into an S3 error, and also reports it to the user.
    fn report_error<T>(&self, result: rusqlite::Result<T>) -> S3Result<T> {
        if let (Err(error), Some(reporter)) = (&result, &self.reporter) {
            reporter.report(error);
        }
        result.map_err(S3Error::internal_error)
    }

    fn existing(&self, objects: &LockedObjects<'_>, key: &str) -> S3Result<ObjectHead> {
        self.report_error(objects.head(key))?.ok_or_else(|| s3_error!(NoSuchKey))
    }
}

#[async_trait::async_trait]
impl S3Access for TrustedHosts {
    async fn check(&self, call: &mut S3AccessContext<'_>) -> S3Result<()> {
        TrustedHosts::check(self, call.headers())
            .map_err(|untrusted| s3_error!(AccessDenied, "{}", untrusted.detail()))?;
        call.credentials().map(drop).ok_or_else(|| s3_error!(AccessDenied, "Signature is required"))
    }
}

impl ObjectHead {
    pub fn e_tag(&self) -> Option<ETag> {
        Some(ETag::Strong(self.etag.clone()))
    }

    pub fn last_modified(&self) -> Option<Timestamp> {
        Some((UNIX_EPOCH + Duration::from_millis(self.modified_millis.unsigned_abs())).into())
    }

    fn check(&self, condition: Option<ETagCondition>) -> S3Result<()> {
        match condition.as_ref().and_then(ETagCondition::as_etag) {
            Some(expected) if expected.value() != self.etag => Err(s3_error!(PreconditionFailed)),
            _ => Ok(()),
        }
    }

    fn user_metadata(&self) -> Option<Metadata> {
        serde_json::from_str(&self.metadata).ok()
    }
}

/// Collects a body. One that arrives in a single piece is not copied.
async fn collect(body: Option<StreamingBlob>) -> S3Result<Bytes> {
    let Some(body) = body else { return Ok(Bytes::new()) };
    let pieces: Vec<Bytes> =
        body.try_collect().await.map_err(|error| s3_error!(IncompleteBody, "{error}"))?;
    Ok(match <[Bytes; 1]>::try_from(pieces) {
        Ok([whole]) => whole,
        Err(pieces) => pieces.concat().into(),
    })
}

fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn metadata_json(metadata: Option<Metadata>) -> String {
    serde_json::json!(metadata.unwrap_or_default()).to_string()
}

#[async_trait::async_trait]
impl S3 for LocalS3 {
    async fn list_buckets(&self, _: S3Request<ListBucketsInput>) -> S3Reply<ListBucketsOutput> {
        let bucket = Bucket {
            name: Some(BUCKET.into()),
            creation_date: Some(UNIX_EPOCH.into()),
            ..Default::default()
        };
        Ok(S3Response::new(ListBucketsOutput { buckets: Some(vec![bucket]), ..Default::default() }))
    }

    async fn head_bucket(&self, request: S3Request<HeadBucketInput>) -> S3Reply<HeadBucketOutput> {
        self.open(&request.input.bucket).map(|_| S3Response::new(HeadBucketOutput::default()))
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> S3Reply<PutObjectOutput> {
        let stored_at =
            request.headers.get(STORED_AT).and_then(|time| time.to_str().ok()?.parse().ok());
        let input = request.input;
        let bytes = collect(input.body).await?;
        if input
            .checksum_sha256
            .is_some_and(|promised| promised != BASE64_STANDARD.encode(Sha256::digest(&bytes)))
        {
            return Err(s3_error!(BadDigest, "The body does not have the SHA-256 that was given."));
        }
        let head = ObjectHead {
            key: input.key,
            size: bytes.len() as u64,
            etag: hex::encode(Md5::digest(&bytes)),
            modified_millis: stored_at.unwrap_or_else(now_millis),
            content_type: input.content_type,
            metadata: metadata_json(input.metadata),
        };

        let mut objects = self.open(&input.bucket)?;
        if input.if_none_match.is_some() && self.report_error(objects.head(&head.key))?.is_some() {
            return Err(s3_error!(PreconditionFailed));
        }
        if input.if_match.is_some() {
            self.existing(&objects, &head.key)?.check(input.if_match)?;
        }
        self.put(&mut objects, &head, ObjectContent::Bytes(&bytes))?;
        Ok(S3Response::new(PutObjectOutput { e_tag: head.e_tag(), ..Default::default() }))
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> S3Reply<CreateMultipartUploadOutput> {
        let CreateMultipartUploadInput { bucket, key, content_type, metadata, .. } = request.input;
        drop(self.open(&bucket)?);
        let head = ObjectHead {
            key: key.clone(),
            size: 0,
            etag: String::new(),
            modified_millis: now_millis(),
            content_type,
            metadata: metadata_json(metadata),
        };
        let upload_id = Some(self.uploads.begin(head));
        Ok(S3Response::new(CreateMultipartUploadOutput {
            bucket: Some(bucket),
            key: Some(key),
            upload_id,
            ..Default::default()
        }))
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> S3Reply<UploadPartOutput> {
        let input = request.input;
        let etag = self.uploads.add(
            &input.upload_id,
            input.part_number,
            collect(input.body).await?.into(),
        )?;
        Ok(S3Response::new(UploadPartOutput {
            e_tag: Some(ETag::Strong(etag)),
            ..Default::default()
        }))
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> S3Reply<CompleteMultipartUploadOutput> {
        let input = request.input;
        let parts = input.multipart_upload.and_then(|upload| upload.parts).unwrap_or_default();
        let numbers = Vec::from_iter(parts.iter().filter_map(|part| part.part_number));
        let (head, bytes) = self.uploads.complete(&input.upload_id, &numbers)?;
        self.put(&mut self.open(&input.bucket)?, &head, ObjectContent::Bytes(&bytes))?;
        Ok(S3Response::new(CompleteMultipartUploadOutput {
            e_tag: head.e_tag(),
            ..Default::default()
        }))
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> S3Reply<AbortMultipartUploadOutput> {
        self.uploads.abort(&request.input.upload_id);
        Ok(S3Response::new(AbortMultipartUploadOutput::default()))
    }

    async fn get_object(&self, request: S3Request<GetObjectInput>) -> S3Reply<GetObjectOutput> {
        let input = request.input;
        let objects = self.open(&input.bucket)?;
        let head = self.existing(&objects, &input.key)?;
        let range = input.range.map(|range| range.check(head.size)).transpose()?;
        let bytes = self.read(&objects, &head, range.clone().unwrap_or(0..head.size))?;
        Ok(S3Response::new(GetObjectOutput {
            content_length: Some(bytes.len() as i64),
            content_range: range
                .map(|range| format!("bytes {}-{}/{}", range.start, range.end - 1, head.size)),
            body: Some(s3s::Body::from(bytes).into()),
            e_tag: head.e_tag(),
            last_modified: head.last_modified(),
            metadata: head.user_metadata(),
            content_type: head.content_type,
            ..Default::default()
        }))
    }

    async fn head_object(&self, request: S3Request<HeadObjectInput>) -> S3Reply<HeadObjectOutput> {
        let head = self.existing(&self.open(&request.input.bucket)?, &request.input.key)?;
        Ok(S3Response::new(HeadObjectOutput {
            content_length: Some(head.size.cast_signed()),
            e_tag: head.e_tag(),
            last_modified: head.last_modified(),
            metadata: head.user_metadata(),
            content_type: head.content_type,
            ..Default::default()
        }))
    }

    async fn copy_object(&self, request: S3Request<CopyObjectInput>) -> S3Reply<CopyObjectOutput> {
        let input = request.input;
        let CopySource::Bucket { key: source, .. } = &input.copy_source else {
            return Err(s3_error!(NotImplemented));
        };
        let mut objects = self.open(&input.bucket)?;
        let mut head = ObjectHead {
            key: input.key,
            modified_millis: now_millis(),
            ..self.existing(&objects, source)?
        };
        head.check(input.copy_source_if_match)?;
        if input
            .metadata_directive
            .is_some_and(|directive| directive.as_str() == MetadataDirective::REPLACE)
        {
            head.content_type = input.content_type;
            head.metadata = metadata_json(input.metadata);
        }
        self.put(&mut objects, &head, ObjectContent::CopyOf(source))?;
        let result = CopyObjectResult {
            e_tag: head.e_tag(),
            last_modified: head.last_modified(),
            ..Default::default()
        };
        Ok(S3Response::new(CopyObjectOutput {
            copy_object_result: Some(result),
            ..Default::default()
        }))
    }

    async fn delete_object(
        &self,
        request: S3Request<DeleteObjectInput>,
    ) -> S3Reply<DeleteObjectOutput> {
        let DeleteObjectInput { bucket, key, if_match, .. } = request.input;
        let mut objects = self.open(&bucket)?;
        if if_match.is_some() {
            self.existing(&objects, &key)?.check(if_match)?;
        }
        self.report_error(objects.delete([key.as_str()]))?;
        Ok(S3Response::new(DeleteObjectOutput::default()))
    }

    async fn delete_objects(
        &self,
        request: S3Request<DeleteObjectsInput>,
    ) -> S3Reply<DeleteObjectsOutput> {
        let Delete { objects, quiet } = request.input.delete;
        self.report_error(
            self.open(&request.input.bucket)?
                .delete(objects.iter().map(|object| object.key.as_str())),
        )?;
        let deleted = objects
            .into_iter()
            .map(|object| DeletedObject { key: Some(object.key), ..Default::default() });
        Ok(S3Response::new(DeleteObjectsOutput {
            deleted: (quiet != Some(true)).then(|| deleted.collect()),
            ..Default::default()
        }))
    }

    async fn list_objects_v2(
        &self,
        request: S3Request<ListObjectsV2Input>,
    ) -> S3Reply<ListObjectsV2Output> {
        let input = request.input;
        let objects = self.open(&input.bucket)?;
        self.report_error(listing::page(&objects, input)).map(S3Response::new)
    }
}
