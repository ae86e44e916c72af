//! Chooses a random fault for each call of a fault phase.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use forebay_tests::faults::{Call, Fault, INTERNAL, Store, THROTTLED};

use crate::crashes::crashes;

pub struct RandomFaults {
    random: Rng,
    /// There are few faults, and the stores are so slow that a backlog needs workers.
    is_slow: bool,
    failing_calls_percent: u8,
    failing_rows_percent: u8,
    /// Every run is granted every lease. This is set in half of the phases, because leases only
    /// save work and correctness must not depend on them.
    grants_every_lease: bool,
    /// The pending keys that runs have found unreadable.
    unreadable: BTreeSet<String>,
    /// The ids of the requests whose payloads crash the function.
    poison: Vec<String>,
}

impl RandomFaults {
    pub fn new(mut random: Rng, is_slow: bool, poison: Vec<String>) -> Self {
        Self {
            is_slow,
            failing_calls_percent: if is_slow { 0 } else { random.choice([2, 8, 20]).unwrap() },
            failing_rows_percent: if is_slow { 5 } else { random.choice([0, 40, 75]).unwrap() },
            grants_every_lease: random.bool(),
            unreadable: BTreeSet::new(),
            poison,
            random,
        }
    }

    pub fn fault_for(&mut self, call: &Call) -> Fault {
        let key = call.json["Key"]["pk"]["S"].as_str().unwrap_or_default();
        if call.operation == "CopyObject" && call.keys[1].ends_with(".payload") {
            self.unreadable.insert(call.keys[0].clone());
        }
        let deletes_unreadable = call.operation == "DeleteObjects"
            && call.keys.iter().any(|key| self.unreadable.contains(key));
        if crashes(call, &self.poison) {
            Fault::KillAfter
        } else if call.store == Store::Lambda {
            // Calls start to fail only once a worker is invoked, because after a kill the next run
            // would not share its backlog.
            self.failing_calls_percent = self.failing_calls_percent.max(1);
            call.slow_stores()
        } else if self.grants_every_lease && key.starts_with("lease#") {
            Fault::Reply(200, "{}".into())
        } else if deletes_unreadable && self.random.u8(..3) > 0 {
            self.delayed_delete()
        } else if self.random.u8(..100) < self.failing_calls_percent {
            self.failed_call(call)
        } else {
            self.failed_rows_or_delay(call)
        }
    }

    /// Returns a fault that prevents or delays the delete of an unreadable payload's old copy, so
    /// that an operator's repair can overtake the delete.
    fn delayed_delete(&mut self) -> Fault {
        match self.random.u8(..3) {
            0 => Fault::Denied,
            _ => Fault::LandsLate(Duration::from_millis(self.random.u64(5000..55_000))),
        }
    }

    fn failed_call(&mut self, call: &Call) -> Fault {
        match self.random.u8(..9) {
            0 => Fault::Throttle,
            1 => Fault::ServerError,
            2 => Fault::Timeout,
            3 => Fault::LostReply,
            4 => Fault::LandsLate(Duration::from_millis(self.random.u64(..20_000))),
            5 => Fault::Inside200(vec![Some(INTERNAL); call.rows.len()]),
            6 => Fault::Denied,
            7 => Fault::KillBefore,
            _ => Fault::KillAfter,
        }
    }

    fn failed_rows_or_delay(&mut self, call: &Call) -> Fault {
        let Self { random, is_slow, failing_rows_percent, .. } = self;
        let code = if random.u8(..6) == 0 && !*is_slow { THROTTLED } else { INTERNAL };
        // A request's third row fails throughout the phase, so that its retries can run out.
        let mut fails =
            |row: &str| row.contains(r#"-row2""#) || random.u8(..100) < *failing_rows_percent;
        match call.failing_rows(|row| fails(row).then_some(code)) {
            Fault::None if *is_slow => call.slow_stores(),
            Fault::None => Fault::Slow(Duration::from_millis(random.u64(..8).pow(3))),
            fault => fault,
        }
    }
}
