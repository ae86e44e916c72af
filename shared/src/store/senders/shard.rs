//! One of the objects that hold the added senders: `senders/v1/<number>.json`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use forebay_format::{
    model::{ids::SenderName, versions::SenderListVersion},
    value::json::{to_json, to_raw_json},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::{AddedSender, SenderRecord};
use crate::store::{
    ErrorClass, StoreError,
    bucket::{Bucket, keys},
};

/// The records stay unparsed until they are needed, so that a cold start does not grow with their number.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Content {
    v: SenderListVersion,
    /// The keys are the names in lower case, so that two names cannot differ only in case.
    senders: BTreeMap<String, Box<RawValue>>,
}

pub struct Shard {
    number: u8,
    /// This is `None` if the object does not exist yet.
    pub(super) etag: Option<String>,
    content: Content,
    checked: Mutex<HashMap<SenderName, Arc<AddedSender>>>,
}

impl Shard {
    pub const COUNT: u8 = 64;

    pub fn number_of(name: &SenderName) -> u8 {
        Sha256::digest(key_of(name))[0] % Self::COUNT
    }

    pub async fn read(bucket: &Bucket, number: u8) -> Result<Self, StoreError> {
        let (etag, content) = match bucket.get(&keys::sender_shard(number), None).await? {
            Some(object) => {
                let content = serde_json::from_slice(&object.body);
                (Some(object.etag), content.map_err(|cause| damaged(number, cause))?)
            }
            None => (None, Content::default()),
        };
        Ok(Self { number, etag, content, checked: Mutex::default() })
    }

    /// Returns the sender with exactly this name.
    pub fn sender(&self, name: &SenderName) -> Result<Option<Arc<AddedSender>>, StoreError> {
        if let Some(checked) = self.checked.lock().get(name) {
            return Ok(Some(checked.clone()));
        }
        let Some(record) = self.record_like(name)?.filter(|record| record.name == *name) else {
            return Ok(None);
        };
        let checked = AddedSender::check(record).map_err(|cause| damaged(self.number, cause))?;
        Ok(Some(self.checked.lock().entry(name.clone()).or_insert(Arc::new(checked)).clone()))
    }

    /// Returns the record that has this name in any letter case.
    pub fn record_like(&self, name: &SenderName) -> Result<Option<SenderRecord>, StoreError> {
        self.content.senders.get(&key_of(name)).map(|json| self.parse(json)).transpose()
    }

    pub fn records(&self) -> Result<Vec<SenderRecord>, StoreError> {
        self.content.senders.values().map(|json| self.parse(json)).collect()
    }

    /// Stores the object with this record in it. Returns false if the object has changed since it was read.
    pub async fn write_with(
        &self,
        bucket: &Bucket,
        record: &SenderRecord,
    ) -> Result<bool, StoreError> {
        let mut content = self.content.clone();
        content.senders.insert(key_of(&record.name), to_raw_json(record));
        bucket
            .put_if(&keys::sender_shard(self.number), to_json(&content), self.etag.as_deref())
            .await
    }

    fn parse(&self, json: &RawValue) -> Result<SenderRecord, StoreError> {
        serde_json::from_str(json.get()).map_err(|cause| damaged(self.number, cause))
    }
}

fn key_of(name: &SenderName) -> String {
    name.as_str().to_ascii_lowercase()
}

fn damaged(number: u8, cause: impl ToString) -> StoreError {
    let problem = format!(
        "{} is damaged or from a later release, so its senders are refused and their rows wait; \
         repair or restore that object",
        keys::sender_shard(number)
    );
    StoreError::new(ErrorClass::Unreadable, "Reading the senders", problem, cause.to_string())
}
