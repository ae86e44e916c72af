//! Repairs that have been asked for. They go on when their page is closed, and end with the console.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use forebay_core::{DatasetName, Effect, Forebay, Repair, RepairError, RowCounts};
use parking_lot::Mutex;
use uuid::Uuid;

use super::kind::Kind;
use crate::visit::{Failure, Values};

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
}

pub struct State {
    pub is_confirmed: bool,
    pub since: Instant,
    pub rows: RowCounts,
    pub requests: u64,
    /// Of the preview, or once it is confirmed, of the repair. Nothing while that runs.
    pub result: Option<Result<Effect, String>>,
    /// The repair that a finished preview has shown, until it is confirmed.
    previewed: Option<Repair>,
}

impl State {
    fn new(is_confirmed: bool) -> Self {
        Self {
            is_confirmed,
            since: Instant::now(),
            rows: RowCounts::default(),
            requests: 0,
            result: None,
            previewed: None,
        }
    }

    pub fn may_be_confirmed(&self) -> bool {
        self.previewed.is_some() && self.since.elapsed() < PREVIEW_LIFE
    }
}

impl Jobs {
    pub async fn preview(
        &self,
        forebay: Forebay,
        kind: Kind,
        dataset: DatasetName,
        values: Values,
    ) -> Result<Arc<Job>, Failure> {
        let repair = kind.repair(&dataset, &values)?;
        let job = Arc::new(Job {
            id: Uuid::new_v4().simple().to_string(),
            kind,
            dataset,
            values,
            state: Mutex::new(State::new(false)),
        });
        {
            let mut jobs = self.0.lock();
            jobs.push_front(job.clone());
            jobs.truncate(JOBS_KEPT);
        }
        job.clone().start(forebay, repair, true).await;
        Ok(job)
    }

    /// Newest first.
    pub fn of(&self, dataset: &DatasetName) -> Vec<Arc<Job>> {
        self.0.lock().iter().filter(|job| job.dataset == *dataset).cloned().collect()
    }
}

impl Job {
    /// A second click does nothing.
    pub async fn confirm(self: Arc<Self>, forebay: Forebay) {
        let previewed = {
            let mut state = self.state.lock();
            if !state.may_be_confirmed() {
                return;
            }
            std::mem::replace(&mut *state, State::new(true)).previewed
        };
        if let Some(repair) = previewed {
            self.start(forebay, repair, false).await;
        }
    }

    async fn start(self: Arc<Self>, forebay: Forebay, repair: Repair, is_preview: bool) {
        let watched = self.clone();
        let forebay = forebay.with_observer(move |step| {
            let mut state = watched.state.lock();
            state.rows += step.rows;
            state.requests += u64::from(step.done);
        });
        let work = tokio::spawn(async move {
            let result = if is_preview {
                repair.preview(&forebay).await.map(|preview| (preview.effect, Some(preview.repair)))
            } else {
                repair.run(&forebay).await.map(|effect| (effect, None))
            };
            let mut state = self.state.lock();
            state.since = Instant::now();
            match result {
                Ok((effect, previewed)) => {
                    state.result = Some(Ok(effect));
                    state.previewed = previewed;
                }
                Err(error) => {
                    // A repair that was refused for changed settings has not run, so it may be previewed again.
                    state.is_confirmed &= !matches!(error, RepairError::SettingsChanged);
                    state.result = Some(Err(Failure::from(error).message));
                }
            }
        });
        let _ = tokio::time::timeout(MOMENT, work).await;
    }
}
