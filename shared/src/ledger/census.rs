//! Counts what is set aside, from the chunks' pointers. So no object is read, and no stale one is
//! counted.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;

use super::Ledger;
use crate::{
    model::{
        codes::Code,
        ids::{DatasetName, RequestRef},
    },
    run::Selection,
    store::{
        StoreError,
        bucket::{
            keys::{SetAside, SetAsideKey},
            listing::Page,
        },
        state::chunk::Chunk,
    },
};

/// What a dataset has under `failed/` or under `rejected/`.
#[derive(Default)]
pub struct Census {
    /// By error code.
    pub rows: BTreeMap<&'static str, u64>,
    /// Those that cannot be read, by error code.
    pub payloads: BTreeMap<&'static str, u64>,
    pub requests: BTreeSet<RequestRef>,
    /// Objects whose chunks are damaged or from a later release.
    pub uncounted: u64,
}

impl Census {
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
    pub async fn census(
        &self,
        kind: SetAside,
        dataset: &DatasetName,
        selection: &Selection,
    ) -> Result<Census, StoreError> {
        let (mut pages, mut census) =
            (self.bucket.list(kind.prefix(dataset)).pages(), Census::default());
        while let Some(page) = pages.try_next().await? {
            self.add_page(&mut census, &page, selection).await?;
        }
        Ok(census)
    }

    /// Of only the oldest `objects`, and whether there are more.
    pub async fn first_census(
        &self,
        kind: SetAside,
        dataset: &DatasetName,
        selection: &Selection,
        objects: u16,
    ) -> Result<(Census, bool), StoreError> {
        let (page, mut census) =
            (self.bucket.list(kind.prefix(dataset)).first(objects).await?, Census::default());
        self.add_page(&mut census, &page, selection).await?;
        Ok((census, page.has_next))
    }

    async fn add_page(
        &self,
        census: &mut Census,
        page: &Page,
        selection: &Selection,
    ) -> Result<(), StoreError> {
        let keys = super::set_aside::selected(page, selection);
        let chunk_keys: Vec<_> = keys.iter().map(|key| key.chunk.clone()).collect();
        for (key, chunk) in keys.iter().zip(self.state.chunks(&chunk_keys).await?) {
            match chunk {
                Ok(chunk) => census.count(key, &chunk, selection),
                Err(_) => census.uncounted += 1,
            }
        }
        Ok(())
    }
}
