//! What an object in the inbox is to become, or why it is left alone. No I/O.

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
    listing::Listed,
};

/// Tools write under such names until a file is whole, or keep their own notes in them.
const OWN_STARTS: [&str; 3] = ["_", ".", "~$"];
const OWN_ENDS: [&str; 3] = [".part", ".filepart", ".tmp"];

pub struct InboxFile<'a> {
    pub object: &'a Listed,
    pub request: RequestRef,
    dataset: &'a Dataset,
    /// Nothing for the one that is built in.
    sender: Option<&'a Sender>,
    pub name: &'a str,
}

/// Why nothing will take an object.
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
    /// Its sender expects it to be loaded, and hears nothing of it.
    pub fn is_misplaced(self) -> bool {
        !matches!(self, Self::FolderMarker | Self::TemporaryName | Self::TooLarge)
    }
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
    pub fn of(settings: &'a Settings, object: &'a Listed) -> Result<Self, IgnoreReason> {
        if object.key.ends_with('/') || object.key.ends_with("_$folder$") {
            return Err(IgnoreReason::FolderMarker);
        }
        let path = object.key.strip_prefix(INBOX).unwrap_or_default();
        let is_own = |part: &str| OWN_STARTS.iter().any(|start| part.starts_with(start));
        let last = path.rsplit('/').next().unwrap_or_default();
        if is_own(last) || OWN_ENDS.iter().any(|end| last.to_lowercase().ends_with(end)) {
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
        match sender {
            _ if !dataset.inbox => return Err(IgnoreReason::NoInbox),
            None if sender_name != SenderName::default_sender() => {
                return Err(IgnoreReason::UnknownSender);
            }
            Some(sender) if !sender.datasets.contains(&dataset.name) => {
                return Err(IgnoreReason::DatasetForbidden);
            }
            _ if name.split('/').any(is_own) => return Err(IgnoreReason::TemporaryName),
            _ => {}
        }
        let request =
            RequestRef { dataset: dataset.name.clone(), sender: sender_name, id: id_of(object, 0) };
        Ok(Self { object, request, dataset, sender, name })
    }

    /// Ranks it at this `place` among its sender's files of the same second.
    pub fn rank_at(&mut self, place: i64) {
        self.request.id = id_of(self.object, place);
    }

    pub fn is_too_large(&self) -> bool {
        self.object.size > UPLOAD_BYTES
    }

    /// Under other settings it is another copy of the payload, so that rows keep their positions.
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
        let copy_id = CopyId((bits_of(&[&to_json(&manifest)]) >> 2).max(2));
        (PayloadKey { request: self.request.clone(), copy_id }, manifest)
    }
}

/// Every release must derive the same id for a place, or an upgrade could make two requests of a file.
fn id_of(object: &Listed, place: i64) -> RequestId {
    // An id tells apart times that are 245 nanoseconds from each other.
    let time = object.modified + SignedDuration::from_nanos(250 * place);
    RequestId::derived(time, bits_of(&[&object.key, object.etag.trim_matches('"')]))
}

fn bits_of(texts: &[&str]) -> u64 {
    let digest = Sha256::digest(texts.join("\n"));
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// The end of a name, as much of it as there is room for in S3's metadata.
fn shortened(name: &str) -> String {
    let mut ends = name.char_indices().map(|(at, _)| &name[at..]);
    match ends.find(|end| to_json(end).len() <= PARAMETER_BYTES).unwrap_or_default() {
        end if end.len() < name.len() => format!("…{end}"),
        whole => whole.into(),
    }
}
