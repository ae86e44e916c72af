//! What reading a snapshot's scope has shown so far, and how far its removals have come. No I/O.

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
    /// A hash of those that it was made under. It says nothing under others.
    pub(super) settings: String,
    /// The scope's count of tickets when it began, if all of those that could miss the floor were back.
    #[serde(rename = "visits")]
    writer_count: Option<u64>,
    /// The last key that has been read.
    pub after: Option<KeyText>,
    pub is_complete: bool,
    #[serde(rename = "tally")]
    pub counts: ScopeCounts,
    /// This is kept here, so that the guard needs no index once the survey is complete.
    #[serde(default)]
    pub evidence: Option<RowEvidence>,
    pub unchanged: RowSet,
    /// Those that are still to be removed, besides those in `parts`.
    pub absent: Vec<KeyText>,
    /// The names of the objects with further absent keys.
    pub(super) parts: Vec<u64>,
    pub removed: u64,
}

impl ScopeScan {
    /// If the floor is ours, none of its stragglers may be left. `removed` is carried over.
    pub fn begin(
        scope: &ScopeState,
        watermark: WatermarkOrder,
        now_millis: i64,
        removed: u64,
    ) -> Self {
        let is_quiet =
            scope.writers.iter().all(|registration| registration.has_expired(now_millis));
        let writer_count = match watermark {
            WatermarkOrder::Ours => Some(scope.writer_count_at_watermark),
            _ => is_quiet.then_some(scope.writer_count),
        };
        Self { writer_count, removed, ..Self::default() }
    }

    /// For a scope whose floor is ours: whether no writer that missed it can have changed an item
    /// after this read it.
    pub fn is_exact(&self, scope: &ScopeState) -> bool {
        self.writer_count == Some(scope.writer_count_at_watermark)
    }

    pub fn take_in(&mut self, page: ScopePage, index: &Index, rank: &Tag) {
        (self.is_complete, self.after) = (page.next.is_none(), page.next);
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
        !self.absent.is_empty() || !self.parts.is_empty()
    }
}
