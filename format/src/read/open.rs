//! Starts a reader for any body. A body of parts has a reader for each, so this comes above both.

use bytes::Bytes;

use super::{Manifest, Reader, parts::PartsReader};
use crate::model::errors::Refusal;

impl Reader {
    /// Starts reading a body of `size` bytes. `first` is its first piece, which must hold at least
    /// eight bytes unless the body is shorter.
    pub fn new(
        manifest: &Manifest,
        first: Bytes,
        size: u64,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        match manifest.container {
            Some(_) => {
                Ok(Self::seeking(PartsReader::open(manifest, first, size, max_inflated_bytes)))
            }
            None => Self::of_file(manifest, first, size, max_inflated_bytes),
        }
    }

    /// Starts reading a body that is wholly in memory.
    pub fn whole(
        manifest: &Manifest,
        body: &Bytes,
        max_inflated_bytes: u64,
    ) -> Result<Self, Refusal> {
        Self::new(manifest, body.clone(), body.len() as u64, max_inflated_bytes)
    }
}
