//! Single invocations of the functions and commands, any of which a fault may kill.

use std::time::Duration;

use forebay_core::RunOptions;

use crate::{deployment::Instance, paths::Path, world::World};

/// Returns the options of a run that has time for a few requests, unless faults use it up.
pub fn ample_run() -> RunOptions {
    RunOptions::within(Duration::from_secs(20))
}

pub fn run_for(request: &str) -> RunOptions {
    let mut run = ample_run();
    run.selection.request = Some(request.parse().unwrap());
    run
}

impl World {
    /// Returns the options of a run of random length, which may be too short to finish anything.
    pub fn any_run(&self) -> RunOptions {
        RunOptions::within(Duration::from_millis(
            [150, 2000, 20_000, 60_000][self.random_below(4) as usize],
        ))
    }

    pub async fn process(&self, run: RunOptions) {
        self.process_on(self.instance(), run).await;
    }

    pub async fn process_on(&self, Instance { app, .. }: &Instance, run: RunOptions) {
        let leader = async { app.killable(app.processor.process(&run)).await?.ok() };
        let (_, workers) = Box::pin(app.with_workers(self.obeying_pauses(leader))).await;
        if workers.iter().flatten().any(|report| report.rows().written > 0) {
            self.reached(Path::WorkerWrote);
        }
    }

    pub async fn retry(&self, run: RunOptions) {
        let app = &self.instance().app;
        let retry = async { app.killable(app.retrier.retry(&run)).await?.ok() };
        Box::pin(self.obeying_pauses(retry)).await;
    }

    pub async fn redrive(&self, run: RunOptions) {
        let app = &self.instance().app;
        Box::pin(self.obeying_pauses(app.killable(app.operator.redrive(&run)))).await;
    }

    pub async fn replay(&self, run: RunOptions) {
        let app = &self.instance().app;
        Box::pin(app.killable(app.operator.replay(&run))).await;
    }

    pub async fn discard_bad_rows(&self, run: RunOptions) {
        self.model.borrow_mut().bad_rows_may_be_discarded = true;
        self.discard(run, "wrong_type").await;
    }

    pub async fn discard_payload(&self, request: &str, code: &str) {
        self.model.borrow_mut().payloads_to_discard.insert(request.into());
        self.discard(run_for(request), code).await;
    }

    /// Discards by error code, so that the model knows what may disappear.
    async fn discard(&self, mut run: RunOptions, code: &str) {
        let app = &self.instance().app;
        run.selection.code = Some(code.into());
        Box::pin(app.killable(app.operator.discard(&run))).await;
    }
}
