//! The version of each stored format. `docs/internals/stored-formats.md` describes the formats.
//!
//! Each format is versioned separately. A release leaves data alone if it does not know its
//! version.

use serde::{Deserialize, Serialize};

/// The version of a payload's manifest.
pub type ManifestVersion = FormatVersion<3>;
/// The version of the rules by which a payload's rows are found and numbered. A payload keeps the
/// version with which it arrived.
pub type ParserVersion = FormatVersion<3>;
/// The version of the claim on an idempotency key.
pub type ClaimVersion = FormatVersion<1>;
/// The version of a chunk in the state table.
pub type ChunkVersion = FormatVersion<2>;
/// The version of a line under `failed/` or `rejected/`.
pub type SetAsideVersion = FormatVersion<3>;
/// The version of the state that a dataset's lease holds.
pub type LeaseStateVersion = FormatVersion<1>;
/// The version of the event that starts a worker.
pub type WorkerEventVersion = FormatVersion<2>;

/// The version of an object that holds added senders.
pub type SenderListVersion = FormatVersion<1>;

/// The version of a snapshot's scope scan.
pub type ScopeScanVersion = FormatVersion<1>;
/// The version of the results of the first pass over a large payload, and of its packed segments.
pub type InspectionVersion = FormatVersion<2>;

/// The version of a tag, which is the tag's first character.
pub const TAG: u8 = 1;
/// The first character of a tag that has been reset. Such a tag sorts below every row's tag.
pub const RESET_TAG: u8 = 0;
/// The version in the key of a retry pass's timer.
pub const RETRY_PASS_TIMER: &str = "v1";
/// The version in the key of an envelope that set-aside rows share.
pub const SHARED_ENVELOPE: &str = "v1";
/// The sort key of a lease.
pub const LEASE_ITEM: &str = "v1";
/// The prefix of the sort key of a count of refusals.
pub const REFUSALS_ITEM: &str = "v1";
/// The sort key of a dataset's control flags.
pub const CONTROL_FLAGS_ITEM: &str = "v1";
/// The sort key of the item that holds a dataset's rate slots.
pub const RATE_ITEM: &str = "v1";
/// The prefix of the sort key of the item that lists a payload's finished segments.
pub const SEGMENTS_ITEM: &str = "v1";
/// The prefix of a tombstone's sort key.
pub const TOMBSTONE_ITEM: &str = "v1";
/// The prefix of the sort key of a snapshot's scope.
pub const SCOPE_ITEM: &str = "v1";
/// The version in the key of a delete recheck's timer.
pub const RECHECK_TIMER: &str = "v1";
/// The version in the key of an early retry's timer.
pub const EARLY_RETRY_TIMER: &str = "v1";
/// The prefix of the sort key of an entry in the outbox.
pub const OUTBOX_ITEM: &str = "v1";
/// The prefix of the sort key of an item in the outbox's index.
pub const OUTBOX_INDEX_ITEM: &str = "v1";
/// The version in the key of a group of archived payloads.
pub const ARCHIVE_GROUP: &str = "v1";
/// The version in the key of an object that lists the keys that a snapshot has removed.
pub const REMOVED_KEYS: &str = "v1";
/// The prefix of the sort key of a sender's last columns.
pub const COLUMNS_ITEM: &str = "v1";
/// The prefix of the sort key of the item that records which keys replays have written.
pub const REPLAYED_ITEM: &str = "v1";
/// The version in the key of the object that orders the inbox files of one second.
pub const INBOX_ORDER: &str = "v1";
/// The prefix of the sort key of the item that records a sender's last requests.
pub const ACTIVITY_ITEM: &str = "v1";
/// The sort key of the wake-up item.
pub const WAKE_UP_ITEM: &str = "v1";

/// The `v` of a JSON format that this release reads up to version `NEWEST`. It refuses a later
/// one, so that code that was rolled back leaves alone what a later release wrote.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct FormatVersion<const NEWEST: u32>(u32);

impl<const NEWEST: u32> FormatVersion<NEWEST> {
    /// Returns version 1, which is the version of data that was stored without one.
    pub const fn first() -> Self {
        Self(1)
    }
}

/// New data is always written in the newest version.
impl<const NEWEST: u32> Default for FormatVersion<NEWEST> {
    fn default() -> Self {
        Self(NEWEST)
    }
}

impl<const NEWEST: u32> From<FormatVersion<NEWEST>> for u32 {
    fn from(version: FormatVersion<NEWEST>) -> Self {
        version.0
    }
}

impl<const NEWEST: u32> TryFrom<u32> for FormatVersion<NEWEST> {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        (1..=NEWEST).contains(&number).then_some(Self(number)).ok_or_else(|| {
            format!("format version {number} is not known to this release; upgrade Forebay")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_reads_every_version_up_to_its_own_newest() {
        let reads = |text| serde_json::from_str::<FormatVersion<2>>(text).ok().map(u32::from);
        assert_eq!(["0", "1", "2", "3"].map(reads), [None, Some(1), Some(2), None]);
        assert!(serde_json::from_str::<FormatVersion<1>>("2").is_err());
    }
}
