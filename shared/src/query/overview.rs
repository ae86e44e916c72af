//! Each dataset at a glance.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::search::allowed_pairs;
use crate::{
    config::Dataset,
    deployment::Deployment,
    ledger::Census,
    model::ids::{DatasetName, RequestId},
    process::{arrivals, backlog::Backlog},
    run::Selection,
    store::{
        Class, StoreError,
        bucket::keys::{PENDING, SetAside},
        state::{refusals::Refusals, switches::Switches},
    },
    value::time::fixed_width,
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
    /// Why its rows are not being written.
    pub blocked: Option<Blocked>,
    /// When its newest request arrived. Replays do not count.
    pub last_arrival: Option<String>,
    /// That is longer ago than `expect_every`.
    pub silent: bool,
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
    /// Set-aside objects that are in none of those counts, because their state items are damaged
    /// or from a later release.
    pub uncounted_objects: u64,
}

/// Why a dataset's rows are not being written.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Blocked {
    /// `not_in_settings`, `paused`, `wrong_table` or `table_unavailable`.
    pub code: &'static str,
    /// The cause and the remedy.
    pub message: String,
}

/// What has been refused in this hour and the 23 before it, the latest first. The selection leaves
/// in those that named no dataset, since they may have been meant for its own.
pub async fn refusals(
    deployment: &Deployment,
    selection: &Selection,
) -> Result<Vec<Refusals>, StoreError> {
    let mut all =
        deployment.stores.state().refusals(deployment.clock.now().as_second() / 3600 - 23).await?;
    all.retain(|refusals| {
        refusals.dataset.as_ref().is_none_or(|name| selection.has_dataset(name.as_str()))
    });
    all.sort_by(|a, b| b.last_at.cmp(&a.last_at));
    Ok(all)
}

pub async fn overview(
    deployment: &Deployment,
    selection: &Selection,
) -> Result<Vec<DatasetOverview>, StoreError> {
    let mut names: BTreeSet<DatasetName> = deployment.settings.dataset_names().cloned().collect();
    for prefix in [PENDING, SetAside::Failed.root(), SetAside::Rejected.root()] {
        let top = deployment.stores.bucket().list(prefix).top_level().await?;
        names.extend(top.folders.iter().filter_map(|folder| folder.parse().ok()));
    }
    names.retain(|name| selection.has_dataset(name.as_str()));
    let (mut overviews, ledger) = (Vec::new(), deployment.ledger());
    for dataset in names {
        let (backlog, switches, failed, rejected) = futures::try_join!(
            Backlog::count(deployment, dataset.as_str(), selection, u64::MAX),
            deployment.stores.state().switches(&dataset),
            Box::pin(ledger.census(SetAside::Failed, &dataset, selection)),
            Box::pin(ledger.census(SetAside::Rejected, &dataset, selection)),
        )?;
        let last = last_arrival(deployment, &dataset).await?;
        let counted = Counted { switches, last, backlog, failed, rejected };
        overviews.push(counted.overview(deployment, dataset).await);
    }
    Ok(overviews)
}

/// What has been read of one dataset.
pub(super) struct Counted {
    pub switches: Switches,
    pub last: Option<RequestId>,
    pub backlog: Backlog,
    pub failed: Census,
    pub rejected: Census,
}

impl Counted {
    pub async fn overview(self, deployment: &Deployment, dataset: DatasetName) -> DatasetOverview {
        let Self { switches, last, backlog, failed, rejected } = self;
        let mut codes = BTreeMap::new();
        for (code, count) in
            [&failed.rows, &rejected.rows, &rejected.payloads].into_iter().flatten()
        {
            *codes.entry(*code).or_default() += count;
        }
        let (known, last) =
            (deployment.settings.datasets.get(&dataset), last.max(backlog.newest_arrival));
        let has_work = backlog.requests + failed.total_rows() > 0;
        DatasetOverview {
            in_settings: known.is_some(),
            dataset,
            paused: switches.paused,
            blocked: blocked(deployment, known, &switches, has_work).await,
            last_arrival: last.map(|id| fixed_width(id.received_at())),
            silent: known.is_some_and(|known| {
                arrivals::is_silent(known, last, &switches, deployment.clock.now())
            }),
            backlog: backlog.requests,
            oldest_pending_seconds: backlog.oldest_seconds,
            retrying: failed.total_rows(),
            rejected: rejected.total_rows(),
            failed_requests: rejected.payloads.values().sum(),
            codes,
            uncounted_objects: failed.uncounted + rejected.uncounted,
        }
    }
}

async fn blocked(
    deployment: &Deployment,
    dataset: Option<&Dataset>,
    switches: &Switches,
    has_work: bool,
) -> Option<Blocked> {
    let because = |code, message: String| Some(Blocked { code, message });
    let Some(dataset) = dataset else {
        return because(
            "not_in_settings",
            "it is not in the settings; put it back to have its rows written".into(),
        );
    };
    if switches.paused {
        return because("paused", "it is paused; `forebay resume` lets writes go on".into());
    }
    // An operator who may not describe the table still has what the last run found.
    match (deployment.stores.table(dataset).check_keys().await, &switches.blocked) {
        (Err(error), _) if error.class == Class::Configuration && !error.is_denied() => {
            because("wrong_table", format!("{error}; {}", error.detail()))
        }
        (_, Some(why)) if has_work => because(
            "table_unavailable",
            format!("the last run found that {why}; `forebay doctor` can tell why"),
        ),
        _ => None,
    }
}

/// Before any run of this release has noted one, the receipts know.
async fn last_arrival(
    deployment: &Deployment,
    dataset: &DatasetName,
) -> Result<Option<RequestId>, StoreError> {
    let mut last = arrivals::last_seen(deployment, dataset).await?;
    let pairs = if last.is_none() { allowed_pairs(deployment) } else { BTreeSet::new() };
    for (_, sender) in pairs.iter().filter(|(name, _)| name == dataset) {
        let all = RequestId::before(Timestamp::MIN)..=RequestId::before(Timestamp::MAX);
        let newest = deployment.stores.state().heads((dataset, sender), all, 1).await?;
        let sent = newest
            .into_iter()
            .filter(|(_, head)| head.as_ref().is_ok_and(|head| head.replay_of.is_none()));
        last = last.max(sent.map(|(id, _)| id).next());
    }
    Ok(last)
}

pub async fn check_tables(
    deployment: &Deployment,
) -> BTreeMap<DatasetName, Result<(), StoreError>> {
    let mut results = BTreeMap::new();
    for (name, dataset) in &deployment.settings.datasets {
        results.insert(name.clone(), deployment.stores.table(dataset).check_keys().await);
    }
    results
}
