//! Finds out which senders have receipts in which datasets, whatever the current settings say.

use std::collections::BTreeSet;

use forebay_format::model::ids::{DatasetName, SenderName};

use super::{StateTable, chunks::sender_of, key_of};
use crate::store::{StoreError, attributes::text_in, error::in_call};

/// The number of items in one page of the scan. After each page, the scan skips the rest of the
/// partition that it has reached.
const PAGE_ITEMS: i32 = 200;
/// This text sorts after every sort key of the table.
const LAST_SORT_KEY: &str = "~";

impl StateTable {
    /// Returns each dataset and sender that has a receipt. The cost grows with the number of
    /// partition keys, not with the number of items.
    pub async fn senders(&self) -> Result<BTreeSet<(DatasetName, SenderName)>, StoreError> {
        let mut found = BTreeSet::new();
        let mut start = None;
        loop {
            let call = self.client.scan().table_name(&self.name).projection_expression("pk");
            let call = call.consistent_read(true).limit(PAGE_ITEMS).set_exclusive_start_key(start);
            let reply = call.send().await.map_err(in_call("Scan"))?;
            found.extend(reply.items().iter().filter_map(|item| sender_of(text_in(item, "pk")?)));
            let Some(last) = reply.last_evaluated_key().and_then(|key| text_in(key, "pk")) else {
                return Ok(found);
            };
            start = Some(key_of(last.into(), LAST_SORT_KEY.into()));
        }
    }
}
