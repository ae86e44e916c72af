//! When a receipt expires: some days after its last change, and never while a row waits or is kept.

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

impl Ledger<'_> {
    /// The expiry that a chunk is committed with. A request of one chunk needs no other step.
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
        // Chunks are worked in order, so the last one usually answers without a full read.
        if head.expires_at.is_some()
            || !head.is_final(0)
            || !self.state.chunk(&key(last)).await?.is_final(last)
        {
            return Ok(());
        }
        let (mut finals, mut finished_at, mut lacking) = (0, head.updated_at, Vec::new());
        let mut has_discards = head.has_rejected_rows();
        let visit = |index, chunk: Chunk| {
            has_discards |= chunk.has_rejected_rows();
            finals += u32::from(chunk.is_final(index));
            finished_at = finished_at.max(chunk.updated_at);
            lacking.extend(chunk.expires_at.is_none().then_some(index));
            finals == index
        };
        self.state.later_chunks(request, 1, visit).await?;
        if finals < last {
            return Ok(());
        }
        let time = self.expiry_after(finished_at, has_discards);
        let expire = |index| async move { self.state.expire_chunk(&key(index), time).await };
        stream::iter(lacking).map(Ok).try_for_each_concurrent(STORE_CALLS, expire).boxed().await?;
        // Last, because its expiry says that all the others have theirs.
        expire(0).await
    }

    /// From epoch milliseconds to the epoch seconds that DynamoDB's TTL reads.
    fn expiry_after(&self, finished_at: i64, has_discards: bool) -> i64 {
        // Only the receipt keeps a replay from bringing discarded rows back, and S3 expires late.
        let for_replays = if has_discards && self.archive_days > 0 {
            self.archive_days.saturating_add(2)
        } else {
            0
        };
        finished_at / 1000 + i64::from(self.receipt_days.max(for_replays)) * 86_400
    }
}
