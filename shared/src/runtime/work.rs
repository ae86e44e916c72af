//! The result of a step, which says whether the step has left work for a later run.

use std::ops::{BitAnd, BitAndAssign};

/// Says whether a step has finished its work. `&` combines the results of two steps, and is `Done`
/// only if both are.
#[must_use]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Work {
    Done,
    /// Some of the work is left for a later run.
    Remains,
}

impl Work {
    pub fn done_if(is_done: bool) -> Self {
        if is_done { Self::Done } else { Self::Remains }
    }
}

impl BitAnd for Work {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        if self == Self::Done { other } else { self }
    }
}

impl BitAndAssign for Work {
    fn bitand_assign(&mut self, other: Self) {
        *self = *self & other;
    }
}

impl FromIterator<Work> for Work {
    fn from_iter<I: IntoIterator<Item = Work>>(steps: I) -> Self {
        steps.into_iter().fold(Self::Done, BitAnd::bitand)
    }
}
