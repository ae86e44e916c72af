//! Cancels a request. The mark alone does that: any run that finds it keeps the unwritten rows as
//! rejected. The rest only does so at once, also during a pause, and so waits out a run under way.

use super::{backlog::Backlog, job::Payloads};
use crate::{
    deployment::{DatasetRun, Deployment},
    model::ids::RequestRef,
    repair,
    run::{Run, RunReport, Selection, Task, Work, run_tasks},
    store::{StoreError, state::leases::LeaseKey},
};

pub async fn cancel(
    deployment: &Deployment,
    request: &RequestRef,
    options: &Run,
) -> Result<RunReport, StoreError> {
    deployment.stores.state().cancel(&request.dataset, request.id).await?;
    let selection = Selection { request: Some(request.id), ..Selection::default() };
    let options = &Run { selection, ..options.clone() };
    let task = deployment.settings.datasets.get(&request.dataset).map(|dataset| {
        Task::once(dataset.name.to_string(), move |budget| async move {
            let run = DatasetRun::new(deployment, dataset, budget);
            let work = run.finish(reject_unwritten_rows(&run, options)).await;
            run.into_report(work)
        })
    });
    Ok(run_tasks(deployment.clock, options.begin(), Vec::from_iter(task)).await)
}

async fn reject_unwritten_rows(run: &DatasetRun<'_>, options: &Run) -> Result<Work, StoreError> {
    run.writer.read_switches().await?;
    let (selection, backlog) = (&options.selection, &Backlog::default());
    let key = LeaseKey::Process(run.dataset.name.clone());
    let Some(lease) = run.leases.wait_for(key, options.time).await? else {
        return Ok(Work::Remains);
    };
    let waiting =
        lease.during(Payloads { run, lease: &lease, selection, backlog }.work_off()).await;
    Ok(waiting & repair::retry_now(run, options).await)
}
