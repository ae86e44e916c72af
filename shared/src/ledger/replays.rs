//! Finds out which of a replay's rows were written before.
//!
//! A row that was written before under the same key must not bring back an item that the table's
//! owner has deleted or replaced since. Any other row may create its item, as after a corrected
//! key.

use forebay_format::{
    map::{Item, KeyDigest, RequestContext},
    model::{ids::RequestRef, receipt::RowState},
};
use jiff::SignedDuration;

use super::{Decision, Ledger};
use crate::store::{
    StoreError,
    bucket::keys::ChunkKey,
    state::{chunk::Chunk, replayed::ReplayedKeys},
};

/// One chunk of the request that a replay sends through again.
pub struct OriginalChunk {
    pub key: ChunkKey,
    pub chunk: Chunk,
    by_replays: ReplayedKeys,
    recreate: bool,
}

/// Says whether a row was written before under the key that it has in this replay.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WrittenBefore {
    No,
    Yes,
    /// The original's receipt has expired, or is from a release that stored no keys.
    Unknown,
}

fn has_reached_the_table(state: RowState) -> bool {
    use RowState::*;
    matches!(state, Written | Superseded | Deleted | Unchanged)
}

impl OriginalChunk {
    pub fn written_before(&self, row: u32, key: KeyDigest) -> WrittenBefore {
        if self.by_replays.has(row, key) {
            return WrittenBefore::Yes;
        }
        match self.chunk.key(row) {
            _ if !self.chunk.exists() => WrittenBefore::Unknown,
            _ if !has_reached_the_table(self.chunk.state(row)) => WrittenBefore::No,
            None => WrittenBefore::Unknown,
            Some(earlier) if earlier == key => WrittenBefore::Yes,
            Some(_) => WrittenBefore::No,
        }
    }

    /// Keeps a replayed row from undoing what the table's owner has done, unless that was asked
    /// for.
    pub fn forbid_recreating(&self, item: &mut Item<'_>, row: u32, key: KeyDigest) {
        item.only_if_tagged = !self.recreate && self.written_before(row, key) != WrittenBefore::No;
    }
}

impl Ledger<'_> {
    /// Returns the original's chunk with this index, or `None` if the request is not a replay.
    pub async fn original_chunk(
        &self,
        context: &RequestContext,
        index: u32,
    ) -> Result<Option<OriginalChunk>, StoreError> {
        let Some(id) = context.replay_of else { return Ok(None) };
        let key = ChunkKey { request: RequestRef { id, ..context.request.clone() }, index };
        let (chunk, by_replays) =
            futures::try_join!(self.state.chunk(&key), self.state.replayed_keys(&key))?;
        Ok(Some(OriginalChunk { key, chunk, by_replays, recreate: context.recreate }))
    }

    /// Records for later replays which rows this replay was the first to write. The caller does
    /// this after the writes and before the commit, so a crash on either side only causes a repeat.
    pub async fn record_replayed(
        &self,
        original: &OriginalChunk,
        decisions: &[Decision],
    ) -> Result<(), StoreError> {
        let written = decisions.iter().filter(|decision| has_reached_the_table(decision.state));
        let mut rows =
            Vec::from_iter(written.filter_map(|decision| Some((decision.row, decision.key?))));
        rows.retain(|&(row, key)| {
            key != KeyDigest::NOT_TRIED && original.written_before(row, key) == WrittenBefore::No
        });
        if rows.is_empty() {
            return Ok(());
        }
        let kept_for = SignedDuration::from_hours(24 * (i64::from(self.archive_days) + 2));
        self.state.add_replayed_keys(&original.key, &rows, self.clock.now() + kept_for).await
    }
}
