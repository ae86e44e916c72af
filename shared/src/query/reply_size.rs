//! Measures a page against the limit on a Lambda function's reply.

use forebay_format::value::json::to_json;
use serde::Serialize;

/// A reply may have 6 MB. This leaves room for its headers.
const REPLY_BYTES: usize = 5_000_000;

/// The size of a page in the function's reply, where its JSON is a string and so is escaped again.
#[derive(Default)]
pub struct ReplySize(usize);

impl ReplySize {
    /// Adds the entry's size and returns true, unless the entry does not fit.
    pub fn try_add(&mut self, entry: &impl Serialize) -> bool {
        let json = to_json(entry);
        let escaped = json.bytes().filter(|byte| matches!(byte, b'"' | b'\\' | ..b' ')).count();
        let size = self.0 + json.len() + escaped + 1;
        if size > REPLY_BYTES {
            return false;
        }
        self.0 = size;
        true
    }
}
