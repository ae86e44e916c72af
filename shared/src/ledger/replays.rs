//! Finds out which of a replay's rows were written, rejected or discarded before.
//!
//! A row that was written before under the same key must not bring back an item that the table's
//! owner has deleted or replaced since. Any other row may create its item, as after a corrected
//! key.

use forebay_format::{
    map::{Item, KeyDigest, RequestContext},
    model::{
        ids::{RequestId, RequestRef},
        receipt::RowState,
    },
};

use super::{Decision, Ledger, discards::Rejections};
use crate::store::{
    StoreError,
    bucket::keys::ChunkKey,
    state::{chunk::Chunk, replayed::ReplayedRows},
};

/// One chunk of the request that a replay sends through again.
pub struct OriginalChunk {
    pub key: ChunkKey,
    pub chunk: Chunk,
    by_replays: ReplayedRows,
    rejections: Rejections,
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
        if self.by_replays.has_written(row, key) {
            return WrittenBefore::Yes;
        }
        match self.chunk.keys(row).next() {
            _ if !self.chunk.exists() => WrittenBefore::Unknown,
            _ if !has_reached_the_table(self.chunk.state(row)) => WrittenBefore::No,
            None => WrittenBefore::Unknown,
            Some(_) if self.chunk.keys(row).any(|earlier| earlier == key) => WrittenBefore::Yes,
            Some(_) => WrittenBefore::No,
        }
    }

    /// Returns whether an operator has discarded the row, from the original or from a replay.
    pub fn is_discarded(&self, row: u32) -> bool {
        self.rejections.discarded.contains(&row) || self.by_replays.discarded.contains(&row)
    }

    /// Returns whether a replay that rejects the row must keep a copy of it. It need not if the
    /// original has one, or if the row is discarded.
    pub fn needs_a_copy(&self, row: u32) -> bool {
        !self.rejections.all.contains(&row) && !self.is_discarded(row)
    }

    /// Keeps a replayed row from undoing what the table's owner has done, unless that was asked
    /// for.
    pub fn forbid_recreating(&self, item: &mut Item<'_>, row: u32) {
        let key = item.key_digest();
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
        Ok(Some(OriginalChunk { recreate: context.recreate, ..self.as_original(key).await? }))
    }

    /// Returns what a replay would know of this chunk.
    pub async fn as_original(&self, key: ChunkKey) -> Result<OriginalChunk, StoreError> {
        let (chunk, by_replays) =
            futures::try_join!(self.state.chunk(&key), self.state.replayed_rows(&key))?;
        let rejections = self.rejections(&key, &chunk).await?;
        Ok(OriginalChunk { key, chunk, by_replays, rejections, recreate: false })
    }

    /// Records for later replays which rows this replay was the first to write. The caller does
    /// this after the writes and before the commit, so a crash on either side only causes a repeat.
    pub async fn record_replayed(
        &self,
        original: &OriginalChunk,
        decisions: &[Decision],
    ) -> Result<(), StoreError> {
        let written = decisions.iter().filter(|decision| has_reached_the_table(decision.state));
        let mut rows = Vec::from_iter(
            written.flat_map(|decision| decision.keys.iter().map(|key| (decision.row, *key))),
        );
        rows.retain(|&(row, key)| {
            // A row that a removal has superseded was tried under no key. It is recorded only so
            // that an undo of that removal knows that the row is valid.
            let is_known =
                key == KeyDigest::NOT_TRIED && has_reached_the_table(original.chunk.state(row));
            !is_known && original.written_before(row, key) == WrittenBefore::No
        });
        let until = self.gone_from_archive(self.clock.millis());
        self.state.add_written_by_replay(&original.key, &rows, until).await
    }

    /// Records for later replays that these rows of a replay's chunk are discarded. The caller does
    /// this before the commit that drops them.
    pub async fn record_discarded(
        &self,
        replay: &ChunkKey,
        original: RequestId,
        rows: &[u32],
    ) -> Result<(), StoreError> {
        let key = ChunkKey {
            request: RequestRef { id: original, ..replay.request.clone() },
            index: replay.index,
        };
        self.state
            .add_discarded_from_replay(&key, rows, self.gone_from_archive(self.clock.millis()))
            .await
    }
}
