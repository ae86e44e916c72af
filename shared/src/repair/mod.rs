//! Works on what `process` has left behind: retries, redrive, discard, replay, reset and second looks.
//!
//! The first three are one `walk` over a dataset's set-aside objects, each with its own action.

mod early;
mod not_recreated;
mod orphans;
mod repeats;
mod replay;
mod reprocess;
mod rerank;
mod reset;
mod retry;
mod round;
mod second_look;
mod walk;

use futures::{FutureExt, future::BoxFuture};

pub use early::{early_retries, mark_for_early_retry};
pub use reset::{Reset, reset_key, reset_scope};
pub use retry::{retry, unfinished_rounds};
pub use second_look::second_looks;
use walk::{Action, Walk};

use crate::{
    deployment::{DatasetRun, Deployment},
    model::ids::RequestId,
    run::{Run, RunReport, Task, Work, run_tasks},
    store::bucket::{keys::SetAside, listing::Page},
};

pub async fn redrive(deployment: &Deployment, options: &Run) -> RunReport {
    let started = deployment.clock.millis() + 1;
    for_each_dataset(deployment, options, |run, options| {
        let walk =
            Walk { run, options, action: Action::Redrive, started }.over(SetAside::Rejected, &[]);
        let redrive = async move {
            match options.dry_run {
                true if run.attempt(run.writer.read_switches()).await.is_some() => walk.await,
                true => Work::Remains,
                false => run.writer.if_allowed(walk).await,
            }
        };
        redrive.boxed()
    })
    .await
}

pub async fn discard(deployment: &Deployment, options: &Run) -> RunReport {
    let started = deployment.clock.millis() + 1;
    for_each_dataset(deployment, options, |run, options| {
        Walk { run, options, action: Action::Discard, started }
            .over(SetAside::Rejected, &[])
            .boxed()
    })
    .await
}

pub async fn replay(deployment: &Deployment, options: &Run) -> RunReport {
    for_each_dataset(deployment, options, |run, options| {
        run.finish(replay::replay(run, options)).boxed()
    })
    .await
}

/// Tries the selected failed rows, outside any round.
pub async fn retry_now(run: &DatasetRun<'_>, options: &Run) -> Work {
    let started = run.clock.millis() + 1;
    Walk { run, options, action: Action::Retry, started }.over(SetAside::Failed, &[]).await
}

/// The selected datasets that have a folder of one kind of marker in the top level of `pending/`.
fn with_markers<'a>(
    pending: &'a Page,
    options: &Run,
    dataset_of: fn(&str) -> Option<&str>,
) -> impl Iterator<Item = &'a str> {
    let are_wanted = !options.dry_run && options.selection.is_whole_datasets();
    let names = pending.folders.iter().filter_map(move |folder| dataset_of(folder));
    names.filter(move |name| are_wanted && options.selection.has_dataset(name))
}

/// Says so if a cancelled request is to be left out, as it is unless it is named.
fn is_left_out(run: &DatasetRun<'_>, options: &Run, id: RequestId) -> bool {
    let is_left_out = run.writer.is_cancelled(id) && options.selection.request.is_none();
    run.reporter.update(|report| report.left_out.extend(is_left_out.then_some(id)));
    is_left_out
}

/// Says so if a request is too old to be redriven or replayed without force.
fn is_too_old(run: &DatasetRun<'_>, options: &Run, original: RequestId) -> bool {
    let error = run.dataset.outlived_by(original, run.clock.now()).filter(|_| !options.force);
    error.inspect(|error| run.reporter.problem(Some(original), error)).is_some()
}

async fn for_each_dataset(
    deployment: &Deployment,
    options: &Run,
    job: impl for<'a> Fn(&'a DatasetRun<'a>, &'a Run) -> BoxFuture<'a, Work> + Sync,
) -> RunReport {
    let job = &job;
    let tasks = deployment.selected(&options.selection).map(|dataset| {
        Task::once(dataset.name.to_string(), move |budget| async move {
            let run = DatasetRun::new(deployment, dataset, budget);
            let work = job(&run, options).await;
            run.into_report(work)
        })
    });
    run_tasks(deployment.clock, options.begin(), tasks.collect()).await
}
