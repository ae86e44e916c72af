//! Where the writing of a large payload can be taken up. Losing one costs only reading.

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;

use super::{StateTable, key_of};
use crate::{
    model::versions::BOOKMARK_ITEM,
    payload::Bookmark,
    store::{
        StoreError,
        attributes::{Attributes, number, text_in},
        bucket::keys::PayloadKey,
        error::in_call,
    },
    value::json::to_json,
};

const KEPT_SECONDS: i64 = 7 * 86_400;

fn bookmark_key(payload: &PayloadKey) -> Attributes {
    let partition = format!("bookmarks#{}", payload.request.id);
    key_of(partition, format!("{BOOKMARK_ITEM}#{}#writing", payload.copy_id.0))
}

impl StateTable {
    pub async fn bookmark(&self, payload: &PayloadKey) -> Result<Option<Bookmark>, StoreError> {
        let item = self.item(bookmark_key(payload)).await?;
        Ok(item.and_then(|item| serde_json::from_str(text_in(&item, "bookmark")?).ok()))
    }

    pub async fn put_bookmark(
        &self,
        payload: &PayloadKey,
        bookmark: &Bookmark,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let mut item = bookmark_key(payload);
        item.insert("bookmark".into(), AttributeValue::S(to_json(bookmark)));
        item.insert("expiresAt".into(), number(now.as_second() + KEPT_SECONDS));
        let call = self.client.put_item().table_name(&self.name).set_item(Some(item));
        call.send().await.map_err(in_call("PutItem")).map(drop)
    }
}
