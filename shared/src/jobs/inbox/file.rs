//! Decides which request an object in the inbox becomes, or why the object is ignored.

use forebay_format::{
    model::{
        ids::{CopyId, RequestId, RequestRef, SenderName},
        limits::{PARAMETER_BYTES, UPLOAD_BYTES},
    },
    read::{Format, Manifest},
    settings::{Dataset, Sender, Settings},
    value::json::to_json,
};
use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use crate::store::bucket::{
    keys::{INBOX, PayloadKey},
    listing::ListedObject,
};

/// Tools use names with these prefixes and suffixes for unfinished files and for their own
/// metadata.
const TEMPORARY_PREFIXES: [&str; 3] = ["_", ".", "~$"];
const TEMPORARY_SUFFIXES: [&str; 3] = [".part", ".filepart", ".tmp"];

pub struct InboxFile<'a> {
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
}

impl IgnoreReason {
    /// Returns whether the file's sender probably expects it to be loaded, and is not told
    /// otherwise.
    pub fn is_misplaced(self) -> bool {
        !matches!(self, Self::FolderMarker | Self::TemporaryName | Self::TooLarge)
    }

    /// Returns the cause and the remedy, for an operator.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::FolderMarker => "it only marks a folder",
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
        let has_temporary_prefix =
            |part: &str| TEMPORARY_PREFIXES.iter().any(|start| part.starts_with(start));
        let last = path.rsplit('/').next().unwrap_or_default();
        if has_temporary_prefix(last)
            || TEMPORARY_SUFFIXES.iter().any(|end| last.to_lowercase().ends_with(end))
        {
            return Err(IgnoreReason::TemporaryName);
        }

        let mut parts = path.splitn(3, '/');
        let (Some(dataset), Some(sender), Some(name)) = (parts.next(), parts.next(), parts.next())
        else {
            return Err(IgnoreReason::NoSenderFolder);
        };
        let dataset = dataset.parse().ok().and_then(|name| settings.datasets.get(&name));
        let dataset = dataset.ok_or(IgnoreReason::UnknownDataset)?;
        let sender_name: SenderName = sender.parse().or(Err(IgnoreReason::UnknownSender))?;
        let sender = settings.sender(&sender_name);
        if !dataset.inbox {
            return Err(IgnoreReason::NoInbox);
        }
        match sender {
            None if sender_name != SenderName::default_sender() => {
                return Err(IgnoreReason::UnknownSender);
            }
            Some(sender) if !sender.datasets.contains(&dataset.name) => {
                return Err(IgnoreReason::DatasetForbidden);
            }
            _ => {}
        }
        if name.split('/').any(has_temporary_prefix) {
            return Err(IgnoreReason::TemporaryName);
        }

        let request =
            RequestRef { dataset: dataset.name.clone(), sender: sender_name, id: id_of(object, 0) };
        Ok(Self { object, request, dataset, sender, name })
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
    pub fn as_payload(&self) -> (PayloadKey, Manifest) {
        let charset = self.sender.and_then(|sender| sender.charset);
        let mut manifest =
            Manifest::of_file(self.dataset.layout(), Format::of_name(self.name), charset);
        manifest.source = Some(shortened(self.name));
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

fn hash_of(texts: &[&str]) -> u64 {
    let digest = Sha256::digest(texts.join("\n"));
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// Returns the name, or as much of its end as fits in S3's metadata.
fn shortened(name: &str) -> String {
    let mut ends = name.char_indices().map(|(at, _)| &name[at..]);
    let end = ends.find(|end| to_json(end).len() <= PARAMETER_BYTES).unwrap_or_default();
    if end.len() < name.len() { format!("…{end}") } else { name.into() }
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

    #[test]
    fn a_long_name_keeps_its_end() {
        assert_eq!(shortened("a.csv"), "a.csv");
        let short = shortened(&format!("{}.csv", "a".repeat(PARAMETER_BYTES)));
        // The quotes of the JSON string take two of the bytes, and the extension takes four.
        assert_eq!(short, format!("…{}.csv", "a".repeat(PARAMETER_BYTES - 6)));
    }
}
