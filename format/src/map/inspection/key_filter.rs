//! A Bloom filter of the keys that a body has had so far, in a fixed amount of memory.
//!
//! It can take a new key for a repeat. That is harmless: the row is then remembered as the last of
//! its key, which no earlier row has.

const BLOCK_BYTES: usize = 64;
const MOST_BYTES: u64 = 32 << 20;
const BITS_A_KEY: u32 = 4;

/// The default one has no bits, and takes every key for a repeat.
#[derive(Default, Clone)]
pub struct KeyFilter(pub Vec<u8>);

impl KeyFilter {
    /// This gives a row of 30 bytes 15 bits, and assumes that compression saves seven eighths.
    pub fn for_body(size: u64, is_compressed: bool) -> Self {
        let bytes = (size / if is_compressed { 2 } else { 16 }).min(MOST_BYTES) as usize;
        Self(vec![0; (bytes / BLOCK_BYTES + 1) * BLOCK_BYTES])
    }

    /// Gives true if the key may have been inserted before.
    pub fn insert(&mut self, hash: u64) -> bool {
        // All bits of a key are in one block, so that it costs one cache miss.
        let Some(block) = ((hash >> 36) as usize).checked_rem(self.0.len() / BLOCK_BYTES) else {
            return true;
        };
        let mut was_there = true;
        for part in 0..BITS_A_KEY {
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
    fn it_knows_every_repeat_and_takes_few_new_keys_for_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let keys = Vec::from_iter((0..100_000).map(|_| random.u64(..)));
        let mut filter = KeyFilter::for_body(30 * 100_000, false);
        assert!(keys.iter().filter(|key| filter.insert(**key)).count() < 200);
        assert!(keys.iter().all(|key| filter.insert(*key)));
    }
}
