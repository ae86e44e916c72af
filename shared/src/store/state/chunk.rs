//! The state of one chunk of a request: each row's state, and the objects that hold its set-aside
//! rows.

use std::collections::BTreeMap;

use forebay_format::{
    map::KeyDigest,
    model::{
        codes::RowCode,
        errors::Refusal,
        ids::{CopyId, RequestId},
        receipt::{RowCounts, RowState},
        versions::ChunkVersion,
        warnings::Warning,
    },
    read::Origin,
};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::chunk_items::ChunkItems;
use crate::store::bucket::keys::{SetAside, SetAsideKey};

pub const CHUNK_ROWS: u32 = 500;

/// The state of up to [`CHUNK_ROWS`] rows. A chunk that is not stored is represented by the default
/// value, which has revision 0.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    v: ChunkVersion,
    #[serde(skip)]
    pub revision: u64,
    /// The time at which the item expires, in epoch seconds.
    #[serde(skip)]
    pub expires_at: Option<i64>,
    /// A random number, by which a commit whose reply was lost recognises its own write.
    pub commit: u64,
    /// The time of the last commit, in epoch milliseconds.
    pub updated_at: i64,
    /// The number of rows in the whole request.
    pub total: u32,
    /// The copy of the payload that these rows were read from, or that could not be read.
    #[serde(rename = "take")]
    pub copy_id: CopyId,
    /// One character for each row's state. Rows past the end of the string are waiting.
    rows: String,
    #[serde(flatten)]
    first_items: ChunkItems,
    /// The same for each row's second item, for its third, and so on. Children are not recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    further_items: Vec<ChunkItems>,
    /// The set-aside objects. Exactly one of them holds each retrying row, and each rejected row
    /// that has not been discarded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Pointer>,
    /// The reason why the payload cannot be read. Only the head has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Refusal>,
    /// An operator has discarded the payload that `error` is about, so no other copy of it is read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub discarded: bool,
    /// The number of redrives that have left some of this chunk's rows retrying.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failed_redrives: u32,
    /// The warnings about this chunk's rows. The head also has the warnings about the whole body.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// The name of the file in the inbox. Only the head has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The request that this request replays. Only the head has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<RequestId>,
    /// The snapshot's progress. Only the head of a snapshot has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    snapshot: Option<SnapshotState>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SnapshotState {
    /// The snapshot has passed the guards. It has items to remove, or has yet to find out whether
    /// it has any.
    Open,
    Closed {
        removed: u64,
    },
}

/// A set-aside object that a chunk points to, with enough about it to avoid reading it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pointer {
    pub key: SetAsideKey,
    /// The lowest and the highest position among the object's rows.
    pub rows: (u32, u32),
    /// The number of the object's rows that have each error code.
    pub codes: BTreeMap<RowCode, u32>,
}

/// Returns the character that stands for a state. A release reads an unknown character as waiting,
/// so a new character needs a new [`ChunkVersion`].
fn state_character(state: RowState) -> u8 {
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

/// Returns the number of chunks of a request with `total` rows. An empty request has one.
pub fn chunks_of(total: u32) -> u32 {
    total.div_ceil(CHUNK_ROWS).max(1)
}

/// Returns the row positions in chunk `index` of a request with `total` rows.
pub fn positions(index: u32, total: u32) -> std::ops::Range<u32> {
    index.saturating_mul(CHUNK_ROWS)..total.min(index.saturating_add(1).saturating_mul(CHUNK_ROWS))
}

impl Chunk {
    pub fn exists(&self) -> bool {
        self.revision > 0
    }

    /// Returns whether a payload has been read and has passed the checks on its whole body. From
    /// then on, the request's total and its rows' positions are fixed, and it is too late to stop
    /// or hold it.
    pub fn is_committed_without_error(&self) -> bool {
        self.exists() && self.error.is_none()
    }

    /// Returns the state of a row. `row` is its position in the request, not in the chunk.
    pub fn state(&self, row: u32) -> RowState {
        let stored = self.rows.as_bytes().get((row % CHUNK_ROWS) as usize).copied();
        let state =
            RowState::VARIANTS.iter().find(|state| Some(state_character(**state)) == stored);
        state.copied().unwrap_or(RowState::Waiting)
    }

    pub fn set_states(&mut self, states: impl IntoIterator<Item = (u32, RowState)>) {
        // A chunk of an older version may get characters that only the newest version has.
        self.v = ChunkVersion::default();
        let mut characters = std::mem::take(&mut self.rows).into_bytes();
        for (row, state) in states {
            let at = (row % CHUNK_ROWS) as usize;
            characters.resize(characters.len().max(at + 1), b'.');
            characters[at] = state_character(state);
        }
        self.rows = characters.into_iter().map(char::from).collect();
    }

    /// Returns the facts about each row's first item, then about its second, and so on.
    pub fn items(&self) -> impl Iterator<Item = &ChunkItems> {
        std::iter::once(&self.first_items).chain(&self.further_items)
    }

    /// Returns the facts about the item at this position in each row.
    pub fn items_mut(&mut self, position: usize) -> &mut ChunkItems {
        let Some(further) = position.checked_sub(1) else { return &mut self.first_items };
        self.further_items.resize_with(self.further_items.len().max(position), ChunkItems::default);
        &mut self.further_items[further]
    }

    /// Returns the digests of the keys that the row's items had when it was last tried. Chunks that
    /// release 0.2.0 stored have none.
    pub fn keys(&self, row: u32) -> impl Iterator<Item = KeyDigest> {
        self.items().map_while(move |items| items.key((row % CHUNK_ROWS) as usize))
    }

    pub fn set_origin(&mut self, Origin { source, replay_of, .. }: &Origin) {
        self.source = source.clone();
        self.replay_of = *replay_of;
    }

    pub fn has_rejected_rows(&self) -> bool {
        self.rows.as_bytes().contains(&state_character(RowState::Rejected))
    }

    /// Counts the rejected rows that the chunk's objects hold. A rejected payload counts as one.
    pub fn kept_rejected(&self) -> u64 {
        let rejected = self.objects.iter().filter(|pointer| pointer.key.kind == SetAside::Rejected);
        rejected.map(|pointer| u64::from(pointer.codes.values().sum::<u32>().max(1))).sum()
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

    /// Counts the chunk's rows by state. `index` is the chunk's index in its request.
    pub fn counts(&self, index: u32) -> RowCounts {
        RowCounts::of(positions(index, self.total).map(|row| self.state(row)))
    }

    /// Returns whether the chunk is stored and has no waiting row, so that it no longer needs the
    /// payload.
    pub fn is_closed(&self, index: u32) -> bool {
        self.exists() && self.counts(index).waiting == 0
    }

    /// Returns whether no edit can change this chunk any more.
    pub fn is_final(&self, index: u32) -> bool {
        self.is_closed(index) && self.objects.is_empty() && !self.has_open_snapshot()
    }

    pub fn pointer_to(&self, key: &SetAsideKey) -> Option<&Pointer> {
        self.objects.iter().find(|pointer| pointer.key == *key)
    }

    /// Returns whether the chunk does not point to this object, and no later commit can.
    pub fn is_obsolete(&self, key: &SetAsideKey) -> bool {
        self.revision >= key.revision && self.pointer_to(key).is_none()
    }
}
