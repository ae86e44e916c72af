//! Every S3 key that Forebay makes, and how to read it back. No sender's text is in any of them.

use std::fmt;

use crate::{DatasetName, RequestId, ids::RequestRef};

pub const PENDING: &str = "pending/";

/// `pending/<dataset>/<request id>.<sender>`, which sorts by arrival.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PayloadKey {
    pub request: RequestRef,
    /// 0 for the body as it arrived. Redriving an unreadable payload makes a new take under a
    /// new key, so that a slow run that is still deleting the old one cannot delete this.
    pub take: u64,
}

impl PayloadKey {
    pub fn first(request: RequestRef) -> Self {
        Self { request, take: 0 }
    }

    /// Reads a key under `pending/` or `archive/`.
    pub fn parse(key: &str) -> Option<Self> {
        let [_, dataset, name] = split(key, '/')?;
        let mut parts = name.splitn(3, '.');
        let (id, sender) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        let take = parts.next().map_or(Some(0), |take| take.parse().ok())?;
        Some(Self { request: RequestRef { dataset: dataset.parse().ok()?, sender, id }, take })
    }

    pub fn pending(&self) -> String {
        let RequestRef { dataset, sender, id } = &self.request;
        match self.take {
            0 => format!("{PENDING}{dataset}/{id}.{sender}"),
            take => format!("{PENDING}{dataset}/{id}.{sender}.{take}"),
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
    format!("archive/{dataset}/")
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
        format!("{PENDING}{dataset}.retry-v1.")
    }

    pub fn parse(key: &str) -> Option<Self> {
        let (dataset, started) = key.strip_prefix(PENDING)?.split_once(".retry-v1.")?;
        Some(Self { dataset: dataset.parse().ok()?, started: started.parse().ok()? })
    }
}

impl fmt::Display for RoundKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", Self::prefix(&self.dataset), self.started)
    }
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

/// Where set-aside data lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shelf {
    Failed,
    Rejected,
}

impl Shelf {
    pub fn root(self) -> &'static str {
        match self {
            Self::Failed => "failed/",
            Self::Rejected => "rejected/",
        }
    }

    pub fn prefix(self, dataset: &DatasetName) -> String {
        format!("{}{dataset}/", self.root())
    }
}

/// `<shelf>/<dataset>/<date>/<sender>/<request id>/<chunk>-<revision>-<tried>-<random>.jsonl`,
/// or `.payload` for a body that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct FiledKey {
    pub shelf: Shelf,
    pub chunk: ChunkKey,
    /// The revision of the chunk that this object was made for.
    pub revision: u64,
    /// When the row that has waited longest was last tried, in epoch milliseconds.
    pub tried: i64,
    pub random: u64,
    pub whole_payload: bool,
}

impl FiledKey {
    pub fn parse(key: &str) -> Option<Self> {
        let shelf = [Shelf::Failed, Shelf::Rejected]
            .into_iter()
            .find(|shelf| key.starts_with(shelf.root()))?;
        let [_, dataset, _, sender, id, name] = split(key, '/')?;
        let [stem, extension] = split(name, '.')?;
        let [index, revision, tried, random] = split(stem, '-')?;
        let request = RequestRef {
            dataset: dataset.parse().ok()?,
            sender: sender.parse().ok()?,
            id: id.parse::<RequestId>().ok()?,
        };
        let parsed = Self {
            shelf,
            chunk: ChunkKey { request, index: index.parse().ok()? },
            revision: revision.parse().ok()?,
            tried: tried.parse().ok()?,
            random: u64::from_str_radix(random, 16).ok()?,
            whole_payload: extension == "payload",
        };
        // A copy that someone made under a similar name is not ours to sweep.
        (parsed.to_string() == key).then_some(parsed)
    }
}

impl fmt::Display for FiledKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shelf, chunk, revision, tried, random, .. } = self;
        let RequestRef { dataset, sender, id } = &chunk.request;
        let (prefix, date) = (shelf.prefix(dataset), id.received_at().strftime("%F"));
        let extension = if self.whole_payload { "payload" } else { "jsonl" };
        write!(
            f,
            "{prefix}{date}/{sender}/{id}/{:07}-{revision}-{tried}-{random:x}.{extension}",
            chunk.index
        )
    }
}

impl serde::Serialize for FiledKey {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for FiledKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("not the key of a failure object"))
    }
}

fn split<const N: usize>(text: &str, separator: char) -> Option<[&str; N]> {
    text.split(separator).collect::<Vec<_>>().try_into().ok()
}
