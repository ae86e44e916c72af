//! Turns the way in which the work on a large payload has ended into what the run does next.

use forebay_format::model::codes::Code;

use crate::{
    jobs::process::processor::Processor,
    payloads::{Interruption, Pending, SliceEnd, finish},
    runtime::Work,
};

pub fn slice_end(
    processor: &Processor<'_>,
    pending: &Pending,
    outcome: Result<Work, Interruption>,
) -> SliceEnd {
    let task = processor.task;
    let failed = |error| task.reporter.failed(Some(pending.key.request.id), error);
    SliceEnd::Ended(match outcome {
        Ok(work) => work,
        Err(Interruption::Yielded) => return SliceEnd::Yielded,
        // If time is left, the payload is gone because another run has finished it.
        Err(Interruption::GoneOrOutOfTime) => Work::done_if(!task.control.is_writing_over()),
        Err(Interruption::Postponed) => Work::Remains,
        Err(Interruption::Store(error)) => failed(error),
        Err(Interruption::Refused(refusal)) => {
            failed(finish::reread_mismatch_error(refusal.code.as_str()))
        }
    })
}
