//! The notification about one request's status.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::{
    model::{
        codes::{RequestCode, meaning_of},
        receipt::{Receipt, Status},
        warnings::WarningCode,
    },
    value::{json::to_json, time::fixed_width},
};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub struct Notification {
    /// The id is derived from the receipt, so every run that sends this notification uses the same
    /// id.
    id: String,
    body: NotificationBody,
}

#[derive(Serialize)]
struct NotificationBody {
    #[serde(rename = "type")]
    kind: String,
    timestamp: String,
    data: Receipt,
}

impl Notification {
    /// Returns the notification for a receipt, or `None` while rows are waiting. The run that
    /// finishes those rows queues the next notification.
    pub fn of(mut receipt: Receipt, queued_at: Timestamp) -> Option<Self> {
        if matches!(receipt.status, Status::Pending | Status::Processing) {
            return None;
        }
        // A message may quote a record, so each is replaced by the general meaning of its code.
        for warning in &mut receipt.warnings {
            warning.message = meaning_of::<WarningCode>(&warning.code).into();
        }
        if let Some(error) = &mut receipt.error {
            error.message = meaning_of::<RequestCode>(&error.code).into();
        }
        // After a redrive a request can finish again, with the same status and other counts.
        let Receipt { request_id, status, finished_at, failed_redrives, .. } = &receipt;
        let mut hash = Sha256::new().chain_update(to_json(&(request_id, status, finished_at)));
        // It can also be retrying again, and then has no time that would tell the two apart.
        if *status == Status::Retrying && *failed_redrives > 0 {
            hash.update(failed_redrives.to_be_bytes());
        }
        // A preview is put to its sender again if it would remove more by the time it is confirmed.
        if let Some(preview) = &receipt.preview {
            hash.update(preview.removed.to_be_bytes());
        }
        let hash = hash.finalize();
        let body = NotificationBody {
            kind: format!("request.{status}"),
            timestamp: finished_at.clone().unwrap_or_else(|| fixed_width(queued_at)),
            data: receipt,
        };
        Some(Self { id: format!("msg_{}", hex::encode(&hash[..16])), body })
    }

    /// Returns the Standard Webhooks headers, with a signature for each key, and the body.
    pub fn signed(
        &self,
        keys: &[Vec<u8>],
        now: Timestamp,
    ) -> ([(&'static str, String); 3], String) {
        let json = to_json(&self.body);
        let second = now.as_second();
        let content = format!("{}.{second}.{json}", self.id);
        let signatures = keys.iter().filter_map(|key| {
            let mac = Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(&content);
            Some(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
        });
        let headers = [
            ("webhook-id", self.id.clone()),
            ("webhook-timestamp", second.to_string()),
            ("webhook-signature", Vec::from_iter(signatures).join(" ")),
        ];
        (headers, json)
    }

    /// Returns the `detail` of an EventBridge event. An event has no headers, so the id is part of
    /// the JSON.
    pub fn as_detail(&self) -> String {
        #[derive(Serialize)]
        struct Detail<'a> {
            id: &'a str,
            #[serde(flatten)]
            body: &'a NotificationBody,
        }
        to_json(&Detail { id: &self.id, body: &self.body })
    }
}
