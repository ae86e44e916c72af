//! Scripted sequences of steps that chance alone would seldom produce. They run during a fault
//! phase, concurrently with everything else, so any step may fail.

use std::time::Duration;

use tokio::time::sleep;

use crate::{
    deployment::{Rollout, SettingsVersion},
    model::Readability,
    runs::{ample_run, run_for},
    world::World,
};

impl World {
    /// Takes rows of every dataset from their arrival, through all their retries, to an operator's
    /// repair.
    pub async fn follow_rows(&self) {
        let mut last = String::new();
        for dataset in self.scenario.datasets {
            last = self.post(dataset, 8).await;
        }
        self.repeat_while_pending(&last, async || self.process(ample_run()).await).await;
        for _ in 0..2 {
            self.retry(ample_run()).await;
        }
        if self.scenario.has_discards {
            self.discard_bad_rows(ample_run()).await;
        }
        self.redrive(ample_run()).await;
        if self.random_below(2) == 0 {
            self.replay(run_for(&last)).await;
        }
    }

    /// Rolls out the new settings. Runs with both settings process the same request, and then a run
    /// with the old settings follows a run with the new settings.
    pub async fn change_settings(&self) {
        sleep(Duration::from_millis(1 + self.random_below(4000))).await;
        self.deployment.rollout.set(Rollout::UnderWay);
        let process_with = async |settings_version, id: &str| {
            let instance =
                self.deployment.pick_with(settings_version, &mut self.random.borrow_mut());
            self.repeat_while_pending(id, async || self.process_on(instance, run_for(id)).await)
                .await;
        };
        let id = self.post(self.any_dataset(), 8).await;
        futures::join!(
            process_with(SettingsVersion::New, &id),
            process_with(SettingsVersion::Old, &id)
        );
        for settings_version in [SettingsVersion::New, SettingsVersion::Old] {
            process_with(settings_version, &self.post(self.any_dataset(), 2).await).await;
        }
    }

    /// Repeats a run up to three times, until the request is no longer pending.
    async fn repeat_while_pending(&self, id: &str, run: impl AsyncFn()) {
        for seconds in [5, 45, 0] {
            run().await;
            if !self.has_object("pending/", id).await {
                break;
            }
            sleep(Duration::from_secs(seconds)).await;
        }
    }

    async fn has_object(&self, prefix: &str, id: &str) -> bool {
        self.app.stores.keys(prefix).await.iter().any(|key| key.contains(id))
    }

    /// Sends an unreadable upload. An operator repairs it without waiting for the end of the run
    /// that rejects it.
    pub async fn repair_an_upload(&self, discards: bool) {
        let receiver = self.instance();
        let can_be_repaired =
            receiver.settings_version == SettingsVersion::Old && self.random_below(8) > 0;
        let readability =
            if can_be_repaired { Readability::NeedsNewSettings } else { Readability::Broken };
        let upload = self.upload(receiver, readability).await;
        let id = &upload.id;
        let is_rejected = async || self.has_object("rejected/", id).await;
        let reject = async {
            for _ in 0..3 {
                if !is_rejected().await {
                    self.process(run_for(id)).await;
                    self.sleep_randomly().await;
                }
            }
        };
        let repair = async {
            for millis in [500, 1000, 2000, 4000, 8000, 16_000] {
                sleep(Duration::from_millis(millis)).await;
                if is_rejected().await {
                    break;
                }
            }
            for _ in 0..2 {
                if discards && self.random_below(4) > 0 {
                    self.discard_payload(id, readability.error_code().unwrap()).await;
                } else {
                    self.redrive(run_for(id)).await;
                }
                if self.random_below(3) == 0 {
                    self.put(&upload);
                }
                self.process(run_for(id)).await;
                self.sleep_randomly().await;
            }
        };
        futures::join!(reject, repair);
    }
}
