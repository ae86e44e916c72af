//! Detects datasets and senders that have had no request for longer than their `expect_every`.

use forebay_format::{
    model::ids::{DatasetName, RequestId, SenderName},
    settings::Dataset,
};
use jiff::Timestamp;

use crate::{
    deployment::{Deployment, Run},
    payloads::{Backlog, MAX_COUNTED_REQUESTS},
    runtime::{
        DatasetReport, LeaseState, RunControl, RunOptions, RunReport, Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        StoreError,
        state::{activity::Activity, control_flags::ControlFlags, leases::LeaseKey},
    },
};

/// No dataset can have this name, so the silent senders get a line of their own in a report.
const SENDERS_LINE: &str = "senders/";

/// What a dataset's lease shows of its arrivals.
#[derive(Clone, Copy)]
pub struct LastSeen {
    /// The newest request that a run has seen. A pending request may be newer.
    pub arrival: Option<RequestId>,
    /// A run has held the lease, so the dataset may have receipts.
    pub was_processed: bool,
}

pub async fn last_seen_in(
    deployment: &Deployment,
    datasets: &[DatasetName],
) -> Result<Vec<LastSeen>, StoreError> {
    let keys = Vec::from_iter(datasets.iter().cloned().map(LeaseKey::Process));
    let states = deployment.stores.state().lease_states(&keys).await?;
    let last_seen = |text: Option<String>| LastSeen {
        was_processed: text.is_some(),
        arrival: text.and_then(|text| serde_json::from_str::<LeaseState>(&text).ok()?.last_arrival),
    };
    Ok(states.into_iter().map(last_seen).collect())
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
    let watched = deployment.selected(&options.selection);
    let watched = Vec::from_iter(watched.filter(|dataset| dataset.expect_every.is_some()));
    let names = Vec::from_iter(watched.iter().map(|dataset| dataset.name.clone()));
    let reading = async {
        futures::try_join!(
            last_seen_in(deployment, &names),
            deployment.stores.state().control_flags_of(&names)
        )
    };
    let unread = |name: &DatasetName, error: &StoreError| {
        let mut report = DatasetReport::default();
        report.problem(
            name.as_str(),
            None,
            format_args!("its last arrival cannot be read: {error}"),
        );
        (name.to_string(), report)
    };
    let (seen, flags) = match control.until_writing_ends(reading).await {
        Some(Ok(read)) => read,
        Some(Err(error)) => return names.iter().map(|name| unread(name, &error)).collect(),
        None => return Vec::new(),
    };
    let mut checks = Vec::new();
    for ((dataset, seen), flags) in watched.into_iter().zip(seen).zip(flags) {
        checks.push(async move {
            match control
                .until_writing_ends(check(deployment, dataset, seen.arrival, flags))
                .await?
            {
                Ok(false) => None,
                Ok(true) => Some((
                    dataset.name.to_string(),
                    DatasetReport { silent: true, ..DatasetReport::default() },
                )),
                Err(error) => Some(unread(&dataset.name, &error)),
            }
        });
    }
    in_order(STORE_CALLS, checks.into_iter()).await.into_iter().flatten().collect()
}

async fn check(
    deployment: &Deployment,
    dataset: &Dataset,
    seen: Option<RequestId>,
    flags: ControlFlags,
) -> Result<bool, StoreError> {
    let state = deployment.stores.state();
    let name = &dataset.name;
    let now = deployment.clock.now();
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

/// Silence counts from the sender's last request or, if that is later, from when it was first expected.
pub fn is_sender_silent(deployment: &Deployment, name: &SenderName, activity: &Activity) -> bool {
    let limit = match deployment.settings.sender(name) {
        Some(sender) => sender.expect_every.map(|gap| gap.as_millis() as i64),
        None => activity.expect_every,
    };
    let since = activity.last_arrival.max(activity.watched_since);
    since.zip(limit).is_some_and(|(since, limit)| deployment.clock.millis() - since > limit)
}

/// Adds the silent senders to the report. This comes after the run's tasks, which record the arrivals.
pub async fn check_silent_senders(
    run: &Run<'_>,
    has_watched_senders: bool,
    report: &mut RunReport,
) {
    let Run { deployment, options, control, .. } = run;
    let is_needed = has_watched_senders
        || deployment.settings.senders.iter().any(|sender| sender.expect_every.is_some());
    let is_whole = options.selection.is_whole_datasets() && options.selection.dataset.is_none();
    if !is_needed || !is_whole || options.dry_run {
        return;
    }
    let mut line = DatasetReport::default();
    match control.until_commits_end(silent_senders(deployment, report)).await {
        Some(Ok(senders)) if !senders.is_empty() => {
            line.silent = true;
            line.silent_senders.extend(senders);
        }
        Some(Err(error)) => {
            line.problem(
                SENDERS_LINE,
                None,
                format_args!("the last arrivals cannot be read: {error}"),
            );
        }
        _ => return,
    }
    report.add(SENDERS_LINE, line);
}

async fn silent_senders(
    deployment: &Deployment,
    report: &RunReport,
) -> Result<Vec<SenderName>, StoreError> {
    let state = deployment.stores.state();
    let mut all = state.activity().await?;
    for sender in &deployment.settings.senders {
        if sender.expect_every.is_some() && !all.contains_key(&sender.name) {
            state.expect_sender(&sender.name, None, deployment.clock.millis()).await?;
        }
    }

    // No run records the arrivals in a dataset that is not being written.
    let is_stopped = |dataset: &DatasetName| {
        report.datasets.get(dataset.as_str()).is_some_and(|own| own.paused || own.table_unavailable)
    };
    all.retain(|name, activity| {
        is_sender_silent(deployment, name, activity)
            && !activity.last_requests.keys().any(is_stopped)
    });
    Ok(all.into_keys().collect())
}
