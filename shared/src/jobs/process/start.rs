//! The three ways in which the processing of a dataset starts: in the scheduled run, on an S3
//! event, and for a command. Each takes the dataset's lease, and then hands over to [`ProcessJob`].

use std::time::Duration;

use forebay_format::settings::Dataset;
use tokio::time::timeout;

use super::{job::ProcessJob, processor::Processor};
use crate::{
    deployment::Run,
    payloads::{Backlog, MAX_COUNTED_REQUESTS},
    runtime::{Budget, DatasetReport, RunControl, Work, lease_state::IsolationStage},
    store::{StoreError, state::leases::LeaseKey},
};

/// Measures the backlog in one folder of `pending/`, and processes it unless another run is doing
/// so.
///
/// `inbox` is the report of taking the dataset's files from the inbox, if it had any.
pub async fn process_folder(
    run: &Run<'_>,
    folder: &str,
    inbox: Option<DatasetReport>,
    budget: Budget,
) -> DatasetReport {
    let had_files = inbox.is_some();
    let mut report = inbox.unwrap_or_default();
    let dataset = run.deployment.dataset_of(folder, &mut report);
    let mut backlog = measure_backlog(run, folder, &budget.control, &mut report).await;
    let Some(dataset) = dataset else { return report };
    if run.options.dry_run {
        return DatasetReport { requests: report.backlog, ..report };
    }
    // The inbox held only ignored files, and no payload is pending.
    if had_files && backlog.is_whole && backlog.requests + backlog.of_paused_senders == 0 {
        return report;
    }

    let inbox_work = Work::done_if(!report.unfinished);
    let task = &run.task(dataset, budget);
    task.reporter.start_from(report);
    let processor = &Processor::new(run, task);
    processor.listing.reuse_page_of(&mut backlog);
    let under_lease = async {
        let leases = task.leases();
        match task.run_or_report(leases.take(LeaseKey::Process(dataset.name.clone()))).await {
            Some(Some(lease)) => {
                let selection = &run.options.selection;
                let job = ProcessJob { processor, lease: &lease, selection, backlog: &backlog };
                lease.during(job.run()).await
            }
            // Another run holds the lease.
            Some(None) => {
                task.reporter.update(|report| report.busy = true);
                Work::Done
            }
            // The call has failed, or time has run out.
            None => Work::Remains,
        }
    };
    let work = processor.writer.if_allowed(under_lease).await;
    processor.writer.report(work & inbox_work)
}

/// Processes a dataset's payloads for as long as more keep arriving.
///
/// Unlike the scheduled run, this waits for a run that holds the lease, because that run may have
/// made its last listing before the payload arrived.
pub async fn process_as_they_arrive(
    run: &Run<'_>,
    dataset: &Dataset,
    budget: Budget,
) -> DatasetReport {
    let task = &run.task(dataset, budget);
    let processor = &Processor::new(run, task);
    let under_lease = async {
        let leases = task.leases();
        let waiting = leases.wait_for(LeaseKey::Process(dataset.name.clone()), Duration::MAX);
        let Some(Some(lease)) = task.run_or_report(waiting).await else { return Work::Remains };
        let work = async {
            // Only the scheduled run can isolate the cause of a crash. So after a crash, this run
            // skips counting the backlog, in order to release the lease sooner.
            let has_crashed = lease.predecessor_died
                || lease.state().is_some_and(|state| state.stage != IsolationStage::Healthy);
            let mut backlog = Backlog::default();
            if !has_crashed {
                let mut report = DatasetReport::default();
                backlog =
                    measure_backlog(run, dataset.name.as_str(), &task.control, &mut report).await;
                task.reporter.start_from(report);
            }
            processor.listing.reuse_page_of(&mut backlog);
            let selection = &run.options.selection;
            ProcessJob { processor, lease: &lease, selection, backlog: &backlog }.run().await
        };
        lease.during(work).await
    };
    let work = processor.writer.if_allowed(under_lease).await;
    processor.writer.report(work)
}

/// Waits for the dataset's lease, and processes the selected payloads even if the dataset is
/// paused.
pub async fn process_selected(processor: &Processor<'_>) -> Result<Work, StoreError> {
    let Processor { run, task, .. } = processor;
    let key = LeaseKey::Process(task.dataset.name.clone());
    let Some(lease) = task.leases().wait_for(key, run.options.time).await? else {
        return Ok(Work::Remains);
    };
    let selection = &run.options.selection;
    let job = ProcessJob { processor, lease: &lease, selection, backlog: &Backlog::default() };
    Ok(lease.during(job.run()).await)
}

/// Counts the backlog, and adds it to the report.
async fn measure_backlog(
    run: &Run<'_>,
    folder: &str,
    control: &RunControl,
    report: &mut DatasetReport,
) -> Backlog {
    let limit = if run.options.dry_run { u64::MAX } else { MAX_COUNTED_REQUESTS };
    let counting = Backlog::count(run.deployment, folder, &run.options.selection, limit);
    // Counting may take only a quarter of the time. If it takes longer, the work starts without it.
    let counting = timeout(control.deadline.time_to_write() / 4, counting);
    let backlog = match control.until_writing_ends(counting).await {
        Some(Ok(Ok(backlog))) => backlog,
        Some(Ok(Err(error))) => {
            report.problem(folder, None, error);
            Backlog::default()
        }
        Some(Err(_)) | None => Backlog::default(),
    };

    report.backlog += backlog.requests;
    report.of_paused_senders = backlog.of_paused_senders;
    report.oldest_pending_seconds = report.oldest_pending_seconds.max(backlog.oldest_seconds);
    if backlog.foreign_objects > 0 {
        let problem = format!(
            "{} objects under pending/ are not Forebay's, and are left alone; move them away",
            backlog.foreign_objects
        );
        report.problem(folder, None, problem);
    }
    backlog
}
