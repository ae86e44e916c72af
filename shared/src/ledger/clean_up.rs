//! Step 4 of the commit, which deletes the set-aside objects that have become obsolete.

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
    /// The objects' requests that have several chunks. These may be finished, and need an expiry.
    large_requests: BTreeSet<RequestRef>,
    /// The objects' requests whose status may have changed.
    to_notify: BTreeSet<RequestRef>,
}

impl Stale {
    /// Returns the obsolete objects among `objects`, which all belong to `chunk`.
    pub fn among(objects: &[SetAsideKey], chunk: &Chunk) -> Self {
        let objects: Vec<_> =
            objects.iter().filter(|key| chunk.is_obsolete(key)).cloned().collect();

        let mut large_requests = BTreeSet::new();
        if let Some(key) = objects.first()
            && chunks_of(chunk.total) > 1
        {
            large_requests.insert(key.chunk.request.clone());
        }

        // A retry that leaves some of the chunk's rows failed has changed no status.
        let still_fails = chunk.objects.iter().any(|pointer| pointer.key.kind == SetAside::Failed);
        let changed = objects.iter().find(|key| !(key.kind == SetAside::Failed && still_fails));
        let mut to_notify = BTreeSet::new();
        if let Some(key) = changed {
            to_notify.insert(key.chunk.request.clone());
        }
        Self { objects, large_requests, to_notify }
    }

    pub fn extend(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.large_requests.extend(other.large_requests);
        self.to_notify.extend(other.to_notify);
    }
}

impl Ledger<'_> {
    /// Sets expiries, queues notifications, and deletes the objects. The delete comes last, so that
    /// after a crash a later run finds the stale objects and repeats all three steps.
    pub async fn delete_stale(&self, stale: Stale) -> Result<(), StoreError> {
        for request in &stale.large_requests {
            self.set_expiry(request).await?;
        }
        self.enqueue_notifications(&Vec::from_iter(&stale.to_notify)).await?;
        self.bucket.delete(stale.objects.iter().map(SetAsideKey::to_string).collect()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ledger::examples::key, store::bucket::keys::SetAsideContent};

    #[test]
    fn only_a_request_of_several_chunks_is_read_again_for_its_expiry() {
        let kind = SetAside::Failed;
        let content = SetAsideContent::Rows;
        let object =
            [SetAsideKey { kind, chunk: key(0), revision: 1, tried: 0, random: 0, content }];
        let counts = [500, 501].map(|total| {
            let mut chunk = Chunk::default();
            chunk.revision = 2;
            chunk.total = total;
            let stale = Stale::among(&object, &chunk);
            (stale.objects.len(), stale.large_requests.len())
        });
        assert_eq!(counts, [(1, 0), (1, 1)]);
    }
}
