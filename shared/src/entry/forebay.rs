//! The library's interface. Each method hands over to the module that does the work.
//!
//! The methods return boxed futures. A caller's crate then does not compile the jobs again, which
//! would take minutes and pass the compiler's depth limit.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use aws_config::SdkConfig;
use aws_smithy_runtime_api::client::http::{HttpConnector, SharedHttpConnector};
use forebay_format::{
    map::WrongKey,
    model::{
        clock::Clock,
        ids::{DatasetName, RequestId, SenderName},
    },
    read::{Body, SnapshotScope},
    settings::{Dataset, Environment, Settings},
};
use futures::{FutureExt, future::BoxFuture};

use super::{arrival, tick};
use crate::{
    admin::{
        cancel,
        doctor::{self, Check, FunctionRole},
        erase::{self, Erasure},
        load::{self, AcceptError},
        notify, redrive, replay,
        reset::{Reset, reset_key, reset_scope},
        senders::SenderAdmin,
        undo::{self, Undo},
    },
    deployment::{Deployment, Run, SEGMENT_ROWS},
    jobs::{
        process::{Assignment, work_on_share},
        retry,
    },
    query::{CallBudget, DraftRequest, KeyError, Queries},
    runtime::{Progress, RunOptions, RunReport},
    store::{StoreError, Stores, TableKeys, needed_tables, secrets::Secrets},
};

/// One deployment, with its settings and its stores. Clones share their clients.
#[derive(Clone)]
pub struct Forebay {
    pub(crate) deployment: Deployment,
    /// The secrets that sign notifications.
    secrets: Arc<Secrets>,
}

type StoreResult<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

impl Forebay {
    /// Makes no call to AWS, because each client connects when it is first used.
    pub fn new(settings: Settings, environment: Environment, aws: SdkConfig) -> Self {
        let deployment = Deployment {
            settings: Arc::new(settings),
            stores: Arc::new(Stores::new(aws, environment)),
            clock: Clock::default(),
            observer: None,
            answered_rows: Arc::default(),
            is_load: false,
            segment_rows: SEGMENT_ROWS,
            worker_function: None,
            receivers: None,
        };
        Self { deployment, secrets: Arc::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.deployment.settings
    }

    /// Returns the address of the API, which only a command knows.
    pub fn url(&self) -> Option<&str> {
        self.deployment.stores.environment.variable("FOREBAY_URL")
    }

    /// Keeps the stores, and uses other settings.
    pub fn with_settings(mut self, settings: Settings) -> Self {
        self.deployment.settings = Arc::new(settings);
        self
    }

    /// Makes this the pipeline of `forebay load`. It keeps the payloads and the state in the stores that
    /// `own` leads to, and only the datasets' tables stay where they are.
    pub fn for_a_load(mut self, own: &SdkConfig) -> Self {
        self.deployment.is_load = true;
        let Stores { config, environment, .. } = &*self.deployment.stores;
        self.deployment.stores = Arc::new(Stores::apart(own, config.clone(), environment.clone()));
        self
    }

    /// Returns the number of rows that a table has answered for so far, committed or not.
    pub fn answered_rows(&self) -> u64 {
        self.deployment.answered_rows.load(Relaxed)
    }

    /// Calls `observer` for each step that a run commits.
    pub fn with_observer(mut self, observer: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        self.deployment.observer = Some(Arc::new(observer));
        self
    }

    pub fn with_clock(mut self, clock: Clock) -> Self {
        self.deployment.clock = clock;
        self
    }

    /// Lets the scheduled run share a large backlog with more invocations of the named function.
    pub fn with_workers(mut self, function: &str) -> Self {
        self.deployment.worker_function = Some(function.into());
        self
    }

    /// Divides large payloads into smaller segments, so that a test needs few rows for many of them.
    pub fn with_segment_rows(mut self, rows: u32) -> Self {
        self.deployment.segment_rows = rows;
        self
    }

    /// Posts notifications through `connector` instead of the network, for tests.
    pub fn with_receivers(mut self, connector: impl HttpConnector + 'static) -> Self {
        self.deployment.receivers = Some(SharedHttpConnector::new(connector));
        self
    }

    /// Returns the reads of this deployment, with no limit on the calls that each may make.
    pub fn queries(&self) -> Queries<'_> {
        Queries::new(&self.deployment, CallBudget::UNLIMITED)
    }

    /// Returns what adds, changes and revokes senders without a deployment.
    pub fn senders(&self) -> SenderAdmin<'_> {
        SenderAdmin { deployment: &self.deployment }
    }

    /// Returns this deployment with the named sender in its settings, if that is an added sender.
    pub fn with_sender<'a>(&'a self, name: &'a SenderName) -> StoreResult<'a, Self> {
        let finding = async move {
            self.deployment.senders().find(name).await?;
            let deployment = self.deployment.with_senders([name.clone()].into()).await;
            Ok(Self { deployment, ..self.clone() })
        };
        finding.boxed()
    }

    /// Checks that a dataset's table takes its writes, and changes nothing.
    pub fn probe_table<'a>(&'a self, dataset: &'a Dataset) -> StoreResult<'a, ()> {
        load::probe_table(&self.deployment, dataset).boxed()
    }

    /// Makes the bucket's object `key`, which holds the draft's body, a pending request with this id.
    pub fn accept_object<'a>(
        &'a self,
        dataset: &'a Dataset,
        draft: &'a DraftRequest<&'a dyn Body>,
        key: &'a str,
        id: RequestId,
    ) -> BoxFuture<'a, Result<(), AcceptError>> {
        load::accept_object(&self.deployment, dataset, draft, key, id).boxed()
    }

    /// Does the work of the scheduled run. It takes the files in the inbox, writes the pending
    /// payloads, fires the timers that are due and sends notifications.
    ///
    /// It fails only if the bucket cannot be listed. Other problems are in the report.
    pub fn process<'a>(&'a self, options: &'a RunOptions) -> StoreResult<'a, RunReport> {
        tick::tick(&self.deployment, &self.secrets, options).boxed()
    }

    /// Does the work of the scheduled run, as [`process`](Self::process) does, but waits for a
    /// dataset that another run holds.
    pub fn process_until_done<'a>(&'a self, options: &'a RunOptions) -> StoreResult<'a, RunReport> {
        tick::tick_until_done(&self.deployment, &self.secrets, options).boxed()
    }

    /// Processes the objects with these keys, which have just arrived, and all that arrive
    /// meanwhile. If another run is already doing so, this tells that run and returns.
    pub fn process_arrivals<'a>(
        &'a self,
        keys: &'a [String],
        options: &'a RunOptions,
    ) -> StoreResult<'a, RunReport> {
        arrival::process_arrivals(&self.deployment, &self.secrets, keys, options).boxed()
    }

    /// Processes one share of a backlog, as a worker. A worker never invokes workers.
    pub fn work<'a>(
        &'a self,
        assignment: &'a Assignment,
        time: Duration,
    ) -> BoxFuture<'a, RunReport> {
        work_on_share(&self.deployment, assignment, time).boxed()
    }

    /// Tries every row under `failed/` again, and deletes stale set-aside objects.
    ///
    /// It fails only if the bucket cannot be listed. Other problems are in the report.
    pub fn retry<'a>(&'a self, options: &'a RunOptions) -> StoreResult<'a, RunReport> {
        async { retry::retry(&Run::begin(&self.deployment, options)).await }.boxed()
    }

    /// Maps rejected rows again with the current settings, writes them and updates their receipts.
    /// A payload that could not be read, was stopped or is held goes back to `pending/`.
    pub fn redrive<'a>(&'a self, options: &'a RunOptions) -> BoxFuture<'a, RunReport> {
        async { redrive::redrive(&Run::begin(&self.deployment, options)).await }.boxed()
    }

    /// Deletes rejected rows and payloads for good. Their receipts go on counting them.
    pub fn discard<'a>(&'a self, options: &'a RunOptions) -> BoxFuture<'a, RunReport> {
        async { redrive::discard(&Run::begin(&self.deployment, options)).await }.boxed()
    }

    /// Puts archived payloads back under `pending/`, each as a new request whose rows keep their
    /// original rank.
    pub fn replay<'a>(&'a self, options: &'a RunOptions) -> BoxFuture<'a, RunReport> {
        async { replay::replay(&Run::begin(&self.deployment, options)).await }.boxed()
    }

    /// Rejects a request's unwritten rows, and leaves the request out of redrives and replays until
    /// one of them names it. Returns `None` if no such request is stored. A dry run only finds that
    /// out.
    pub fn cancel<'a>(
        &'a self,
        id: RequestId,
        options: &'a RunOptions,
    ) -> StoreResult<'a, Option<RunReport>> {
        let cancelling = async move {
            let Some(request) = self.queries().locate(id).await? else { return Ok(None) };
            if options.dry_run {
                return Ok(Some(RunReport::default()));
            }
            cancel::cancel(&self.deployment, &request, options).await.map(Some)
        };
        cancelling.boxed()
    }

    /// Cancels a request for good, and gives its keys the states that they would have had without
    /// it. Returns `None`, and changes nothing, if the request's payload is not kept.
    pub fn undo<'a>(
        &'a self,
        id: RequestId,
        options: &'a RunOptions,
    ) -> BoxFuture<'a, Result<Option<Undo>, KeyError>> {
        let undoing = async move {
            let Some(request) = self.queries().locate(id).await? else { return Ok(None) };
            let dataset = self.queries().dataset(&request.dataset)?;
            Ok(undo::undo(&self.deployment, dataset, &request, options).await?)
        };
        undoing.boxed()
    }

    /// Removes every copy of a request's records for good, and leaves its items. A dry run only
    /// finds the copies.
    pub fn erase<'a>(&'a self, id: RequestId, options: &'a RunOptions) -> StoreResult<'a, Erasure> {
        let erasing = async move {
            let request = self.queries().locate(id).await?;
            erase::erase(&self.deployment, id, request, options).await
        };
        erasing.boxed()
    }

    /// Queues again the notifications that were given up.
    pub fn notify<'a>(&'a self, options: &'a RunOptions) -> StoreResult<'a, RunReport> {
        notify::notify(&self.deployment, options).boxed()
    }

    /// Lowers one key's tag and clears its tombstone, so that the next row wins. `fields` are the
    /// names and values from which the key is built.
    pub fn reset<'a>(
        &'a self,
        dataset: &'a DatasetName,
        fields: &'a [(String, String)],
        options: &'a RunOptions,
    ) -> BoxFuture<'a, Result<Reset, KeyError>> {
        let resetting = async move {
            let (dataset, key) = self.queries().key_of(dataset, fields).await?;
            if key.kind.is_child {
                let message = "a child has no rank of its own; reset its parent";
                return Err(WrongKey(message.into()).into());
            }
            let run = Run::begin(&self.deployment, options);
            let task = run.only_task(dataset);
            Ok(reset_key(&run.writer(&task), key, options.dry_run).await?)
        };
        resetting.boxed()
    }

    /// Resets every key in a snapshot's scope, and clears the scope's watermark. If the scope is a
    /// partition, `fields` are the names and values from which its key is built.
    pub fn reset_scope<'a>(
        &'a self,
        dataset: &'a DatasetName,
        fields: &'a [(String, String)],
        options: &'a RunOptions,
    ) -> BoxFuture<'a, Result<Reset, KeyError>> {
        let resetting = async move {
            let dataset = self.queries().dataset(dataset)?;
            let Some(rules) = &dataset.snapshot else {
                let message =
                    format!("`{}` has no `snapshot`, and so no scope; reset one key", dataset.name);
                return Err(WrongKey(message).into());
            };
            let key_count = if rules.scope == SnapshotScope::Partition { 1 } else { 0 };
            let of = (dataset, dataset.schema.first_kind());
            let partition = self.queries().first_keys_of(of, fields, key_count).await?.pop();
            let run = Run::begin(&self.deployment, options);
            let task = run.only_task(dataset);
            Ok(reset_scope(&run.writer(&task), partition, options.dry_run).await?)
        };
        resetting.boxed()
    }

    /// Pauses or resumes a dataset's writes. Requests are accepted either way, and a run that is
    /// under way stops within about ten seconds.
    pub fn set_paused<'a>(&'a self, dataset: &'a DatasetName, paused: bool) -> StoreResult<'a, ()> {
        self.deployment.stores.state().set_paused(dataset, paused).boxed()
    }

    /// Tries every kind of call that one of the functions needs, and changes nothing.
    pub fn examine(&self, role: FunctionRole) -> BoxFuture<'_, Vec<Check>> {
        doctor::examine(&self.deployment, role).boxed()
    }

    /// Ends the leases of runs that are known to be dead, as they are when `forebay dev` starts
    /// again.
    pub fn break_leases(&self) -> StoreResult<'_, ()> {
        tick::break_leases(&self.deployment).boxed()
    }

    /// Returns the tables that this deployment needs, for `forebay dev` to create.
    pub fn tables(&self) -> Vec<TableKeys> {
        needed_tables(self.settings(), &self.deployment.stores.environment)
    }
}
