//! Finds a request by its id alone.
//!
//! A receipt is stored under its dataset and its sender, so an operator who has only the id needs a
//! search. The search also finds the requests of senders that have been removed from the settings.

use std::collections::BTreeSet;

use forebay_format::model::{
    ids::{DatasetName, RequestId, RequestRef, SenderName},
    receipt::Receipt,
};
use futures::FutureExt;
use jiff::Timestamp;

use super::budget::{Queries, QueryFuture};
use crate::{
    payloads::archive,
    store::{
        ErrorClass, StoreError,
        bucket::keys::{ChunkKey, PENDING},
        state::{activity::NOTED_WITHIN_MILLIS, chunk::Chunk},
    },
};

/// One call can ask for this many first chunks, which is cheaper than finding out which of them
/// exist.
const MAX_GUESSED_PARTITIONS: usize = 100;

/// The datasets and senders under which receipts may be stored.
pub type Partitions = BTreeSet<(DatasetName, SenderName)>;

impl<'a> Queries<'a> {
    /// Returns a request's receipt, whichever dataset and sender the request has.
    pub fn find(self, id: RequestId) -> QueryFuture<'a, Option<Receipt>> {
        self.find_in(None, id)
    }

    /// Returns a request's receipt, if the request is in the given dataset. `None` searches them
    /// all.
    pub fn find_in(
        self,
        dataset: Option<&'a DatasetName>,
        id: RequestId,
    ) -> QueryFuture<'a, Option<Receipt>> {
        let finding = async move {
            let Some(request) = self.locate_receipt(dataset, id).await? else { return Ok(None) };
            let ledger = self.deployment.ledger();
            let mut receipt = ledger.receipt(&request).await?;
            if let Some(receipt) = &mut receipt {
                ledger.add_control_flags(receipt).await;
            }
            Ok(receipt)
        };
        finding.boxed()
    }

    /// Returns whether a request has a receipt, or after that has expired, a payload in the
    /// archive.
    pub fn has_request(self, id: RequestId) -> QueryFuture<'a, bool> {
        async move { Ok(self.locate(id).await?.is_some()) }.boxed()
    }

    /// Finds a request, even if all that is left of it is in the archive.
    pub(crate) async fn locate(self, id: RequestId) -> Result<Option<RequestRef>, StoreError> {
        match self.locate_receipt(None, id).await? {
            Some(request) => Ok(Some(request)),
            None => self.locate_in_archive(None, id).await,
        }
    }

    /// Finds a request that is pending or has a receipt. The receipt may have expired a moment ago.
    pub(super) async fn locate_receipt(
        self,
        dataset: Option<&DatasetName>,
        id: RequestId,
    ) -> Result<Option<RequestRef>, StoreError> {
        let likely = self.partitions_in_settings(dataset);
        if likely.len() <= MAX_GUESSED_PARTITIONS
            && let Some(request) = self.locate_among(likely, id).await?
        {
            return Ok(Some(request));
        }
        // The bucket is searched before the whole table, so that a request that is processed
        // meanwhile is found in the table.
        for name in self.pending_datasets(dataset).await? {
            if let Some(key) = self.bucket().find_pending(&name, id).await? {
                return Ok(Some(key.request));
            }
        }
        let mut partitions = self.partitions(dataset).await?;
        if !self.budget.may_scan {
            let active = self.active_partitions(dataset).await?.into_iter();
            partitions.extend(active.filter(|(end, _)| id < *end).map(|(_, partition)| partition));
        }
        let found = self.locate_among(partitions, id).await?;
        if found.is_some() || self.budget.may_scan {
            return Ok(found);
        }
        // Without a scan, only the archive can name a sender that has been removed from the
        // settings.
        self.locate_in_archive(dataset, id).await
    }

    async fn locate_in_archive(
        self,
        dataset: Option<&DatasetName>,
        id: RequestId,
    ) -> Result<Option<RequestRef>, StoreError> {
        let names = match dataset {
            Some(name) => vec![name],
            None => self.deployment.settings.dataset_names().collect(),
        };
        for name in names {
            if let Some(archived) = archive::find(self.bucket(), name, id).await? {
                return Ok(Some(archived.request));
            }
        }
        Ok(None)
    }

    /// Returns the request with this id, if one of the partitions has its first chunk.
    async fn locate_among(
        self,
        partitions: Partitions,
        id: RequestId,
    ) -> Result<Option<RequestRef>, StoreError> {
        let requests =
            partitions.into_iter().map(|(dataset, sender)| RequestRef { dataset, sender, id });
        let keys = Vec::from_iter(requests.map(|request| ChunkKey { request, index: 0 }));
        let heads = self.state().chunks(&keys).await?;
        // A chunk that this release cannot read still shows where the request is.
        let exists = |head: &Result<Chunk, StoreError>| head.as_ref().map_or(true, Chunk::exists);
        Ok(keys.into_iter().zip(heads).find(|(_, head)| exists(head)).map(|(key, _)| key.request))
    }

    /// Returns the given dataset, or with `None`, every dataset that has a folder under `pending/`.
    pub(super) async fn pending_datasets(
        self,
        dataset: Option<&DatasetName>,
    ) -> Result<Vec<DatasetName>, StoreError> {
        if let Some(name) = dataset {
            return Ok(vec![name.clone()]);
        }
        let folders = self.bucket().list(PENDING).top_level().await?.folders;
        Ok(folders.iter().filter_map(|folder| folder.parse().ok()).collect())
    }

    /// Returns the partitions that hold receipts. If the budget or the caller's role does not allow
    /// a scan of the state table, these are only the partitions that the settings allow.
    pub(super) async fn partitions(
        self,
        dataset: Option<&DatasetName>,
    ) -> Result<Partitions, StoreError> {
        if !self.budget.may_scan {
            return Ok(self.partitions_in_settings(dataset));
        }
        match self.state().senders().await {
            Ok(mut partitions) => {
                partitions.retain(|(name, _)| dataset.is_none_or(|dataset| dataset == name));
                Ok(partitions)
            }
            Err(error) if error.class == ErrorClass::Configuration => {
                Ok(self.partitions_in_settings(dataset))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the partitions of the senders whose activity is recorded, starting with the latest. Each
    /// comes with an id that is above those of all its requests.
    pub(super) async fn active_partitions(
        self,
        dataset: Option<&DatasetName>,
    ) -> Result<Vec<(RequestId, (DatasetName, SenderName))>, StoreError> {
        let mut found = Vec::new();
        for (sender, activity) in self.state().activity().await? {
            for (name, last) in activity.last_requests {
                let end = Timestamp::from_millisecond(last + NOTED_WITHIN_MILLIS + 1);
                if dataset.is_none_or(|dataset| *dataset == name) {
                    found.push((
                        RequestId::before(end.unwrap_or(Timestamp::MAX)),
                        (name, sender.clone()),
                    ));
                }
            }
        }
        found.sort_by(|a, b| b.cmp(a));
        Ok(found)
    }

    /// Returns the partitions of the configured senders and of the two built-in senders.
    pub(super) fn partitions_in_settings(self, dataset: Option<&DatasetName>) -> Partitions {
        let settings = &self.deployment.settings;
        let mut partitions = Partitions::new();
        for sender in &settings.senders {
            partitions
                .extend(sender.datasets.iter().map(|name| (name.clone(), sender.name.clone())));
        }
        for sender in [SenderName::default_sender(), SenderName::anonymous()] {
            partitions.extend(settings.dataset_names().map(|name| (name.clone(), sender.clone())));
        }
        partitions.retain(|(name, _)| dataset.is_none_or(|dataset| dataset == name));
        partitions
    }
}
