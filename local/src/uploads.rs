//! Multipart uploads, which `aws s3 cp` uses for a file of 8 MB or more. Unfinished uploads are
//! held in memory, and are lost when the process ends.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use md5::{Digest, Md5};
use s3s::{S3Result, s3_error};

use crate::objects::ObjectHead;

#[derive(Default)]
pub struct Uploads(Mutex<OpenUploads>);

#[derive(Default)]
struct OpenUploads {
    begun: u64,
    uploads: HashMap<String, (ObjectHead, BTreeMap<i32, Vec<u8>>)>,
}

impl Uploads {
    fn lock(&self) -> MutexGuard<'_, OpenUploads> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts an upload, and returns its id. As in S3, the object gets the time of this call.
    pub fn begin(&self, head: ObjectHead) -> String {
        let mut open = self.lock();
        open.begun += 1;
        let id = format!("{}-{}", head.modified_millis, open.begun);
        open.uploads.insert(id.clone(), (head, BTreeMap::new()));
        id
    }

    /// Stores a part, and returns its ETag.
    pub fn add(&self, id: &str, number: i32, bytes: Vec<u8>) -> S3Result<String> {
        let etag = hex::encode(Md5::digest(&bytes));
        let mut open = self.lock();
        let (_, parts) = open.uploads.get_mut(id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        parts.insert(number, bytes);
        Ok(etag)
    }

    pub fn abort(&self, id: &str) {
        self.lock().uploads.remove(id);
    }

    /// Ends an upload, and returns the object that consists of the parts with these numbers.
    pub fn complete(&self, id: &str, numbers: &[i32]) -> S3Result<(ObjectHead, Vec<u8>)> {
        let (mut head, mut parts) =
            self.lock().uploads.remove(id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        let mut bytes = Vec::new();
        let mut digests = Md5::new();
        for number in numbers {
            let part = parts.remove(number).ok_or_else(|| s3_error!(InvalidPart))?;
            digests.update(Md5::digest(&part));
            bytes.extend(part);
        }
        head.etag = format!("{}-{}", hex::encode(digests.finalize()), numbers.len());
        head.size = bytes.len() as u64;
        Ok((head, bytes))
    }
}
