//! Takes a request back, so that each of its keys gets the state that it would have had without it.
//!
//! An undo marks the request as undone, which cancels it for good, and then makes passes. A pass
//! reads the other rows of the request's keys (`read`), works out the watermarks (`scopes`), compares
//! each key's winner with what is stored (`decide` or `patch`), and writes the differences (`apply`). A pass
//! depends only on what is stored, so an undo that is killed can simply be run again.

mod apply;
mod decide;
mod examples;
mod history;
mod patch;
mod plan;
mod read;
mod report;
mod scopes;

use forebay_format::{model::ids::RequestRef, settings::Dataset};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::cancel;
use crate::{
    deployment::{Deployment, Run},
    payloads::archive,
    runtime::{RunOptions, Work},
    store::{
        StoreError,
        bucket::keys::{ChunkKey, SetAside},
    },
    write::APPLIED_WITHIN,
};
use history::History;
use plan::Plan;
use read::HistoryReader;
pub use report::{UncertainKey, Uncertainty, Undo};

/// An undo writes in at most this many passes. A later pass finds the rows that the request has
/// superseded while the pass before it was running, and tries failed writes again.
const WRITING_PASSES: usize = 3;

/// Undoes a request, or in a dry run finds out what that would change. Returns `None`, and changes
/// nothing, if the request's keys are unknown because its payload is not kept.
pub async fn undo(
    deployment: &Deployment,
    dataset: &Dataset,
    request: &RequestRef,
    options: &RunOptions,
) -> Result<Option<Undo>, StoreError> {
    let run = Run::begin(deployment, options);
    let task = &run.only_task(dataset);
    let writer = run.writer(task);
    for table in task.all_tables() {
        table.check_keys().await?;
    }
    // A request that is held or stopped has written nothing, and is not in the archive.
    let has_failed = task.state.chunk(&ChunkKey::head(request)).await?.error.is_some();
    let is_kept = run.ledger().archive_days > 0
        && archive::find_pending_or_archived(task.bucket, request).await?.is_some();
    if !is_kept && !has_failed {
        return Ok(None);
    }

    let mut undo = Undo::new(dataset.name.clone());
    undo.may_be_written_late = was_written_lately(deployment, request).await?;
    undo.was_undone = task.state.control_flags(&dataset.name).await?.undone.contains(&request.id);
    if !options.dry_run {
        task.state.mark_undone(&dataset.name, request.id).await?;
    }
    let mut history = Mutex::new(History::new(request.id));
    for pass in 0..=WRITING_PASSES {
        if !options.dry_run {
            // This waits for the run that holds the lease, so every row that was superseded before
            // this moment is on its receipt.
            undo.add_problems_of(Box::pin(cancel::stop(deployment, request, options)).await);
        }
        history.get_mut().begin_pass(task.state.control_flags(&dataset.name).await?);
        Box::pin(HistoryReader { task, history: &history }.read_all(request)).await?;
        let history = &*history.get_mut();
        let plan = Box::pin(Plan::make(deployment, task, history, options)).await?;
        if pass == 0 {
            undo.examples = Box::pin(examples::of_plan(task, history, &plan)).await?;
        }
        if options.dry_run || plan.is_empty() || pass == WRITING_PASSES {
            plan.report(options.dry_run, &mut undo);
            undo.rows_under_other_keys = history.rows_under_other_keys;
            break;
        }
        Box::pin(apply::apply(&writer, options, history, &plan, &mut undo)).await?;
    }
    let rejected = task.bucket.list(SetAside::Rejected.folder(request)).top_level().await?;
    undo.has_rejected_data = !rejected.objects.is_empty();
    undo.problems.extend(writer.report(Work::Done).problems);
    undo.problems.sort();
    undo.problems.dedup();
    Ok(Some(undo))
}

/// Returns whether a write of the request that has had no answer could still take effect.
async fn was_written_lately(
    deployment: &Deployment,
    request: &RequestRef,
) -> Result<bool, StoreError> {
    let Some(receipt) = deployment.ledger().receipt(request).await? else { return Ok(false) };
    let finished_at = receipt.finished_at.and_then(|time| time.parse::<Timestamp>().ok());
    let is_recent = finished_at.is_none_or(|time| time + APPLIED_WITHIN > deployment.clock.now());
    Ok(receipt.error.is_none() && is_recent)
}
