//! The checkpoints from which the writing of a large payload resumes. If a checkpoint is lost, the
//! payload only has to be read again.

use forebay_format::{model::versions::CHECKPOINT_ITEM, read::Checkpoint, value::json::to_json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    StateTable,
    item::{from_item, key_of, to_item},
};
use crate::store::{StoreError, attributes::Attributes, bucket::keys::PayloadKey};

const KEPT_SECONDS: i64 = 7 * 86_400;

/// The attributes of a checkpoint's item, apart from its key.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckpointItem {
    /// The [`Checkpoint`] as JSON.
    #[serde(rename = "bookmark")]
    checkpoint: String,
    #[serde(skip_deserializing)]
    expires_at: i64,
}

fn checkpoint_key(payload: &PayloadKey) -> Attributes {
    let partition = format!("bookmarks#{}", payload.request.id);
    key_of(partition, format!("{CHECKPOINT_ITEM}#{}#writing", payload.copy_id.0))
}

impl StateTable {
    /// Returns the payload's checkpoint, or `None` if it is absent or cannot be read.
    pub async fn checkpoint(&self, payload: &PayloadKey) -> Result<Option<Checkpoint>, StoreError> {
        let item = self.item(checkpoint_key(payload)).await?;
        let item = item.and_then(|item| from_item::<CheckpointItem>(item).ok());
        Ok(item.and_then(|item| serde_json::from_str(&item.checkpoint).ok()))
    }

    pub async fn put_checkpoint(
        &self,
        payload: &PayloadKey,
        checkpoint: &Checkpoint,
        now: Timestamp,
    ) -> Result<(), StoreError> {
        let expires_at = now.as_second() + KEPT_SECONDS;
        let fields = CheckpointItem { checkpoint: to_json(checkpoint), expires_at };
        self.put(to_item(checkpoint_key(payload), fields)).await
    }
}
