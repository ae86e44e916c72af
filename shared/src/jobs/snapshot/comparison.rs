//! The result of comparing one stored item with a snapshot's rows.

/// What a snapshot makes of one stored item.
#[derive(Debug, PartialEq)]
pub enum Comparison {
    /// No row has its key.
    Absent,
    /// Its row is a delete.
    Deleted,
    /// Its row equals it, and needs no write.
    Unchanged(u32),
    /// Its row equals it, and is written all the same. Without its tag, an earlier row of the same
    /// snapshot and key would win, or the tag that a replay is to correct would stay.
    Rewritten(u32),
    Changed(u32),
    /// It is newer than the snapshot, or its row will not be written.
    Kept(Option<u32>),
}

impl Comparison {
    /// The upsert or rejected row that has the item's key.
    pub fn row(&self) -> Option<u32> {
        match *self {
            Self::Absent | Self::Deleted => None,
            Self::Unchanged(row) | Self::Rewritten(row) | Self::Changed(row) => Some(row),
            Self::Kept(row) => row,
        }
    }
}
