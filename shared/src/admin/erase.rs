//! Removes every copy of a request's records, and of its replays' records, for good.
//!
//! The archive goes last, so that a command that is interrupted can still find the request.

use std::collections::BTreeSet;

use forebay_format::model::ids::{DatasetName, RequestId, RequestRef};
use serde::Serialize;

use super::{cancel, replays_of::replays_of};
use crate::{
    deployment::{Deployment, Run},
    jobs::{
        accept::idempotency_record_of,
        set_aside::{ScanAction, SetAsideScan},
    },
    ledger::Edit,
    payloads::archive,
    runtime::{RunOptions, RunReport},
    store::{
        StoreError,
        bucket::{
            Bucket,
            keys::{ARCHIVE, ChunkKey, PartsFolder, SetAside, checkpoints_prefix, pending_prefix},
        },
    },
};

/// What an erasure has removed, or in a dry run would remove.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Erasure {
    /// The keys of the objects that held something of the request.
    pub objects: Vec<String>,
    /// The number of receipts that quoted the request's records or named its file.
    pub receipts: u64,
    /// Some rows were pending or retrying, so the request is cancelled and they are never written.
    pub cancels: bool,
    /// The keys of the objects that could not be removed.
    pub left: Vec<String>,
    pub problems: Vec<String>,
}

impl Erasure {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.receipts == 0
    }

    fn add_problems(&mut self, report: RunReport) {
        self.problems.extend(report.datasets.into_values().flat_map(|dataset| dataset.problems));
    }
}

/// Erases the request `id`. `request` is `None` if neither its receipt nor its dataset is known.
pub async fn erase(
    deployment: &Deployment,
    id: RequestId,
    request: Option<RequestRef>,
    options: &RunOptions,
) -> Result<Erasure, StoreError> {
    let bucket = deployment.stores.bucket();
    let mut erasure = Erasure::default();
    if let Some(original) = request {
        if let Some(key) = idempotency_record_of(bucket, &original).await? {
            if !options.dry_run {
                bucket.delete(vec![key.clone()]).await?;
            }
            erasure.objects.push(key);
        }
        for request in [vec![original.clone()], replays_of(deployment, &original).await?].concat() {
            Box::pin(erase_outside_the_archive(
                deployment,
                &original,
                &request,
                options,
                &mut erasure,
            ))
            .await?;
        }
        let parts = keys_under(bucket, PartsFolder(original).prefix()).await?;
        if !options.dry_run {
            bucket.delete(parts.clone()).await?;
        }
        erasure.objects.extend(parts);
    }
    // This goes by the bucket's folders, because the dataset may have been removed from the
    // settings.
    let folders = bucket.list(ARCHIVE).top_level().await?.folders;
    let names = folders.iter().filter_map(|folder| folder.split('.').next()?.parse().ok());
    for dataset in BTreeSet::<DatasetName>::from_iter(names) {
        let ledger = deployment.ledger();
        erasure
            .objects
            .extend(archive::erase(bucket, &ledger, &dataset, id, options.dry_run).await?);
    }
    Ok(erasure)
}

/// Erases the copies of `request`, which is `original` or one of its replays.
async fn erase_outside_the_archive(
    deployment: &Deployment,
    original: &RequestRef,
    request: &RequestRef,
    options: &RunOptions,
    erasure: &mut Erasure,
) -> Result<(), StoreError> {
    let bucket = deployment.stores.bucket();
    let Copies { unwritten, others } = Copies::of(bucket, request).await?;
    let needs_cancelling = !unwritten.is_empty();
    erasure.cancels |= needs_cancelling;
    erasure.objects.extend(unwritten.into_iter().chain(others));
    if !options.dry_run {
        if needs_cancelling {
            deployment.stores.state().cancel(&original.dataset, original.id).await?;
            erasure.add_problems(Box::pin(cancel::stop(deployment, request, options)).await);
        }
        erasure.add_problems(Box::pin(discard(deployment, request, options)).await);
        bucket.delete(keys_under(bucket, checkpoints_prefix(request)).await?).await?;
        let Copies { unwritten, others } = Copies::of(bucket, request).await?;
        erasure.left.extend(unwritten.into_iter().chain(others));
    }
    if remove_quotes(deployment, request, options.dry_run).await? {
        erasure.receipts += 1;
    }
    Ok(())
}

/// The keys of a request's objects outside the archive.
struct Copies {
    /// These objects hold rows that are still to be written.
    unwritten: Vec<String>,
    others: Vec<String>,
}

impl Copies {
    /// Lists the folders in the order in which rows move through them, so that none is missed.
    async fn of(bucket: &Bucket, request: &RequestRef) -> Result<Self, StoreError> {
        let mut unwritten =
            keys_under(bucket, format!("{}{}", pending_prefix(&request.dataset), request.id))
                .await?;
        unwritten.extend(keys_under(bucket, SetAside::Failed.folder(request)).await?);
        let mut others = keys_under(bucket, SetAside::Rejected.folder(request)).await?;
        others.extend(keys_under(bucket, checkpoints_prefix(request)).await?);
        Ok(Self { unwritten, others })
    }
}

async fn keys_under(bucket: &Bucket, prefix: String) -> Result<Vec<String>, StoreError> {
    Ok(bucket.list(prefix).all().await?.into_iter().map(|object| object.key).collect())
}

async fn discard(deployment: &Deployment, request: &RequestRef, options: &RunOptions) -> RunReport {
    let name = request.dataset.as_str();
    let mut report = RunReport::default();
    let Some(dataset) =
        deployment.dataset_of(name, report.datasets.entry(name.into()).or_default())
    else {
        return report;
    };
    let options = options.for_request(request.id);
    let run = Run::begin(deployment, &options);
    let task = run.only_task(dataset);
    let writer = run.writer(&task);
    let ledger = run.ledger();
    let scan = SetAsideScan::new(&writer, &ledger, &options, ScanAction::Discard);
    let work = scan.under(SetAside::Rejected.folder(request), &[]).await;
    report.add(name, writer.report(work));
    report
}

/// Removes the sender's text from a receipt, and returns whether there was any.
async fn remove_quotes(
    deployment: &Deployment,
    request: &RequestRef,
    dry_run: bool,
) -> Result<bool, StoreError> {
    let state = deployment.stores.state();
    let mut chunks = vec![(0, state.chunk(&ChunkKey::head(request)).await?)];
    let visit = |index, chunk| {
        if Edit::RemoveQuotes.apply(&chunk).is_some() {
            chunks.push((index, chunk));
        }
        true
    };
    state.later_chunks(request, 1, visit).await?;
    chunks.retain(|(_, chunk)| Edit::RemoveQuotes.apply(chunk).is_some());
    let has_quotes = !chunks.is_empty();
    if !dry_run {
        for (index, chunk) in chunks {
            let key = ChunkKey { request: request.clone(), index };
            deployment.ledger().commit(&key, chunk, Edit::RemoveQuotes).await?;
        }
    }
    Ok(has_quotes)
}
