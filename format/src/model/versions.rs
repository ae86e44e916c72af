//! The version of each stored format. `docs/internals/stored-formats.md` describes the formats.
//!
//! Each format counts on its own. A release leaves alone what has a version that it does not know.

use serde::{Deserialize, Serialize};

/// A payload's manifest.
pub type ManifestVersion = Version<3>;
/// The rules by which a payload's rows are found and numbered. A payload keeps those of its arrival.
pub type ParserVersion = Version<3>;
/// The claim on an idempotency key.
pub type ClaimVersion = Version<1>;
/// A chunk in the state table.
pub type ChunkVersion = Version<2>;
/// A line under `failed/` or `rejected/`.
pub type SetAsideVersion = Version<3>;
/// The notes in a dataset's lease.
pub type LeaseStateVersion = Version<1>;
/// The event that starts a worker.
pub type WorkerEventVersion = Version<1>;

/// A snapshot's survey of its scope.
pub type ScopeScanVersion = Version<1>;
/// What the first pass over a large payload has found so far.
pub type InspectionVersion = Version<1>;

/// The first character of a tag.
pub const TAG: u8 = 1;
/// What replaces it in a tag that has been reset, which then sorts below every row's.
pub const RESET_TAG: u8 = 0;
/// In the key of a retry round's marker.
pub const RETRY_PASS_TIMER: &str = "v1";
/// In the key of an envelope that set-aside rows share.
pub const SHARED_ENVELOPE: &str = "v1";
/// The sort key of a lease.
pub const LEASE_ITEM: &str = "v1";
/// What the sort key of a tally of refusals starts with.
pub const REFUSALS_ITEM: &str = "v1";
/// The sort key of a dataset's switches.
pub const CONTROL_FLAGS_ITEM: &str = "v1";
/// The sort key of a write cap's bookings.
pub const RATE_ITEM: &str = "v1";
/// What the sort key of a bookmark starts with.
pub const CHECKPOINT_ITEM: &str = "v1";
/// What the sort key of a remembered delete starts with.
pub const TOMBSTONE_ITEM: &str = "v1";
/// What the sort key of a snapshot's scope starts with.
pub const SCOPE_ITEM: &str = "v1";
/// In the key of the deletes that wait for a second look.
pub const RECHECK_TIMER: &str = "v1";
/// In the key of the marker of an early retry.
pub const EARLY_RETRY_TIMER: &str = "v1";
/// What the sort key of an entry in the outbox starts with.
pub const OUTBOX_ITEM: &str = "v1";
/// In the key of a group of archived payloads.
pub const ARCHIVE_GROUP: &str = "v1";
/// What the sort key of a sender's last columns starts with.
pub const COLUMNS_ITEM: &str = "v1";
/// What the sort key of the keys that replays have written starts with.
pub const REPLAYED_ITEM: &str = "v1";
/// In the key of the order of one second's files in the inbox.
pub const INBOX_ORDER: &str = "v1";
/// The sort key of the doorbell.
pub const WAKE_UP_ITEM: &str = "v1";

/// The `v` of a JSON format that this release reads up to version `NEWEST`. It refuses a later
/// one, so that code that was rolled back leaves alone what a later release wrote.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Version<const NEWEST: u32>(u32);

impl<const NEWEST: u32> Version<NEWEST> {
    /// Returns version 1, which is the version of data that was stored without one.
    pub const fn first() -> Self {
        Self(1)
    }
}

/// New data is always written in the newest version.
impl<const NEWEST: u32> Default for Version<NEWEST> {
    fn default() -> Self {
        Self(NEWEST)
    }
}

impl<const NEWEST: u32> From<Version<NEWEST>> for u32 {
    fn from(version: Version<NEWEST>) -> Self {
        version.0
    }
}

impl<const NEWEST: u32> TryFrom<u32> for Version<NEWEST> {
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
        let reads = |text| serde_json::from_str::<Version<2>>(text).ok().map(u32::from);
        assert_eq!(["0", "1", "2", "3"].map(reads), [None, Some(1), Some(2), None]);
        assert!(serde_json::from_str::<Version<1>>("2").is_err());
    }
}
