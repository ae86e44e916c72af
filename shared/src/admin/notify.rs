//! Queues again the notifications that the notifier has given up on.

use crate::{
    deployment::Deployment,
    runtime::{RunOptions, RunReport},
    store::{StoreError, state::outbox::QueuedNotifications},
};

/// Gives each selected notification another three days of attempts. The report counts them as
/// requests.
pub async fn notify(
    deployment: &Deployment,
    options: &RunOptions,
) -> Result<RunReport, StoreError> {
    let state = deployment.stores.state();
    let mut report = RunReport::default();
    for destination in deployment.destinations_with(&state.outbox_index().await?).await {
        for entry in state.given_up(&destination).await? {
            let Some(queued) = &entry.queued else { continue };
            if !options.selection.has_dataset(queued.dataset.as_str()) {
                continue;
            }
            if !options.dry_run {
                let since = deployment.clock.millis();
                let fresh =
                    QueuedNotifications { since, tries: 0, problem: None, ..queued.clone() };
                deployment.ledger().enqueue_again(&destination, fresh, None).await?;
                state.remove_from_outbox(&destination, &entry).await?;
            }
            let dataset = report.datasets.entry(queued.dataset.to_string()).or_default();
            dataset.requests += queued.requests.len() as u64;
        }
    }
    Ok(report)
}
