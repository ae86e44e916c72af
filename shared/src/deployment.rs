//! A deployment's settings and clients, and the state that the tasks of one run share.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, atomic::AtomicU64},
};

use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use forebay_format::{
    model::{clock::Clock, ids::SenderName},
    settings::{Dataset, Settings},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    ledger::Ledger,
    runtime::{
        Budget, DatasetReport, DatasetTask, MemoryBudget, Observer, Reporter, RunControl,
        RunOptions, RunReport, Scheduler, Selection, TaskSpec, run_tasks,
    },
    store::{
        StoreError, Stores,
        bucket::listing::ListPage,
        senders::Senders,
        state::{outbox::Destination, outbox_index::OutboxIndex},
    },
    write::{Pacer, RowWriter},
};

/// The number of a run's large payloads that may fetch ranges ahead at once, which takes memory.
const READING_AHEAD: usize = 2;

/// A run sends notifications to this many destinations at once.
const DESTINATIONS_AT_ONCE: usize = 32;
/// A load is further from its table than a function is, so it needs more writes in flight. A batch of
/// 25 small rows takes five units of this window.
const LOAD_WINDOW: usize = 256;

/// A segment of a large payload has about this many rows at most.
pub const SEGMENT_ROWS: u32 = 20_000;

/// The settings and the clients, which last for longer than one run.
#[derive(Clone)]
pub struct Deployment {
    pub settings: Arc<Settings>,
    pub stores: Arc<Stores>,
    pub clock: Clock,
    pub observer: Option<Observer>,
    /// This counts the rows that a table has answered for, so that a command can show progress
    /// between two commits.
    pub answered_rows: Arc<AtomicU64>,
    /// This is a command that loads one file, with its state on the same machine.
    pub is_load: bool,
    pub segment_rows: u32,
    /// The name of the function that the scheduled run may invoke as its workers.
    pub worker_function: Option<String>,
    /// Tests send notifications through this connector instead of the network.
    pub receivers: Option<SharedHttpConnector>,
}

impl Deployment {
    /// Returns a ledger for reading. A job that commits uses [`Run::ledger`].
    pub fn ledger(&self) -> Ledger<'_> {
        Ledger::new(&self.stores, &self.settings, self.clock)
    }

    pub fn senders(&self) -> Senders<'_> {
        self.stores.senders(&self.settings, self.clock)
    }

    /// Returns this deployment, with those of the named senders that were added in its settings.
    pub async fn with_senders(&self, names: BTreeSet<SenderName>) -> Self {
        Self { settings: self.senders().settings_with(names).await.into(), ..self.clone() }
    }

    /// Returns [`destinations`](Self::destinations), and the added senders that the index of the outbox names.
    pub async fn destinations_with(&self, index: &OutboxIndex) -> Vec<Destination> {
        let mut all = Vec::from_iter(self.destinations());
        for name in Vec::from_iter(index.marked_senders()) {
            // A sender that cannot be looked up may have notifications that someone should hear of.
            let found = self.senders().find(&name).await;
            if found
                .map_or(true, |found| found.is_some_and(|it| it.is_added && it.notify.is_some()))
            {
                all.push(Destination::Sender(name));
            }
        }
        all
    }

    /// Returns the event bus, and the senders in the settings file that are notified of requests' statuses.
    pub fn destinations(&self) -> impl Iterator<Item = Destination> + Send {
        let senders = self.settings.senders.iter().filter(|sender| sender.notify.is_some());
        let bus = self.stores.environment.event_bus().map(|_| Destination::Bus);
        bus.into_iter().chain(senders.map(|sender| Destination::Sender(sender.name.clone())))
    }

    pub fn selected<'a>(
        &'a self,
        selection: &'a Selection,
    ) -> impl Iterator<Item = &'a Dataset> + Send {
        self.settings
            .datasets
            .values()
            .filter(|dataset| selection.has_dataset(dataset.name.as_str()))
    }

    /// Returns the dataset that a folder of the bucket belongs to. If the dataset has been removed
    /// from the settings, this adds a problem to the report and returns `None`.
    pub fn dataset_of(&self, folder: &str, report: &mut DatasetReport) -> Option<&Dataset> {
        let dataset = folder.parse().ok().and_then(|name| self.settings.datasets.get(&name));
        if dataset.is_none() {
            let problem = "the dataset is not in the settings, so its objects are kept; put it \
                           back to have them written";
            report.problem(folder, None, problem);
        }
        dataset
    }
}

/// One invocation of a function, or one command. It hands each job the parts that the job asks for.
pub struct Run<'a> {
    pub deployment: &'a Deployment,
    pub options: &'a RunOptions,
    pub control: RunControl,
    /// A large payload holds a permit of this while it fetches ranges ahead.
    pub read_ahead: Semaphore,
    pub memory: MemoryBudget,
    /// The ledger wakes a destination here when it has queued a notification for it.
    pub notifications: Scheduler<Destination>,
    /// Datasets that share a table share its pacer, which is stored here under the table's name.
    pacers: Mutex<HashMap<String, Arc<Pacer>>>,
}

impl<'a> Run<'a> {
    /// Begins a run, whose deadline is measured from now.
    pub fn begin(deployment: &'a Deployment, options: &'a RunOptions) -> Self {
        Self {
            deployment,
            options,
            control: options.begin(),
            read_ahead: Semaphore::new(READING_AHEAD),
            memory: MemoryBudget::default(),
            notifications: Scheduler::new(DESTINATIONS_AT_ONCE),
            pacers: Mutex::default(),
        }
    }

    pub fn task(&self, dataset: &'a Dataset, budget: Budget) -> DatasetTask<'a> {
        let Deployment { stores, clock, observer, answered_rows, is_load, .. } = self.deployment;
        let window = if *is_load { LOAD_WINDOW } else { budget.window };
        DatasetTask {
            dataset,
            bucket: stores.bucket(),
            state: stores.state(),
            tables: stores.tables(),
            senders: self.deployment.senders(),
            clock: *clock,
            control: budget.control.clone(),
            reporter: Reporter::new(dataset.name.clone(), observer.clone()),
            answered_rows,
            budget: Budget { window, ..budget },
        }
    }

    /// Returns the task of a run that has no other task.
    pub fn only_task(&self, dataset: &'a Dataset) -> DatasetTask<'a> {
        self.task(dataset, Budget::among(1, self.control.clone()))
    }

    pub fn writer<'t>(&self, task: &'t DatasetTask<'t>) -> RowWriter<'t> {
        RowWriter::new(task, |table| self.pacers.lock().entry(table.into()).or_default().clone())
    }

    pub fn ledger(&self) -> Ledger<'_> {
        self.deployment.ledger().waking(&self.notifications)
    }

    /// Lists what is directly under a prefix of the bucket, where each dataset has a folder.
    pub async fn top_level(&self, prefix: &str) -> Result<ListPage, StoreError> {
        self.deployment.stores.bucket().list(prefix).top_level_by(self.control.deadline.end).await
    }

    pub async fn run_tasks(&self, tasks: Vec<TaskSpec<'_>>) -> RunReport {
        run_tasks(self.deployment.clock, self.control.clone(), tasks).await
    }
}
