//! The options of a run, and the selection of the data that it works on.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use forebay_format::model::{
    codes::{Code, RequestCode, RowCode},
    ids::{DatasetName, RequestId, RequestRef, SenderName},
    warnings::WarningCode,
};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Deadline, RunControl};

/// Narrows a command to some datasets, requests or rows. The default selects everything.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub dataset: Option<DatasetName>,
    pub request: Option<RequestId>,
    /// Selects the requests that arrived at this time or later.
    pub since: Option<Timestamp>,
    /// Selects the requests that arrived before this time.
    pub until: Option<Timestamp>,
    pub sender: Option<SenderName>,
    /// Selects the set-aside rows, or the unreadable payloads, that have this error code.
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

    /// Returns an id that is higher than that of every selected request, if there is such a bound.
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

    /// Returns the lowest id that a selected request can have, if there is such a bound.
    pub(crate) fn first_id(&self) -> Option<RequestId> {
        self.request.max(self.since.map(RequestId::before))
    }

    /// Returns whether everything in the selected datasets is selected.
    pub(crate) fn is_whole_datasets(&self) -> bool {
        let Self { dataset: _, request, since, until, sender, code } = self;
        request.is_none()
            && since.is_none()
            && until.is_none()
            && sender.is_none()
            && code.is_none()
    }

    /// Returns every value that [`code`](Self::code) can have.
    pub fn codes() -> impl Iterator<Item = &'static str> {
        // Some checks reject a row in one case and stop a request in another, under one code.
        let of_requests = RequestCode::all().map(Code::as_str);
        let of_requests = of_requests.filter(|code| code.parse::<RowCode>().is_err());
        RowCode::all().map(Code::as_str).chain(of_requests)
    }
}

/// The time limit, the selection and the flags of one run.
#[derive(Debug, Clone)]
pub struct RunOptions {
    /// The run commits what it has and returns within this time.
    pub time: Duration,
    pub selection: Selection,
    /// The run only counts what it would do, and changes nothing.
    pub dry_run: bool,
    /// A redrive or a replay also takes rows that are older than their dataset keeps tombstones.
    pub force: bool,
    /// A redrive releases a held snapshot, however much it removes. This has an effect only if one
    /// request is selected.
    pub allow_deletes: bool,
    /// A redrive lifts these checks for the requests that it selects.
    pub allowed: Vec<WarningCode>,
    /// A replay may bring back items that the table's owner has deleted or replaced.
    pub recreate: bool,
    /// After a preview, these name the only set-aside objects, archived requests and items that the
    /// run may work on.
    pub(crate) previewed: Option<Arc<BTreeSet<String>>>,
    pub(crate) stop: CancellationToken,
}

impl RunOptions {
    /// Returns the options of a run that selects everything and has the given time.
    pub fn within(time: Duration) -> Self {
        Self {
            time,
            selection: Selection::default(),
            dry_run: false,
            force: false,
            allow_deletes: false,
            allowed: Vec::new(),
            recreate: false,
            previewed: None,
            stop: CancellationToken::new(),
        }
    }

    /// Makes the run end early when `stop` is cancelled, as it would at its deadline. `forebay dev`
    /// uses this when it reloads its settings.
    pub fn stopped_by(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Returns the same options for a step that works on one whole request, whatever a preview has
    /// shown.
    pub(crate) fn for_request(&self, id: RequestId) -> Self {
        let selection = Selection { request: Some(id), ..Selection::default() };
        Self { selection, previewed: None, ..self.clone() }
    }

    /// Returns false if the run follows a preview that did not count this object or request.
    pub(crate) fn may_touch(&self, name: &impl ToString) -> bool {
        self.previewed.as_ref().is_none_or(|names| names.contains(&name.to_string()))
    }

    /// Returns the run's control, whose deadline is measured from now.
    pub(crate) fn begin(&self) -> RunControl {
        RunControl::new(Deadline::after(self.time), &self.stop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    fn id_at(millis: i64) -> RequestId {
        RequestId::derived(time(millis), 0)
    }

    #[test]
    fn since_includes_its_own_millisecond_and_until_excludes_its_own() {
        let selection =
            Selection { since: Some(time(10)), until: Some(time(20)), ..Selection::default() };
        let selected = [9, 10, 19, 20].map(|millis| selection.has_request(id_at(millis)));
        assert_eq!(selected, [false, true, true, false]);
    }

    #[test]
    fn a_named_request_must_also_be_within_the_times() {
        let mut selection = Selection { request: Some(id_at(5)), ..Selection::default() };
        assert!(selection.has_request(id_at(5)) && !selection.has_request(id_at(6)));
        selection.since = Some(time(6));
        assert!(!selection.has_request(id_at(5)));
    }

    #[test]
    fn naming_a_dataset_selects_all_of_it_and_naming_a_code_does_not() {
        let mut selection = Selection { dataset: "a".parse().ok(), ..Selection::default() };
        assert!(selection.has_dataset("a") && !selection.has_dataset("b"));
        assert!(selection.is_whole_datasets());
        selection.code = Some("wrong_type".into());
        assert!(!selection.is_whole_datasets());
    }
}
