//! What a run is asked to do.

use std::time::Duration;

use forebay_format::model::{
    codes::{Code, RequestCode, RowCode},
    ids::{DatasetName, RequestId, RequestRef, SenderName},
    warnings::WarningCode,
};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Deadline, RunControl};

/// Narrows a command. The default selects everything.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub dataset: Option<DatasetName>,
    pub request: Option<RequestId>,
    /// Requests that arrived at this time or later.
    pub since: Option<Timestamp>,
    /// Requests that arrived before this time.
    pub until: Option<Timestamp>,
    pub sender: Option<SenderName>,
    /// Set-aside rows, or unreadable payloads, with this error code.
    pub code: Option<String>,
}

impl Selection {
    pub(crate) fn has_dataset(&self, name: &str) -> bool {
        self.dataset.as_ref().is_none_or(|dataset| dataset.as_str() == name)
    }

    pub(crate) fn has(&self, request: &RequestRef) -> bool {
        self.has_request(request.id) && self.has_sender(&request.sender)
    }

    pub(crate) fn has_sender(&self, sender: &SenderName) -> bool {
        self.sender.as_ref().is_none_or(|selected| selected == sender)
    }

    /// No selected request sorts at this or later.
    pub(crate) fn end_id(&self) -> Option<RequestId> {
        self.until.map(RequestId::before)
    }

    pub(crate) fn has_request(&self, id: RequestId) -> bool {
        self.request.is_none_or(|request| request == id)
            && self.first_id().is_none_or(|first| id >= first)
            && self.end_id().is_none_or(|end| id < end)
    }

    pub(crate) fn has_code(&self, code: &str) -> bool {
        self.code.as_ref().is_none_or(|selected| selected == code)
    }

    /// No selected request sorts before this.
    pub(crate) fn first_id(&self) -> Option<RequestId> {
        self.request.max(self.since.map(RequestId::before))
    }

    pub(crate) fn is_whole_datasets(&self) -> bool {
        let Self { dataset: _, request, since, until, sender, code } = self;
        request.is_none()
            && since.is_none()
            && until.is_none()
            && sender.is_none()
            && code.is_none()
    }

    /// Every code that [`code`](Self::code) can be.
    pub fn codes() -> impl Iterator<Item = &'static str> {
        // Some checks reject a row in one case and stop a request in another, under one code.
        let of_requests = RequestCode::all().map(Code::as_str);
        let of_requests = of_requests.filter(|code| code.parse::<RowCode>().is_err());
        RowCode::all().map(Code::as_str).chain(of_requests)
    }
}

/// One run of a command.
#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The run commits what it has and returns within this time.
    pub time: Duration,
    pub selection: Selection,
    /// Count what would be done, and change nothing.
    pub dry_run: bool,
    /// Redrive or replay rows that are older than their dataset remembers deletes.
    pub force: bool,
    /// Let a redrive release a held snapshot, however much it removes. It needs one selected request.
    pub allow_deletes: bool,
    /// A redrive lifts these checks for the requests that it selects.
    pub allowed: Vec<WarningCode>,
    /// A replay may bring back items that the table's owner has deleted or replaced.
    pub recreate: bool,
    pub(crate) stop: CancellationToken,
}

impl RunOptions {
    /// A run over everything.
    pub fn within(time: Duration) -> Self {
        Self {
            time,
            selection: Selection::default(),
            dry_run: false,
            force: false,
            allow_deletes: false,
            allowed: Vec::new(),
            recreate: false,
            stop: CancellationToken::new(),
        }
    }

    /// Ends early on `stop`, as it would at its deadline. `forebay dev` does so for new settings.
    pub fn stopped_by(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Starts the run's time.
    pub(crate) fn begin(&self) -> RunControl {
        RunControl::new(Deadline::after(self.time), &self.stop)
    }
}
