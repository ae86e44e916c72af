//! What is stored about one sender.

use std::sync::Arc;

use forebay_format::{
    model::ids::SenderName,
    settings::{Sender, SenderSettings},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::Token;

/// An unknown member is refused, because a misspelt `revokedAt` or `expiresAt` would let someone in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SenderRecord {
    pub name: SenderName,
    /// This is `None` if the record holds only the links of a sender in the settings file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<SenderSettings>,
    pub tokens: Vec<StoredToken>,
    pub added_at: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revoked_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StoredToken {
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// The token is part of a link to the upload page, and a rotation leaves it alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_link: bool,
}

impl StoredToken {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }
}

impl SenderRecord {
    pub fn token(&self, token: &Token) -> Option<&StoredToken> {
        self.tokens.iter().find(|own| own.sha256.as_bytes().ct_eq(token.sha256.as_bytes()).into())
    }
}

/// A record, with its settings checked.
pub struct AddedSender {
    pub record: SenderRecord,
    /// This is `None` if the record has no settings.
    pub sender: Option<Arc<Sender>>,
}

impl AddedSender {
    pub fn check(record: SenderRecord) -> Result<Self, String> {
        let Some(settings) = &record.settings else { return Ok(Self { record, sender: None }) };
        let mut sender = Sender::added(&record.name, settings)?;
        sender.is_paused = record.paused;
        // A revoked sender keeps its cap and its pause, which apply to the requests that it has sent.
        if record.revoked_at.is_some() {
            sender.datasets.clear();
            sender.webhook_secrets.clear();
            sender.notify = None;
            sender.expect_every = None;
        }
        Ok(Self { record, sender: Some(Arc::new(sender)) })
    }
}
