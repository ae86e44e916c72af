//! Makes tokens, and reads the sender's name from one.

use forebay_format::model::ids::SenderName;
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// Returns a new token for a sender in the settings file.
pub fn random_token() -> String {
    // Two random UUIDs hold 244 random bits from the operating system.
    format!("fb_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// A token that is kept in the bucket. Its text is a random token, a dot and its sender's name.
pub struct Token {
    pub sender: SenderName,
    /// This is the hash of the whole text, in hex.
    pub sha256: String,
}

impl Token {
    /// Returns a new token, and its text.
    pub fn new(sender: &SenderName) -> (Self, String) {
        let text = format!("{}.{sender}", random_token());
        (Self::of(sender.clone(), &text), text)
    }

    /// Returns `None` for a token of any other form.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (random, name) = text.strip_prefix("fb_")?.split_once('.')?;
        (random.len() == 64).then_some(Self::of(name.parse().ok()?, text))
    }

    fn of(sender: SenderName, text: &str) -> Self {
        Self { sender, sha256: hex::encode(Sha256::digest(text)) }
    }
}
