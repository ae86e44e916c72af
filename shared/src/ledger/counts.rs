//! Counts the rows and payloads that are set aside. The counts come from the chunks' pointers, so
//! no object is read and no stale object is counted.

use std::collections::{BTreeMap, BTreeSet};

use forebay_format::model::{
    codes::Code,
    ids::{DatasetName, RequestRef},
};
use futures::TryStreamExt;

use super::{HeldPreview, Ledger};
use crate::{
    runtime::Selection,
    store::{
        StoreError,
        bucket::{
            keys::{SetAside, SetAsideKey},
            listing::ListPage,
        },
        state::chunk::Chunk,
    },
};

const MAX_SKIPS: usize = 8;
const OBJECTS_AFTER_A_SKIP: u16 = 100;

/// What a dataset has under `failed/` or under `rejected/`.
#[derive(Default)]
pub struct SetAsideCounts {
    /// The number of rows with each error code.
    pub rows: BTreeMap<&'static str, u64>,
    /// The number of rejected payloads with each error code.
    pub payloads: BTreeMap<&'static str, u64>,
    pub requests: BTreeSet<RequestRef>,
    /// The number of objects whose chunks are damaged or from a later release.
    pub uncounted: u64,
    /// The count stopped at its limit, so it lacks some objects.
    pub has_more: bool,
}

impl SetAsideCounts {
    pub fn total_rows(&self) -> u64 {
        self.rows.values().sum()
    }

    fn count(&mut self, key: &SetAsideKey, chunk: &Chunk, selection: &Selection) {
        // A preview waits for its sender, and not for an operator.
        let Some(pointer) = chunk.pointer_to(key).filter(|_| !HeldPreview::is_one(chunk)) else {
            return;
        };
        for (code, rows) in
            pointer.codes.iter().filter(|(code, _)| selection.has_code(code.as_str()))
        {
            *self.rows.entry(code.as_str()).or_default() += u64::from(*rows);
            self.requests.insert(key.chunk.request.clone());
        }
        if let Some(error) =
            chunk.error.as_ref().filter(|error| selection.has_code(error.code.as_str()))
        {
            *self.payloads.entry(error.code.as_str()).or_default() += 1;
            self.requests.insert(key.chunk.request.clone());
        }
    }
}

impl Ledger<'_> {
    /// Counts the selected rows and payloads in a dataset's objects of one kind.
    ///
    /// With `max_objects`, the count skips the rest of a sender's day after that many objects, so that
    /// one sender cannot hide the others, and it ends after a few such skips.
    pub async fn count_set_aside(
        &self,
        kind: SetAside,
        dataset: &DatasetName,
        selection: &Selection,
        max_objects: Option<u16>,
    ) -> Result<SetAsideCounts, StoreError> {
        let first_day = selection.since.map(|time| time.strftime("%F").to_string());
        let mut listing = self.bucket.list(kind.prefix(dataset)).after(first_day);
        let mut counts = SetAsideCounts::default();
        let Some(mut max_objects) = max_objects else {
            let mut pages = listing.pages();
            while let Some(page) = pages.try_next().await? {
                self.add_page(&mut counts, &page, selection).await?;
            }
            return Ok(counts);
        };
        for _ in 0..=MAX_SKIPS {
            let page = listing.first(max_objects).await?;
            self.add_page(&mut counts, &page, selection).await?;
            let Some(last) = page.objects.last().filter(|_| page.has_next) else { break };
            counts.has_more = true;
            let senders_day = Vec::from_iter(last.key.split('/').take(4)).join("/");
            listing =
                self.bucket.list(kind.prefix(dataset)).after_key(Some(format!("{senders_day}/~")));
            max_objects = max_objects.min(OBJECTS_AFTER_A_SKIP);
        }
        Ok(counts)
    }

    async fn add_page(
        &self,
        counts: &mut SetAsideCounts,
        page: &ListPage,
        selection: &Selection,
    ) -> Result<(), StoreError> {
        let keys = super::set_aside::selected(page, selection);
        let chunk_keys: Vec<_> = keys.iter().map(|key| key.chunk.clone()).collect();
        for (key, chunk) in keys.iter().zip(self.state.chunks(&chunk_keys).await?) {
            match chunk {
                Ok(chunk) => counts.count(key, &chunk, selection),
                Err(_) => counts.uncounted += 1,
            }
        }
        Ok(())
    }
}
