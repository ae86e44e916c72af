//! What a run is asked to do, and the time that it has.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::{DatasetName, RequestId, codes::RowCode};

/// Narrows a command. The default selects everything.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Selection {
    pub dataset: Option<DatasetName>,
    pub request: Option<RequestId>,
    /// Requests that arrived at this time or later.
    pub since: Option<Timestamp>,
    /// Set-aside rows, or unreadable payloads, with this error code.
    pub code: Option<String>,
}

impl Selection {
    pub(super) fn has_dataset(&self, name: &str) -> bool {
        self.dataset.as_ref().is_none_or(|dataset| dataset.as_str() == name)
    }

    pub(super) fn has_request(&self, id: RequestId) -> bool {
        self.request.is_none_or(|request| request == id)
            && self.first_id().is_none_or(|first| id >= first)
    }

    pub(super) fn has_code(&self, code: &str) -> bool {
        self.code.as_ref().is_none_or(|selected| selected == code)
    }

    /// No selected request sorts before this.
    pub(super) fn first_id(&self) -> Option<RequestId> {
        self.request.max(self.since.map(RequestId::before))
    }

    pub(super) fn is_whole_datasets(&self) -> bool {
        self.request.is_none() && self.since.is_none() && self.code.is_none()
    }

    /// Every code that [`code`](Self::code) can be.
    pub fn codes() -> impl Iterator<Item = &'static str> {
        let of_payloads = crate::codes::RequestCode::ALL.iter().map(|code| code.as_str());
        RowCode::ALL.iter().map(|code| code.as_str()).chain(of_payloads)
    }
}

/// One run of a command.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Run {
    /// The run commits what it has and returns within this time.
    pub time: Duration,
    pub selection: Selection,
    /// Count what would be done, and change nothing.
    pub dry_run: bool,
}

impl Run {
    /// A run over everything.
    pub fn within(time: Duration) -> Self {
        Self { time, selection: Selection::default(), dry_run: false }
    }
}

/// The three moments at which a run winds down.
#[derive(Debug, Clone, Copy)]
pub(super) struct Deadline {
    /// Row writes end, and those in flight are given up.
    pub writes: Instant,
    /// Commits end, finished or not.
    pub commits: Instant,
    /// Leases are released, and the run returns.
    pub end: Instant,
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        let time = time.min(Duration::from_secs(30 * 86_400));
        let margin = (time / 4).min(Duration::from_secs(10));
        let limit = Instant::now() + time;
        Self { writes: limit - margin, commits: limit - margin / 4, end: limit - margin / 10 }
    }

    /// The first of `turns` equal parts of the time that is left.
    pub fn turn(self, turns: usize) -> Self {
        match turns {
            0 | 1 => self,
            _ => Self::after(self.end.saturating_duration_since(Instant::now()) / turns as u32),
        }
    }

    pub fn time_to_write(&self) -> Duration {
        self.writes.saturating_duration_since(Instant::now())
    }
}
