//! Cancels a request.
//!
//! Storing the request's id in the dataset's control flags is enough, because any run that finds it
//! there rejects the request's unwritten rows. The rest of this file rejects them at once, even
//! during a pause, and for that it waits until a run that is under way has released its lease.

use forebay_format::model::ids::RequestRef;

use crate::{
    deployment::{Deployment, Run},
    jobs::{
        process::{Processor, process_selected},
        set_aside::{ScanAction, SetAsideScan},
    },
    runtime::{RunOptions, RunReport, Work},
    store::{StoreError, bucket::keys::SetAside},
};

pub async fn cancel(
    deployment: &Deployment,
    request: &RequestRef,
    options: &RunOptions,
) -> Result<RunReport, StoreError> {
    deployment.stores.state().cancel(&request.dataset, request.id).await?;
    Ok(stop(deployment, request, options).await)
}

/// Rejects the unwritten rows of a request that is cancelled, or that replays one that is.
pub(super) async fn stop(
    deployment: &Deployment,
    request: &RequestRef,
    options: &RunOptions,
) -> RunReport {
    let Some(dataset) = deployment.settings.datasets.get(&request.dataset) else {
        return RunReport::default();
    };
    let options = options.for_request(request.id);
    let run = Run::begin(deployment, &options);
    let task = run.only_task(dataset);
    let processor = Processor::new(&run, &task);
    let work = task.finish(Box::pin(reject_unwritten_rows(&processor, request))).await;
    RunReport::from_iter([(dataset.name.to_string(), processor.writer.report(work))])
}

async fn reject_unwritten_rows(
    processor: &Processor<'_>,
    request: &RequestRef,
) -> Result<Work, StoreError> {
    let Processor { run, writer, ledger, .. } = processor;
    writer.read_control_flags().await?;
    writer.turns.ignore_pauses();
    let waiting_rows = process_selected(processor).await?;
    if processor.task.control.is_writing_over() {
        return Ok(Work::Remains);
    }
    let scan = SetAsideScan::new(writer, ledger, run.options, ScanAction::Retry);
    Ok(waiting_rows & scan.under(SetAside::Failed.folder(request), &[]).await)
}
