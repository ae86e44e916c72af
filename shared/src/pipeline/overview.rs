//! Each dataset at a glance.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Forebay, Selection};
use crate::{
    DatasetName, RequestId,
    store::{
        StoreError,
        keys::{FiledKey, PENDING, Shelf},
    },
};

/// What waits, and what is set aside, in one dataset.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DatasetOverview {
    pub dataset: DatasetName,
    /// False for a dataset that has objects and has left the settings.
    pub in_settings: bool,
    pub paused: bool,
    /// Pending requests.
    pub backlog: u64,
    pub oldest_pending_seconds: u64,
    /// Rows under `failed/`.
    pub retrying: u64,
    /// Rows under `rejected/`.
    pub rejected: u64,
    /// Payloads under `rejected/` that cannot be read.
    pub failed_requests: u64,
    /// Those rows and payloads by error code.
    pub codes: BTreeMap<&'static str, u64>,
}

/// What is on one shelf, by error code.
#[derive(Default)]
pub(super) struct Shelved {
    rows: BTreeMap<&'static str, u64>,
    payloads: BTreeMap<&'static str, u64>,
    requests: BTreeSet<RequestId>,
}

impl Shelved {
    pub fn rows(&self) -> u64 {
        self.rows.values().sum()
    }
}

impl Forebay {
    /// The selected datasets: those in the settings, and any other that still has objects.
    pub async fn overview(
        &self,
        selection: &Selection,
    ) -> Result<Vec<DatasetOverview>, StoreError> {
        let mut names: BTreeSet<DatasetName> = self.settings.dataset_names().cloned().collect();
        for prefix in [PENDING, Shelf::Failed.root(), Shelf::Rejected.root()] {
            names.extend(
                self.stores
                    .bucket()
                    .list(prefix)
                    .top_level()
                    .await?
                    .folders
                    .iter()
                    .filter_map(|folder| folder.parse().ok()),
            );
        }
        let mut overviews = Vec::new();
        for dataset in names.into_iter().filter(|name| selection.has_dataset(name.as_str())) {
            let (backlog, paused, failed, rejected) = futures::try_join!(
                self.backlog(dataset.as_str(), selection, u64::MAX),
                self.stores.state().is_paused(&dataset),
                self.shelved_among(Shelf::Failed, &dataset, selection),
                self.shelved_among(Shelf::Rejected, &dataset, selection),
            )?;
            let mut codes = BTreeMap::new();
            for (code, count) in
                [&failed.rows, &rejected.rows, &rejected.payloads].into_iter().flatten()
            {
                *codes.entry(*code).or_default() += count;
            }
            overviews.push(DatasetOverview {
                in_settings: self.settings.datasets.contains_key(&dataset),
                dataset,
                paused,
                backlog: backlog.requests,
                oldest_pending_seconds: backlog.oldest_seconds,
                retrying: failed.rows(),
                rejected: rejected.rows(),
                failed_requests: rejected.payloads.values().sum(),
                codes,
            });
        }
        Ok(overviews)
    }

    /// Compares each dataset's keys with those of its real table.
    pub async fn check_tables(&self) -> BTreeMap<DatasetName, Result<(), StoreError>> {
        let mut results = BTreeMap::new();
        for (name, dataset) in &self.settings.datasets {
            results.insert(name.clone(), self.stores.table(dataset).check_keys().await);
        }
        results
    }

    /// The requests that a selection picks out by their id, or by a code of their set-aside rows.
    pub(super) async fn named_by(
        &self,
        selection: &Selection,
    ) -> Result<BTreeSet<RequestId>, StoreError> {
        if selection.code.is_none() {
            return Ok(selection
                .request
                .into_iter()
                .filter(|id| selection.has_request(*id))
                .collect());
        }
        let mut ids = BTreeSet::new();
        for dataset in
            self.settings.dataset_names().filter(|name| selection.has_dataset(name.as_str()))
        {
            for shelf in [Shelf::Failed, Shelf::Rejected] {
                ids.extend(self.shelved_among(shelf, dataset, selection).await?.requests);
            }
        }
        Ok(ids)
    }

    pub(super) async fn shelved(
        &self,
        shelf: Shelf,
        dataset: &DatasetName,
    ) -> Result<Shelved, StoreError> {
        self.shelved_among(shelf, dataset, &Selection::default()).await
    }

    /// Counts from the chunks' pointers, so no object is read and no leftover is counted.
    async fn shelved_among(
        &self,
        shelf: Shelf,
        dataset: &DatasetName,
        selection: &Selection,
    ) -> Result<Shelved, StoreError> {
        let (mut listing, mut shelved) =
            (self.stores.bucket().list(shelf.prefix(dataset)), Shelved::default());
        while let Some(page) = listing.next_page().await? {
            let keys = page.objects.iter().filter_map(|object| FiledKey::parse(&object.key));
            let keys: Vec<_> =
                keys.filter(|key| selection.has_request(key.chunk.request.id)).collect();
            let chunks = self
                .stores
                .state()
                .chunks(&keys.iter().map(|key| key.chunk.clone()).collect::<Vec<_>>())
                .await?;
            for (key, chunk) in keys.iter().zip(chunks) {
                let chunk = chunk?;
                let Some(pointer) = chunk.pointer_to(key) else { continue };
                for (code, rows) in
                    pointer.codes.iter().filter(|(code, _)| selection.has_code(code.as_str()))
                {
                    *shelved.rows.entry(code.as_str()).or_default() += u64::from(*rows);
                    shelved.requests.insert(key.chunk.request.id);
                }
                if let Some(error) =
                    chunk.error.as_ref().filter(|error| selection.has_code(error.code.as_str()))
                {
                    *shelved.payloads.entry(error.code.as_str()).or_default() += 1;
                    shelved.requests.insert(key.chunk.request.id);
                }
            }
        }
        Ok(shelved)
    }
}
