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
use tokio::sync::Semaphore;

use crate::{
    deployment::Run,
    runtime::{RunOptions, RunReport},
    store::secrets::Secrets,
};
use notifier::{CALLS, Notifier};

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
    if !sends_notifications(run.options) {
        return (work.await, RunReport::default());
    }
    let calls = Semaphore::new(CALLS);
    let notifiers = parking_lot::Mutex::new(BTreeMap::new());
    let sending = run.notifications.run(|destination| async {
        let new = || Notifier::new(run.deployment, secrets, destination.clone(), &calls);
        let mut notifier = notifiers.lock().remove(&destination).unwrap_or_else(new);
        let after = notifier.send_due(run.control.child(), &run.notifications).await;
        notifiers.lock().insert(destination, notifier);
        after
    });
    let work = async {
        let output = work.await;
        run.notifications.close();
        output
    };
    let (output, ()) = join(work, sending).await;
    let reports =
        notifiers.into_inner().into_values().flat_map(|notifier| notifier.report.datasets);
    (output, reports.collect())
}

/// Has the notifications sent that earlier runs have left in the outbox.
pub async fn send_those_left(run: &Run<'_>, has_watched_senders: bool) {
    let has_destinations = has_watched_senders || run.deployment.destinations().next().is_some();
    if has_destinations
        && sends_notifications(run.options)
        && let Some(Err(error)) =
            run.control.until_writing_ends(index::wake_waiting_destinations(run)).await
    {
        tracing::warn!("notifications wait for a later run: {error}");
    }
}

fn sends_notifications(RunOptions { selection, dry_run, .. }: &RunOptions) -> bool {
    !dry_run && selection.dataset.is_none() && selection.is_whole_datasets()
}
