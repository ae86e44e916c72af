//! Counts the rows and payloads that are set aside. The counts come from the chunks' pointers, so
//! no object is read and no stale object is counted.

use std::collections::{BTreeMap, BTreeSet};

use forebay_format::model::{
    codes::Code,
    ids::{DatasetName, RequestRef},
};
use futures::TryStreamExt;

use super::Ledger;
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
    /// The count stopped at its limit, so it lacks the newest objects.
    pub has_more: bool,
}

impl SetAsideCounts {
    pub fn total_rows(&self) -> u64 {
        self.rows.values().sum()
    }

    fn count(&mut self, key: &SetAsideKey, chunk: &Chunk, selection: &Selection) {
        let Some(pointer) = chunk.pointer_to(key) else { return };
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
    /// Counts the selected rows and payloads in a dataset's objects of one kind. With
    /// `max_objects`, only the oldest that many objects are counted.
    pub async fn count_set_aside(
        &self,
        kind: SetAside,
        dataset: &DatasetName,
        selection: &Selection,
        max_objects: Option<u16>,
    ) -> Result<SetAsideCounts, StoreError> {
        let mut pages = self.bucket.list(kind.prefix(dataset)).pages_up_to(max_objects);
        let mut counts = SetAsideCounts::default();
        while let Some(page) = pages.try_next().await? {
            self.add_page(&mut counts, &page, selection).await?;
            counts.has_more = page.has_next;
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
