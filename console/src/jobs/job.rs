//! The repairs that users have started. A job continues when its page is closed, and ends when the
//! console stops.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use forebay_core::{DatasetName, Forebay, Repair, RepairEffect, RepairError, RowCounts};
use parking_lot::Mutex;
use uuid::Uuid;

use super::action::RepairAction;
use crate::{error::PageError, form_values::FormValues};

const JOBS_KEPT: usize = 200;
/// A preview can be confirmed for this long. An older preview says too little about what the repair
/// would do.
const PREVIEW_LIFETIME: Duration = Duration::from_secs(600);
/// A handler waits this long for a job. Most jobs end sooner, so their first page shows the result.
const RESULT_WAIT: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct RepairJobs(Mutex<VecDeque<Arc<RepairJob>>>);

pub struct RepairJob {
    pub id: String,
    pub kind: RepairAction,
    pub dataset: DatasetName,
    pub values: FormValues,
    pub state: Mutex<JobState>,
}

pub struct JobState {
    pub is_confirmed: bool,
    /// The time at which the preview or the repair started, or at which it ended once it has a
    /// result.
    pub since: Instant,
    /// The time that the preview or the repair took, once it has a result.
    pub took: Duration,
    pub rows: RowCounts,
    pub requests: u64,
    /// The result of the preview, or of the repair once it is confirmed. This is `None` while
    /// either is running.
    pub result: Option<Result<RepairEffect, String>>,
    /// The repair that a finished preview has shown, until it is confirmed.
    previewed: Option<Repair>,
}

impl JobState {
    fn new(is_confirmed: bool) -> Self {
        Self {
            is_confirmed,
            since: Instant::now(),
            took: Duration::ZERO,
            rows: RowCounts::default(),
            requests: 0,
            result: None,
            previewed: None,
        }
    }

    pub fn may_be_confirmed(&self) -> bool {
        self.previewed.is_some() && self.since.elapsed() < PREVIEW_LIFETIME
    }
}

impl RepairJobs {
    pub async fn preview(
        &self,
        forebay: Forebay,
        kind: RepairAction,
        dataset: DatasetName,
        values: FormValues,
    ) -> Result<Arc<RepairJob>, PageError> {
        let repair = kind.repair(&dataset, &values)?;
        let job = Arc::new(RepairJob {
            id: Uuid::new_v4().simple().to_string(),
            kind,
            dataset,
            values,
            state: Mutex::new(JobState::new(false)),
        });
        {
            let mut jobs = self.0.lock();
            jobs.push_front(job.clone());
            jobs.truncate(JOBS_KEPT);
        }
        job.clone().start(forebay, repair, true).await;
        Ok(job)
    }

    /// Returns the dataset's jobs, newest first.
    pub fn of(&self, dataset: &DatasetName) -> Vec<Arc<RepairJob>> {
        self.0.lock().iter().filter(|job| job.dataset == *dataset).cloned().collect()
    }
}

impl RepairJob {
    /// Returns whether the effect shows that there was nothing to do. The preview of a process run
    /// counts only payloads, and a cancel always counts nothing.
    pub fn does_nothing(&self, effect: &RepairEffect) -> bool {
        match effect {
            RepairEffect::Report(_)
                if matches!(self.kind, RepairAction::Process | RepairAction::Cancel) =>
            {
                false
            }
            RepairEffect::Report(report) => {
                report.datasets.values().all(|dataset| dataset.requests + dataset.rows.total == 0)
            }
            RepairEffect::Reset(reset) => reset.items + reset.deletes == 0 && !reset.watermark,
            RepairEffect::Erased(_) | RepairEffect::Undone(_) | RepairEffect::Switched(_) => false,
        }
    }

    /// Starts the repair that was previewed. A second call, as from a double click, does nothing.
    pub async fn confirm(self: Arc<Self>, forebay: Forebay) {
        let previewed = {
            let mut state = self.state.lock();
            if !state.may_be_confirmed() {
                return;
            }
            std::mem::replace(&mut *state, JobState::new(true)).previewed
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
            if step.done {
                state.requests += 1;
            }
        });
        let work = tokio::spawn(async move {
            let result = if is_preview {
                repair.preview(&forebay).await.map(|preview| (preview.effect, Some(preview.repair)))
            } else {
                repair.run(&forebay).await.map(|effect| (effect, None))
            };
            let mut state = self.state.lock();
            state.took = state.since.elapsed();
            state.since = Instant::now();
            match result {
                Ok((effect, previewed)) => {
                    state.previewed = previewed.filter(|_| !self.does_nothing(&effect));
                    state.result = Some(Ok(effect));
                }
                Err(error) => {
                    // A repair that was refused for changed settings has not run, so it may be
                    // previewed again.
                    if matches!(error, RepairError::SettingsChanged) {
                        state.is_confirmed = false;
                    }
                    state.result = Some(Err(PageError::from(error).message));
                }
            }
        });
        let _ = tokio::time::timeout(RESULT_WAIT, work).await;
    }
}
