//! Detects datasets in which no request has arrived for longer than their `expect_every`.

use forebay_format::{
    model::ids::{DatasetName, RequestId},
    settings::Dataset,
};
use jiff::Timestamp;

use crate::{
    deployment::Deployment,
    payloads::{Backlog, MAX_COUNTED_REQUESTS},
    runtime::{
        DatasetReport, LeaseState, RunControl, RunOptions, Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        state::{control_flags::ControlFlags, leases::LeaseKey},
    },
};

/// Returns the newest request that a run has seen in each of the datasets. A pending request may be
/// newer.
pub async fn last_seen_in(
    deployment: &Deployment,
    datasets: &[DatasetName],
) -> Result<Vec<Option<RequestId>>, StoreError> {
    let keys = Vec::from_iter(datasets.iter().cloned().map(LeaseKey::Process));
    let states = deployment.stores.state().lease_states(&keys).await?;
    Ok(states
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

/// Returns whether a dataset has been silent for too long. Silence counts from the last arrival or,
/// if there has been none, from when a run first checked the dataset.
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

/// Returns a report for each dataset with `expect_every` that is silent, or whose last arrival
/// cannot be read.
pub async fn check_silent_datasets(
    deployment: &Deployment,
    options: &RunOptions,
    control: &RunControl,
) -> Vec<(String, DatasetReport)> {
    if !options.selection.is_whole_datasets() || options.dry_run {
        return Vec::new();
    }
    let watched =
        deployment.selected(&options.selection).filter(|dataset| dataset.expect_every.is_some());
    let checks = watched.map(|dataset| async move {
        let mut report = DatasetReport::default();
        match control.until_writing_ends(check(deployment, dataset)).await? {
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
    let state = deployment.stores.state();
    let name = &dataset.name;
    let now = deployment.clock.now();
    let seen = last_seen(deployment, name).await?;
    let flags =
        if seen.is_none() { state.control_flags(name).await? } else { ControlFlags::default() };
    if seen.is_none() && flags.watched_since.is_none() {
        state.watch_from(name, now.as_millisecond()).await?;
    }
    if !is_silent(dataset, seen, &flags, now) {
        return Ok(false);
    }

    // No run records the arrivals of a paused dataset, so the pending payloads are checked too.
    let recent = Selection {
        since: dataset.expect_every.and_then(|gap| now.checked_sub(gap).ok()),
        ..Selection::default()
    };
    Ok(Backlog::count(deployment, name.as_str(), &recent, MAX_COUNTED_REQUESTS)
        .await?
        .newest_arrival
        .is_none())
}
