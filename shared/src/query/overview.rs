//! The state of each dataset: its backlog, its set-aside rows, and why it is not being written.

use std::collections::{BTreeMap, BTreeSet};

use forebay_format::{
    model::ids::{DatasetName, RequestId},
    settings::Dataset,
    value::time::fixed_width,
};
use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use jiff::Timestamp;
use serde::Serialize;

use super::budget::{Queries, QueryFuture};
use crate::{
    deployment::Deployment,
    jobs::{
        inbox::{self, InboxOverview},
        silence::{self, LastSeen},
    },
    ledger::SetAsideCounts,
    payloads::Backlog,
    runtime::{
        Selection,
        concurrently::{STORE_CALLS, in_order},
    },
    store::{
        ErrorClass, StoreError,
        bucket::{
            keys::{PENDING, SetAside},
            listing::ListPage,
        },
        state::{control_flags::ControlFlags, refusals::Refusals},
    },
};

const DATASETS_AT_ONCE: usize = 16;

/// What is waiting, and what is set aside, in one dataset.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DatasetOverview {
    pub dataset: DatasetName,
    /// This is false for a dataset that still has objects after it was removed from the settings.
    pub in_settings: bool,
    pub paused: bool,
    /// Why the dataset's rows are not being written.
    pub blocked: Option<Blocked>,
    /// When the newest request arrived. Replays do not count.
    pub last_arrival: Option<String>,
    /// The last arrival is longer ago than `expect_every`.
    pub silent: bool,
    /// The number of pending requests.
    pub backlog: u64,
    pub oldest_pending_seconds: u64,
    /// The number of further pending requests, whose senders are paused.
    pub of_paused_senders: u64,
    /// The number of rows under `failed/`.
    pub retrying: u64,
    /// The number of rows under `rejected/`.
    pub rejected: u64,
    /// The number of whole payloads under `rejected/`.
    pub failed_requests: u64,
    /// The set-aside rows and payloads, counted by error code.
    pub codes: BTreeMap<&'static str, u64>,
    /// The number of set-aside objects that are in none of the counts, because their state items
    /// are damaged or were written by a later release.
    pub uncounted_objects: u64,
    /// The count of pending requests stopped at the budget.
    #[serde(skip)]
    pub has_more_pending: bool,
    /// The counts of set-aside rows stopped at the budget.
    #[serde(skip)]
    pub has_more_set_aside: bool,
}

/// Why a dataset's rows are not being written.
#[derive(Debug, Serialize)]
pub struct Blocked {
    /// One of `not_in_settings`, `paused`, `wrong_table` and `table_unavailable`.
    pub code: &'static str,
    /// The cause and the remedy.
    pub message: String,
}

/// What a few calls show of every dataset, before anything is counted.
pub(super) struct DatasetHealth {
    pub dataset: DatasetName,
    flags: ControlFlags,
    last_seen: LastSeen,
    pub has_pending: bool,
    pub has_set_aside: bool,
    /// The dataset is paused, blocked, silent or not in the settings.
    pub is_stopped: bool,
}

impl DatasetHealth {
    pub fn is_unused(&self) -> bool {
        !self.last_seen.was_processed && !self.has_pending && !self.has_set_aside
    }

    pub fn needs_attention(&self) -> bool {
        self.is_stopped || self.has_set_aside
    }
}

impl<'a> Queries<'a> {
    /// Returns the selected datasets by name: those in the settings, and any other that still has
    /// objects.
    pub fn overview(self, selection: &'a Selection) -> QueryFuture<'a, Vec<DatasetOverview>> {
        async move { self.count_all(self.health(selection).await?, selection).await }.boxed()
    }

    /// Returns the files in the inbox, of one dataset if one is selected.
    pub fn inbox(self, selection: &'a Selection) -> QueryFuture<'a, InboxOverview> {
        inbox::overview(self.deployment, selection, self.budget.pending_objects).boxed()
    }

    /// Returns the posts that were refused in this hour and the 23 before it, the latest first.
    /// Posts that named no known dataset are always included, because they may have been meant for
    /// the selected one.
    pub fn refusals(self, selection: &'a Selection) -> QueryFuture<'a, Vec<Refusals>> {
        let reading = async move {
            let first_hour = self.deployment.clock.now().as_second() / 3600 - 23;
            let mut all = self.state().refusals(first_hour).await?;
            all.retain(|refusals| {
                refusals.dataset.as_ref().is_none_or(|name| selection.has_dataset(name.as_str()))
            });
            all.sort_by(|a, b| b.last_at.cmp(&a.last_at));
            Ok(all)
        };
        reading.boxed()
    }

    pub fn paused_datasets(self) -> QueryFuture<'a, Vec<DatasetName>> {
        let reading = async move {
            let names = Vec::from_iter(self.deployment.settings.dataset_names().cloned());
            let flags = self.state().control_flags_of(&names).await?;
            Ok(names
                .into_iter()
                .zip(flags)
                .filter(|(_, flags)| flags.paused)
                .map(|(name, _)| name)
                .collect())
        };
        reading.boxed()
    }

    pub fn is_paused(self, dataset: &'a DatasetName) -> QueryFuture<'a, bool> {
        async move { Ok(self.state().control_flags(dataset).await?.paused) }.boxed()
    }

    /// Compares each dataset's keys with the keys of its real table.
    pub fn check_tables(self) -> BoxFuture<'a, BTreeMap<DatasetName, Result<(), StoreError>>> {
        let checking = async move {
            let mut results = BTreeMap::new();
            for (name, dataset) in self.deployment.settings.datasets.iter() {
                let mut result = Ok(());
                for kind in dataset.schema.one_kind_per_table() {
                    result =
                        result.and(self.deployment.stores.tables().of(kind).check_keys().await);
                }
                results.insert(name.clone(), result);
            }
            results
        };
        checking.boxed()
    }

    /// Returns the health of each selected dataset, without listing any dataset's objects.
    pub(super) async fn health(
        self,
        selection: &Selection,
    ) -> Result<Vec<DatasetHealth>, StoreError> {
        let settings = &self.deployment.settings;
        let list = |root: &'static str| self.bucket().list(root).top_level();
        let roots =
            try_join_all([PENDING, SetAside::Failed.root(), SetAside::Rejected.root()].map(list))
                .await?;
        let (pending, set_aside) = roots.split_at(1);
        let stored =
            roots.iter().flat_map(|root| &root.folders).filter_map(|name| name.parse().ok());
        let mut names = BTreeSet::from_iter(settings.dataset_names().cloned().chain(stored));
        names.retain(|name| selection.has_dataset(name.as_str()));
        let names = Vec::from_iter(names);
        let (flags, last_seen) = futures::try_join!(
            self.state().control_flags_of(&names),
            silence::last_seen_in(self.deployment, &names)
        )?;

        let mut all = Vec::new();
        for ((dataset, flags), last_seen) in names.into_iter().zip(flags).zip(last_seen) {
            let has_folder =
                |root: &ListPage| root.folders.iter().any(|name| name == dataset.as_str());
            let has_pending = pending.iter().any(has_folder);
            let has_set_aside = set_aside.iter().any(has_folder);
            let is_stopped = match settings.datasets.get(&dataset) {
                None => true,
                Some(_) if flags.paused => true,
                Some(_) if has_pending => flags.blocked.is_some(),
                Some(known) => silence::is_silent(
                    known,
                    last_seen.arrival,
                    &flags,
                    self.deployment.clock.now(),
                ),
            };
            all.push(DatasetHealth {
                dataset,
                flags,
                last_seen,
                has_pending,
                has_set_aside,
                is_stopped,
            });
        }
        Ok(all)
    }

    /// Completes the datasets' overviews, side by side.
    pub(super) async fn count_all(
        self,
        all: Vec<DatasetHealth>,
        selection: &Selection,
    ) -> Result<Vec<DatasetOverview>, StoreError> {
        let names = Vec::from_iter(all.iter().map(|health| health.dataset.clone()));
        let mut wrong_tables = self.wrong_tables(&names).await;
        let mut counts = Vec::new();
        for health in all {
            let wrong_table = wrong_tables.remove(&health.dataset);
            counts.push(self.count(health, wrong_table, selection));
        }
        in_order(DATASETS_AT_ONCE, counts.into_iter()).await.into_iter().collect()
    }

    /// Says what is wrong with the table of each of these datasets that does not fit its table.
    /// Datasets with the same table and the same keys share one call.
    async fn wrong_tables(self, names: &[DatasetName]) -> BTreeMap<DatasetName, String> {
        let Deployment { settings, stores, .. } = self.deployment;
        let mut groups = BTreeMap::<_, (_, Vec<&Dataset>)>::new();
        for dataset in names.iter().filter_map(|name| settings.datasets.get(name)) {
            for kind in dataset.schema.one_kind_per_table() {
                let table = stores.tables().of(kind);
                let group = groups.entry((table.name(), kind.key_attributes()));
                group.or_insert((table, Vec::new())).1.push(dataset);
            }
        }
        let checks = Vec::from_iter(groups.values().map(|(table, _)| table.check_keys()));
        let results = in_order(STORE_CALLS, checks.into_iter()).await;
        let mut wrong = BTreeMap::new();
        for ((_, datasets), result) in groups.values().zip(results) {
            // An operator who may not describe the table still sees what the last run has found.
            if let Err(error) = result
                && error.class == ErrorClass::Configuration
                && !error.is_denied()
            {
                let message = format!("{error}; {}", error.detail());
                wrong
                    .extend(datasets.iter().map(|dataset| (dataset.name.clone(), message.clone())));
            }
        }
        wrong
    }

    /// Returns why a dataset's pending rows are not being written, or `None` if no reason is known.
    pub fn why_blocked(self, name: &'a DatasetName) -> QueryFuture<'a, Option<Blocked>> {
        let reading = async move {
            let flags = self.state().control_flags(name).await?;
            let wrong_table = self.wrong_tables(std::slice::from_ref(name)).await.remove(name);
            Ok(blocked(self.deployment.settings.datasets.get(name), &flags, wrong_table, true))
        };
        reading.boxed()
    }

    /// Completes a dataset's overview by counting its pending and set-aside objects.
    async fn count(
        self,
        health: DatasetHealth,
        wrong_table: Option<String>,
        selection: &Selection,
    ) -> Result<DatasetOverview, StoreError> {
        let DatasetHealth { dataset, flags, last_seen, .. } = health;
        let mut last_arrival = last_seen.arrival;
        let mut backlog = Backlog { is_whole: true, ..Backlog::default() };
        if health.has_pending {
            let limit = self.budget.pending_objects.map_or(u64::MAX, u64::from);
            backlog = Backlog::count(self.deployment, dataset.as_str(), selection, limit).await?;
        }
        let (failed, rejected) = if health.has_set_aside {
            self.set_aside_counts(&dataset, selection).await?
        } else {
            Default::default()
        };
        if last_arrival.is_none() && last_seen.was_processed && self.budget.may_scan {
            last_arrival = self.last_arrival_in_receipts(&dataset).await?;
        }
        let last_arrival = last_arrival.max(backlog.newest_arrival);

        let mut codes = BTreeMap::new();
        for (code, count) in
            [&failed.rows, &rejected.rows, &rejected.payloads].into_iter().flatten()
        {
            *codes.entry(*code).or_default() += count;
        }
        let known = self.deployment.settings.datasets.get(&dataset);
        let now = self.deployment.clock.now();
        let has_work = backlog.requests + failed.total_rows() > 0;
        Ok(DatasetOverview {
            in_settings: known.is_some(),
            dataset,
            paused: flags.paused,
            blocked: blocked(known, &flags, wrong_table, has_work),
            last_arrival: last_arrival.map(|id| fixed_width(id.received_at())),
            silent: known.is_some_and(|known| silence::is_silent(known, last_arrival, &flags, now)),
            backlog: backlog.requests,
            of_paused_senders: backlog.of_paused_senders,
            oldest_pending_seconds: backlog.oldest_seconds,
            retrying: failed.total_rows(),
            rejected: rejected.total_rows(),
            failed_requests: rejected.payloads.values().sum(),
            codes,
            uncounted_objects: failed.uncounted + rejected.uncounted,
            has_more_pending: !backlog.is_whole,
            has_more_set_aside: failed.has_more || rejected.has_more,
        })
    }

    /// Counts what a dataset has under `failed/`, and what it has under `rejected/`.
    pub(super) async fn set_aside_counts(
        self,
        dataset: &DatasetName,
        selection: &Selection,
    ) -> Result<(SetAsideCounts, SetAsideCounts), StoreError> {
        let ledger = self.deployment.ledger();
        let count = |kind| {
            ledger.count_set_aside(kind, dataset, selection, self.budget.set_aside_objects).boxed()
        };
        futures::try_join!(count(SetAside::Failed), count(SetAside::Rejected))
    }

    /// Finds the last arrival among the receipts, for a lease that release 0.1.0 wrote without it.
    async fn last_arrival_in_receipts(
        self,
        dataset: &DatasetName,
    ) -> Result<Option<RequestId>, StoreError> {
        let mut last = None;
        for (_, sender) in self.partitions_in_settings(Some(dataset)) {
            let all = RequestId::before(Timestamp::MIN)..=RequestId::before(Timestamp::MAX);
            if let Some((id, Ok(head))) =
                self.state().heads((dataset, &sender), all, 1).await?.pop()
                && head.replay_of.is_none()
            {
                last = last.max(Some(id));
            }
        }
        Ok(last)
    }
}

/// Returns why a dataset's rows are not being written, or `None` if no reason is known.
fn blocked(
    dataset: Option<&Dataset>,
    flags: &ControlFlags,
    wrong_table: Option<String>,
    has_work: bool,
) -> Option<Blocked> {
    let (code, message) = match (wrong_table, &flags.blocked) {
        _ if dataset.is_none() => (
            "not_in_settings",
            "it is not in the settings; put it back to have its rows written".into(),
        ),
        _ if flags.paused => ("paused", "it is paused; `forebay resume` lets writes go on".into()),
        (Some(message), _) => ("wrong_table", message),
        (None, Some(why)) if has_work => (
            "table_unavailable",
            format!("the last run found that {why}; `forebay doctor` can tell why"),
        ),
        (None, _) => return None,
    };
    Some(Blocked { code, message })
}
