//! The requests that a redrive or a replay leaves out unless the operator insists.

use forebay_format::model::ids::RequestId;

use crate::{
    runtime::{DatasetTask, RunOptions},
    store::StoreError,
    write::RowWriter,
};

/// Returns whether a request is undone, or is cancelled and the operator has not named it. If so,
/// the report says so.
pub fn is_left_out(writer: &RowWriter<'_>, options: &RunOptions, id: RequestId) -> bool {
    if writer.is_undone(id) {
        writer.task.reporter.update(|report| {
            report.left_out_as_undone.insert(id);
        });
        return true;
    }
    let is_left_out = writer.is_cancelled(id) && options.selection.request.is_none();
    if is_left_out {
        writer.task.reporter.update(|report| {
            report.left_out.insert(id);
        });
    }
    is_left_out
}

/// Lifts the cancellation of any of these requests, because the operator has named them. No copy
/// then carries an override, so a later cancel stops everything again. A dry run only reports it.
pub async fn lift_cancellations(
    writer: &RowWriter<'_>,
    options: &RunOptions,
    ids: &[RequestId],
) -> Result<(), StoreError> {
    for &id in ids {
        if !writer.is_cancelled(id) {
            continue;
        }
        if !options.dry_run {
            writer.lift_cancellation(id).await?;
        }
        writer.task.reporter.update(|report| {
            report.cancellations_lifted.insert(id);
        });
    }
    Ok(())
}

/// Returns whether a request is older than tombstones are kept, and the operator has not passed
/// `--force`. If so, the report says so.
pub fn is_too_old(task: &DatasetTask<'_>, options: &RunOptions, original: RequestId) -> bool {
    match task.dataset.too_old_error(original, task.clock.now()) {
        Some(error) if !options.force => {
            task.reporter.problem(Some(original), error);
            true
        }
        _ => false,
    }
}
