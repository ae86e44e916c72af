//! Finds the destinations for which earlier runs have left notifications, and keeps that index short.

use crate::{
    deployment::{Deployment, Run},
    runtime::concurrently::{STORE_CALLS, any_order},
    store::{StoreError, state::outbox::Destination},
};

/// Wakes each destination that has entries in the outbox, and takes the others out of the index.
pub async fn wake_waiting_destinations(run: &Run<'_>) -> Result<(), StoreError> {
    let deployment = run.deployment;
    let state = deployment.stores.state();
    let index = state.outbox_index().await?;
    let mut checks = Vec::new();
    for destination in deployment.destinations_with(&index).await {
        let mark = index.mark_of(&destination);
        if mark.is_some() || !index.is_complete() {
            checks.push(async move {
                let has_entries = correct_mark(deployment, &destination, mark).await;
                if !matches!(has_entries, Ok(false)) {
                    run.notifications.wake(destination);
                }
                has_entries.map(drop)
            });
        }
    }
    any_order(STORE_CALLS, checks.into_iter()).await.into_iter().collect::<Result<(), _>>()?;
    if !index.is_complete() {
        state.mark_outbox_index_complete().await?;
    }
    Ok(())
}

/// Makes a destination's mark agree with its outbox, and returns whether that has entries.
async fn correct_mark(
    deployment: &Deployment,
    destination: &Destination,
    mark: Option<u64>,
) -> Result<bool, StoreError> {
    let state = deployment.stores.state();
    let has_entries = state.has_outbox_entries(destination).await?;
    match mark {
        Some(mark) if !has_entries => state.unmark_outbox(destination, mark).await?,
        None if has_entries => deployment.ledger().mark_outbox(destination).await?,
        _ => {}
    }
    Ok(has_entries)
}
