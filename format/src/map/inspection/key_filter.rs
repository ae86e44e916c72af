//! A Bloom filter of the keys that a body has had so far, in a fixed amount of memory.
//!
//! The filter can mistake a new key for a repeat. That is harmless: the row is then remembered as
//! the last row of its key, and no earlier row has that key.

const BLOCK_BYTES: usize = 64;
/// The filter has at most this size for one file, and at most the larger size for a request's parts.
const FILE_BYTES: u64 = 32 << 20;
const PARTS_BYTES: u64 = 128 << 20;
const BITS_PER_KEY: u32 = 4;

/// The bits of the filter. The default filter has none, and reports every key as a repeat.
#[derive(Default, Clone)]
pub struct KeyFilter(pub Vec<u8>);

impl KeyFilter {
    /// Sizes a filter for a body. A row of 30 bytes gets 15 bits, and a compressed body is assumed
    /// to be an eighth of its full size.
    pub fn for_body(size: u64, is_compressed: bool) -> Self {
        Self::of((size / if is_compressed { 2 } else { 16 }).min(FILE_BYTES))
    }

    /// Sizes a filter for parts, which may be compressed.
    pub fn for_parts(size: u64) -> Self {
        Self::of((size / 2).min(FILE_BYTES).max(size / 4).min(PARTS_BYTES))
    }

    fn of(bytes: u64) -> Self {
        Self(vec![0; (bytes as usize / BLOCK_BYTES + 1) * BLOCK_BYTES])
    }

    /// Inserts a key, and returns true if the key may have been inserted before.
    pub fn insert(&mut self, hash: u64) -> bool {
        // All the bits of a key are in one block, so that an insert costs one cache miss.
        let Some(block) = ((hash >> 36) as usize).checked_rem(self.0.len() / BLOCK_BYTES) else {
            return true;
        };
        let mut was_there = true;
        for part in 0..BITS_PER_KEY {
            let bit = (hash >> (9 * part)) as usize % (BLOCK_BYTES * 8);
            let byte = &mut self.0[block * BLOCK_BYTES + bit / 8];
            was_there &= *byte & (1 << (bit % 8)) != 0;
            *byte |= 1 << (bit % 8);
        }
        was_there
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_finds_every_repeat_and_has_few_false_positives() {
        let mut random = fastrand::Rng::with_seed(1);
        let keys = Vec::from_iter((0..100_000).map(|_| random.u64(..)));
        let mut filter = KeyFilter::for_body(30 * 100_000, false);
        assert!(keys.iter().filter(|key| filter.insert(**key)).count() < 200);
        assert!(keys.iter().all(|key| filter.insert(*key)));
    }
}
