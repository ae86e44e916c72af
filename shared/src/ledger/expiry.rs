//! Decides when a receipt expires: some days after its last change, and never while a row is
//! waiting or set aside.

use forebay_format::model::ids::RequestRef;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Ledger;
use crate::{
    runtime::concurrently::STORE_CALLS,
    store::{
        StoreError,
        bucket::keys::ChunkKey,
        state::chunk::{Chunk, chunks_of},
    },
};

/// One run sets the expiry of every chunk that many workers have written, so it needs more calls at once
/// than most jobs do.
const UPDATES_AT_ONCE: usize = 4 * STORE_CALLS;

impl Ledger<'_> {
    /// Returns the expiry that a chunk is committed with. A request of one chunk needs no other
    /// step.
    pub(super) fn expiry_of(&self, chunk: &Chunk) -> Option<i64> {
        if chunks_of(chunk.total) == 1 && chunk.is_final(0) {
            return Some(self.expiry_after(chunk.updated_at, chunk.has_rejected_rows()));
        }
        chunk.expires_at.filter(|_| chunk.objects.is_empty())
    }

    /// Gives all chunks of a large request one expiry, if none of them can change any more.
    /// Chunks that expired one by one would leave a receipt that does not add up.
    pub async fn set_expiry(&self, request: &RequestRef) -> Result<(), StoreError> {
        let key = |index| ChunkKey { request: request.clone(), index };
        let head = self.state.chunk(&key(0)).await?;
        let last = chunks_of(head.total) - 1;
        // Chunks are mostly processed in order, so the last usually shows that the request is
        // unfinished, and the other chunks need not be read.
        if head.expires_at.is_some()
            || !head.is_final(0)
            || !self.state.chunk(&key(last)).await?.is_final(last)
        {
            return Ok(());
        }

        let mut final_chunks = 0;
        let mut finished_at = head.updated_at;
        let mut without_expiry = Vec::new();
        let mut has_discards = head.has_rejected_rows();
        let visit = |index, chunk: Chunk| {
            has_discards |= chunk.has_rejected_rows();
            if chunk.is_final(index) {
                final_chunks += 1;
            }
            finished_at = finished_at.max(chunk.updated_at);
            if chunk.expires_at.is_none() {
                without_expiry.push(index);
            }
            // The query stops at the first chunk that is not final, or that follows a missing one.
            final_chunks == index
        };
        self.state.later_chunks(request, 1, visit).await?;
        if final_chunks < last {
            return Ok(());
        }

        let time = self.expiry_after(finished_at, has_discards);
        let expire = |index| async move { self.state.expire_chunk(&key(index), time).await };
        stream::iter(without_expiry)
            .map(Ok)
            .try_for_each_concurrent(UPDATES_AT_ONCE, expire)
            .boxed()
            .await?;
        // The head comes last, because its expiry shows that all other chunks have theirs.
        expire(0).await
    }

    /// Returns the expiry in epoch seconds, as DynamoDB's TTL needs it. `finished_at` is in epoch
    /// milliseconds.
    fn expiry_after(&self, finished_at: i64, has_discards: bool) -> i64 {
        let ordinary = finished_at / 1000 + i64::from(self.receipt_days) * 86_400;
        // Only the receipt keeps a replay from bringing discarded rows back.
        if has_discards && self.archive_days > 0 {
            return ordinary.max(self.gone_from_archive(finished_at));
        }
        ordinary
    }

    /// Returns the epoch second by which a payload that is archived at `millis` is gone. Two days are
    /// added because S3 deletes expired objects late.
    pub(super) fn gone_from_archive(&self, millis: i64) -> i64 {
        millis / 1000 + (i64::from(self.archive_days) + 2) * 86_400
    }

    /// Keeps the record of these small requests' discarded rows for as long as the archive keeps an
    /// object that is written now.
    pub async fn keep_discards(&self, requests: &[&RequestRef]) -> Result<(), StoreError> {
        let now = self.clock.millis();
        let keys = Vec::from_iter(requests.iter().map(|request| ChunkKey::head(request)));
        for (key, head) in keys.iter().zip(self.state.chunks(&keys).await?) {
            let head = head?;
            let until = self.gone_from_archive(now);
            if head.has_rejected_rows() && head.expires_at.is_some_and(|time| time < until) {
                self.state.expire_chunk(key, until).await?;
            }
            self.state.keep_replayed_rows(key, until).await?;
        }
        Ok(())
    }
}
