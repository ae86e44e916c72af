//! The reasons why work on a stored payload stops before its end.

use forebay_format::model::errors::Refusal;

use crate::store::StoreError;

pub enum Interruption {
    /// The body cannot be parsed.
    Refused(Refusal),
    Store(StoreError),
    /// The payload is gone because another run has finished it, or this run's time is over.
    GoneOrOutOfTime,
    /// Only a later run can go on. A snapshot must wait for earlier writers or for a usable table, or
    /// something that an earlier run has stored is lost.
    Postponed,
    /// The time slice is over, and another payload needs the slot or the memory.
    Yielded,
}

impl From<Refusal> for Interruption {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<StoreError> for Interruption {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}
