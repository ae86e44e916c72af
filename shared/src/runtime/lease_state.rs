//! What a lease passes from run to run. Losing it costs time, and never a row.

use forebay_format::model::{ids::RequestId, versions::LeaseStateVersion};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseState {
    v: LeaseStateVersion,
    /// The object that the holder is working on, with nothing else under way.
    pub working_on: Option<PoisonObject>,
    #[serde(rename = "suspects")]
    pub poison_objects: Vec<PoisonObject>,
    #[serde(default)]
    pub stage: IsolationStage,
    /// The table held back the last run that wrote to it.
    #[serde(default)]
    pub throttled: bool,
    /// The newest request that a run has seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_arrival: Option<RequestId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<LearnedRate>,
}

/// What the table's last throttle has taught a run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LearnedRate {
    pub units_per_second: u32,
    /// Epoch milliseconds.
    pub set_at: i64,
    pub is_first: bool,
}

/// An object that runs have died on.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoisonObject {
    pub key: String,
    pub size: u64,
    pub crashes: u32,
    /// Epoch milliseconds.
    pub not_before: i64,
}

/// How far the search for the cause of a crash has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum IsolationStage {
    /// Nothing but the suspects is in doubt.
    #[default]
    #[serde(rename = "calm")]
    Healthy,
    /// A run died, perhaps of another dataset's work.
    #[serde(rename = "inDoubt")]
    AfterCrash,
    /// The holder is at its ordinary work, with no other dataset's under way.
    #[serde(rename = "onTrial")]
    Isolated,
    /// A run died of this dataset's work. Its objects are taken singly, from this key on.
    Searching {
        after: Option<String>,
        /// Those that have been taken since the last crash.
        taken: usize,
    },
}
