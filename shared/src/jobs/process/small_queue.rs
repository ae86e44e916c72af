//! Holds the small payloads that the listings have found, and forms groups of them so that senders take
//! turns. No I/O happens here.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use forebay_format::model::ids::{RequestId, SenderName};

use super::small::GROUP_REQUESTS;
use crate::{
    payloads::{Pending, SMALL_BYTES},
    runtime::{Place, TurnOrder, Work},
    store::bucket::keys::PayloadKey,
    write::SenderTurn,
};

/// The queue holds this many payloads for each group that may be in flight. A later listing finds the rest.
const HELD_PER_SLOT: usize = 25_000;
/// If writes are limited, a group gets this many stored bytes for each write unit a second. With rows
/// of a hundred bytes, it then takes about two seconds.
const BYTES_PER_UNIT_OF_RATE: f64 = 200.0;
/// Senders do not take turns within a group, so one that several share must be much shorter.
const SHARED_BYTES_PER_UNIT: f64 = BYTES_PER_UNIT_OF_RATE / 10.0;

pub struct SmallQueue {
    slots: usize,
    senders: HashMap<SenderName, SenderQueue>,
    /// These are the senders that have waiting payloads.
    line: BTreeSet<Place>,
    pub order: TurnOrder,
    groups_in_flight: usize,
    /// The listing that is under way may still show these.
    finished: HashSet<PayloadKey>,
    /// These are tried again only once the queue has been idle, so that they cannot keep it busy.
    unfinished: HashSet<PayloadKey>,
}

#[derive(Default)]
struct SenderQueue {
    turn: Arc<SenderTurn>,
    waiting: BTreeSet<Pending>,
    in_flight: BTreeSet<Pending>,
    /// There was no room for the payloads from this request on.
    left_out_from: Option<RequestId>,
    /// The present listing has had no room, so its later payloads are left out too.
    is_full: bool,
}

pub struct Group {
    /// These are in the order of their arrival.
    pub payloads: Vec<Pending>,
    pub turn: Arc<SenderTurn>,
}

impl SmallQueue {
    pub fn new(slots: usize, order: TurnOrder) -> Self {
        Self {
            slots,
            order,
            senders: HashMap::new(),
            line: BTreeSet::new(),
            groups_in_flight: 0,
            finished: HashSet::new(),
            unfinished: HashSet::new(),
        }
    }

    pub fn begin_listing(&mut self) {
        self.finished.clear();
        if self.is_idle() {
            self.unfinished.clear();
        }
        self.senders.values_mut().for_each(|queue| queue.is_full = false);
    }

    /// Adds one page of the listing.
    pub fn add(&mut self, page: Vec<Pending>, turn_of: impl Fn(&SenderName) -> Arc<SenderTurn>) {
        for pending in page {
            let (sender, id) = (&pending.key.request.sender, pending.key.request.id);
            let new = || SenderQueue { turn: turn_of(sender), ..SenderQueue::default() };
            let queue = self.senders.entry(sender.clone()).or_insert_with(new);
            if queue.is_full {
                continue;
            }
            queue.left_out_from.take_if(|from| *from <= id);
            let is_known = queue.in_flight.contains(&pending)
                || self.finished.contains(&pending.key)
                || self.unfinished.contains(&pending.key);
            if !is_known {
                if queue.waiting.is_empty() {
                    self.line.insert(self.order.place(sender));
                }
                queue.waiting.insert(pending);
            }
        }
        self.make_room();
    }

    /// Drops the newest payloads of the senders that have more than their share of a full queue.
    fn make_room(&mut self) {
        let room = HELD_PER_SLOT * self.slots;
        if self.senders.values().map(|queue| queue.waiting.len()).sum::<usize>() <= room {
            return;
        }
        let share = (room / self.line.len()).max(GROUP_REQUESTS);
        for queue in self.senders.values_mut() {
            while queue.waiting.len() > share {
                queue.left_out_from = queue.waiting.pop_last().map(|last| last.key.request.id);
                queue.is_full = true;
            }
        }
    }

    pub fn end_listing(&mut self) {
        for queue in self.senders.values_mut().filter(|queue| !queue.is_full) {
            queue.left_out_from = None;
        }
    }

    /// Returns whether a sender has run out of payloads, and has more in the bucket.
    pub fn needs_listing(&self) -> bool {
        self.senders
            .values()
            .any(|queue| queue.is_full && queue.waiting.is_empty() && !queue.turn.is_paused())
    }

    pub fn is_idle(&self) -> bool {
        self.line.is_empty() && self.groups_in_flight == 0
    }

    /// Returns the sender's earliest small payload that has not been read.
    pub fn first_unread(&self, sender: &SenderName) -> Option<RequestId> {
        let queue = self.senders.get(sender)?;
        let firsts = [queue.waiting.first(), queue.in_flight.first()].into_iter().flatten();
        firsts.map(|pending| pending.key.request.id).chain(queue.left_out_from).min()
    }

    /// Returns the next group, if one may start. `rate` is the dataset's limit, in write units a second.
    ///
    /// When every slot is taken, one more group may start for a sender that has none in flight, so that
    /// a newcomer does not wait for the long groups that began before it came.
    pub fn next_group(&mut self, rate: f64) -> Option<Group> {
        let is_spare_slot = self.groups_in_flight >= self.slots;
        if self.groups_in_flight > self.slots {
            return None;
        }
        let shared_rate = if self.senders.len() > 1 { rate } else { f64::MAX };
        let mut group = Vec::<Pending>::new();
        let mut turn = None;
        let mut bytes = 0;
        let mut back_in_line = Vec::new();
        while let Some(Place { sender, .. }) = self.line.pop_first() {
            let queue = self.senders.get_mut(&sender).expect("a sender in the line has a queue");
            if queue.turn.is_paused() {
                queue.waiting.clear();
                continue;
            }
            // More groups would only wait for the same cap, and take the slots of other senders.
            let in_flight = queue.in_flight.iter().map(|pending| pending.size).sum::<u64>() as f64;
            let is_at_its_cap =
                queue.turn.rate().is_some_and(|rate| in_flight >= rate * BYTES_PER_UNIT_OF_RATE);
            if is_at_its_cap || (is_spare_slot && !queue.in_flight.is_empty()) {
                back_in_line.push(sender);
                continue;
            }
            // The rows of a group share a turn at the limiter, so a sender with a cap has its own groups.
            let is_apart = queue.turn.rate().is_some();
            let rate = queue.turn.rate().unwrap_or(f64::MAX).min(shared_rate);
            let before = group.len();
            let per_unit = if before == 0 { BYTES_PER_UNIT_OF_RATE } else { SHARED_BYTES_PER_UNIT };
            let max_bytes = SMALL_BYTES.min((rate * per_unit) as u64);
            while let Some(next) = queue.waiting.first()
                && group.len() < GROUP_REQUESTS
                && (before == 0 || !is_apart)
                && (group.is_empty() || bytes + next.size <= max_bytes)
            {
                bytes += next.size;
                queue.in_flight.insert(next.clone());
                group.extend(queue.waiting.pop_first());
            }
            if group.len() > before {
                self.order.take(&sender);
                turn = Some(if before == 0 { queue.turn.clone() } else { Arc::default() });
            }
            let has_more = !queue.waiting.is_empty();
            back_in_line.extend(has_more.then_some(sender));
            if is_apart || has_more {
                break;
            }
        }
        self.line.extend(back_in_line.iter().map(|sender| self.order.place(sender)));

        let turn = turn?;
        self.groups_in_flight += 1;
        group.sort_by_key(|pending| pending.key.request.id);
        Some(Group { payloads: group, turn })
    }

    pub fn finish(&mut self, group: &[Pending], work: Work) {
        self.groups_in_flight -= 1;
        for pending in group {
            if let Some(queue) = self.senders.get_mut(&pending.key.request.sender) {
                queue.in_flight.remove(pending);
            }
        }
        let known = if work == Work::Done { &mut self.finished } else { &mut self.unfinished };
        known.extend(group.iter().map(|pending| pending.key.clone()));
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    /// Returns payloads of one sender, which arrive in this range of seconds.
    fn payloads(sender: &str, seconds: std::ops::Range<i64>, size: u64) -> Vec<Pending> {
        let at = |second| {
            let id = RequestId::derived(Timestamp::from_second(second).unwrap(), 0);
            Pending { key: PayloadKey::parse(&format!("pending/d/{id}.{sender}")).unwrap(), size }
        };
        seconds.map(at).collect()
    }

    fn queue_of(slots: usize, page: Vec<Pending>) -> SmallQueue {
        let mut queue = SmallQueue::new(slots, TurnOrder::default());
        queue.add(page, |_| Arc::default());
        queue
    }

    /// Takes every group, and returns the first letters of each one's senders.
    fn drain(queue: &mut SmallQueue) -> Vec<String> {
        let next = || {
            let group = queue.next_group(f64::MAX)?.payloads;
            queue.finish(&group, Work::Done);
            Some(group.iter().map(|pending| &pending.key.request.sender.as_str()[..1]).collect())
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_group_has_limited_payloads_and_bytes() {
        let lengths = |page| Vec::from_iter(drain(&mut queue_of(1, page)).iter().map(String::len));
        assert_eq!(lengths(payloads("a", 0..51, 1)), [25, 25, 1]);
        assert_eq!(lengths(payloads("a", 0..5, SMALL_BYTES / 2)), [2, 2, 1]);
    }

    #[test]
    fn senders_take_turns_and_those_with_few_payloads_share_a_group_in_the_order_of_arrival() {
        let page = [payloads("a", 0..60, 1), payloads("c", 60..62, 1), payloads("b", 62..63, 1)];
        let a = |count| "a".repeat(count);
        assert_eq!(drain(&mut queue_of(1, page.concat())), [a(25), a(22) + "ccb", a(13)]);
    }

    #[test]
    fn under_a_low_rate_senders_share_a_group_only_if_it_is_short() {
        for (size, expected) in [(300, 2), (3000, 1)] {
            let mut queue =
                queue_of(1, [payloads("a", 0..1, size), payloads("b", 1..2, size)].concat());
            assert_eq!(queue.next_group(40.0).unwrap().payloads.len(), expected);
        }
    }

    #[test]
    fn only_a_sender_with_nothing_in_flight_gets_the_spare_slot() {
        let mut queue = queue_of(1, payloads("a", 0..60, 1));
        assert!(queue.next_group(f64::MAX).is_some() && queue.next_group(f64::MAX).is_none());
        queue.add(payloads("b", 60..61, 1), |_| Arc::default());
        assert_eq!(queue.next_group(f64::MAX).unwrap().payloads, payloads("b", 60..61, 1));
    }

    #[test]
    fn a_full_queue_keeps_each_senders_oldest_payloads_and_asks_for_another_listing() {
        let flood = payloads("a", 0..HELD_PER_SLOT as i64 + 10, 1);
        let mut queue = queue_of(1, flood.clone());
        queue.add(
            [payloads("a", 90_000..90_001, 1), payloads("b", 90_001..90_002, 1)].concat(),
            |_| Arc::default(),
        );
        queue.end_listing();
        let taken = drain(&mut queue).concat();
        assert!(taken.contains('b') && queue.needs_listing());
        let next = flood[taken.len() - 1].key.request.id;
        assert_eq!(queue.first_unread(&"a".parse().unwrap()), Some(next));
    }
}
