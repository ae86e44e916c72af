//! Redrive and discard, the two things that an operator can do with what is under `rejected/`.

use futures::FutureExt;

use super::each_dataset::for_each_dataset;
use crate::{
    deployment::Run,
    jobs::set_aside::{ScanAction, SetAsideScan},
    runtime::{RunReport, Work},
    store::bucket::keys::SetAside,
};

/// Maps the selected rejected rows again with the current settings, and writes them.
pub async fn redrive(run: &Run<'_>) -> RunReport {
    for_each_dataset(run, |run, writer, ledger| {
        let scan = SetAsideScan::new(writer, ledger, run.options, ScanAction::Redrive);
        let redriving = async move {
            if !run.options.dry_run {
                return writer.if_allowed(scan.over(SetAside::Rejected, &[])).await;
            }
            // A dry run counts even in a paused dataset, but it must know which requests are
            // cancelled.
            match writer.task.run_or_report(writer.read_control_flags()).await {
                Some(_) => scan.over(SetAside::Rejected, &[]).await,
                None => Work::Remains,
            }
        };
        redriving.boxed()
    })
    .await
}

/// Deletes the selected rejected rows and payloads for good.
pub async fn discard(run: &Run<'_>) -> RunReport {
    for_each_dataset(run, |run, writer, ledger| {
        let scan = SetAsideScan::new(writer, ledger, run.options, ScanAction::Discard);
        scan.over(SetAside::Rejected, &[]).boxed()
    })
    .await
}
