//! What each instance of `receive` has refused, an item for each hour. It is all that `receive` may write here.

use aws_sdk_dynamodb::types::AttributeValue::S;
use forebay_format::{
    model::{
        ids::{DatasetName, SenderName},
        versions::REFUSALS_ITEM,
    },
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{number, text_in},
    error::in_call,
};

pub const REFUSALS: &str = "refusals";
const KEPT_HOURS: i64 = 48;
/// One read takes the newest of them, up to a megabyte.
const ITEMS_READ: i32 = 1000;

/// Requests that were refused for one reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusals {
    /// Nothing if the URL named none of the settings'.
    pub dataset: Option<DatasetName>,
    /// Nothing if the request did not prove one.
    pub sender: Option<SenderName>,
    pub code: String,
    /// At least so many.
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
                (sum.count, sum.last_at) =
                    (sum.count + self.count, self.last_at.max(sum.last_at.clone()))
            }
            None => all.push(self),
        }
    }
}

fn sort_key(hour: i64) -> String {
    format!("{REFUSALS_ITEM}#{hour:07}#")
}

impl StateTable {
    /// `hour` counts from 1970. The item replaces this instance's earlier one.
    pub async fn put_refusals(
        &self,
        hour: i64,
        instance: u64,
        tally: &[Refusals],
    ) -> Result<(), StoreError> {
        let mut item = key_of(REFUSALS.into(), format!("{}{instance:x}", sort_key(hour)));
        item.insert("tally".into(), S(to_json(&tally)));
        item.insert("expiresAt".into(), number((hour + KEPT_HOURS) * 3600));
        let call = self.client.put_item().table_name(&self.name).set_item(Some(item));
        call.send().await.map_err(in_call("PutItem")).map(drop)
    }

    /// The sums from this hour on, in one call.
    pub async fn refusals(&self, hour: i64) -> Result<Vec<Refusals>, StoreError> {
        let call = self.query(REFUSALS.into(), sort_key(hour), format!("{REFUSALS_ITEM}#~"));
        let reply = call
            .scan_index_forward(false)
            .limit(ITEMS_READ)
            .send()
            .await
            .map_err(in_call("Query"))?;
        let tallies = reply
            .items()
            .iter()
            .filter_map(|item| serde_json::from_str::<Vec<Refusals>>(text_in(item, "tally")?).ok());
        let mut all = Vec::new();
        tallies.flatten().for_each(|refusals| refusals.add_to(&mut all));
        Ok(all)
    }
}
