//! The requests that a redrive or a replay leaves out unless the operator insists.

use forebay_format::model::ids::RequestId;

use crate::{
    runtime::{DatasetTask, RunOptions},
    write::RowWriter,
};

/// Returns whether a request is cancelled and the operator has not named it. If so, the report says
/// so.
pub fn is_left_out(writer: &RowWriter<'_>, options: &RunOptions, id: RequestId) -> bool {
    let is_left_out = writer.is_cancelled(id) && options.selection.request.is_none();
    if is_left_out {
        writer.task.reporter.update(|report| {
            report.left_out.insert(id);
        });
    }
    is_left_out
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
