//! Finds out which of a chunk's rejected rows have been discarded. The row states do not show that,
//! but a discarded row is in none of the chunk's objects.

use std::collections::BTreeSet;

use forebay_format::model::receipt::RowState;

use super::Ledger;
use crate::store::{
    ErrorClass, StoreError,
    bucket::keys::{ChunkKey, SetAside},
    state::chunk::{Chunk, positions},
};

/// The positions of a chunk's rejected rows.
pub struct Rejections {
    pub all: BTreeSet<u32>,
    pub discarded: BTreeSet<u32>,
}

impl Ledger<'_> {
    /// Returns a chunk's rejected rows. Objects are read only if some of those rows are kept and
    /// others are discarded.
    pub(super) async fn rejections(
        &self,
        key: &ChunkKey,
        chunk: &Chunk,
    ) -> Result<Rejections, StoreError> {
        let rows = positions(key.index, chunk.total);
        let all = BTreeSet::from_iter(rows.filter(|row| chunk.state(*row) == RowState::Rejected));
        let objects =
            || chunk.objects.iter().filter(|pointer| pointer.key.kind == SetAside::Rejected);
        if objects().flat_map(|pointer| pointer.codes.values()).sum::<u32>() as usize == all.len() {
            return Ok(Rejections { all, discarded: BTreeSet::new() });
        }

        let mut discarded = all.clone();
        for pointer in objects() {
            let gone = || {
                StoreError::new(
                    ErrorClass::Transient,
                    "Reading rejected rows",
                    "another run has moved them",
                    pointer.key.to_string(),
                )
            };
            let (_, kept) = self.rows_to_map(&pointer.key).await?.ok_or_else(gone)?;
            discarded.retain(|row| kept.iter().all(|kept| kept.row != *row));
        }
        Ok(Rejections { all, discarded })
    }
}
