//! The result of comparing one stored item with a snapshot's rows.

/// The effect of a snapshot on one stored item. A number is the position of the item's row.
#[derive(Debug, PartialEq)]
pub enum Comparison {
    /// No row has the item's key, and the item ranks below the snapshot.
    Absent,
    /// The item's row is a delete.
    Deleted,
    /// The row equals the item, and needs no write.
    Unchanged(u32),
    /// The row equals the item, but is written for the sake of its tag. Otherwise an earlier row of
    /// the snapshot with the same key would win, or a tag that a replay must correct would stay.
    Rewritten(u32),
    /// The row differs from the item.
    Changed(u32),
    /// The item ranks above the snapshot, or its row will not be written.
    Kept(Option<u32>),
}

impl Comparison {
    /// Returns the position of the row that has the item's key, unless that row deletes the item.
    pub fn row(&self) -> Option<u32> {
        match *self {
            Self::Absent | Self::Deleted => None,
            Self::Unchanged(row) | Self::Rewritten(row) | Self::Changed(row) => Some(row),
            Self::Kept(row) => row,
        }
    }
}
