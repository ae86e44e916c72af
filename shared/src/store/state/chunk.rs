//! The state of one chunk of a request: which rows stand where, and which objects hold them.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::{
    map::KeyDigest,
    model::{
        codes::{Refusal, RowCode},
        ids::{CopyId, RequestId},
        receipt::{RowCounts, RowState},
        versions::ChunkVersion,
        warnings::Warning,
    },
    read::Origin,
};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::store::bucket::keys::SetAsideKey;

pub const CHUNK_ROWS: u32 = 500;
/// This stands for a row whose key is not known, and is as long as a digest in base64.
const NO_KEY: &[u8; 4] = b"....";

/// An absent chunk is the default one, at revision 0.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    v: ChunkVersion,
    #[serde(skip)]
    pub revision: u64,
    /// Epoch seconds.
    #[serde(skip)]
    pub expires_at: Option<i64>,
    /// Random, so that a commit whose reply was lost can recognise itself.
    pub commit: u64,
    /// Epoch milliseconds.
    pub updated_at: i64,
    /// The rows of the whole request.
    pub total: u32,
    /// The copy of the payload that these rows were read from, or that could not be read.
    #[serde(rename = "take")]
    pub copy_id: CopyId,
    /// A letter a row. Rows past the end are waiting.
    rows: String,
    /// This has the digest of each row's key, by which a replay knows what was written before.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    keys: String,
    /// Each retrying row, and each rejected one that is not discarded, is in exactly one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Pointer>,
    /// Why the payload cannot be read. Only on the first chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    /// Those of its rows, and on the first chunk those of the whole body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// The name of the file in the inbox. Only on the first chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Likewise, the request that this one replays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<RequestId>,
    /// Only on a snapshot's first chunk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    snapshot: Option<SnapshotState>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SnapshotState {
    /// It has passed the guards, and has items to remove or has yet to find out.
    Open,
    Closed {
        removed: u64,
    },
}

/// A set-aside object that a chunk points to, with enough about it to avoid reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pointer {
    pub key: SetAsideKey,
    /// The lowest and the highest position in it.
    pub rows: (u32, u32),
    pub codes: BTreeMap<RowCode, u32>,
}

/// A release reads a letter that it does not know as waiting, so a new letter needs a new
/// [`ChunkVersion`].
fn letter(state: RowState) -> u8 {
    match state {
        RowState::Waiting => b'.',
        RowState::Written => b'w',
        RowState::Superseded => b's',
        RowState::Retrying => b'f',
        RowState::Rejected => b'r',
        RowState::Deleted => b'd',
        RowState::Unchanged => b'u',
        RowState::Skipped => b'k',
    }
}

pub fn chunks_of(total: u32) -> u32 {
    total.div_ceil(CHUNK_ROWS).max(1)
}

/// The positions of chunk `index` of a request with `total` rows.
pub fn positions(index: u32, total: u32) -> std::ops::Range<u32> {
    index.saturating_mul(CHUNK_ROWS)..total.min(index.saturating_add(1).saturating_mul(CHUNK_ROWS))
}

impl Chunk {
    pub fn exists(&self) -> bool {
        self.revision > 0
    }

    /// Whether a payload has been read, which fixes the request's total and its rows' positions.
    pub fn is_read(&self) -> bool {
        self.exists() && self.error.is_none()
    }

    /// `row` is a position in the request.
    pub fn state(&self, row: u32) -> RowState {
        let stored = self.rows.as_bytes().get((row % CHUNK_ROWS) as usize).copied();
        let state = RowState::VARIANTS.iter().find(|state| Some(letter(**state)) == stored);
        state.copied().unwrap_or(RowState::Waiting)
    }

    pub fn set_states(&mut self, states: impl IntoIterator<Item = (u32, RowState)>) {
        // A chunk that was read in an older version may get letters that only the newest has.
        self.v = ChunkVersion::default();
        let mut letters = std::mem::take(&mut self.rows).into_bytes();
        for (row, state) in states {
            let at = (row % CHUNK_ROWS) as usize;
            letters.resize(letters.len().max(at + 1), b'.');
            letters[at] = letter(state);
        }
        self.rows = letters.into_iter().map(char::from).collect();
    }

    /// The key that the row had when it was last tried. Release 0.2.0 stored none.
    pub fn key(&self, row: u32) -> Option<KeyDigest> {
        let letters = self.keys.as_bytes().chunks(NO_KEY.len()).nth((row % CHUNK_ROWS) as usize)?;
        let mut digest = [0; 3];
        BASE64_STANDARD.decode_slice(letters, &mut digest).ok()?;
        Some(KeyDigest(digest))
    }

    pub fn set_keys(&mut self, keys: impl IntoIterator<Item = (u32, KeyDigest)>) {
        let mut letters = std::mem::take(&mut self.keys).into_bytes();
        for (row, KeyDigest(digest)) in keys {
            let start = (row % CHUNK_ROWS) as usize * NO_KEY.len();
            letters.resize(letters.len().max(start + NO_KEY.len()), NO_KEY[0]);
            // Three bytes take exactly the four letters that there is room for.
            let _ = BASE64_STANDARD.encode_slice(digest, &mut letters[start..]);
        }
        self.keys = String::from_utf8(letters).unwrap_or_default();
    }

    pub fn set_origin(&mut self, Origin { source, replay_of }: &Origin) {
        (self.source, self.replay_of) = (source.clone(), *replay_of);
    }

    pub fn has_rejected_rows(&self) -> bool {
        self.rows.as_bytes().contains(&letter(RowState::Rejected))
    }

    pub fn snapshot(&self) -> Option<SnapshotState> {
        self.snapshot
    }

    pub fn set_snapshot(&mut self, state: SnapshotState) {
        self.v = ChunkVersion::default();
        self.snapshot = Some(state);
    }

    pub fn has_open_snapshot(&self) -> bool {
        self.snapshot == Some(SnapshotState::Open)
    }

    /// The counts of this chunk, which is chunk `index` of its request.
    pub fn counts(&self, index: u32) -> RowCounts {
        RowCounts::of(positions(index, self.total).map(|row| self.state(row)))
    }

    /// Whether the payload has nothing more to give this chunk.
    pub fn is_closed(&self, index: u32) -> bool {
        self.exists() && self.counts(index).waiting == 0
    }

    /// Whether no edit can change this chunk any more.
    pub fn is_final(&self, index: u32) -> bool {
        self.is_closed(index) && self.objects.is_empty() && !self.has_open_snapshot()
    }

    pub fn pointer_to(&self, key: &SetAsideKey) -> Option<&Pointer> {
        self.objects.iter().find(|pointer| pointer.key == *key)
    }

    /// Whether no commit, past or future, can point to this object any more.
    pub fn is_obsolete(&self, key: &SetAsideKey) -> bool {
        self.revision >= key.revision && self.pointer_to(key).is_none()
    }
}
