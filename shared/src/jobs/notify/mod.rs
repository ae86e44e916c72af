//! Sends the notifications in the ledger's outbox, alongside a run's other work.
//!
//! Each destination is a task of its own, so a slow destination holds up neither the rows nor the
//! other destinations.

mod channel;
mod index;
mod notification;
mod notifier;

use std::collections::BTreeMap;

use futures::future::join;
use tokio::sync::{Mutex, Semaphore};

use crate::{
    deployment::Run,
    runtime::{AfterTurn, RunOptions, RunReport},
    store::secrets::Secrets,
};
use notifier::{CALLS, Notifier};

/// Says which notifications a run sends.
#[derive(Clone, Copy, PartialEq)]
pub enum Notifications {
    /// The run also sends those that earlier runs have left in the outbox.
    All,
    OfThisRun,
}

/// Runs `work`, and sends notifications as the work queues them. Returns the work's output and a
/// report of the notifications, when both are done.
///
/// A run that is narrowed to some datasets or requests, or that is a dry run, leaves the
/// notifications to a later run.
pub async fn alongside<T>(
    run: &Run<'_>,
    secrets: &Secrets,
    which: Notifications,
    work: impl Future<Output = T>,
) -> (T, RunReport) {
    let RunOptions { selection, dry_run, .. } = run.options;
    if *dry_run || selection.dataset.is_some() || !selection.is_whole_datasets() {
        return (work.await, RunReport::default());
    }
    let calls = Semaphore::new(CALLS);
    let destinations = Vec::from_iter(run.deployment.destinations());
    let notifiers = BTreeMap::from_iter(destinations.iter().map(|destination| {
        (destination, Mutex::new(Notifier::new(run.deployment, secrets, destination, &calls)))
    }));
    let sending = run.notifications.run(|destination| {
        let notifier = notifiers.get(&destination);
        async move {
            let Some(notifier) = notifier else { return AfterTurn::LeaveQueue };
            notifier.lock().await.send_due(run.control.child(), &run.notifications).await
        }
    });
    let waking = async {
        if which == Notifications::All
            && let Some(Err(error)) =
                run.control.until_writing_ends(index::wake_waiting_destinations(run)).await
        {
            tracing::warn!("notifications wait for a later run: {error}");
        }
    };
    let work = async {
        let (output, ()) = join(work, waking).await;
        run.notifications.close();
        output
    };
    let (output, ()) = join(work, sending).await;
    let reports =
        notifiers.into_values().flat_map(|notifier| notifier.into_inner().report.datasets);
    (output, reports.collect())
}
