//! The state of a scope scan: what it has found so far, and how far the removals have come.

use forebay_format::{
    map::{KeyText, tag::Tag},
    model::versions::ScopeScanVersion,
};
use serde::{Deserialize, Serialize};

use super::{Comparison, Index, ScopeCounts, WatermarkOrder, counts::RowEvidence};
use crate::{
    payloads::RowSet,
    store::{state::scopes::ScopeState, table::ScopePage},
};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScopeScan {
    v: ScopeScanVersion,
    /// A hash of the settings that the scan was made under. The scan is not valid under other
    /// settings.
    pub(super) settings: String,
    /// The total number of writer registrations that the scope had had when the scan began. This is
    /// `None` if a writer that could miss the watermark was still registered then.
    #[serde(rename = "visits")]
    registrations_ever: Option<u64>,
    /// The last key that has been read.
    pub after: Option<KeyText>,
    pub is_complete: bool,
    #[serde(rename = "tally")]
    pub counts: ScopeCounts,
    /// The index's evidence is copied here, so that the guard needs no index once the scan is
    /// complete.
    #[serde(default)]
    pub evidence: Option<RowEvidence>,
    pub unchanged: RowSet,
    /// The keys of the items that are still to be removed, apart from those in
    /// `spilled_key_objects`.
    pub absent: Vec<KeyText>,
    /// The names of the objects with further absent keys.
    #[serde(rename = "parts")]
    pub(super) spilled_key_objects: Vec<u64>,
    pub removed: u64,
}

impl ScopeScan {
    /// Begins a scan, and carries over the count of `removed` items. If the snapshot has already
    /// raised the watermark, the caller must first wait until every writer that registered before
    /// then has finished or expired.
    pub fn begin(
        scope: &ScopeState,
        watermark: WatermarkOrder,
        now_millis: i64,
        removed: u64,
    ) -> Self {
        let is_quiet =
            scope.writers.iter().all(|registration| registration.has_expired(now_millis));
        let registrations_ever = match watermark {
            WatermarkOrder::Ours => Some(scope.registrations_at_watermark),
            _ => is_quiet.then_some(scope.registrations_ever),
        };
        Self { registrations_ever, removed, ..Self::default() }
    }

    /// Returns true if no writer that missed the watermark can have changed an item after the scan
    /// read it (step 6). The snapshot must have raised the scope's watermark.
    pub fn missed_no_writes(&self, scope: &ScopeState) -> bool {
        self.registrations_ever == Some(scope.registrations_at_watermark)
    }

    pub fn add_page(&mut self, page: ScopePage, index: &Index, rank: &Tag) {
        self.is_complete = page.next.is_none();
        self.after = page.next;
        self.evidence.get_or_insert_with(|| index.evidence.clone());
        for item in page.items {
            let comparison = index.compare(&item, rank);
            self.counts.count(&item, &comparison, &index.evidence);
            match comparison {
                Comparison::Absent => self.absent.push(item.key),
                Comparison::Unchanged(row) => self.unchanged.insert(row),
                _ => {}
            }
        }
    }

    pub fn has_absent(&self) -> bool {
        !self.absent.is_empty() || !self.spilled_key_objects.is_empty()
    }
}
