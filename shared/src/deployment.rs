//! What the jobs work with: the whole deployment, and the parts for one dataset's share of a run.

use std::sync::Arc;

use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    admission::Admission,
    config::{Dataset, Settings},
    ledger::{Decision, Ledger, NoticeBells},
    mapping::{Action, Item, KeyDigest, Mapper, NoItem, RequestContext},
    model::{
        clock::Clock,
        codes::{RowCode, RowError},
        ids::RequestId,
        receipt::RowState,
    },
    payload::{Record, Waivers},
    run::{
        Arrivals, Budget, Company, DatasetReport, Deadline, Leases, Observer, Reporter, RunControl,
        Selection, Work,
    },
    store::{
        StoreError, Stores,
        bucket::{Bucket, listing::Page},
        state::{StateTable, outbox::Destination},
    },
    write::{RowWriter, Totals},
};

#[derive(Clone)]
pub struct Deployment {
    pub settings: Arc<Settings>,
    pub stores: Arc<Stores>,
    pub clock: Clock,
    pub observer: Option<Observer>,
    /// The function that the minute run may invoke as workers.
    pub worker_function: Option<String>,
    /// Of the run that sends the notices which this one comes to owe.
    pub notice_bells: NoticeBells,
    /// In tests, what stands in for the network on the way to senders' receivers.
    pub receivers: Option<SharedHttpConnector>,
}

impl Deployment {
    pub fn ledger(&self) -> Ledger<'_> {
        Ledger::new(&self.stores, self.clock).announcing(&self.settings, &self.notice_bells)
    }

    /// All who are told of requests' statuses.
    pub fn destinations(&self) -> impl Iterator<Item = Destination> + Send {
        let told = self.settings.senders.iter().filter(|sender| sender.notify.is_some());
        let bus = self.stores.environment.event_bus().map(|_| Destination::Bus);
        bus.into_iter().chain(told.map(|sender| Destination::Sender(sender.name.clone())))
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

    /// What is directly under a prefix of the bucket, where each dataset has a folder.
    pub async fn top_level(&self, prefix: &str, deadline: Deadline) -> Result<Page, StoreError> {
        self.stores.bucket().list(prefix).top_level_by(deadline.end).await
    }

    /// The dataset that a folder belongs to. If it has left the settings, the report says so.
    pub fn dataset_of(&self, folder: &str, report: &mut DatasetReport) -> Option<&Dataset> {
        let dataset = folder.parse().ok().and_then(|name| self.settings.datasets.get(&name));
        if dataset.is_none() {
            report.problem(folder, None, "the dataset is not in the settings, so its objects are kept; put it back to have them written");
        }
        dataset
    }
}

/// One dataset's share of one run. It only holds the parts: the protocol is in them, and in the
/// jobs that call them.
pub struct DatasetRun<'a> {
    pub deployment: &'a Deployment,
    pub dataset: &'a Dataset,
    pub bucket: &'a Bucket,
    pub state: &'a StateTable,
    pub clock: Clock,
    /// Groups of payloads, or set-aside objects, that may be in memory at once.
    pub jobs: usize,
    pub company: Company,
    pub read_ahead: Arc<Semaphore>,
    pub admission: Admission<'a>,
    pub writer: RowWriter<'a>,
    pub ledger: Ledger<'a>,
    pub leases: Leases<'a>,
    pub control: RunControl,
    pub reporter: Reporter,
    /// Of the payloads that it has listed. The lease passes it on.
    pub newest_arrival: Arc<Mutex<Option<RequestId>>>,
    /// The listing by which the backlog was counted, until it has served as the first of the work.
    pub counted_page: Mutex<Option<Page>>,
    /// If they have started the run.
    pub arrivals: Option<Arrivals>,
}

impl<'a> DatasetRun<'a> {
    pub fn new(deployment: &'a Deployment, dataset: &'a Dataset, budget: Budget) -> Self {
        let (stores, clock) = (&*deployment.stores, deployment.clock);
        let control = budget.control;
        let reporter = Reporter::new(dataset.name.clone(), deployment.observer.clone());
        Self {
            deployment,
            dataset,
            bucket: stores.bucket(),
            state: stores.state(),
            clock,
            jobs: budget.jobs,
            company: budget.company,
            read_ahead: budget.read_ahead,
            admission: Admission::new(stores.state(), dataset),
            writer: RowWriter::new(
                stores,
                clock,
                dataset,
                budget.window,
                control.clone(),
                reporter.clone(),
            ),
            ledger: deployment.ledger(),
            leases: Leases { state: stores.state(), clock, control: control.clone() },
            control,
            reporter,
            newest_arrival: Arc::default(),
            counted_page: Mutex::default(),
            arrivals: None,
        }
    }

    /// Runs a step for as long as commits may go on. Nothing if time runs out, or if it fails,
    /// which is reported.
    // An `async fn` would hold the step twice, as its argument and while it awaits it. Steps are
    // nested in steps, so that would double a future's size at each level.
    pub fn attempt<T>(
        &self,
        step: impl Future<Output = Result<T, StoreError>>,
    ) -> impl Future<Output = Option<T>> {
        let report = |error| self.reporter.problem(None, error);
        self.control.until_commits_end(step).map(move |result| result?.map_err(report).ok())
    }

    /// The same, for a step that says itself whether work remains.
    pub fn finish(
        &self,
        step: impl Future<Output = Result<Work, StoreError>>,
    ) -> impl Future<Output = Work> {
        self.attempt(step).map(|work| work.unwrap_or(Work::Remains))
    }

    /// Why none of a request's rows may be written, unless an operator has waived that.
    pub fn bar_on(&self, context: &RequestContext, waivers: Waivers) -> Option<RowError> {
        let original = context.original_request();
        // A replay that was asked for by name can still be cancelled itself.
        let is_waived = |id| waivers.cancelled && id == original;
        if [context.request.id, original]
            .into_iter()
            .any(|id| self.writer.is_cancelled(id) && !is_waived(id))
        {
            let error = RowCode::Cancelled.because(
                "the dataset's owner cancelled the request; send the row again if it is right",
            );
            return Some(error.hint("name the request in `forebay redrive --request`"));
        }
        self.dataset.outlived_by(context.ranked_as(), self.clock.now()).filter(|_| !waivers.age)
    }

    /// The digest of the key that a row is tried under. A row that is rejected as a repeat has one
    /// too, by which a redrive knows that its key has been corrected.
    pub fn key_digest<'r>(
        &self,
        mapper: Mapper<'r>,
        record: &'r Record,
        item: &Result<Item<'_>, NoItem>,
    ) -> Option<KeyDigest> {
        let digest =
            |action, keys: &[_]| KeyDigest::of(self.dataset.table.as_deref(), action, keys);
        match item {
            Ok(item) => Some(digest(item.action, &item.keys)),
            Err(NoItem::Rejected(error)) if error.code == RowCode::RepeatedKey => mapper
                .without_checks()
                .keys_of(record)
                .ok()
                .map(|keys| digest(Action::Upsert, &keys)),
            Err(_) => None,
        }
    }

    /// Counts the rows that a commit of ours has kept as rejected, if someone should look at them.
    pub fn note_rejections(&self, decisions: &[Decision]) {
        let kept = decisions
            .iter()
            .filter(|row| row.state == RowState::Rejected)
            .filter_map(|row| row.set_aside.as_ref());
        let raises_alarm = |code: &RowCode| match code.is_the_senders_fault() {
            true => self.dataset.alarm_on_rejected,
            false => *code != RowCode::Cancelled,
        };
        let rows = kept.map(|row| row.error.code).filter(raises_alarm).count();
        self.reporter.update(|report| report.alarming_rows += rows as u64);
    }

    pub fn into_report(self, work: Work) -> DatasetReport {
        let Totals { sent, throttled } = self.writer.totals();
        DatasetReport {
            writes_sent: sent,
            writes_throttled: throttled,
            unfinished: work == Work::Remains || self.control.was_stopped(),
            ..self.reporter.into_report()
        }
    }
}
