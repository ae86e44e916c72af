//! A set of a request's rows, which takes one bit for each row.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RowSet(Vec<u32>);

impl RowSet {
    pub fn insert(&mut self, row: u32) {
        let word = (row / 32) as usize;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (row % 32);
    }

    pub fn has(&self, row: u32) -> bool {
        self.0.get((row / 32) as usize).is_some_and(|word| word >> (row % 32) & 1 == 1)
    }
}
