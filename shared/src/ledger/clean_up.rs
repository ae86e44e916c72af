//! Step 4 of the commit: deletes the set-aside objects that their chunks have outgrown.

use std::collections::BTreeSet;

use forebay_format::model::ids::RequestRef;

use super::Ledger;
use crate::store::{
    StoreError,
    bucket::keys::{SetAside, SetAsideKey},
    state::chunk::{Chunk, chunks_of},
};

/// Objects that no commit, past or future, can point to.
#[derive(Default)]
pub struct Stale {
    objects: Vec<SetAsideKey>,
    /// Those of their requests that have several chunks, and may be finished now.
    large_requests: BTreeSet<RequestRef>,
    /// Those whose status may have changed.
    to_announce: BTreeSet<RequestRef>,
}

impl Stale {
    /// Those of one chunk's `objects` that it has outgrown.
    pub fn among(objects: &[SetAsideKey], chunk: &Chunk) -> Self {
        let objects: Vec<_> =
            objects.iter().filter(|key| chunk.is_obsolete(key)).cloned().collect();
        let large = objects.first().filter(|_| chunks_of(chunk.total) > 1);
        // A retry that leaves some of the chunk's rows failed has changed no status.
        let still_fails = chunk.objects.iter().any(|pointer| pointer.key.kind == SetAside::Failed);
        let changed = objects.iter().find(|key| !(key.kind == SetAside::Failed && still_fails));
        Self {
            to_announce: changed.map(|key| key.chunk.request.clone()).into_iter().collect(),
            large_requests: large.map(|key| key.chunk.request.clone()).into_iter().collect(),
            objects,
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.large_requests.extend(other.large_requests);
        self.to_announce.extend(other.to_announce);
    }
}

impl Ledger<'_> {
    /// The delete comes last: after a kill, the stale object is what brings a run back here.
    pub async fn delete_stale(&self, stale: Stale) -> Result<(), StoreError> {
        for request in &stale.large_requests {
            self.set_expiry(request).await?;
        }
        self.enqueue_notifications(&Vec::from_iter(&stale.to_announce)).await?;
        self.bucket.delete(stale.objects.iter().map(SetAsideKey::to_string).collect()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ledger::examples::key, store::bucket::keys::SetAsideContent};

    #[test]
    fn only_a_request_of_several_chunks_is_read_again_for_its_expiry() {
        let (kind, content) = (SetAside::Failed, SetAsideContent::Rows);
        let object =
            [SetAsideKey { kind, chunk: key(0), revision: 1, tried: 0, random: 0, content }];
        let counts = [500, 501].map(|total| {
            let mut chunk = Chunk::default();
            (chunk.revision, chunk.total) = (2, total);
            let stale = Stale::among(&object, &chunk);
            (stale.objects.len(), stale.large_requests.len())
        });
        assert_eq!(counts, [(1, 0), (1, 1)]);
    }
}
