//! An operator's look-ups, across datasets and senders, also those that have left the settings.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    Filter, PAGE_SCAN,
    listing::{list_with, newest_pending},
    receipt,
    receipts::{listed_receipt, note_switches},
};
use crate::{
    archive,
    deployment::Deployment,
    model::{
        ids::{CopyId, DatasetName, RequestId, RequestRef, SenderName},
        receipt::{Receipt, Status},
    },
    run::Selection,
    store::{
        Class, StoreError,
        bucket::keys::{ChunkKey, PENDING, PayloadKey, SetAside},
    },
};

/// So many first chunks can be asked for in one call, which is cheaper than finding out which exist.
const GUESSES: usize = 100;

/// A dataset and a sender, under which receipts are kept.
pub(super) type Pairs = BTreeSet<(DatasetName, SenderName)>;

pub async fn find(deployment: &Deployment, id: RequestId) -> Result<Option<Receipt>, StoreError> {
    let Some(request) = with_receipt(deployment, id).await? else { return Ok(None) };
    let mut found = receipt(deployment, &request).await?;
    if let Some(receipt) = &mut found {
        note_switches(deployment, receipt).await;
    }
    Ok(found)
}

/// The request with this id, also if all that is left of it is in the archive.
pub async fn locate(
    deployment: &Deployment,
    id: RequestId,
) -> Result<Option<RequestRef>, StoreError> {
    let mut found = with_receipt(deployment, id).await?;
    for dataset in deployment.settings.dataset_names() {
        if found.is_none() {
            let archived = archive::find(deployment.stores.bucket(), dataset, id).await?;
            found = archived.map(|archived| archived.request);
        }
    }
    Ok(found)
}

/// Its receipt may have expired a moment ago.
pub async fn with_receipt(
    deployment: &Deployment,
    id: RequestId,
) -> Result<Option<RequestRef>, StoreError> {
    let guesses = Some(allowed_pairs(deployment)).filter(|pairs| pairs.len() <= GUESSES);
    let mut found = with_head(deployment, guesses.unwrap_or_default(), id).await?;
    // The bucket comes before the whole table, so that a request that is processed meanwhile is there.
    if found.is_none() {
        for dataset in pending_datasets(deployment).await? {
            found =
                deployment.stores.bucket().find_pending(&dataset, id).await?.map(|key| key.request);
            if found.is_some() {
                break;
            }
        }
    }
    if found.is_none() {
        found = with_head(deployment, pairs_in_use(deployment).await?, id).await?;
    }
    Ok(found)
}

pub async fn requests(
    deployment: &Deployment,
    selection: &Selection,
    status: Option<Status>,
    limit: usize,
) -> Result<Vec<Receipt>, StoreError> {
    let mut receipts = selected(deployment, selection, status, limit).await?;
    for dataset in BTreeSet::from_iter(receipts.iter().map(|receipt| receipt.dataset.clone())) {
        let cancelled = deployment.stores.state().switches(&dataset).await?.cancelled;
        receipts.iter_mut().for_each(|it| it.cancelled |= cancelled.contains(&it.request_id));
    }
    Ok(receipts)
}

async fn selected(
    deployment: &Deployment,
    selection: &Selection,
    status: Option<Status>,
    limit: usize,
) -> Result<Vec<Receipt>, StoreError> {
    let filter = Filter {
        since: selection.since,
        before: selection.end_id(),
        with_replays: true,
        status,
        limit: limit.min(PAGE_SCAN.into()) as u16,
    };
    match selection.request {
        _ if selection.code.is_some() => {
            receipts_of(deployment, with_code(deployment, selection).await?, filter, limit).await
        }
        Some(id) if selection.has_request(id) => {
            let is_selected = |it: &Receipt| {
                filter.has(it.status)
                    && selection.has_dataset(it.dataset.as_str())
                    && selection.has_sender(&it.sender)
            };
            Ok(find(deployment, id).await?.filter(is_selected).into_iter().collect())
        }
        Some(_) => Ok(Vec::new()),
        None => newest(deployment, selection, filter, limit).await,
    }
}

async fn newest(
    deployment: &Deployment,
    selection: &Selection,
    mut filter: Filter,
    limit: usize,
) -> Result<Vec<Receipt>, StoreError> {
    let mut pending = Vec::new();
    for dataset in pending_datasets(deployment).await? {
        if selection.has_dataset(dataset.as_str()) {
            // Some of them may be under way, and so not `pending`.
            let count = limit.saturating_add(PAGE_SCAN.into());
            let found =
                newest_pending(deployment, &dataset, selection.sender.as_ref(), filter, count)
                    .await?;
            pending.extend(found.into_values());
        }
    }
    let pending = receipts_of(deployment, pending, filter, limit).await?;
    let mut newest: BTreeMap<_, _> = pending.into_iter().map(|it| (it.request_id, it)).collect();
    let mut pairs = if filter.status == Some(Status::Pending) {
        Pairs::new()
    } else {
        pairs_in_use(deployment).await?
    };
    pairs.retain(|(dataset, sender)| {
        selection.has_dataset(dataset.as_str()) && selection.has_sender(sender)
    });
    for (dataset, sender) in pairs {
        filter.before = selection.end_id();
        loop {
            let (receipts, next) =
                list_with(deployment, &dataset, &sender, filter, BTreeSet::new()).await?;
            newest.extend(receipts.into_iter().map(|it| (it.request_id, it)));
            while newest.len() > limit {
                newest.pop_first();
                // Nothing older can be among the newest now.
                filter.since = newest.keys().next().map(|id| id.received_at());
            }
            filter.before = next;
            if next.is_none() {
                break;
            }
        }
    }
    Ok(newest.into_values().rev().collect())
}

/// The `limit` newest receipts of these requests that pass the filter.
pub(super) async fn receipts_of(
    deployment: &Deployment,
    mut requests: Vec<PayloadKey>,
    filter: Filter,
    limit: usize,
) -> Result<Vec<Receipt>, StoreError> {
    requests.sort_by_key(|key| Reverse(key.request.id));
    requests.dedup_by_key(|key| key.request.id);
    let mut receipts = Vec::new();
    for requests in requests.chunks(GUESSES) {
        let keys: Vec<_> = requests.iter().map(|key| ChunkKey::head(&key.request)).collect();
        let heads = deployment.stores.state().chunks(&keys).await?;
        for (key @ PayloadKey { request, copy_id }, mut head) in requests.iter().zip(heads) {
            if receipts.len() == limit {
                return Ok(receipts);
            }
            // Only a copy can be a replay, or a file from the inbox.
            if let Some(unread) =
                head.as_mut().ok().filter(|head| !head.exists() && *copy_id != CopyId::ORIGINAL)
                && let Ok(Some(manifest)) =
                    deployment.stores.bucket().manifest(&key.pending()).await
            {
                unread.set_origin(&manifest.origin());
            }
            receipts.extend(
                listed_receipt(deployment, request, head).await?.filter(|it| filter.has(it.status)),
            );
        }
    }
    Ok(receipts)
}

/// The requests that have set-aside rows with the selected code.
async fn with_code(
    deployment: &Deployment,
    selection: &Selection,
) -> Result<Vec<PayloadKey>, StoreError> {
    let (mut requests, ledger) = (Vec::new(), deployment.ledger());
    for dataset in deployment.selected(selection) {
        for kind in [SetAside::Failed, SetAside::Rejected] {
            requests.extend(
                ledger
                    .census(kind, &dataset.name, selection)
                    .await?
                    .requests
                    .into_iter()
                    .map(PayloadKey::original),
            );
        }
    }
    Ok(requests)
}

/// The request with this id, if one of the pairs has its first chunk.
pub(super) async fn with_head(
    deployment: &Deployment,
    pairs: Pairs,
    id: RequestId,
) -> Result<Option<RequestRef>, StoreError> {
    let key =
        |(dataset, sender)| ChunkKey { request: RequestRef { dataset, sender, id }, index: 0 };
    let keys: Vec<_> = pairs.into_iter().map(key).collect();
    let heads = deployment.stores.state().chunks(&keys).await?;
    let found = keys
        .into_iter()
        .zip(heads)
        .find(|(_, head)| head.as_ref().map_or(true, |head| head.exists()));
    Ok(found.map(|(key, _)| key.request))
}

async fn pending_datasets(deployment: &Deployment) -> Result<Vec<DatasetName>, StoreError> {
    let folders = deployment.stores.bucket().list(PENDING).top_level().await?.folders;
    Ok(folders.iter().filter_map(|folder| folder.parse().ok()).collect())
}

/// A role that may not scan the state table finds the senders of today's settings only.
async fn pairs_in_use(deployment: &Deployment) -> Result<Pairs, StoreError> {
    match deployment.stores.state().senders().await {
        Err(error) if error.class == Class::Configuration => Ok(allowed_pairs(deployment)),
        pairs => pairs,
    }
}

pub(super) fn allowed_pairs(deployment: &Deployment) -> Pairs {
    let (settings, mut pairs) = (&deployment.settings, Pairs::new());
    for sender in &settings.senders {
        pairs.extend(sender.datasets.iter().map(|dataset| (dataset.clone(), sender.name.clone())));
    }
    for sender in [SenderName::default_sender(), SenderName::anonymous()] {
        pairs.extend(settings.dataset_names().map(|dataset| (dataset.clone(), sender.clone())));
    }
    pairs
}
