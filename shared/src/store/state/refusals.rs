//! Counts of refused requests, in one item for each instance of `receive` and each hour. These are
//! the only items that `receive` may write to the state table.

use forebay_format::{
    model::{
        ids::{DatasetName, SenderName},
        versions::REFUSALS_ITEM,
    },
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use super::{
    StateTable,
    item::{from_item, key_of, to_item},
};
use crate::store::{StoreError, error::in_call};

pub const REFUSALS: &str = "refusals";
const KEPT_HOURS: i64 = 48;
/// A read returns at most this many of the newest items, and at most a megabyte.
const ITEMS_READ: i32 = 1000;

/// Requests that were refused for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusals {
    /// This is `None` if the URL named no dataset that is in the settings.
    pub dataset: Option<DatasetName>,
    /// This is `None` if the request did not prove who its sender was.
    pub sender: Option<SenderName>,
    pub code: String,
    /// A lower bound on the number of refused requests.
    pub count: u64,
    pub last_at: String,
}

impl Refusals {
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.dataset, &self.sender, &self.code) == (&other.dataset, &other.sender, &other.code)
    }

    pub(crate) fn add_to(self, all: &mut Vec<Self>) {
        match all.iter_mut().find(|other| other.is_like(&self)) {
            Some(sum) => {
                sum.count += self.count;
                sum.last_at = self.last_at.max(sum.last_at.clone());
            }
            None => all.push(self),
        }
    }
}

/// The attributes of one instance's item for one hour, apart from its key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RefusalsItem {
    /// A list of [`Refusals`] as JSON.
    tally: String,
    #[serde(skip_deserializing)]
    expires_at: i64,
}

fn sort_key(hour: i64) -> String {
    format!("{REFUSALS_ITEM}#{hour:07}#")
}

impl StateTable {
    /// Stores an instance's counts for an hour, in place of its earlier counts for that hour.
    /// `hour` is counted from 1970.
    pub async fn put_refusals(
        &self,
        hour: i64,
        instance: u64,
        tally: &[Refusals],
    ) -> Result<(), StoreError> {
        let key = key_of(REFUSALS.into(), format!("{}{instance:x}", sort_key(hour)));
        let expires_at = (hour + KEPT_HOURS) * 3600;
        self.put(to_item(key, RefusalsItem { tally: to_json(&tally), expires_at })).await
    }

    /// Returns the sums of all instances' counts from this hour on. It makes one call.
    pub async fn refusals(&self, hour: i64) -> Result<Vec<Refusals>, StoreError> {
        let call = self.query(REFUSALS.into(), sort_key(hour), format!("{REFUSALS_ITEM}#~"));
        let reply = call
            .scan_index_forward(false)
            .limit(ITEMS_READ)
            .send()
            .await
            .map_err(in_call("Query"))?;

        let mut all = Vec::new();
        for item in reply.items.unwrap_or_default() {
            // A damaged item is left out of the sums.
            let Ok(RefusalsItem { tally, .. }) = from_item(item) else { continue };
            for refusals in serde_json::from_str::<Vec<Refusals>>(&tally).unwrap_or_default() {
                refusals.add_to(&mut all);
            }
        }
        Ok(all)
    }
}
