//! Sends the notifications in the ledger's outbox, alongside a run's other work.
//!
//! Each destination is a task of its own, so a slow destination holds up neither the rows nor the
//! other destinations.

mod channel;
mod notification;
mod notifier;

use std::collections::BTreeMap;

use futures::future::join;
use tokio::sync::Mutex;

use crate::{
    deployment::Run,
    runtime::{AfterTurn, RunOptions, RunReport},
    store::secrets::Secrets,
};
use notifier::Notifier;

/// A run makes at most this many calls to destinations at once.
const CALLS: usize = 128;
const CALLS_TO_ONE_DESTINATION: usize = 16;

/// Runs `work`, and sends notifications as the work queues them. Returns the work's output and a
/// report of the notifications, when both are done.
///
/// A run that is narrowed to some datasets or requests, or that is a dry run, leaves the
/// notifications to a later run.
pub async fn alongside<T>(
    run: &Run<'_>,
    secrets: &Secrets,
    work: impl Future<Output = T>,
) -> (T, RunReport) {
    let RunOptions { selection, dry_run, .. } = run.options;
    if *dry_run || selection.dataset.is_some() || !selection.is_whole_datasets() {
        return (work.await, RunReport::default());
    }
    let destinations = Vec::from_iter(run.deployment.destinations());
    let at_once = (CALLS / destinations.len().max(1)).clamp(1, CALLS_TO_ONE_DESTINATION);
    let notifiers = BTreeMap::from_iter(destinations.iter().map(|destination| {
        (destination, Mutex::new(Notifier::new(run.deployment, secrets, destination, at_once)))
    }));
    let sending = run.notifications.run(|destination| {
        let notifier = notifiers.get(&destination);
        async move {
            if let Some(notifier) = notifier {
                notifier.lock().await.send_due(run.control.child()).await;
            }
            AfterTurn::LeaveQueue
        }
    });
    let work = async {
        let output = work.await;
        run.notifications.close();
        output
    };
    let (output, ()) = join(work, sending).await;
    let reports =
        notifiers.into_values().flat_map(|notifier| notifier.into_inner().report.datasets);
    (output, reports.collect())
}

/// Makes the run send what earlier runs have left in the outbox, too.
pub fn wake_all_destinations(run: &Run<'_>) {
    for destination in run.deployment.destinations() {
        run.notifications.wake(destination);
    }
}
