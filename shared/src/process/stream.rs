//! A dataset's payloads, taken as they land. The run keeps its lease and its pacer for as long as they
//! keep coming, so a burst is one stream, however many events it raises.

use std::{future::pending, time::Duration};

use tokio::time::timeout;

use super::{backlog::Backlog, job::Payloads, measure};
use crate::{
    config::Dataset,
    deployment::{DatasetRun, Deployment},
    run::{Arrivals, Budget, DatasetReport, Run, Work, notes::Stage},
    store::state::leases::LeaseKey,
};

/// A stream has ended when nothing has landed for this long.
pub const LULL: Duration = Duration::from_millis(200);

/// Unlike the minute run it waits for a run that has the dataset, whose listing may be past.
pub async fn follow(
    deployment: &Deployment,
    dataset: &Dataset,
    options: &Run,
    budget: Budget,
    arrivals: Arrivals,
) -> DatasetReport {
    let run =
        DatasetRun { arrivals: Some(arrivals), ..DatasetRun::new(deployment, dataset, budget) };
    let under_lease = async {
        let waited = run.leases.wait_for(LeaseKey::Process(dataset.name.clone()), Duration::MAX);
        let Some(Some(lease)) = run.attempt(waited).await else { return Work::Remains };
        let work = async {
            let mut report = DatasetReport::default();
            let (folder, selection) = (dataset.name.as_str(), &options.selection);
            // Only the minute run can clear up a crash, and it must find the lease free.
            let is_in_doubt = lease.predecessor_died
                || lease.notes().is_some_and(|notes| notes.stage != Stage::Calm);
            let mut backlog = match is_in_doubt {
                true => Backlog::default(),
                false => measure(deployment, folder, options, &run.control, &mut report).await,
            };
            run.reporter.update(|empty| *empty = report);
            *run.counted_page.lock() = backlog.only_page.take();
            Payloads { run: &run, lease: &lease, selection, backlog: &backlog }.work_off().await
        };
        lease.during(work).await
    };
    let work = run.writer.if_allowed(under_lease).await;
    run.into_report(work)
}

/// After a listing has been worked off: whether to list again. Never in a minute run.
pub(super) async fn brings_more(run: &DatasetRun<'_>) -> bool {
    let Some(arrivals) = run.arrivals.as_ref().filter(|arrivals| !arrivals.must_make_way()) else {
        return false;
    };
    let rung = run.control.until_over(timeout(LULL, arrivals.bell.answer())).await;
    let is_rung = rung == Some(Ok(true));
    if is_rung {
        arrivals.gather().await;
        // The listing that follows covers the rings so far.
        arrivals.bell.take();
        arrivals.note_listing();
    }
    is_rung
}

/// Waits until more has landed, while large payloads are still being worked on.
pub(super) async fn rung_again(run: &DatasetRun<'_>) {
    let Some(arrivals) = &run.arrivals else { return pending().await };
    // In this order, a caller that stops waiting has used up no ring.
    arrivals.gather().await;
    arrivals.bell.rung_again().await;
    arrivals.note_listing();
}
