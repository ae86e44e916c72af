//! The library's front door. Each method hands over to the room that does the work.
//!
//! The runs are boxed, or an optimised build of any caller would pass the compiler's depth limit.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use aws_config::SdkConfig;
use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpConnector};
use futures::{FutureExt, future::BoxFuture};

use crate::{
    archive,
    config::{Dataset, Environment, Settings, SettingsError},
    deployment::{DatasetRun, Deployment},
    doctor::{self, Check, Role},
    inbox::{self, InboxOverview},
    mapping::WrongKey,
    model::{
        clock::Clock,
        ids::{DatasetName, RequestId},
        receipt::{Receipt, RowState, Status},
    },
    notices::Courier,
    on_arrival,
    payload::SnapshotScope,
    process::{self, Assignment},
    query::{
        self, DatasetOverview, Diff, DiffError, Draft, ErrorFile, Explanation, RowView, Undelivered,
    },
    repair::{self, Reset},
    run::{Budget, Progress, Run, RunReport, Selection},
    secrets::Secrets,
    store::{
        self, StoreError, Stores, TableKeys, bucket::keys::ARCHIVE, state::refusals::Refusals,
    },
    value::Value,
};

/// One deployment: its settings and its stores. Clones share their clients.
#[derive(Clone)]
pub struct Forebay {
    pub(crate) deployment: Deployment,
    /// Those that sign notices.
    secrets: Arc<Secrets>,
}

/// Why a key cannot be looked up or reset.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    #[error(transparent)]
    Wrong(#[from] WrongKey),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Forebay {
    /// Makes no call: each client connects when it is first used.
    pub fn new(settings: Settings, environment: Environment, aws: SdkConfig) -> Self {
        let deployment = Deployment {
            settings: Arc::new(settings),
            stores: Arc::new(Stores::new(aws, environment)),
            clock: Clock::default(),
            observer: None,
            worker_function: None,
            notice_bells: Arc::default(),
            receivers: None,
        };
        Self { deployment, secrets: Arc::default() }
    }

    /// Uses the settings file, credentials and region that `environment` leads to.
    pub async fn connect(environment: Environment) -> Result<Self, SettingsError> {
        let settings = Settings::load(&environment.settings_path())?;
        let aws = store::aws_config(|name| environment.variable(name)).await;
        Ok(Self::new(settings, environment, aws))
    }

    /// The settings in use.
    pub fn settings(&self) -> &Settings {
        &self.deployment.settings
    }

    /// The same stores under other settings.
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.deployment.settings = Arc::new(settings);
        self
    }

    /// Tells `observer` of each step that a run commits.
    pub fn with_observer(mut self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.deployment.observer = Some(Arc::new(observer));
        self
    }

    /// Takes the files in the inbox, writes what is pending, and continues any retry round that is
    /// unfinished. It also sees to the early retries, second looks and notices that are due.
    ///
    /// It fails only if the bucket cannot be listed. Other trouble is in the report.
    pub async fn process(&self, run: &Run) -> Result<RunReport, StoreError> {
        self.with_notices(run, |deployment, run| process::process(deployment, run).boxed()).await
    }

    /// Like [`process`](Self::process), but waits its turn where another run holds a dataset.
    pub async fn process_waiting(&self, run: &Run) -> Result<RunReport, StoreError> {
        self.with_notices(run, |deployment, run| process::process_waiting(deployment, run).boxed())
            .await
    }

    /// Tries every row under `failed/` again, and deletes stale set-aside objects.
    ///
    /// It fails only if the bucket cannot be listed. Other trouble is in the report.
    pub async fn retry(&self, run: &Run) -> Result<RunReport, StoreError> {
        repair::retry(&self.deployment, run).boxed().await
    }

    /// Maps rejected rows again with the current settings, writes them and updates their
    /// receipts. A payload that could not be read, or is held, goes back to `pending/`.
    pub async fn redrive(&self, run: &Run) -> RunReport {
        repair::redrive(&self.deployment, run).boxed().await
    }

    /// Deletes rejected rows and unreadable payloads for good. Receipts go on counting them.
    pub async fn discard(&self, run: &Run) -> RunReport {
        repair::discard(&self.deployment, run).boxed().await
    }

    /// Puts archived payloads back under `pending/`, each as a new request whose rows keep their
    /// original rank.
    pub async fn replay(&self, run: &Run) -> RunReport {
        repair::replay(&self.deployment, run).boxed().await
    }

    /// Stops a request, keeps its unwritten rows as rejected, and leaves it out of later redrives and
    /// replays that do not name it. Nothing if nothing of such a request is stored. A dry run only tells that.
    pub async fn cancel(&self, id: RequestId, run: &Run) -> Result<Option<RunReport>, StoreError> {
        match query::locate(&self.deployment, id).await? {
            Some(request) if !run.dry_run => {
                process::cancel(&self.deployment, &request, run).boxed().await.map(Some)
            }
            found => Ok(found.map(|_| RunReport::default())),
        }
    }

    /// Takes a request's payload out of the archive for good, and gives the keys of the objects that
    /// held it. A dry run only finds them.
    pub async fn erase(&self, id: RequestId, run: &Run) -> Result<Vec<String>, StoreError> {
        let (bucket, mut held) = (self.deployment.stores.bucket(), Vec::new());
        // By the bucket's folders, since the dataset may have left the settings.
        for folder in bucket.list(ARCHIVE).top_level().await?.folders {
            let Ok(dataset) = folder.parse() else { continue };
            held.extend(archive::erase(bucket, &dataset, id, run.dry_run).boxed().await?);
        }
        Ok(held)
    }

    /// Lowers one key's tag and forgets its delete, so that the next row wins. `fields` are the names
    /// and values that the key is built from.
    pub async fn reset(
        &self,
        dataset: &DatasetName,
        fields: &[(String, String)],
        run: &Run,
    ) -> Result<Reset, KeyError> {
        let (dataset, keys) = self.key_of(dataset, fields)?;
        Ok(repair::reset_key(&self.run_on(dataset, run), keys, run.dry_run).boxed().await?)
    }

    /// The same for all of a snapshot's scope, whose floor it clears. `fields` give its partition, if it has one.
    pub async fn reset_scope(
        &self,
        dataset: &DatasetName,
        fields: &[(String, String)],
        run: &Run,
    ) -> Result<Reset, KeyError> {
        let dataset = self.dataset(dataset)?;
        let no_scope = || {
            WrongKey(format!(
                "`{}` has no `snapshot`, and so no scope; reset one key",
                dataset.name
            ))
        };
        let is_partition =
            dataset.snapshot.as_ref().ok_or_else(no_scope)?.scope == SnapshotScope::Partition;
        let partition = dataset.schema.keys_of_values(fields, is_partition.into())?.pop();
        Ok(repair::reset_scope(&self.run_on(dataset, run), partition, run.dry_run).boxed().await?)
    }

    /// One key's item or its delete, and where that came from. With `history`, it reads the selected
    /// requests for every other row of that key.
    pub async fn explain(
        &self,
        dataset: &DatasetName,
        fields: &[(String, String)],
        history: Option<&Selection>,
    ) -> Result<Explanation, KeyError> {
        let (dataset, keys) = self.key_of(dataset, fields)?;
        Ok(query::explain(&self.deployment, dataset, &keys, history).boxed().await?)
    }

    /// The posts that were refused in the last day, as far as they have been noted.
    pub async fn refusals(&self, selection: &Selection) -> Result<Vec<Refusals>, StoreError> {
        query::refusals(&self.deployment, selection).await
    }

    /// The notices that are overdue, or were given up in the last week.
    pub async fn undelivered(&self, selection: &Selection) -> Result<Vec<Undelivered>, StoreError> {
        query::undelivered(&self.deployment, selection).boxed().await
    }

    /// Tries every kind of call that one of the functions needs, and changes nothing.
    pub async fn examine(&self, role: Role) -> Vec<Check> {
        doctor::examine(&self.deployment, role).boxed().await
    }

    /// Holds or releases a dataset's writes. Requests are accepted either way, and a run that is
    /// under way stops within about ten seconds.
    pub async fn set_paused(&self, dataset: &DatasetName, paused: bool) -> Result<(), StoreError> {
        self.deployment.stores.state().set_paused(dataset, paused).await
    }

    /// Finds a request's receipt, whichever sender it is from.
    pub async fn find(&self, id: RequestId) -> Result<Option<Receipt>, StoreError> {
        query::find(&self.deployment, id).await
    }

    /// Whether anything of a request is stored: its receipt, or after that its payload in the archive.
    pub async fn has_request(&self, id: RequestId) -> Result<bool, StoreError> {
        Ok(query::locate(&self.deployment, id).await?.is_some())
    }

    /// The newest `limit` selected requests of all senders, newest first.
    pub async fn requests(
        &self,
        selection: &Selection,
        status: Option<Status>,
        limit: usize,
    ) -> Result<Vec<Receipt>, StoreError> {
        query::requests(&self.deployment, selection, status, limit).await
    }

    /// The selected datasets: those in the settings, and any other that still has objects.
    pub async fn overview(
        &self,
        selection: &Selection,
    ) -> Result<Vec<DatasetOverview>, StoreError> {
        query::overview(&self.deployment, selection).await
    }

    /// The files in the inbox, of one dataset if one is selected.
    pub async fn inbox(&self, selection: &Selection) -> Result<InboxOverview, StoreError> {
        inbox::overview(&self.deployment, selection, usize::MAX).await
    }

    /// What a body would add, change and remove as a snapshot, with up to `keys` keys of each kind.
    /// It reads the whole scope, and changes nothing.
    pub async fn diff(&self, draft: Draft, keys: usize) -> Result<Diff, DiffError> {
        query::diff(&self.deployment, draft, keys).await
    }

    /// Compares each dataset's keys with those of its real table.
    pub async fn check_tables(&self) -> BTreeMap<DatasetName, Result<(), StoreError>> {
        query::check_tables(&self.deployment).await
    }
}

type Ran<'a> = BoxFuture<'a, Result<RunReport, StoreError>>;

impl Forebay {
    async fn with_notices(
        &self,
        run: &Run,
        work: for<'a> fn(&'a Deployment, &'a Run) -> Ran<'a>,
    ) -> Result<RunReport, StoreError> {
        let courier = Courier::new(&self.deployment, &self.secrets, run);
        courier.look_at_everything();
        let (ran, notices) = courier.alongside(work(&courier.deployment, run)).boxed().await;
        let mut report = ran?;
        report.merge(notices);
        Ok(report)
    }

    fn dataset(&self, name: &DatasetName) -> Result<&Dataset, WrongKey> {
        self.settings()
            .datasets
            .get(name)
            .ok_or_else(|| WrongKey(format!("there is no dataset `{name}`")))
    }

    fn key_of(
        &self,
        dataset: &DatasetName,
        fields: &[(String, String)],
    ) -> Result<(&Dataset, Vec<Value>), WrongKey> {
        let dataset = self.dataset(dataset)?;
        Ok((dataset, dataset.schema.keys_of_values(fields, dataset.schema.keys.len())?))
    }

    fn run_on<'a>(&'a self, dataset: &'a Dataset, run: &Run) -> DatasetRun<'a> {
        DatasetRun::new(&self.deployment, dataset, Budget::among(1, run.begin()))
    }
}

// For the functions, the command and the tests. These may change in any release.
impl Forebay {
    #[doc(hidden)]
    pub fn with_clock(mut self, clock: Clock) -> Self {
        self.deployment.clock = clock;
        self
    }

    /// Lets the minute run share a large backlog with more invocations of this function.
    #[doc(hidden)]
    pub fn with_workers(mut self, function: &str) -> Self {
        self.deployment.worker_function = Some(function.into());
        self
    }

    /// Posts notices through this, and not the network.
    #[doc(hidden)]
    pub fn with_receivers(mut self, connector: impl HttpConnector + 'static) -> Self {
        self.deployment.receivers = Some(SharedHttpConnector::new(connector));
        self
    }

    /// Sees to the objects with these keys, which have just landed, and to all that land meanwhile.
    /// If another run is doing so, it tells that one and returns.
    #[doc(hidden)]
    pub async fn process_arrivals(
        &self,
        keys: &[String],
        run: &Run,
    ) -> Result<RunReport, StoreError> {
        let courier = Courier::new(&self.deployment, &self.secrets, run);
        on_arrival::process_arrivals(&courier, keys, run).boxed().await
    }

    /// The questions that cost a bounded number of calls, for pages that ask them again and again.
    #[doc(hidden)]
    pub fn bounded(&self) -> query::Bounded<'_> {
        query::Bounded(&self.deployment)
    }

    /// A page of any sender's rows from position `from`, and where the next starts.
    #[doc(hidden)]
    pub async fn rows(
        &self,
        id: RequestId,
        states: &[RowState],
        from: u32,
        limit: u16,
    ) -> Result<Option<(Vec<RowView>, Option<u32>)>, StoreError> {
        let Some(request) = query::with_receipt(&self.deployment, id).await? else {
            return Ok(None);
        };
        query::rows(&self.deployment, &request, states, from, limit).await
    }

    /// All of them that are kept.
    #[doc(hidden)]
    pub async fn error_file(
        &self,
        id: RequestId,
        states: &[RowState],
    ) -> Result<Option<ErrorFile>, StoreError> {
        let Some(request) = query::with_receipt(&self.deployment, id).await? else {
            return Ok(None);
        };
        Ok(query::error_file(&self.deployment, &request, states, 0, usize::MAX)
            .await?
            .map(|(file, _)| file))
    }

    /// Works on one share of a backlog. A worker invokes no workers.
    #[doc(hidden)]
    pub async fn work(&self, assignment: &Assignment, time: Duration) -> RunReport {
        process::work(&self.deployment, assignment, time).boxed().await
    }

    /// Ends the leases of runs that are known to be dead, as when `forebay dev` starts again.
    #[doc(hidden)]
    pub async fn break_leases(&self) -> Result<(), StoreError> {
        process::break_leases(&self.deployment).await
    }

    /// The tables that this deployment needs, for `forebay dev` to create.
    #[doc(hidden)]
    pub fn tables(&self) -> Vec<TableKeys> {
        store::needed_tables(self.settings(), &self.deployment.stores.environment)
    }
}
