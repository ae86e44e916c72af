//! Makes the future that reads a workbook yield at regular intervals.

use crate::read::parser::YIELD_BYTES;

/// Counts the work of the future that reads a workbook, and makes it yield after each
/// [`YIELD_BYTES`].
#[derive(Default)]
pub struct Yielder(usize);

impl Yielder {
    pub async fn after(&mut self, bytes: usize) {
        self.0 += bytes;
        if self.0 >= YIELD_BYTES {
            self.0 = 0;
            futures::pending!();
        }
    }
}
