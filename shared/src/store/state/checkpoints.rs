//! Where the writing of a large payload can be taken up. Losing one costs only reading.

use aws_sdk_dynamodb::types::AttributeValue;
use forebay_format::{model::versions::CHECKPOINT_ITEM, read::Checkpoint, value::json::to_json};
use jiff::Timestamp;

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, number, text_in},
    bucket::keys::PayloadKey,
    error::in_call,
};

const KEPT_SECONDS: i64 = 7 * 86_400;

fn checkpoint_key(payload: &PayloadKey) -> Attributes {
    let partition = format!("bookmarks#{}", payload.request.id);
    key_of(partition, format!("{CHECKPOINT_ITEM}#{}#writing", payload.copy_id.0))
}

impl StateTable {
    pub async fn checkpoint(&self, payload: &PayloadKey) -> Result<Option<Checkpoint>, StoreError> {
        let item = self.item(checkpoint_key(payload)).await?;
        Ok(item.and_then(|item| serde_json::from_str(text_in(&item, "bookmark")?).ok()))
    }

    pub async fn put_checkpoint(
        &self,
        payload: &PayloadKey,
        checkpoint: &Checkpoint,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let mut item = checkpoint_key(payload);
        item.insert("bookmark".into(), AttributeValue::S(to_json(checkpoint)));
        item.insert("expiresAt".into(), number(now.as_second() + KEPT_SECONDS));
        let call = self.client.put_item().table_name(&self.name).set_item(Some(item));
        call.send().await.map_err(in_call("PutItem")).map(drop)
    }
}
