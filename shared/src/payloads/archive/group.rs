//! Stores several small payloads in one object. The object is a ZIP file, so that any tool can
//! extract a payload.
//!
//! A body is stored as it was sent, under the name `<request id>.<sender>`. Its manifest follows,
//! under the same name with `.manifest` added.

use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use forebay_format::model::ids::{DatasetName, RequestRef};
use jiff::SignedDuration;
use sha2::{Digest, Sha256};
use zip::{
    CompressionMethod, DateTime, ZipArchive, ZipWriter, result::ZipResult, write::SimpleFileOptions,
};

use crate::store::{
    StoreError,
    bucket::{Bucket, Object, keys::GroupKey},
};

/// The arrivals in a group are at most this far apart, which bounds the listing that finds a
/// request.
pub const SPAN: SignedDuration = SignedDuration::from_secs(60);
/// At most this many bytes are read of one entry, which is far more than a payload in a group has.
const ENTRY_BYTES: u64 = 1 << 20;

pub type Member = (RequestRef, Object);

/// Divides payloads, which must be in the order of their arrival, into groups that may share an
/// object.
pub fn split_into_groups<T>(mut all: &[T], request: fn(&T) -> &RequestRef) -> Vec<&[T]> {
    let mut groups = Vec::new();
    while let Some(first) = all.first() {
        let arrival = |member: &T| request(member).id.received_at();
        let length =
            all.partition_point(|other| arrival(other).duration_since(arrival(first)) <= SPAN);
        let (group, rest) = all.split_at(length.max(1));
        groups.push(group);
        all = rest;
    }
    groups
}

/// Stores a group. Its `members` must belong to one dataset, and be one of the groups that
/// [`split_into_groups`] returns.
pub async fn put_group(bucket: &Bucket, members: &[Member]) -> Result<(), StoreError> {
    let Some(((first, _), (last, _))) = members.first().zip(members.last()) else { return Ok(()) };
    let ids = String::from_iter(members.iter().map(|(request, _)| request.id.to_string()));
    let hash = Sha256::digest(ids);
    let key = GroupKey {
        dataset: first.dataset.clone(),
        first: first.id,
        last: last.id,
        members: u64::from_be_bytes(std::array::from_fn(|index| hash[index])),
    };
    bucket.put(&key.to_string(), "application/zip", write(members)?).await
}

pub fn write(members: &[Member]) -> Result<Vec<u8>, StoreError> {
    let zip = || -> ZipResult<_> {
        let bytes: usize = members.iter().map(|(_, object)| object.body.len() + 1024).sum();
        let mut zip = ZipWriter::new(Cursor::new(Vec::with_capacity(bytes)));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let options = options.last_modified_time(DateTime::default());
        for (RequestRef { id, sender, .. }, Object { body, metadata, .. }) in members {
            zip.start_file(format!("{id}.{sender}"), options)?;
            zip.write_all(body)?;
            zip.start_file(format!("{id}.{sender}.manifest"), options)?;
            zip.write_all(metadata.as_deref().unwrap_or_default().as_bytes())?;
        }
        Ok(zip.finish()?.into_inner())
    };
    zip().map_err(|cause| StoreError::unreadable("Making a group for the archive", cause))
}

pub fn read(dataset: &DatasetName, bytes: Bytes) -> Result<Vec<Member>, StoreError> {
    let unzip = || -> ZipResult<_> {
        let mut zip = ZipArchive::new(Cursor::new(bytes))?;
        let mut members = Vec::new();
        for index in 0..zip.len() {
            let name = zip.by_index(index)?.name()?.into_owned();
            let Some(request) = request_named(dataset, &name) else { continue };
            let mut body = Vec::new();
            let mut metadata = String::new();
            zip.by_index(index)?.take(ENTRY_BYTES).read_to_end(&mut body)?;
            zip.by_name(&format!("{name}.manifest"))?
                .take(ENTRY_BYTES)
                .read_to_string(&mut metadata)?;
            let object =
                Object { body: body.into(), etag: String::new(), metadata: Some(metadata) };
            members.push((request, object));
        }
        Ok(members)
    };
    unzip().map_err(|cause| StoreError::unreadable("Reading a group of the archive", cause))
}

/// Parses an entry's name. Returns `None` for a manifest's name, because no sender's name has a
/// dot.
fn request_named(dataset: &DatasetName, name: &str) -> Option<RequestRef> {
    let (id, sender) = name.split_once('.')?;
    Some(RequestRef {
        dataset: dataset.clone(),
        sender: sender.parse().ok()?,
        id: id.parse().ok()?,
    })
}
