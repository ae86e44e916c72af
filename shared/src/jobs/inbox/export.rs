//! The files that belong with a marker in the inbox, and which of them are the parts of its request.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use forebay_format::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{EXPORT_MANIFEST_BYTES, PARTS},
        quoting::quoted_path,
    },
    read::{Completion, FolderFile, ListedPart, PartList, invalid_parts},
};
use futures::TryStreamExt;

use super::file::{InboxFile, hash_of};
use crate::store::{
    StoreError,
    bucket::{Bucket, listing::ListedObject},
};

/// Besides its parts, a folder may have a checksum for each, and files that are ignored.
const MAX_FILES: usize = 4 * PARTS;

pub struct Export<'a> {
    pub marker: &'a InboxFile<'a>,
    pub completion: &'a Completion,
    /// These are the files at the export's prefixes, by their paths in the sender's folder.
    files: BTreeMap<String, ListedObject>,
}

impl<'a> Export<'a> {
    /// Returns `None` if the marker is gone or has been put again.
    pub async fn list(
        bucket: &Bucket,
        marker: &'a InboxFile<'a>,
        completion: &'a Completion,
    ) -> Result<Option<Self>, StoreError> {
        let root = marker.senders_folder();
        let mut files = BTreeMap::new();
        for prefix in completion.prefixes(marker.name) {
            let mut pages = bucket.list(format!("{root}{prefix}")).with_encoded_keys().pages();
            while files.len() <= MAX_FILES
                && let Some(page) = pages.try_next().await?
            {
                let with_path =
                    |object: ListedObject| Some((object.key.strip_prefix(root)?.into(), object));
                files.extend(page.objects.into_iter().filter_map(with_path));
            }
        }
        let is_the_marker = |now: &ListedObject| version_of(now) == version_of(marker.object);
        let has_marker =
            files.len() > MAX_FILES || files.get(marker.name).is_some_and(is_the_marker);
        Ok(has_marker.then_some(Self { marker, completion, files }))
    }

    /// Returns the list of the parts, or the reason why the files cannot be a request.
    pub async fn plan(&self, bucket: &Bucket) -> Result<Result<Bytes, Refusal>, StoreError> {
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
                let path = quoted_path(&path);
                return too_large(format!("{path} has over {EXPORT_MANIFEST_BYTES} bytes"));
            }
            let object = bucket.get(&listed.key, None).await?;
            manifests.extend(object.map(|object| (path, object.body)));
        }
        Ok(self.list_parts(&manifests))
    }

    fn list_parts(&self, manifests: &BTreeMap<String, Bytes>) -> Result<Bytes, Refusal> {
        let counts =
            |path: &str| self.completion.is_marker(path) || !self.marker.inbox.ignores(path);
        let files = self.files.iter().filter(|(path, _)| counts(path));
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
    pub fn file_of(&self, part: &ListedPart) -> Option<&ListedObject> {
        self.files.get(&part.name).filter(|file| part.object == Some(version_of(file)))
    }

    /// Takes the files of these parts out of the export, and returns them.
    pub fn take_files_of(&mut self, list: &PartList) -> Vec<ListedObject> {
        let present = Vec::from_iter(list.parts.iter().filter(|part| self.file_of(part).is_some()));
        present.into_iter().filter_map(|part| self.files.remove(&part.name)).collect()
    }

    /// Takes out the exporter's own notes about these parts, such as checksums.
    pub fn take_notes_about(&mut self, list: &PartList) -> Vec<ListedObject> {
        let names = HashSet::from_iter(list.parts.iter().map(|part| part.name.as_str()));
        let is_note =
            |path: &String, _: &mut _| self.completion.is_note_of(self.marker.name, path, &names);
        self.files.extract_if(.., is_note).map(|(_, file)| file).collect()
    }
}

fn version_of(file: &ListedObject) -> u64 {
    hash_of(&[&file.key, file.etag.trim_matches('"'), &file.modified.to_string()])
}
