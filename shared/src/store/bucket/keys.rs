//! Every S3 key that Forebay makes, and how to read it back. No sender's text is in any of them.

use std::fmt;

use crate::model::{
    ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
    receipt::RowState,
    versions::{ARCHIVE_GROUP, EARLY_RETRIES, INBOX_ORDER, LOOKS, ROUND_MARKER, SHARED_ENVELOPE},
};

pub const PENDING: &str = "pending/";
pub const ARCHIVE: &str = "archive/";
/// The one prefix whose keys others choose.
pub const INBOX: &str = "inbox/";

/// `pending/<dataset>/<request id>.<sender>`, which sorts by arrival.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PayloadKey {
    pub request: RequestRef,
    pub copy_id: CopyId,
}

impl PayloadKey {
    pub fn original(request: RequestRef) -> Self {
        Self { request, copy_id: CopyId::ORIGINAL }
    }

    /// Reads a key under `pending/` or `archive/`.
    pub fn parse(key: &str) -> Option<Self> {
        let [_, dataset, name] = split(key, '/')?;
        let mut parts = name.splitn(3, '.');
        let (id, sender) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let copy_id =
            parts.next().map_or(Some(CopyId::ORIGINAL), |id| id.parse().ok().map(CopyId))?;
        Some(Self { request: RequestRef { dataset: dataset.parse().ok()?, sender, id }, copy_id })
    }

    pub fn pending(&self) -> String {
        let RequestRef { dataset, sender, id } = &self.request;
        match self.copy_id {
            CopyId::ORIGINAL => format!("{PENDING}{dataset}/{id}.{sender}"),
            CopyId(copy) => format!("{PENDING}{dataset}/{id}.{sender}.{copy}"),
        }
    }

    pub fn archived(&self) -> String {
        format!(
            "{}{}.{}",
            archive_prefix(&self.request.dataset),
            self.request.id,
            self.request.sender
        )
    }
}

pub fn pending_prefix(dataset: &DatasetName) -> String {
    format!("{PENDING}{dataset}/")
}

pub fn archive_prefix(dataset: &DatasetName) -> String {
    format!("{ARCHIVE}{dataset}/")
}

/// `archive/<dataset>/<last id>.<first id>.<members>.v1.zip`: several small payloads. It sorts by its last
/// request, so a listing that starts at any of them comes to it.
pub struct GroupKey {
    pub dataset: DatasetName,
    pub first: RequestId,
    pub last: RequestId,
    /// A hash of all its requests' ids, so that no group with the same ends takes its place.
    pub members: u64,
}

impl GroupKey {
    pub fn parse(key: &str) -> Option<Self> {
        let [_, dataset, name] = split(key, '/')?;
        let [last, first, members, _, _] = split(name, '.')?;
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        let members = u64::from_str_radix(members, 16).ok()?;
        Some(Self { dataset: dataset.parse().ok()?, first, last, members })
            .filter(|it| it.to_string() == key)
    }
}

impl fmt::Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dataset, first, last, members } = self;
        write!(f, "{}{last}.{first}.{members:016x}.{ARCHIVE_GROUP}.zip", archive_prefix(dataset))
    }
}

pub fn idempotency(request: &RequestRef, key_hash: &str) -> String {
    format!("idempotency/{}/{}/{key_hash}", request.dataset, request.sender)
}

/// Marks a retry round that is not finished. It is directly under `pending/`, where the one
/// listing of an idle run finds it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoundKey {
    pub dataset: DatasetName,
    /// Epoch milliseconds. The round tries the rows that were last tried before this.
    pub started: i64,
}

impl RoundKey {
    pub fn prefix(dataset: &DatasetName) -> String {
        format!("{PENDING}{dataset}.retry-{ROUND_MARKER}.")
    }

    pub fn parse(key: &str) -> Option<Self> {
        let dataset = key.strip_prefix(PENDING)?.split_once('.')?.0.parse().ok()?;
        let started = key.strip_prefix(&Self::prefix(&dataset))?.parse().ok()?;
        Some(Self { dataset, started })
    }
}

impl fmt::Display for RoundKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::prefix(&self.dataset), self.started)
    }
}

/// `pending/<dataset>.looks-v1/<due>-<random>`: deleted keys that wait for their second look. The
/// folder shows in the one listing of an idle run, and its objects sort by when they are due.
pub struct LookKey {
    pub dataset: DatasetName,
    /// Epoch milliseconds.
    pub due: i64,
    pub random: u64,
}

impl LookKey {
    pub fn prefix(dataset: &DatasetName) -> String {
        format!("{PENDING}{dataset}.looks-{LOOKS}/")
    }

    /// The dataset whose looks are in this folder of `pending/`.
    pub fn dataset_of(folder: &str) -> Option<&str> {
        folder.strip_suffix(LOOKS)?.strip_suffix(".looks-")
    }

    pub fn due_of(key: &str) -> Option<i64> {
        key.rsplit('/').next()?.split_once('-')?.0.parse().ok()
    }
}

impl fmt::Display for LookKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:015}-{:x}", Self::prefix(&self.dataset), self.due, self.random)
    }
}

/// `pending/<dataset>.early-v1/<due>.<failed at>.<chunk>.<request id>.<sender>`: a chunk whose
/// failed rows are to be tried before the daily retry. Like looks, these sort by when they are due.
pub struct EarlyRetryKey {
    pub chunk: ChunkKey,
    /// Epoch milliseconds, as is `due`.
    pub failed_at: i64,
    pub due: i64,
}

impl EarlyRetryKey {
    pub fn prefix(dataset: &DatasetName) -> String {
        format!("{PENDING}{dataset}.early-{EARLY_RETRIES}/")
    }

    /// The dataset whose markers are in this folder of `pending/`.
    pub fn dataset_of(folder: &str) -> Option<&str> {
        folder.strip_suffix(EARLY_RETRIES)?.strip_suffix(".early-")
    }

    pub fn parse(key: &str) -> Option<Self> {
        let [_, folder, name] = split(key, '/')?;
        let [due, failed_at, index, id, sender] = split(name, '.')?;
        let request = RequestRef {
            dataset: Self::dataset_of(folder)?.parse().ok()?,
            sender: sender.parse().ok()?,
            id: id.parse().ok()?,
        };
        let chunk = ChunkKey { request, index: index.parse().ok()? };
        let parsed = Self { chunk, failed_at: failed_at.parse().ok()?, due: due.parse().ok()? };
        (parsed.to_string() == key).then_some(parsed)
    }
}

impl fmt::Display for EarlyRetryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chunk: ChunkKey { request, index }, failed_at, due } = self;
        let RequestRef { dataset, sender, id } = request;
        write!(f, "{}{due:015}.{failed_at}.{index}.{id}.{sender}", Self::prefix(dataset))
    }
}

/// Whether a folder of `pending/` holds a dataset's markers, and not its payloads.
pub fn holds_markers(folder: &str) -> bool {
    LookKey::dataset_of(folder).or(EarlyRetryKey::dataset_of(folder)).is_some()
}

/// Where the survey of one copy of a snapshot is kept between runs.
pub fn survey_folder(payload: &PayloadKey) -> String {
    format!("surveys/{}/{}.{}/", payload.request.dataset, payload.request.id, payload.copy_id.0)
}

/// Where the first pass over a large payload keeps what it has found.
pub fn inspection(payload: &PayloadKey) -> String {
    format!("{}.inspection", survey_folder(payload).trim_end_matches('/'))
}

/// Where the names of one sender's files of one second are kept, which give those files their order.
pub fn inbox_order(dataset: &DatasetName, sender: &SenderName, second: i64) -> String {
    format!("inbox-order/{dataset}/{sender}/{second}.{INBOX_ORDER}")
}

/// One 500-row chunk of a request.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChunkKey {
    pub request: RequestRef,
    pub index: u32,
}

impl ChunkKey {
    /// The first chunk, which also speaks for the request as a whole.
    pub fn head(request: &RequestRef) -> Self {
        Self { request: request.clone(), index: 0 }
    }
}

/// Why rows are set aside, which decides their prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetAside {
    /// Their write failed, and they wait for a retry.
    Failed,
    /// They wait for an operator.
    Rejected,
}

impl SetAside {
    pub fn root(self) -> &'static str {
        match self {
            Self::Failed => "failed/",
            Self::Rejected => "rejected/",
        }
    }

    pub fn prefix(self, dataset: &DatasetName) -> String {
        format!("{}{dataset}/", self.root())
    }

    /// Where one request's objects are.
    pub fn folder(self, request: &RequestRef) -> String {
        let RequestRef { dataset, sender, id } = request;
        format!("{}{}/{sender}/{id}/", self.prefix(dataset), id.received_at().strftime("%F"))
    }

    /// What the keys of one chunk's objects start with.
    pub fn stem(self, chunk: &ChunkKey) -> String {
        format!("{}{:07}-", self.folder(&chunk.request), chunk.index)
    }

    /// Where a row in this state is kept, if it is kept at all.
    pub fn of(state: RowState) -> Option<Self> {
        [Self::Failed, Self::Rejected].into_iter().find(|kind| kind.row_state() == state)
    }

    pub fn row_state(self) -> RowState {
        match self {
            Self::Failed => RowState::Retrying,
            Self::Rejected => RowState::Rejected,
        }
    }
}

/// What a set-aside object holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Rows,
    /// A whole body that cannot be read.
    Payload,
}

/// `<failed or rejected>/<dataset>/<date>/<sender>/<request id>/<chunk>-<revision>-<tried>-<random>.jsonl`,
/// or `.payload` for a body that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SetAsideKey {
    pub kind: SetAside,
    pub chunk: ChunkKey,
    /// The revision of the chunk that this object was made for.
    pub revision: u64,
    /// When the row that has waited longest was last tried, in epoch milliseconds.
    pub tried: i64,
    pub random: u64,
    pub content: Content,
}

impl SetAsideKey {
    pub fn parse(key: &str) -> Option<Self> {
        let kind = [SetAside::Failed, SetAside::Rejected]
            .into_iter()
            .find(|kind| key.starts_with(kind.root()))?;
        let (request, name) = in_folder(key)?;
        let [stem, extension] = split(name, '.')?;
        let [index, revision, tried, random] = split(stem, '-')?;
        let parsed = Self {
            kind,
            chunk: ChunkKey { request, index: index.parse().ok()? },
            revision: revision.parse().ok()?,
            tried: tried.parse().ok()?,
            random: u64::from_str_radix(random, 16).ok()?,
            content: if extension == "payload" { Content::Payload } else { Content::Rows },
        };
        // A copy that someone made under a similar name is not ours to delete.
        (parsed.to_string() == key).then_some(parsed)
    }
}

impl fmt::Display for SetAsideKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, chunk, revision, tried, random, .. } = self;
        let extension = match self.content {
            Content::Rows => "jsonl",
            Content::Payload => "payload",
        };
        write!(f, "{}{revision}-{tried}-{random:x}.{extension}", kind.stem(chunk))
    }
}

/// A large envelope that all of a request's set-aside rows share, whichever prefix they are under.
pub struct EnvelopeKey(pub RequestRef);

impl EnvelopeKey {
    pub fn parse(key: &str) -> Option<Self> {
        Some(Self(in_folder(key)?.0)).filter(|parsed| parsed.to_string() == key)
    }
}

impl fmt::Display for EnvelopeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}envelope-{SHARED_ENVELOPE}.json", SetAside::Rejected.folder(&self.0))
    }
}

/// The request that a set-aside key belongs to, and the name within its folder.
fn in_folder(key: &str) -> Option<(RequestRef, &str)> {
    let [_, dataset, _, sender, id, name] = split(key, '/')?;
    Some((
        RequestRef {
            dataset: dataset.parse().ok()?,
            sender: sender.parse().ok()?,
            id: id.parse().ok()?,
        },
        name,
    ))
}

impl serde::Serialize for SetAsideKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for SetAsideKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("not the key of a set-aside object"))
    }
}

fn split<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    text.split(separator).collect::<Vec<_>>().try_into().ok()
}
