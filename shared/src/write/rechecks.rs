//! The timers that make a later run look at some keys again, once no slow writer can change them.

use std::collections::BTreeSet;

use forebay_format::{map::StoredKey, value::json::to_json};
use serde::{Deserialize, Serialize};

use super::send_deadline::APPLIED_WITHIN;
use crate::{
    runtime::{DatasetTask, TimerQueue},
    store::{
        StoreError,
        bucket::timers::{Timer, TimerJob},
    },
};

/// One entry in the list that a recheck's timer holds.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Recheck {
    Deleted(StoredKey),
    /// The row with this tag was about to write the parent's children.
    Children {
        parent: StoredKey,
        tag: String,
    },
}

/// Stores a timer for these rechecks, and returns its key. It is due after the last moment at which a
/// write can take effect, if that write's send deadline has already begun.
pub async fn schedule(
    task: &DatasetTask<'_>,
    rechecks: &BTreeSet<Recheck>,
) -> Result<String, StoreError> {
    let due = task.clock.millis() + APPLIED_WITHIN.as_millis() as i64;
    let job = TimerJob::Recheck { random: task.clock.random() };
    TimerQueue::set(task, due, job.clone(), to_json(rechecks)).await?;
    Ok(Timer { dataset: task.dataset.name.clone(), due, job }.to_string())
}
