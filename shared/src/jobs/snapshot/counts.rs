//! What a snapshot's rows and the items of its scope show, for the guard to judge. No I/O.

use forebay_format::{
    map::KeyText,
    model::{codes::RowError, warnings::Warning},
};
use serde::{Deserialize, Serialize};

use super::Comparison;
use crate::store::table::StoredItem;

/// What the rows show by themselves. Totals and notes are left out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RowEvidence {
    pub has_valid_row: bool,
    /// This counts the keys that have a row which is no delete.
    pub keys: u64,
    /// This is the line and the error of the first row that has failed a check for doubtful input.
    #[serde(rename = "firstDoubt")]
    pub first_failed_check: Option<(u32, RowError)>,
    /// This is the line and the error of the last row, if that is rejected.
    pub rejected_end: Option<(u32, RowError)>,
    /// This is about the first row that could stand for any item, so that none can be called absent.
    pub unreadable_key: Option<Warning>,
    /// Nothing shows that the last row is whole.
    pub has_open_end: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ScopeCounts {
    /// Those in the scope.
    pub items: u64,
    /// Those of them that the snapshot lacks, or has a delete for.
    #[serde(rename = "doomed")]
    pub to_remove: u64,
    /// Those of them that it has another row for.
    matched: u64,
    /// These two are kept only for a snapshot that has an open end.
    absent: Last,
    present: Last,
}

/// The last of some items, by two orders that a file could have.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Last {
    /// This is the highest position that any of them had in the request that wrote it.
    position: Option<u32>,
    key: KeyText,
    /// This is the snapshot's row for that key.
    row: Option<u32>,
}

impl ScopeCounts {
    pub fn count(&mut self, item: &StoredItem, comparison: &Comparison, rows: &RowEvidence) {
        self.items += 1;
        self.to_remove += u64::from(matches!(comparison, Comparison::Absent | Comparison::Deleted));
        self.matched += u64::from(comparison.row().is_some());
        let last = match comparison {
            _ if !rows.has_open_end => return,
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

    /// The keys that are new to the scope.
    pub fn added(&self, rows: &RowEvidence) -> u64 {
        rows.keys.saturating_sub(self.matched)
    }

    /// Whether the absent items are those that a file of `total` rows would have had at its end:
    /// they came last in earlier files, or the file is sorted by key and they sort last.
    pub fn lacks_a_tail(&self, total: u32) -> bool {
        let (absent, present) = (&self.absent, &self.present);
        // The last row's own key may be cut short, and so match no item.
        let is_sorted = present.row.is_some_and(|row| row + 2 >= total);
        absent.position > present.position || (is_sorted && absent.key > present.key)
    }
}
