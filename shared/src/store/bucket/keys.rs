//! Every S3 key that Forebay makes, and how to read it back. No sender's text is in any of them.

use std::fmt;

use forebay_format::model::{
    ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
    receipt::RowState,
    versions::{ARCHIVE_GROUP, INBOX_ORDER, SHARED_ENVELOPE},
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

/// Where the survey of one copy of a snapshot is kept between runs.
pub fn scope_scan_folder(payload: &PayloadKey) -> String {
    format!("surveys/{}/{}.{}/", payload.request.dataset, payload.request.id, payload.copy_id.0)
}

/// Where the first pass over a large payload keeps what it has found.
pub fn inspection(payload: &PayloadKey) -> String {
    format!("{}.inspection", scope_scan_folder(payload).trim_end_matches('/'))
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
pub enum SetAsideContent {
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
    pub content: SetAsideContent,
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
            content: if extension == "payload" {
                SetAsideContent::Payload
            } else {
                SetAsideContent::Rows
            },
        };
        // A copy that someone made under a similar name is not ours to delete.
        (parsed.to_string() == key).then_some(parsed)
    }
}

impl fmt::Display for SetAsideKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, chunk, revision, tried, random, .. } = self;
        let extension = match self.content {
            SetAsideContent::Rows => "jsonl",
            SetAsideContent::Payload => "payload",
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

pub(super) fn split<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    text.split(separator).collect::<Vec<_>>().try_into().ok()
}
