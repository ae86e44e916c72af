//! Turns a folder of parts into one request, once its marker is there.
//!
//! Each step can be repeated, and a later step starts only when the one before it is complete:
//!
//! 1. Each part is copied to `parts/`, on condition that it is still the file that was listed.
//! 2. The list of the parts is stored under the request's id, on condition that no other run has stored
//!    one. It then stays the same when some of the files are gone.
//! 3. The list is put in `pending/`, as the request's payload.
//! 4. The list is stored as the folder's latest. If the marker is put again during the next step, the
//!    parts that are left then do not count as a complete export.
//! 5. The parts are deleted from the inbox, and the marker last.

use std::collections::HashMap;

use bytes::Bytes;
use forebay_format::{
    model::errors::Refusal,
    read::{Completion, PartList, StoredParts, invalid_parts},
    value::json::to_json,
};

use super::{
    export::Export,
    file::{InboxFile, hash_of},
    time::IntakeTime,
};
use crate::{
    deployment::Deployment,
    payloads::parts::TRUSTED_AGE,
    runtime::concurrently::{STORE_CALLS, any_order},
    store::{
        StoreError,
        bucket::{
            Bucket,
            keys::{self, ChunkKey, PartsFolder},
            listing::ListedObject,
        },
    },
};

/// Each delete takes two calls, and a folder can have thousands of parts.
const DELETES_AT_ONCE: usize = 4 * STORE_CALLS;

pub enum FolderOutcome {
    Taken,
    /// A later run must go on with it.
    Later,
    /// It cannot be a request as it is, and stays in the inbox.
    Refused(Refusal),
}

enum Copies {
    Complete,
    /// Time has run out, or a file has changed since it was listed.
    Incomplete,
    /// A part is neither in the inbox nor copied.
    Gone,
}

pub struct Folder<'a> {
    deployment: &'a Deployment,
    time: IntakeTime<'a>,
    bucket: &'a Bucket,
    export: Export<'a>,
}

impl<'a> Folder<'a> {
    pub async fn take(
        deployment: &'a Deployment,
        time: IntakeTime<'a>,
        marker: &'a InboxFile<'a>,
        completion: &'a Completion,
    ) -> Result<FolderOutcome, StoreError> {
        let bucket = deployment.stores.bucket();
        match Export::list(bucket, marker, completion).await? {
            Some(export) => Self { deployment, time, bucket, export }.take_listed().await,
            // Another run has taken the folder, or the next run takes it by its new marker.
            None => Ok(FolderOutcome::Taken),
        }
    }

    async fn take_listed(mut self) -> Result<FolderOutcome, StoreError> {
        let Self { bucket, export: Export { marker, completion, .. }, .. } = self;
        let folder = hash_of(&[completion.export_of(marker.name)]);
        let latest_key = keys::latest_part_list(&marker.request, folder);
        let latest = bucket.get(&latest_key, None).await?;
        if let Some(latest) = latest.and_then(|object| PartList::from_bytes(&object.body)) {
            let left_over = self.export.take_files_of(&latest);
            self.delete(left_over).await?;
        }

        // A run deletes parts only after it has stored the list. So if the list is absent now, the
        // files and the manifests were all there when they were read.
        let planned = self.export.plan(bucket).await?;
        let key = keys::inbox_part_list(&marker.request);
        let stored = bucket.get(&key, None).await?.map(|object| object.body);
        let list = match (&stored, planned) {
            (Some(list), _) => list.clone(),
            (None, Ok(list)) => list,
            (None, Err(refusal)) => return self.refuse(&key, refusal).await,
        };
        let Some(parts) = PartList::from_bytes(&list) else {
            let unreadable = |cause| StoreError::unreadable("Reading a list of parts", cause);
            return serde_json::from_slice(&list).map(FolderOutcome::Refused).map_err(unreadable);
        };

        match self.copy(&parts).await? {
            Copies::Complete => {
                // If another run's list came first, the next run goes on with that one.
                if stored.is_none() && !bucket.put_if(&key, list.clone(), None).await? {
                    return Ok(FolderOutcome::Later);
                }
                self.queue(&parts, list.clone()).await?;
            }
            Copies::Gone if stored.is_some() => {
                // The copies are deleted once their request is finished. Without a request, they expired.
                let head =
                    self.deployment.stores.state().chunk(&ChunkKey::head(&marker.request)).await?;
                if !head.exists() {
                    let message = "a part has changed after the marker; put the export again";
                    return Ok(FolderOutcome::Refused(invalid_parts(message.into())));
                }
            }
            Copies::Gone | Copies::Incomplete => return Ok(FolderOutcome::Later),
        }

        bucket.put(&latest_key, "application/octet-stream", list.into()).await?;
        let mut files = self.export.take_files_of(&parts);
        files.extend(self.export.take_notes_about(&parts));
        self.delete(files).await?;
        bucket.delete_unchanged(marker.object).await.map(|()| FolderOutcome::Taken)
    }

    /// A manifest proves that its export is complete, so that may be mended at any time. A bare marker's
    /// refusal is stored in place of its list, or deleting a bad part would make the rest a whole export.
    async fn refuse(&self, key: &str, refusal: Refusal) -> Result<FolderOutcome, StoreError> {
        let is_final = matches!(self.export.completion, Completion::Marker(_));
        if is_final && !self.bucket.put_if(key, to_json(&refusal), None).await? {
            return Ok(FolderOutcome::Later);
        }
        Ok(FolderOutcome::Refused(refusal))
    }

    /// Copies the parts that no run has copied yet.
    async fn copy(&self, list: &PartList) -> Result<Copies, StoreError> {
        let folder = &PartsFolder(self.export.marker.request.clone());
        let now = self.deployment.clock.now();
        let copies = self.bucket.list(folder.prefix()).all().await?.into_iter();
        let ages = copies.map(|copy| (copy.key, now.duration_since(copy.modified)));
        let ages = HashMap::<_, _>::from_iter(ages);

        let mut wanted = Vec::new();
        for part in list.parts.iter().filter(|part| part.bytes > 0) {
            let key = folder.part(part.object.unwrap_or_default());
            match (self.export.file_of(part), ages.get(&key)) {
                (None, None) => return Ok(Copies::Gone),
                (None, Some(_)) => {}
                (Some(_), Some(age)) if *age < TRUSTED_AGE => {}
                (Some(file), _) => wanted.push((file, key)),
            }
        }
        let copying = wanted.iter().enumerate().map(|(index, (file, key))| {
            self.time.if_in_time(index, self.bucket.copy_unchanged(file, key, None))
        });
        for copied in any_order(STORE_CALLS, Vec::from_iter(copying).into_iter()).await {
            if copied.transpose()? != Some(true) {
                return Ok(Copies::Incomplete);
            }
        }
        Ok(Copies::Complete)
    }

    async fn queue(&self, parts: &PartList, list: Bytes) -> Result<(), StoreError> {
        let marker = self.export.marker;
        let bytes = list.len() as u64 + parts.bytes();
        let (key, manifest) =
            marker.as_payload(Some(StoredParts { request: marker.request.id, bytes }));
        self.bucket.put_payload(&key.pending(), list, &manifest).await?;
        marker.log_as_taken(bytes);
        Ok(())
    }

    async fn delete(&self, files: Vec<ListedObject>) -> Result<(), StoreError> {
        let deleting = Vec::from_iter(files.iter().map(|file| self.bucket.delete_unchanged(file)));
        any_order(DELETES_AT_ONCE, deleting.into_iter()).await.into_iter().collect()
    }
}
