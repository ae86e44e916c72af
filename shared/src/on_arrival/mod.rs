//! The run that a landed payload or file starts. The minute run takes whatever it misses.
//!
//! Every event rings the doorbell in the state table. The invocation that finds nobody there stays,
//! and does the work of all who ring after it. So a burst has one run, one pacer for each dataset, and
//! whole batches.

mod door;
mod errand;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::{join, join_all};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

use door::Door;
use errand::Errand;

use crate::{
    config::Dataset,
    deployment::Deployment,
    inbox,
    notices::Courier,
    process::stream,
    run::{Arrivals, Bell, Budget, PLACES, Run, RunControl, RunReport},
    store::StoreError,
};

/// How long a dataset that has left work undone is not started again, as when it is paused.
const REST: Duration = Duration::from_secs(2);

/// `keys` are those of the objects that have landed in the bucket.
pub async fn process_arrivals(
    courier: &Courier<'_>,
    keys: &[String],
    options: &Run,
) -> Result<RunReport, StoreError> {
    let (deployment, control) = (&courier.deployment, options.begin());
    let errands = keys.iter().filter_map(|key| Errand::of(key, &deployment.settings));
    let Some(door) = Door::ring(deployment, &BTreeSet::from_iter(errands)).await? else {
        return Ok(RunReport::default());
    };
    let places = Arc::new(Semaphore::new(PLACES));
    let run =
        &ArrivalRun { deployment, options, places, shared: Budget::among(1, control.clone()) };
    let serving = deployment.settings.datasets.values().map(|dataset| {
        let [files, payloads] = [Errand::Files, Errand::Payloads]
            .map(|errand| door.bell(&errand(dataset.name.clone())));
        join(run.take_files(dataset, files, payloads.clone()), run.write(dataset, payloads))
    });
    let work = join(door.watch(&control, || courier.is_idle()), join_all(serving));
    let (((), reports), mut report) = courier.alongside(work).await;
    reports.into_iter().flat_map(<[_; 2]>::from).for_each(|own| report.merge(own));
    Ok(report)
}

struct ArrivalRun<'a> {
    deployment: &'a Deployment,
    options: &'a Run,
    places: Arc<Semaphore>,
    /// The whole run's control, and its places for reading ahead.
    shared: Budget,
}

impl ArrivalRun<'_> {
    fn control(&self) -> &RunControl {
        &self.shared.control
    }

    /// Waits for a ring, and then for the end of a rest. False if there is nothing more to do.
    async fn is_called(&self, bell: &Bell, rests_until: Instant) -> bool {
        bell.answer().await && self.control().until_over(sleep_until(rests_until)).await.is_some()
    }

    async fn take_files(&self, dataset: &Dataset, bell: Bell, payloads: Bell) -> RunReport {
        let (mut report, mut rests_until) = (RunReport::default(), Instant::now());
        while self.is_called(&bell, rests_until).await {
            let own =
                inbox::take_files(self.deployment, dataset, self.options, self.control()).await;
            rests_until = Instant::now() + REST * u32::from(own.unfinished);
            report.continue_with(dataset.name.as_str(), own);
            // Even if none was left: the run that took them may have found the dataset busy.
            payloads.ring();
        }
        payloads.close();
        report
    }

    async fn write(&self, dataset: &Dataset, bell: Bell) -> RunReport {
        let (mut report, mut rests_until) = (RunReport::default(), Instant::now());
        while self.is_called(&bell, rests_until).await {
            let Ok(_place) = self.places.acquire().await else { break };
            let share =
                Budget::among(PLACES - self.places.available_permits(), self.control().part());
            let budget = Budget { read_ahead: self.shared.read_ahead.clone(), ..share };
            let arrivals = Arrivals::new(bell.clone(), self.places.clone());
            let own =
                stream::follow(self.deployment, dataset, self.options, budget, arrivals).await;
            rests_until = Instant::now() + REST * u32::from(own.unfinished);
            report.continue_with(dataset.name.as_str(), own);
        }
        report
    }
}
