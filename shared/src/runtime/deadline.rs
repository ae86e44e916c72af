//! The deadlines by which a run must stop writing, stop committing and return.

use std::time::Duration;

use tokio::time::Instant;

/// The three moments at which a run shuts down, in order.
#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    /// Row writes end at this time, and those in flight are abandoned.
    pub writes: Instant,
    /// Commits end at this time, whether they have finished or not.
    pub commits: Instant,
    /// The run must have released its leases by this time, and returns.
    pub end: Instant,
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        let time = time.min(Duration::from_secs(30 * 86_400));
        let margin = (time / 4).min(Duration::from_secs(10));
        let limit = Instant::now() + time;
        Self { writes: limit - margin, commits: limit - margin / 4, end: limit - margin / 10 }
    }

    pub fn time_left(&self) -> Duration {
        self.end.saturating_duration_since(Instant::now())
    }

    pub fn time_to_write(&self) -> Duration {
        self.writes.saturating_duration_since(Instant::now())
    }
}
