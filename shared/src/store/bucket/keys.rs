//! Builds and parses the S3 keys that Forebay makes, apart from those of timers. No key contains
//! text that a sender has chosen.

use std::fmt;

use forebay_format::model::{
    ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
    receipt::RowState,
    versions::{ARCHIVE_GROUP, INBOX_ORDER, REMOVED_KEYS, SHARED_ENVELOPE},
};

pub const PENDING: &str = "pending/";
pub const ARCHIVE: &str = "archive/";
pub const PARTS: &str = "parts/";
/// This is the only prefix under which senders choose the keys.
pub const INBOX: &str = "inbox/";
/// This empty object exists once an added sender has had `notify` or `expect_every`. A run sees it in the
/// listing that it makes anyway, so a deployment without such senders pays nothing for them.
pub const WATCHED_SENDERS: &str = "pending/senders.v1";

/// The key of a payload: `pending/<dataset>/<request id>.<sender>`. These keys sort by arrival.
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
        let id = parts.next()?.parse().ok()?;
        let sender = parts.next()?.parse().ok()?;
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

/// Returns the folder of the objects that list the keys that were removed on a request's behalf.
pub fn removed_keys_folder(dataset: &DatasetName, request: RequestId) -> String {
    format!("{ARCHIVE}{dataset}.removed-{REMOVED_KEYS}/{request}/")
}

/// The key of an archive of several small payloads: `archive/<dataset>/<last id>.<first
/// id>.<members>.v1.zip`. The key sorts by its last request, so a listing that starts at the id of
/// any member reaches it.
pub struct GroupKey {
    pub dataset: DatasetName,
    pub first: RequestId,
    pub last: RequestId,
    /// A hash of all the members' ids, so that another group with the same first and last request
    /// cannot overwrite this group.
    pub members: u64,
}

impl GroupKey {
    pub fn parse(key: &str) -> Option<Self> {
        let [_, dataset, name] = split(key, '/')?;
        let [last, first, members, _, _] = split(name, '.')?;
        let first = first.parse().ok()?;
        let last = last.parse().ok()?;
        let members = u64::from_str_radix(members, 16).ok()?;
        Some(Self { dataset: dataset.parse().ok()?, first, last, members })
            .filter(|parsed| parsed.to_string() == key)
    }
}

impl fmt::Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dataset, first, last, members } = self;
        write!(f, "{}{last}.{first}.{members:016x}.{ARCHIVE_GROUP}.zip", archive_prefix(dataset))
    }
}

pub fn sender_shard(number: u8) -> String {
    format!("senders/v1/{number:02}.json")
}

pub fn idempotency(request: &RequestRef, key_hash: &str) -> String {
    format!("{}{key_hash}", idempotency_folder(request))
}

/// Returns the folder of the idempotency keys that the request's sender has used in its dataset.
pub fn idempotency_folder(request: &RequestRef) -> String {
    format!("idempotency/{}/{}/", request.dataset, request.sender)
}

/// Returns the prefix of every checkpoint that is kept in the bucket for a request.
pub fn checkpoints_prefix(request: &RequestRef) -> String {
    format!("surveys/{}/{}.", request.dataset, request.id)
}

/// Returns the folder that keeps the scope scan of one copy of a snapshot between runs.
pub fn scope_scan_folder(payload: &PayloadKey) -> String {
    format!("{}{}/", checkpoints_prefix(&payload.request), payload.copy_id.0)
}

/// The objects that are kept for a large payload from its first pass until it is finished.
pub enum FirstPassKey {
    Results,
    /// The packed records of one segment.
    Segment(u64),
    /// The rows of a snapshot that its workers need not write.
    Unchanged,
}

impl FirstPassKey {
    pub fn prefix(payload: &PayloadKey) -> String {
        format!("{}{}.", checkpoints_prefix(&payload.request), payload.copy_id.0)
    }

    pub fn of(self, payload: &PayloadKey) -> String {
        let prefix = Self::prefix(payload);
        match self {
            Self::Results => prefix + "inspection",
            Self::Segment(number) => format!("{prefix}segment-{number:x}"),
            Self::Unchanged => prefix + "unchanged",
        }
    }
}

/// The folder of a request's parts: `parts/<dataset>/<request id>.<sender>/`.
pub struct PartsFolder(pub RequestRef);

impl PartsFolder {
    /// Reads the folder's own name.
    pub fn parse(dataset: &DatasetName, name: &str) -> Option<Self> {
        let [id, sender] = split(name, '.')?;
        let (id, sender) = (id.parse().ok()?, sender.parse().ok()?);
        Some(Self(RequestRef { dataset: dataset.clone(), sender, id }))
    }

    pub fn prefix(&self) -> String {
        let RequestRef { dataset, sender, id } = &self.0;
        format!("{PARTS}{dataset}/{id}.{sender}/")
    }

    pub fn part(&self, number: u64) -> String {
        format!("{}{number:016x}", self.prefix())
    }

    /// Returns the key of the empty object that says that a replay reads the parts too.
    pub fn replay(&self, id: RequestId) -> String {
        format!("{}replay-{id}", self.prefix())
    }

    /// Returns the replay that such a key names.
    pub fn replay_in(&self, key: &str) -> Option<RequestRef> {
        Some(RequestRef { id: key.rsplit_once("/replay-")?.1.parse().ok()?, ..self.0.clone() })
    }
}

/// Returns the key of the list that was last taken from the sender's folder with this hash of its path.
pub fn latest_part_list(RequestRef { dataset, sender, .. }: &RequestRef, folder: u64) -> String {
    format!("inbox-order/{dataset}/{sender}/{folder:016x}.latest")
}

/// Returns the key of the list of the parts that were found in a folder of the inbox.
pub fn inbox_part_list(RequestRef { dataset, sender, id }: &RequestRef) -> String {
    format!("inbox-order/{dataset}/{sender}/{id}.parts")
}

/// Returns the key of the list of the files that one sender dropped within one second. That list
/// gives the files their order.
pub fn inbox_order(dataset: &DatasetName, sender: &SenderName, second: i64) -> String {
    format!("inbox-order/{dataset}/{sender}/{second}.{INBOX_ORDER}")
}

/// Identifies one 500-row chunk of a request.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChunkKey {
    pub request: RequestRef,
    pub index: u32,
}

impl ChunkKey {
    /// Returns the key of the first chunk, which also holds the state of the request as a whole.
    pub fn head(request: &RequestRef) -> Self {
        Self { request: request.clone(), index: 0 }
    }
}

/// The reason why rows are set aside, which decides the prefix of their objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetAside {
    /// The rows' writes failed, and the rows wait for a retry.
    Failed,
    /// The rows were rejected, and wait for an operator.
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

    /// Returns the folder of one request's objects.
    pub fn folder(self, request: &RequestRef) -> String {
        let RequestRef { dataset, sender, id } = request;
        format!("{}{}/{sender}/{id}/", self.prefix(dataset), id.received_at().strftime("%F"))
    }

    /// Returns the prefix of the keys of one chunk's objects.
    pub fn stem(self, chunk: &ChunkKey) -> String {
        format!("{}{:07}-", self.folder(&chunk.request), chunk.index)
    }

    /// Returns where a row in this state is kept, or `None` if such a row is not kept.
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

/// The key of a set-aside object.
///
/// Its folder is `<failed or rejected>/<dataset>/<date>/<sender>/<request id>/`. Its name is
/// `<chunk>-<revision>-<tried>-<random>.jsonl`, or ends in `.payload` for an unreadable body.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SetAsideKey {
    pub kind: SetAside,
    pub chunk: ChunkKey,
    /// The revision of the chunk that this object was made for.
    pub revision: u64,
    /// The earliest time at which any of the rows was last tried, in epoch milliseconds.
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
        // A copy that someone has made under a similar name is not Forebay's to delete.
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

/// The key of a large envelope that all of a request's set-aside rows share, whichever prefix the
/// rows are under.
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

/// Returns the request that a set-aside key belongs to, and the name within its folder.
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
