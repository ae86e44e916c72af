//! Repairs that have been asked for. They go on when their page is closed, and end with the console.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use forebay_core::{DatasetName, Forebay, RowCounts};
use jiff::Timestamp;
use parking_lot::Mutex;
use uuid::Uuid;

use super::kind::{Effect, Kind};
use crate::visit::Values;

const JOBS_KEPT: usize = 200;
/// After this, what a preview has shown says too little of what the repair would meet.
const PREVIEW_LIFE: Duration = Duration::from_secs(600);
/// Most end within this, and their first page then has the result.
const MOMENT: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<Arc<Job>>>);

pub struct Job {
    pub id: String,
    pub kind: Kind,
    pub dataset: DatasetName,
    pub values: Values,
    pub state: Mutex<State>,
    asked_at: Timestamp,
    /// Those that the preview was made under.
    settings: String,
}

pub struct State {
    pub is_confirmed: bool,
    pub since: Instant,
    pub rows: RowCounts,
    pub requests: u64,
    /// Of the preview, or once it is confirmed, of the repair. Nothing while that runs.
    pub result: Option<Result<Effect, String>>,
}

impl State {
    fn new(is_confirmed: bool) -> Self {
        Self {
            is_confirmed,
            since: Instant::now(),
            rows: RowCounts::default(),
            requests: 0,
            result: None,
        }
    }

    pub fn may_be_confirmed(&self) -> bool {
        !self.is_confirmed
            && matches!(self.result, Some(Ok(_)))
            && self.since.elapsed() < PREVIEW_LIFE
    }
}

impl Jobs {
    pub async fn preview(
        &self,
        forebay: Forebay,
        kind: Kind,
        dataset: DatasetName,
        values: Values,
    ) -> Arc<Job> {
        let job = Arc::new(Job {
            id: Uuid::new_v4().simple().to_string(),
            kind,
            dataset,
            values,
            state: Mutex::new(State::new(false)),
            asked_at: Timestamp::now(),
            settings: forebay.settings().text().into(),
        });
        {
            let mut jobs = self.0.lock();
            jobs.push_front(job.clone());
            jobs.truncate(JOBS_KEPT);
        }
        job.clone().start(forebay, true).await;
        job
    }

    /// Newest first.
    pub fn of(&self, dataset: &DatasetName) -> Vec<Arc<Job>> {
        self.0.lock().iter().filter(|job| job.dataset == *dataset).cloned().collect()
    }
}

impl Job {
    /// A second click does nothing.
    pub async fn confirm(self: Arc<Self>, forebay: Forebay) {
        {
            let mut state = self.state.lock();
            if !state.may_be_confirmed() {
                return;
            } else if forebay.settings().text() != self.settings {
                state.result = Some(Err(
                    "The settings have changed since the preview, so nothing was done.".into(),
                ));
                return;
            }
            *state = State::new(true);
        }
        self.start(forebay, false).await;
    }

    async fn start(self: Arc<Self>, forebay: Forebay, dry_run: bool) {
        let watched = self.clone();
        let forebay = forebay.with_observer(move |step| {
            let mut state = watched.state.lock();
            state.rows += step.rows;
            state.requests += u64::from(step.done);
        });
        let work = tokio::spawn(async move {
            let result =
                self.kind.run(&forebay, &self.dataset, &self.values, self.asked_at, dry_run).await;
            let mut state = self.state.lock();
            (state.result, state.since) =
                (Some(result.map_err(|failure| failure.message)), Instant::now());
        });
        let _ = tokio::time::timeout(MOMENT, work).await;
    }
}
