//! The facts about a snapshot's rows and its scope's items that the removal guard judges.

use forebay_format::{
    map::KeyText,
    model::{errors::RowError, warnings::Warning},
};
use serde::{Deserialize, Serialize};

use super::Comparison;
use crate::store::table::StoredItem;

/// The facts that a snapshot's rows show by themselves. Rows that are totals or notes are left out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowEvidence {
    pub has_valid_row: bool,
    /// The number of keys whose winning row is not a delete.
    pub keys: u64,
    /// The line and the error of the first row that has failed a check.
    #[serde(rename = "firstDoubt")]
    pub first_failed_check: Option<(u32, RowError)>,
    /// The line and the error of the last row, if that row is rejected.
    pub rejected_end: Option<(u32, RowError)>,
    /// A warning about the first row whose key cannot be read. That row could stand for any item,
    /// so no item can be called absent.
    pub unreadable_key: Option<Warning>,
    /// The body does not show that its last row is complete.
    #[serde(rename = "hasOpenEnd")]
    pub may_end_mid_row: bool,
}

/// The counts of a scope's items, by how they compare with the snapshot.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ScopeCounts {
    /// The number of items in the scope.
    pub items: u64,
    /// The number of items that the snapshot lacks, or has a delete for.
    #[serde(rename = "doomed")]
    pub to_remove: u64,
    /// The number of those that it has a delete for.
    pub deleted: u64,
    /// The number of items for which the snapshot has a row that does not delete them.
    matched: u64,
    /// The last of the items that the snapshot lacks. It is tracked only if
    /// [`RowEvidence::may_end_mid_row`] is set.
    absent: LastItem,
    /// The last of the items that the snapshot has a row for, which is tracked as `absent` is.
    present: LastItem,
}

/// The last of a set of items, by each of the two orders that a file could have: position and key.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct LastItem {
    /// The highest position that any of the items had in the request that wrote it.
    position: Option<u32>,
    /// The highest of the items' keys.
    key: KeyText,
    /// The position of the snapshot's row for `key`.
    row: Option<u32>,
}

impl ScopeCounts {
    pub fn count(&mut self, item: &StoredItem, comparison: &Comparison, rows: &RowEvidence) {
        self.items += 1;
        if matches!(comparison, Comparison::Absent | Comparison::Deleted) {
            self.to_remove += 1;
        }
        self.deleted += u64::from(matches!(comparison, Comparison::Deleted));
        if comparison.row().is_some() {
            self.matched += 1;
        }
        if !rows.may_end_mid_row {
            return;
        }

        let last = match comparison {
            Comparison::Absent => &mut self.absent,
            Comparison::Kept(None) | Comparison::Deleted => return,
            _ => &mut self.present,
        };
        last.position = last.position.max(item.tag.parts().and_then(|parts| parts.row));
        if item.key > last.key {
            last.key.clone_from(&item.key);
            last.row = comparison.row();
        }
    }

    /// Counts the snapshot's keys that are new to the scope.
    pub fn added(&self, rows: &RowEvidence) -> u64 {
        rows.keys.saturating_sub(self.matched)
    }

    /// Returns whether the absent items would have been at the end of this file of `total` rows.
    /// That is so if they came last in earlier files, or if the file is sorted by key and they sort
    /// last.
    pub fn lacks_final_items(&self, total: u32) -> bool {
        let Self { absent, present, .. } = self;
        // The last row's own key may be cut short, and so match no item.
        let is_sorted = present.row.is_some_and(|row| row + 2 >= total);
        absent.position > present.position || (is_sorted && absent.key > present.key)
    }
}

#[cfg(test)]
mod tests {
    use super::{Comparison::*, *};
    use crate::jobs::snapshot::fixtures::stored;

    /// Counts items, each given by its key, its position in an earlier file and its comparison.
    fn counts_of(items: &[(&str, u32, Comparison)]) -> ScopeCounts {
        let rows = RowEvidence { may_end_mid_row: true, ..RowEvidence::default() };
        let mut counts = ScopeCounts::default();
        for (key, position, comparison) in items {
            counts.count(&stored(key, 1, *position), comparison, &rows);
        }
        counts
    }

    #[test]
    fn absent_and_deleted_items_are_removed_and_keys_without_an_item_are_added() {
        let comparisons = [Absent, Deleted, Changed(0), Kept(Some(1)), Kept(None)];
        let counts = counts_of(&comparisons.map(|comparison| ("a", 0, comparison)));
        assert_eq!((counts.items, counts.to_remove), (5, 2));
        assert_eq!(counts.added(&RowEvidence { keys: 6, ..RowEvidence::default() }), 4);
    }

    #[test]
    fn absent_items_are_final_if_they_came_last_in_an_earlier_file() {
        assert!(counts_of(&[("b", 0, Unchanged(0)), ("a", 1, Absent)]).lacks_final_items(1));
        assert!(!counts_of(&[("b", 1, Unchanged(0)), ("a", 0, Absent)]).lacks_final_items(1));
    }

    #[test]
    fn absent_items_that_sort_last_are_final_only_if_the_file_is_sorted() {
        let counts = counts_of(&[("a", 9, Unchanged(8)), ("b", 0, Absent)]);
        assert!(counts.lacks_final_items(10));
        assert!(!counts.lacks_final_items(11));
    }
}
