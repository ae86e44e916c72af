//! The part of a run in which it takes files from the inbox.

use tokio::time::Instant;

use crate::runtime::{RunControl, concurrently::STORE_CALLS};

#[derive(Clone, Copy)]
pub struct IntakeTime<'a> {
    pub is_dry_run: bool,
    pub control: &'a RunControl,
    pub last_start: Instant,
}

impl IntakeTime<'_> {
    /// Runs `work`, or returns `None` if it is too late or this is a dry run. The first few files
    /// start at any time, so that even the shortest run takes some.
    pub async fn if_in_time<T>(self, index: usize, work: impl Future<Output = T>) -> Option<T> {
        let may_start =
            !self.is_dry_run && (index < STORE_CALLS || Instant::now() < self.last_start);
        if may_start { self.control.until_writing_ends(work).await } else { None }
    }
}
