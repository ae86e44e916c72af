//! Decides which request an object in the inbox becomes, or why the object is ignored.

use std::collections::BTreeSet;

use forebay_format::{
    model::{
        errors::Refusal,
        ids::{CopyId, RequestId, RequestRef, SenderName},
        limits::UPLOAD_BYTES,
    },
    read::{Completion, Format, Manifest, StoredParts, is_temporary},
    settings::{Dataset, Inbox, Sender, Settings},
    value::json::to_json,
};
use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use crate::store::bucket::{
    keys::{INBOX, PayloadKey},
    listing::ListedObject,
};

/// A file that becomes a request, or the marker of a folder that does.
pub struct InboxFile<'a> {
    pub inbox: &'a Inbox,
    pub object: &'a ListedObject,
    pub request: RequestRef,
    dataset: &'a Dataset,
    /// This is `None` for the built-in default sender.
    sender: Option<&'a Sender>,
    pub name: &'a str,
}

/// The reason why no run will take an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum IgnoreReason {
    FolderMarker,
    NoSenderFolder,
    UnknownDataset,
    NoInbox,
    UnknownSender,
    DatasetForbidden,
    TooLarge,
    TemporaryName,
    /// The settings say to ignore it, or it is an exporter's note about its parts.
    NoData,
    /// It is taken with its folder's marker.
    Part,
    IncompleteFolder,
}

impl IgnoreReason {
    /// Returns whether the file's sender probably expects it to be loaded, and is not told
    /// otherwise.
    pub fn is_misplaced(self) -> bool {
        use IgnoreReason::*;
        !matches!(self, FolderMarker | TemporaryName | TooLarge | NoData | Part)
    }

    /// Returns the cause and the remedy, for an operator.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::FolderMarker => "it only marks a folder",
            Self::NoData => "it holds no rows",
            Self::Part => "it is taken with its folder",
            Self::IncompleteFolder => {
                "its dataset takes only complete folders, and its folder has no marker or manifest \
                 yet; finish the export, or delete its files"
            }
            Self::NoSenderFolder => "it is in no sender's folder; move it to inbox/DATASET/SENDER/",
            Self::UnknownDataset => "its folder names no dataset; move it, or add the dataset",
            Self::NoInbox => "its dataset has no inbox; set `inbox = true`",
            Self::UnknownSender => "its folder names no sender; move it, or add the sender",
            Self::DatasetForbidden => {
                "its sender may not use the dataset; add that to the sender's `datasets`"
            }
            Self::TooLarge => "it is past the limit of 1 GiB; split it, and delete it",
            Self::TemporaryName => {
                "its name is that of a temporary or hidden file; rename it if it is whole"
            }
        }
    }
}

impl<'a> InboxFile<'a> {
    pub fn of(settings: &'a Settings, object: &'a ListedObject) -> Result<Self, IgnoreReason> {
        if object.key.ends_with('/') || object.key.ends_with("_$folder$") {
            return Err(IgnoreReason::FolderMarker);
        }
        let path = object.key.strip_prefix(INBOX).unwrap_or_default();
        let file = Self::located(settings, object, path);
        if file
            .as_ref()
            .is_ok_and(|file| file.completion().is_some_and(|it| it.is_marker(file.name)))
        {
            return file;
        }
        if is_temporary(path.rsplit('/').next().unwrap_or_default()) && file.is_err() {
            return Err(IgnoreReason::TemporaryName);
        }
        let file = file?;
        match file.completion() {
            _ if file.inbox.ignores(file.name) => Err(IgnoreReason::NoData),
            Some(_) if Completion::is_bookkeeping(file.name) => Err(IgnoreReason::NoData),
            _ if is_temporary(file.name) => Err(IgnoreReason::TemporaryName),
            Some(_) => Err(IgnoreReason::IncompleteFolder),
            None => Ok(file),
        }
    }

    /// Returns each object with what it is. Unlike [`of`](Self::of), this sees which parts have a marker.
    pub fn of_all(
        settings: &'a Settings,
        objects: &'a [ListedObject],
    ) -> impl Iterator<Item = (&'a ListedObject, Result<Self, IgnoreReason>)> {
        let markers = objects.iter().filter_map(|object| Self::of(settings, object).ok());
        let prefixes =
            markers.filter_map(|marker| Some(marker.completion()?.prefixes(&marker.object.key)));
        let prefixes = BTreeSet::from_iter(prefixes.flatten());
        objects.iter().map(move |object| {
            let has_marker = || prefixes.iter().any(|prefix| object.key.starts_with(prefix));
            match Self::of(settings, object) {
                Err(IgnoreReason::IncompleteFolder) if has_marker() => {
                    (object, Err(IgnoreReason::Part))
                }
                file => (object, file),
            }
        })
    }

    /// Finds the dataset and the sender of the object at `path` in the inbox.
    fn located(
        settings: &'a Settings,
        object: &'a ListedObject,
        path: &'a str,
    ) -> Result<Self, IgnoreReason> {
        let mut parts = path.splitn(3, '/');
        let (Some(dataset), Some(sender), Some(name)) = (parts.next(), parts.next(), parts.next())
        else {
            return Err(IgnoreReason::NoSenderFolder);
        };
        let dataset = dataset.parse().ok().and_then(|name| settings.datasets.get(&name));
        let dataset = dataset.ok_or(IgnoreReason::UnknownDataset)?;
        let sender_name: SenderName = sender.parse().or(Err(IgnoreReason::UnknownSender))?;
        let sender = settings.sender(&sender_name);
        let inbox = dataset.inbox.as_ref().ok_or(IgnoreReason::NoInbox)?;
        match sender {
            None if sender_name != SenderName::default_sender() => {
                return Err(IgnoreReason::UnknownSender);
            }
            Some(sender) if !sender.may_use(dataset) => {
                return Err(IgnoreReason::DatasetForbidden);
            }
            _ => {}
        }

        let request =
            RequestRef { dataset: dataset.name.clone(), sender: sender_name, id: id_of(object, 0) };
        Ok(Self { inbox, object, request, dataset, sender, name })
    }

    /// Returns how the dataset's folders are completed, if this file is such a folder's marker.
    pub fn completion(&self) -> Option<&'a Completion> {
        self.inbox.complete.as_ref()
    }

    /// Returns the prefix of the keys of the sender's files.
    pub fn senders_folder(&self) -> &'a str {
        &self.object.key[..self.object.key.len() - self.name.len()]
    }

    /// Returns the request whose receipt says that the file stays in the inbox. A folder with a manifest
    /// can be mended without a new marker, so a stopped one does not use up the id that it would be taken under.
    pub fn request_stopped_by(&self, error: &Refusal) -> RequestRef {
        let mut request = self.request.clone();
        if self.completion().is_some() {
            let hash = hash_of(&[&self.object.key, &error.message]);
            request.id = RequestId::derived(self.object.modified, hash);
        }
        request
    }

    pub fn log_as_taken(&self, bytes: u64) {
        tracing::info!(
            dataset = self.request.dataset.as_str(),
            sender = self.request.sender.as_str(),
            requestId = %self.request.id,
            bytes,
            "file taken"
        );
    }

    /// Ranks the file at this position among its sender's files of the same second.
    pub fn rank_at(&mut self, position: i64) {
        self.request.id = id_of(self.object, position);
    }

    pub fn is_too_large(&self) -> bool {
        self.object.size > UPLOAD_BYTES
    }

    /// Returns the key and the manifest of the file's payload. Other settings produce another
    /// manifest, and so another copy of the payload, which keeps the rows of each copy at their
    /// positions.
    pub fn as_payload(&self, parts: Option<StoredParts>) -> (PayloadKey, Manifest) {
        let charset = self.sender.and_then(|sender| sender.charset);
        let (source, by_name) = match self.completion() {
            Some(completion) => (completion.export_of(self.name), None),
            None => (self.name, Format::of_name(self.name)),
        };
        let format = self.inbox.format().or(by_name);
        let mut manifest = Manifest::of_file(self.dataset.layout(), format, charset);
        manifest.name_inbox_file(if source.is_empty() { self.name } else { source });
        manifest.decimal_separator = self.sender.and_then(|sender| sender.decimal_separator);
        manifest.parts = parts;
        let rules = self.dataset.snapshot.as_ref();
        if let Some(rules) =
            rules.filter(|rules| rules.always && rules.allows(&self.request.sender))
        {
            manifest.make_snapshot(rules.scope);
        }
        // The ids 0 and 1 stand for an original and a replay.
        let copy_id = CopyId((hash_of(&[&to_json(&manifest)]) >> 2).max(2));
        (PayloadKey { request: self.request.clone(), copy_id }, manifest)
    }
}

/// Derives a file's request id. Every release must derive the same id for the same position, or an
/// upgrade could turn one file into two requests.
fn id_of(object: &ListedObject, position: i64) -> RequestId {
    // An id distinguishes times that are at least 245 nanoseconds apart.
    let time = object.modified + SignedDuration::from_nanos(250 * position);
    RequestId::derived(time, hash_of(&[&object.key, object.etag.trim_matches('"')]))
}

pub fn hash_of(texts: &[&str]) -> u64 {
    let digest = Sha256::digest(texts.join("\n"));
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// Returns the senders whose folders these objects are in.
pub fn senders_of(objects: &[ListedObject]) -> BTreeSet<SenderName> {
    objects.iter().filter_map(|object| object.key.split('/').nth(2)?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::{IgnoreReason::*, *};

    fn settings() -> Settings {
        let text = "[datasets.d]
            partition_key = { name = 'pk', value = '{id}' }
            sort_key = { name = 'sk', value = 'ITEM' }
            inbox = true
            [datasets.other]
            partition_key = { name = 'pk', value = 'OTHER#{id}' }
            table = 'other'
            write = 'replace'
            inbox = true
            [datasets.closed]
            partition_key = { name = 'pk', value = 'CLOSED#{id}' }
            table = 'closed'
            write = 'replace'
            [senders.acme]
            datasets = ['d']";
        Settings::parse("forebay.toml", text).unwrap()
    }

    fn object(path: &str, etag: &str) -> ListedObject {
        let modified = "2026-03-01T11:00:02Z".parse().unwrap();
        ListedObject { key: format!("{INBOX}{path}"), size: 1, modified, etag: etag.into() }
    }

    #[test]
    fn a_file_is_ignored_for_its_name_or_its_folder() {
        let settings = settings();
        for (path, reason) in [
            ("d/acme/2026/a.csv", None),
            ("d/default/a.csv", None),
            ("d/acme/", Some(FolderMarker)),
            ("d/acme_$folder$", Some(FolderMarker)),
            ("d/acme/a.csv.PART", Some(TemporaryName)),
            ("d/acme/~$a.xlsx", Some(TemporaryName)),
            ("d/acme/_temporary/a.csv", Some(TemporaryName)),
            ("d/a.csv", Some(NoSenderFolder)),
            ("x/acme/a.csv", Some(UnknownDataset)),
            ("closed/acme/a.csv", Some(NoInbox)),
            ("d/globex/a.csv", Some(UnknownSender)),
            ("other/acme/a.csv", Some(DatasetForbidden)),
        ] {
            assert_eq!(InboxFile::of(&settings, &object(path, "1")).err(), reason, "{path}");
        }
    }

    #[test]
    fn an_id_depends_on_the_etag_and_sorts_by_position() {
        let id = |etag, position| id_of(&object("d/acme/a.csv", etag), position);
        assert_eq!(id("1", 0), id("\"1\"", 0));
        assert_ne!(id("1", 0), id("2", 0));
        assert!((-1..5000).map(|position| id("1", position)).is_sorted_by(|a, b| a < b));
    }
}
