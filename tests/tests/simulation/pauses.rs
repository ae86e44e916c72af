//! Pauses a dataset as an operator would, and checks that the pause stops that dataset and no
//! other.

use std::time::Duration;

use forebay_core::RunReport;
use tokio::time::sleep;

use crate::{paths::Path, world::World};

impl World {
    pub async fn pause(&self, outlasts_phase: bool) {
        self.sleep_randomly().await;
        let dataset = self.any_dataset();
        self.set_paused(dataset, true).await;
        self.paused.set(Some(dataset));
        if !outlasts_phase {
            sleep(Duration::from_millis(self.random_below(10_000))).await;
            self.paused.set(None);
            self.set_paused(dataset, false).await;
        }
    }

    async fn set_paused(&self, dataset: &str, paused: bool) {
        let (app, name) = (&self.instance().app, dataset.parse().unwrap());
        while !matches!(app.killable(app.operator.set_paused(&name, paused)).await, Some(Ok(()))) {
            self.sleep_randomly().await;
        }
    }

    /// Awaits a run. If a dataset was paused throughout, asserts that the run sent none of its
    /// rows.
    pub async fn obeying_pauses(&self, run: impl Future<Output = Option<RunReport>>) {
        let paused_before = self.paused.get();
        let report = run.await;
        if let Some(dataset) = paused_before.filter(|_| self.paused.get() == paused_before)
            && let Some(report) = report.as_ref().and_then(|report| report.datasets.get(dataset))
        {
            assert_eq!(report.writes_sent, 0, "{dataset} is paused: {report:?}");
            if report.paused {
                self.reached(Path::PauseObeyed);
            }
        }
    }

    /// Checks, after a fault phase, that a paused dataset accepts requests and writes no row while
    /// the other dataset is drained. It then resumes all datasets, since a call to pause may have
    /// landed late.
    pub async fn check_and_end_pauses(&self) {
        if let Some(paused) = self.paused.take() {
            for dataset in self.scenario.datasets {
                self.post(dataset, 3).await;
            }
            self.app.faults.take_calls();
            self.finish_all_work().await;

            let calls = self.app.faults.take_calls();
            let tag = format!("_forebay_{paused}");
            let row = calls.iter().flat_map(|call| &call.rows).find(|row| row.contains(&tag));
            assert_eq!(row, None, "{paused} is paused");
            for dataset in self.scenario.datasets {
                let pending = self.app.stores.keys(&format!("pending/{dataset}/")).await;
                assert_eq!(pending.is_empty(), *dataset != paused, "{dataset}: {pending:?}");
                if pending.is_empty() {
                    self.reached(Path::PauseSparedOtherDataset);
                }
            }
        }
        for dataset in self.scenario.datasets.iter().filter(|_| self.scenario.has_pauses) {
            self.set_paused(dataset, false).await;
        }
    }
}
