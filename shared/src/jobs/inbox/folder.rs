//! Turns a folder of parts into one request, once its marker is there.
//!
//! Each step can be repeated, and a later step starts only when the one before it is complete:
//!
//! 1. Each part is copied to `parts/`, on condition that it is still the file that was listed.
//! 2. The list of the parts is stored, on condition that no other run has stored one. It then stays
//!    the same when some of the files are gone.
//! 3. The list is put in `pending/`, as the request's payload.
//! 4. The parts are deleted from the inbox, and the marker last.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use forebay_format::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{EXPORT_MANIFEST_BYTES, PARTS},
        quoting::quoted_path,
    },
    read::{Completion, FolderFile, ListedPart, PartList, StoredParts, invalid_parts},
};
use futures::TryStreamExt;

use super::{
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
            keys::{self, PartsFolder},
            listing::ListedObject,
        },
    },
};

/// Besides its parts, a folder may have a checksum for each, and files that are ignored.
const MAX_FILES: usize = 4 * PARTS;

pub enum FolderOutcome {
    Taken,
    /// A later run must go on with it.
    Later,
    /// It cannot be a request as it is, and stays in the inbox.
    Refused(Refusal),
}

pub struct Folder<'a> {
    deployment: &'a Deployment,
    time: IntakeTime<'a>,
    bucket: &'a Bucket,
    marker: &'a InboxFile<'a>,
    completion: &'a Completion,
    /// These are the files at the export's prefixes, by their paths in the sender's folder.
    files: BTreeMap<String, ListedObject>,
}

impl<'a> Folder<'a> {
    pub async fn take(
        deployment: &'a Deployment,
        time: IntakeTime<'a>,
        marker: &'a InboxFile<'a>,
        completion: &'a Completion,
    ) -> Result<FolderOutcome, StoreError> {
        let bucket = deployment.stores.bucket();
        let mut folder =
            Self { deployment, time, bucket, marker, completion, files: BTreeMap::new() };
        folder.list_files().await?;
        let is_still_there = |now: &ListedObject| {
            (now.modified, &now.etag) == (marker.object.modified, &marker.object.etag)
        };
        // Another run has taken the folder, or the next run takes it by its new marker.
        if folder.files.len() <= MAX_FILES
            && !folder.files.get(marker.name).is_some_and(is_still_there)
        {
            return Ok(FolderOutcome::Taken);
        }

        // A run deletes parts only after it has stored the list. So if the list is absent now, the
        // files and the manifests were all there when they were read.
        let planned = folder.plan().await?;
        let key = keys::inbox_part_list(&marker.request);
        let mut stored = bucket.get(&key, None).await?.map(|object| object.body);
        let list = match (&stored, planned) {
            (Some(list), _) => list.clone(),
            (None, Ok(list)) => list,
            (None, Err(refusal)) => return Ok(FolderOutcome::Refused(refusal)),
        };
        let parts = PartList::from_bytes(&list);
        let parts =
            parts.ok_or_else(|| StoreError::unreadable("Reading a list of parts", key.clone()))?;
        match folder.copy(&parts).await? {
            Copies::Complete => {
                if stored.is_none() && bucket.put_if(&key, list.clone(), None).await? {
                    stored = Some(list.clone());
                }
                // If another run's list came first, the next run goes on with that one.
                if stored.is_none() {
                    return Ok(FolderOutcome::Later);
                }
                folder.queue(&parts, list).await?;
            }
            Copies::Gone if stored.is_some() => {}
            Copies::Gone | Copies::Incomplete => return Ok(FolderOutcome::Later),
        }
        folder.delete(&parts).await.map(|()| FolderOutcome::Taken)
    }

    async fn list_files(&mut self) -> Result<(), StoreError> {
        let root = self.marker.senders_folder();
        for prefix in self.completion.prefixes(self.marker.name) {
            let mut pages = self.bucket.list(format!("{root}{prefix}")).with_encoded_keys().pages();
            while self.files.len() <= MAX_FILES
                && let Some(page) = pages.try_next().await?
            {
                let with_path =
                    |object: ListedObject| Some((object.key.strip_prefix(root)?.into(), object));
                self.files.extend(page.objects.into_iter().filter_map(with_path));
            }
        }
        Ok(())
    }

    /// Returns the list of the parts, or the reason why the folder cannot be a request.
    async fn plan(&self) -> Result<Result<Bytes, Refusal>, StoreError> {
        let too_large = |what: String| {
            Ok(Err(RequestCode::BodyTooLarge.because(what + "; export fewer parts")))
        };
        if self.files.len() > MAX_FILES {
            return too_large(format!("the folder has over {MAX_FILES} files"));
        }
        let mut manifests = BTreeMap::new();
        for path in self.completion.manifests(self.marker.name) {
            let Some(listed) = self.files.get(&path) else { continue };
            if listed.size > EXPORT_MANIFEST_BYTES {
                return too_large(format!(
                    "{} has over {EXPORT_MANIFEST_BYTES} bytes",
                    quoted_path(&path)
                ));
            }
            let object = self.bucket.get(&listed.key, None).await?;
            manifests.extend(object.map(|object| (path, object.body)));
        }
        Ok(self.list_parts(&manifests))
    }

    fn list_parts(&self, manifests: &BTreeMap<String, Bytes>) -> Result<Bytes, Refusal> {
        let files = self.files.iter().filter(|(path, _)| !self.marker.inbox.ignores(path));
        let files = Vec::from_iter(files.map(|(path, file)| FolderFile { path, bytes: file.size }));
        let mut list = self.completion.parts(self.marker.name, &files, manifests)?;
        for part in &mut list.parts {
            let file = &self.files[&part.name];
            if file.modified > self.marker.object.modified {
                return Err(invalid_parts(format!(
                    "{} was put after {}; once the export is complete, put that marker again",
                    quoted_path(&part.name),
                    quoted_path(self.marker.name)
                )));
            }
            part.object = Some(version_of(file));
        }
        list.to_bytes()
    }

    /// Returns the part's file in the inbox, unless that is gone or has been put again.
    fn file_of(&self, part: &ListedPart) -> Option<&ListedObject> {
        self.files.get(&part.name).filter(|file| part.object == Some(version_of(file)))
    }

    /// Copies the parts that no run has copied yet.
    async fn copy(&self, list: &PartList) -> Result<Copies, StoreError> {
        let folder = &PartsFolder(self.marker.request.clone());
        let now = self.deployment.clock.now();
        let copies = self.bucket.list(folder.prefix()).all().await?.into_iter();
        let ages = copies.map(|copy| (copy.key, now.duration_since(copy.modified)));
        let ages = HashMap::<_, _>::from_iter(ages);

        let mut wanted = Vec::new();
        for part in list.parts.iter().filter(|part| part.bytes > 0) {
            let key = folder.part(part.object.unwrap_or_default());
            match (self.file_of(part), ages.get(&key)) {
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
        let bytes = list.len() as u64 + parts.bytes();
        let (key, manifest) =
            self.marker.as_payload(Some(StoredParts { request: self.marker.request.id, bytes }));
        self.bucket.put_payload(&key.pending(), list, &manifest).await?;
        self.marker.log_as_taken(bytes);
        Ok(())
    }

    /// Deletes the parts and the exporter's notes about them, and then the marker.
    async fn delete(&self, list: &PartList) -> Result<(), StoreError> {
        let (marker, completion) = (self.marker, self.completion);
        let names = HashSet::<&str>::from_iter(list.parts.iter().map(|part| part.name.as_str()));
        let notes =
            self.files.iter().filter(|(path, _)| completion.is_note_of(marker.name, path, &names));
        let notes = notes.map(|(_, file)| file);
        let files = list.parts.iter().filter_map(|part| self.file_of(part)).chain(notes);
        let deleting = Vec::from_iter(files.map(|file| self.bucket.delete_unchanged(file)));
        any_order(4 * STORE_CALLS, deleting.into_iter())
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        self.bucket.delete_unchanged(marker.object).await
    }
}

enum Copies {
    Complete,
    /// Time has run out, or a file has changed since it was listed.
    Incomplete,
    /// A part is neither in the inbox nor copied, so its request has been finished and cleared away.
    Gone,
}

fn version_of(file: &ListedObject) -> u64 {
    hash_of(&[&file.key, file.etag.trim_matches('"'), &file.modified.to_string()])
}
