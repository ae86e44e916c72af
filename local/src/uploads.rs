//! Multipart uploads, which `aws s3 cp` makes of a file of 8 MB or more. Those that are unfinished
//! are lost with the process.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use md5::{Digest, Md5};
use s3s::{S3Result, s3_error};

use crate::objects::Head;

#[derive(Default)]
pub struct Uploads(Mutex<Open>);

#[derive(Default)]
struct Open {
    begun: u64,
    uploads: HashMap<String, (Head, BTreeMap<i32, Vec<u8>>)>,
}

impl Uploads {
    fn lock(&self) -> MutexGuard<'_, Open> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives its id. As in S3, the object is dated by this call.
    pub fn begin(&self, head: Head) -> String {
        let mut open = self.lock();
        open.begun += 1;
        let id = format!("{}-{}", head.modified_millis, open.begun);
        open.uploads.insert(id.clone(), (head, BTreeMap::new()));
        id
    }

    /// Gives the part's ETag.
    pub fn add(&self, id: &str, number: i32, bytes: Vec<u8>) -> S3Result<String> {
        let etag = hex::encode(Md5::digest(&bytes));
        self.lock()
            .uploads
            .get_mut(id)
            .ok_or_else(|| s3_error!(NoSuchUpload))?
            .1
            .insert(number, bytes);
        Ok(etag)
    }

    pub fn abort(&self, id: &str) {
        self.lock().uploads.remove(id);
    }

    /// The object of the parts with these numbers.
    pub fn complete(&self, id: &str, numbers: &[i32]) -> S3Result<(Head, Vec<u8>)> {
        let (mut head, mut parts) =
            self.lock().uploads.remove(id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        let (mut bytes, mut digests) = (Vec::new(), Md5::new());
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
