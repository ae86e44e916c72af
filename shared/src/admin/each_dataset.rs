//! Runs an operator's job on each selected dataset.

use futures::future::BoxFuture;

use crate::{
    deployment::Run,
    ledger::Ledger,
    runtime::{RunReport, TaskSpec, Work},
    write::RowWriter,
};

/// Runs `job` once for each selected dataset. The job is not resumable, because starting it again
/// would repeat its work or count it twice.
pub async fn for_each_dataset<J>(run: &Run<'_>, job: J) -> RunReport
where
    J: for<'a> Fn(&'a Run<'a>, &'a RowWriter<'a>, &'a Ledger<'a>) -> BoxFuture<'a, Work> + Sync,
{
    let job = &job;
    let tasks = run.deployment.selected(&run.options.selection).map(|dataset| {
        TaskSpec::once(dataset.name.to_string(), move |budget| async move {
            let task = run.task(dataset, budget);
            let writer = run.writer(&task);
            let work = job(run, &writer, &run.ledger()).await;
            writer.report(work)
        })
    });
    run.run_tasks(tasks.collect()).await
}
