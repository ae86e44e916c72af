//! The state that is stored with a lease, and so passes from run to run. Losing it costs time, but
//! never a row.

use forebay_format::model::{
    ids::{RequestId, SenderName},
    versions::LeaseStateVersion,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseState {
    v: LeaseStateVersion,
    /// The object that the holder is working on in isolation. If the holder dies, this object is
    /// blamed.
    pub working_on: Option<PoisonObject>,
    #[serde(rename = "suspects")]
    pub poison_objects: Vec<PoisonObject>,
    #[serde(default)]
    pub stage: IsolationStage,
    /// This is true if the table throttled the last run that wrote to it.
    #[serde(default)]
    pub throttled: bool,
    /// The newest request that a run has seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_arrival: Option<RequestId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<LearnedRate>,
    #[serde(default)]
    pub turns: TurnsReached,
}

/// The senders after which the next run's turns start, for small and for large payloads.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TurnsReached {
    pub small: Option<SenderName>,
    pub large: Option<SenderName>,
}

/// The write rate that a run has learned from the table's last throttle.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LearnedRate {
    pub units_per_second: u32,
    /// The time at which the rate was set, in epoch milliseconds.
    pub set_at: i64,
    /// This is true if the rate comes from the first throttle.
    pub is_first: bool,
}

/// An object that runs were working on when they died.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoisonObject {
    pub key: String,
    pub size: u64,
    pub crashes: u32,
    /// The object is not tried again before this time, in epoch milliseconds.
    pub not_before: i64,
}

/// The stage that the search for the cause of a crash has reached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IsolationStage {
    /// The dataset works normally, apart from any poison objects.
    #[default]
    #[serde(rename = "calm")]
    Healthy,
    /// A run died while it held the lease, perhaps because of another dataset's work.
    #[serde(rename = "inDoubt")]
    AfterCrash,
    /// The holder is doing its ordinary work while no other task is running.
    #[serde(rename = "onTrial")]
    Isolated,
    /// A run died of this dataset's work, so its objects are tried one at a time.
    Searching {
        /// The search continues after the object with this key.
        after: Option<String>,
        /// The number of objects that the search has tried since the last crash. Objects that start
        /// as soon as they are listed are not counted.
        taken: usize,
    },
}
