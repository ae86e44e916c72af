//! Tests of the removal guard, for a dataset whose `max_deleted` is 20%.

use forebay_format::model::codes::RowCode;

use super::*;
use crate::jobs::snapshot::{
    Comparison,
    fixtures::{dataset, manifest, stored},
};

/// A snapshot, and the scope that it meets.
struct Case {
    manifest: Manifest,
    counts: ScopeCounts,
    rows: RowEvidence,
    recent_shrinkage: u64,
}

impl Case {
    /// Returns a snapshot that has a valid row for all but `absent` of the scope's `items`.
    fn removing(absent: u32, items: u32) -> Self {
        let keys = (items - absent).into();
        let rows = RowEvidence { has_valid_row: true, keys, ..RowEvidence::default() };
        let mut counts = ScopeCounts::default();
        for row in 0..items {
            let comparison =
                if row < absent { Comparison::Absent } else { Comparison::Changed(row) };
            counts.count(&stored("a", 1, row), &comparison, &rows);
        }
        Self { manifest: manifest(&dataset()), counts, rows, recent_shrinkage: 0 }
    }

    fn check(&self) -> Result<Option<Warning>, Refusal> {
        let guard = RemovalGuard {
            dataset: &dataset(),
            manifest: &self.manifest,
            total: self.rows.keys as u32,
            recent_shrinkage: self.recent_shrinkage,
        };
        guard.check(&self.counts, Some(&self.rows))
    }

    fn is_held_because(&self, cause: &str) -> bool {
        self.check().is_err_and(|refusal| refusal.message.contains(cause))
    }
}

#[test]
fn a_snapshot_may_remove_exactly_max_deleted() {
    assert_eq!(Case::removing(20, 100).check(), Ok(None));
    assert!(Case::removing(21, 100).is_held_because("that is over 20%"));
}

#[test]
fn a_small_scope_may_lose_ten_items_if_that_is_at_most_half() {
    assert_eq!(Case::removing(10, 20).check(), Ok(None));
    assert!(Case::removing(10, 19).is_held_because("that is over half"));
}

#[test]
fn recent_losses_count_unless_new_keys_make_up_for_the_removals() {
    let mut case = Case { recent_shrinkage: 15, ..Case::removing(10, 85) };
    assert!(case.is_held_because("would have lost 25 of 100"));
    case.rows.keys += 10;
    assert_eq!(case.check(), Ok(None));
}

#[test]
fn an_empty_snapshot_is_held_until_an_operator_allows_its_removals() {
    let mut case = Case::removing(5, 5);
    assert!(case.is_held_because("it has no rows"));
    case.manifest.overrides.allow_deletes = true;
    assert_eq!(case.check(), Ok(None));
}

#[test]
fn a_rejected_last_row_holds_a_snapshot_unless_the_check_is_lifted_or_the_count_is_stated() {
    let mut case = Case::removing(1, 100);
    case.rows.rejected_end = Some((99, RowCode::MissingField.because("the price is missing")));
    assert!(case.is_held_because("its last row, on line 99, is rejected"));

    case.manifest.allowed.push(WarningCode::SnapshotCutOff);
    assert!(case.check().unwrap().unwrap().is(WarningCode::SnapshotCutOff));

    case.manifest.allowed.clear();
    case.manifest.rows = Some(99);
    assert_eq!(case.check(), Ok(None));
}
