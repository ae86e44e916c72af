//! When something last arrived in a dataset, and whether that is longer ago than it expects.

use forebay_format::{
    model::ids::{DatasetName, RequestId},
    settings::Dataset,
};
use jiff::Timestamp;

use crate::{
    deployment::Deployment,
    payloads::{Backlog, COUNTED},
    runtime::{
        DatasetReport, LeaseState, RunControl, RunOptions, Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        state::{control_flags::ControlFlags, leases::LeaseKey},
    },
};

/// The newest request that a run has seen in each. One that is pending may be newer.
pub async fn last_seen_in(
    deployment: &Deployment,
    datasets: &[DatasetName],
) -> Result<Vec<Option<RequestId>>, StoreError> {
    let keys = Vec::from_iter(datasets.iter().cloned().map(LeaseKey::Process));
    let notes = deployment.stores.state().lease_states(&keys).await?;
    Ok(notes
        .into_iter()
        .map(|text| serde_json::from_str::<LeaseState>(&text?).ok()?.last_arrival)
        .collect())
}

pub async fn last_seen(
    deployment: &Deployment,
    dataset: &DatasetName,
) -> Result<Option<RequestId>, StoreError> {
    Ok(last_seen_in(deployment, std::slice::from_ref(dataset)).await?.pop().flatten())
}

/// Silence counts from the last arrival, or with none, from when a run first looked out for it.
pub fn is_silent(
    dataset: &Dataset,
    last: Option<RequestId>,
    flags: &ControlFlags,
    now: Timestamp,
) -> bool {
    let since = last.map(|id| id.received_at().as_millisecond()).or(flags.watched_since);
    let limit = dataset.expect_every.map(|gap| gap.as_millis());
    since.zip(limit).is_some_and(|(since, limit)| i128::from(now.as_millisecond() - since) > limit)
}

/// A report for each dataset with `expect_every` that is silent, or cannot be told.
pub async fn silences(
    deployment: &Deployment,
    options: &RunOptions,
    control: &RunControl,
) -> Vec<(String, DatasetReport)> {
    let watched =
        deployment.selected(&options.selection).filter(|dataset| dataset.expect_every.is_some());
    let watched = watched.filter(|_| options.selection.is_whole_datasets() && !options.dry_run);
    let checks = watched.map(|dataset| async move {
        let mut report = DatasetReport::default();
        match control.until_over(check(deployment, dataset)).await? {
            Ok(false) => return None,
            Ok(true) => report.silent = true,
            Err(error) => report.problem(
                dataset.name.as_str(),
                None,
                format_args!("its last arrival cannot be read: {error}"),
            ),
        }
        Some((dataset.name.to_string(), report))
    });
    in_order(STORE_CALLS, checks).await.into_iter().flatten().collect()
}

async fn check(deployment: &Deployment, dataset: &Dataset) -> Result<bool, StoreError> {
    let (state, name, now) = (deployment.stores.state(), &dataset.name, deployment.clock.now());
    let seen = last_seen(deployment, name).await?;
    let flags =
        if seen.is_none() { state.control_flags(name).await? } else { ControlFlags::default() };
    if seen.is_none() && flags.watched_since.is_none() {
        state.watch_from(name, now.as_millisecond()).await?;
    }
    if !is_silent(dataset, seen, &flags, now) {
        return Ok(false);
    }
    // No run lists the payloads of a dataset that is paused.
    let recent = Selection {
        since: dataset.expect_every.and_then(|gap| now.checked_sub(gap).ok()),
        ..Selection::default()
    };
    Ok(Backlog::count(deployment, name.as_str(), &recent, COUNTED).await?.newest_arrival.is_none())
}
