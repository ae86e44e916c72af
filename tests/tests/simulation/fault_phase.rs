//! A fault phase, in which senders, schedules and operators all act at once while calls fail.

use std::time::Duration;

use fastrand::Rng;
use forebay_core::RunOptions;
use futures::{FutureExt, future::join_all};
use tokio::time::sleep;

use crate::{deployment::Rollout, model::Readability, random_faults::RandomFaults, world::World};

impl World {
    /// Runs a fault phase. `number` is 0 or 1.
    pub async fn run_fault_phase(&self, number: usize) {
        let (scenario, is_first) = (&self.scenario, number == 0);
        let is_slow = scenario.has_backlog && is_first;
        let mut random_faults = RandomFaults::new(
            Rng::with_seed(self.random_below(u64::MAX)),
            is_slow,
            self.poison.take(),
        );
        self.app.faults.set(move |call| random_faults.fault_for(call));
        let rows =
            if scenario.has_long_request && is_first { 501 } else { 0 } + self.random_below(14);
        self.post(self.any_dataset(), rows).await;

        let mut actors = vec![
            self.post_now_and_then().boxed_local(),
            self.schedule(2, is_slow).boxed_local(),
            self.schedule(1, is_slow).boxed_local(),
            self.operate().boxed_local(),
        ];
        // In a slow phase, a short run would keep the backlog from the long run that can share it
        // among workers.
        if !is_slow {
            actors.push(self.follow_rows().boxed_local());
        }
        if scenario.has_uploads {
            let readable = self.upload(self.instance(), Readability::Readable);
            actors.push(readable.map(drop).boxed_local());
            actors.push(self.repair_an_upload(false).boxed_local());
        }
        if scenario.has_uploads && scenario.has_discards {
            actors.push(self.repair_an_upload(true).boxed_local());
        }
        if scenario.settings_change_in == Some(number) {
            actors.push(self.change_settings().boxed_local());
        }
        if scenario.has_pauses {
            actors.push(self.pause(!is_first).boxed_local());
        }
        join_all(actors).await;

        self.app.faults.clear();
        if self.deployment.rollout.get() == Rollout::UnderWay {
            self.deployment.rollout.set(Rollout::Done);
        }
        // Calls that timed out may still land.
        sleep(Duration::from_secs(60)).await;
    }

    async fn post_now_and_then(&self) {
        for _ in 0..self.random_below(3) {
            self.sleep_randomly().await;
            self.post(self.any_dataset(), self.random_below(14)).await;
        }
    }

    /// Starts scheduled runs. Schedules deliver at least once, so some runs start twice at the same
    /// moment.
    async fn schedule(&self, ticks: usize, is_slow: bool) {
        let run =
            || if is_slow { RunOptions::within(Duration::from_secs(180)) } else { self.any_run() };
        for _ in 0..ticks {
            self.sleep_randomly().await;
            join_all((0..=self.random_below(2)).map(|_| self.process(run()))).await;
            self.sleep_randomly().await;
            join_all((0..=self.random_below(2)).map(|_| self.retry(self.any_run()))).await;
        }
    }

    async fn operate(&self) {
        for _ in 0..self.random_below(3) {
            self.sleep_randomly().await;
            match self.random_below(4) {
                // Replaying a backlog would double the seed's time.
                0 if !self.scenario.has_backlog => self.replay(self.any_run()).await,
                1 if self.scenario.has_discards => self.discard_bad_rows(self.any_run()).await,
                _ => self.redrive(self.any_run()).await,
            }
        }
    }
}
