//! A model of `ProcessOnArrival`: S3's events, and the queue that delivers them to the function.

use std::{sync::Mutex, time::Duration};

use forebay_core::{RunOptions, RunReport};
use futures::{StreamExt, channel::mpsc, stream};
use tokio::time::{Instant, sleep_until};

use crate::{App, faults::Faults, policy::TEMPLATE};

/// S3's event for a new object: the time at which the object was stored, and its key.
pub type ObjectEvent = (Instant, String);

/// Returns the delays for [`App::with_arrivals`] that deliver an event once and immediately.
pub fn at_once() -> Vec<Duration> {
    vec![Duration::ZERO]
}

impl Faults {
    pub(crate) fn landed(&self, key: &str) {
        let is_watched = key.starts_with("pending/") || key.starts_with("inbox/");
        if is_watched && let Some(events) = self.events.lock().unwrap().as_ref() {
            events.unbounded_send((Instant::now(), key.into())).unwrap();
        }
    }
}

impl App {
    /// Runs `work` and the invocations that its new objects trigger, until all of them have ended.
    ///
    /// `delays` is called for each event, and the event is delivered once after each delay that it
    /// returns. Only the reports of invocations that worked on a dataset are returned.
    pub async fn with_arrivals<T>(
        &self,
        mut delays: impl FnMut() -> Vec<Duration>,
        work: impl Future<Output = T>,
    ) -> (T, Vec<RunReport>) {
        let setting = |value: &serde_yaml_ng::Value| value.as_u64().unwrap() as usize;
        let mapping = &TEMPLATE["Resources"]["Arrivals"]["Properties"];
        let (events, landed) = mpsc::unbounded();
        *self.faults.events.lock().unwrap() = Some(events);
        let work = async {
            let output = Box::pin(work).await;
            self.faults.events.lock().unwrap().take();
            output
        };
        let copies = landed.flat_map(|(at, key): ObjectEvent| {
            stream::iter(delays().into_iter().map(move |delay| (at + delay, key.clone())))
        });
        let queue = copies.map(async |(due, key)| {
            sleep_until(due).await;
            key
        });
        let reports = Mutex::new(Vec::new());
        let invoke = async |keys: Vec<String>| {
            let run = RunOptions::within(Duration::from_secs(180));
            let ran = self.killable(self.processor.process_arrivals(&keys, &run)).await;
            let report = ran.and_then(Result::ok).filter(|report| !report.datasets.is_empty());
            reports.lock().unwrap().extend(report);
        };
        let invocations = (queue.buffer_unordered(10_000))
            .ready_chunks(setting(&mapping["BatchSize"]))
            .for_each_concurrent(setting(&mapping["ScalingConfig"]["MaximumConcurrency"]), &invoke);
        let (output, ()) = futures::join!(work, invocations);
        (output, reports.into_inner().unwrap())
    }
}
