//! Small payloads in one object: a ZIP file, so that any tool can take one out.
//!
//! A body is stored as it was sent, under `<request id>.<sender>`. Its manifest follows, under the same
//! name and `.manifest`.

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

/// The most by which a group's arrivals differ. It bounds the listing that finds a request.
pub const SPAN: SignedDuration = SignedDuration::from_secs(60);
/// Far more than a payload in a group has.
const ENTRY_BYTES: u64 = 1 << 20;

pub type Member = (RequestRef, Object);

/// Divides payloads that are in order of arrival into those that may share an object.
pub fn groups_among<T>(mut all: &[T], request: fn(&T) -> &RequestRef) -> Vec<&[T]> {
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

/// `members` are of one dataset, and one of [`groups_among`].
pub async fn put_group(bucket: &Bucket, members: &[Member]) -> Result<(), StoreError> {
    let Some(((first, _), (last, _))) = members.first().zip(members.last()) else { return Ok(()) };
    let hash = Sha256::digest(String::from_iter(members.iter().map(|(it, _)| it.id.to_string())));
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
        let (mut zip, mut members) = (ZipArchive::new(Cursor::new(bytes))?, Vec::new());
        for index in 0..zip.len() {
            let name = zip.by_index(index)?.name()?.into_owned();
            let Some(request) = request_named(dataset, &name) else { continue };
            let (mut body, mut metadata) = (Vec::new(), String::new());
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

/// Nothing for a manifest's name, since no sender's has a dot.
fn request_named(dataset: &DatasetName, name: &str) -> Option<RequestRef> {
    let (id, sender) = name.split_once('.')?;
    Some(RequestRef {
        dataset: dataset.clone(),
        sender: sender.parse().ok()?,
        id: id.parse().ok()?,
    })
}
