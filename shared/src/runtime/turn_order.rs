//! The order in which senders take turns.
//!
//! The sender whose last turn is longest ago goes next. Senders that have had no turn in this run go
//! first, by name, starting where the last run stopped. So each sender gets a turn even if a run is too
//! short for all of them.

use std::collections::HashMap;

use forebay_format::model::ids::SenderName;

#[derive(Default)]
pub struct TurnOrder {
    last_turns: HashMap<SenderName, u64>,
    turns: u64,
    starts_after: Option<SenderName>,
    reached: Option<Place>,
}

/// The lowest place has the next turn.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    last_turn: u64,
    is_before_start: bool,
    pub sender: SenderName,
}

impl TurnOrder {
    pub fn starting_after(sender: Option<SenderName>) -> Self {
        Self { starts_after: sender, ..Self::default() }
    }

    pub fn place(&self, sender: &SenderName) -> Place {
        Place {
            last_turn: self.last_turns.get(sender).copied().unwrap_or(0),
            is_before_start: self.starts_after.as_ref().is_some_and(|start| sender <= start),
            sender: sender.clone(),
        }
    }

    /// Records the turn of the sender that was next.
    pub fn take(&mut self, sender: &SenderName) {
        let place = Some(self.place(sender)).filter(|place| place.last_turn == 0);
        self.reached = self.reached.take().max(place);
        self.take_early(sender);
    }

    /// Records a turn that a sender got ahead of others.
    pub fn take_early(&mut self, sender: &SenderName) {
        self.turns += 1;
        self.last_turns.insert(sender.clone(), self.turns);
    }

    /// Returns the sender after which the next run starts.
    pub fn reached(&self) -> Option<SenderName> {
        self.reached.as_ref().map(|place| &place.sender).or(self.starts_after.as_ref()).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_that_are_too_short_for_all_senders_go_round_them() {
        let senders = ["a", "b", "c", "d", "e"].map(|name| name.parse::<SenderName>().unwrap());
        let (mut served, mut reached) = (String::new(), None);
        for turns in [2, 2, 2, 7] {
            let mut order = TurnOrder::starting_after(reached);
            for _ in 0..turns {
                let next = senders.iter().map(|sender| order.place(sender)).min().unwrap().sender;
                order.take(&next);
                served += next.as_str();
            }
            reached = order.reached();
        }
        assert_eq!(served, "abcdeabcdeabc");
    }
}
