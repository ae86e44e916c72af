//! What a chunk records about the items of its rows, in a few characters for each.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_format::map::KeyDigest;
use serde::{Deserialize, Serialize};

use crate::store::PreviousItem;

/// The placeholder for a row whose key is not known. It is as long as a digest in base64.
const NO_KEY: &[u8; 4] = b"....";

/// The facts about one item of each row. Rows are given by their positions in the chunk.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ChunkItems {
    /// The digest of each item's key, which tells a replay what was written before.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    keys: String,
    /// What each item's write found in the table, which tells an undo what to put back.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    previous: String,
}

impl ChunkItems {
    pub fn key(&self, at: usize) -> Option<KeyDigest> {
        let characters = self.keys.as_bytes().chunks(NO_KEY.len()).nth(at)?;
        let mut digest = [0; 3];
        BASE64_STANDARD.decode_slice(characters, &mut digest).ok()?;
        Some(KeyDigest(digest))
    }

    pub fn set_keys(&mut self, keys: impl IntoIterator<Item = (usize, KeyDigest)>) {
        let mut characters = std::mem::take(&mut self.keys).into_bytes();
        for (at, KeyDigest(digest)) in keys {
            let start = at * NO_KEY.len();
            characters.resize(characters.len().max(start + NO_KEY.len()), NO_KEY[0]);
            // This cannot fail, because three bytes take exactly the four reserved characters.
            let _ = BASE64_STANDARD.encode_slice(digest, &mut characters[start..]);
        }
        self.keys = String::from_utf8(characters).unwrap_or_default();
    }

    /// Returns what each write found in the table. The list may end before the chunk's last row.
    pub fn previous_items(&self) -> Vec<PreviousItem> {
        PreviousItem::decode(&self.previous)
    }

    /// Records what some writes have found. What an earlier attempt has replaced is not forgotten
    /// because a later attempt has changed nothing.
    pub fn set_previous_items(&mut self, found: impl IntoIterator<Item = (usize, PreviousItem)>) {
        let mut list = self.previous_items();
        for (at, previous) in found {
            if previous != PreviousItem::Unknown {
                list.resize(list.len().max(at + 1), PreviousItem::Unknown);
                if previous.was_replaced() || !list[at].was_replaced() {
                    list[at] = previous;
                }
            }
        }
        self.previous = PreviousItem::encode(&list);
    }
}
