//! What a test can see of each AWS call, and what it can do to it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::channel::mpsc::UnboundedSender;
use serde_json::Value;

use crate::{arrivals::Landed, journal::Journal, notices::Listeners};

/// Which function's client made a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    Receive,
    Process,
    Retry,
    Operator,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    Bucket,
    StateTable,
    DataTable,
    Secrets,
    Lambda,
    Bus,
    /// Of a sender's notices.
    Receiver,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub actor: Actor,
    pub store: Store,
    /// As the AWS API names it.
    pub operation: String,
    /// The S3 keys that it names, a copy's source first. Or a receiver's path.
    pub keys: Vec<String>,
    /// The body, if it is JSON, or the directives of a copy, or the query of a listing.
    pub json: Value,
    /// Each row that it writes to a data table, as JSON text. A probe has none.
    pub rows: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Fault {
    None,
    /// The call takes this much longer.
    Slow(Duration),
    Throttle,
    ServerError,
    Denied,
    /// The call never arrives and is never answered.
    Timeout,
    /// The call takes effect, and the connection breaks.
    LostReply,
    /// The call is never answered, and takes effect after this long.
    LandsLate(Duration),
    /// A 200 that carries errors: for a batch, a code for each statement that fails. A batch
    /// read leaves its keys unprocessed, and a copy or delete fails as a whole.
    Inside200(Vec<Option<&'static str>>),
    /// This answer, in place of the service's.
    Reply(u16, String),
    /// The function that made the call dies before it takes effect.
    KillBefore,
    KillAfter,
}

pub const THROTTLED: &str = "ThrottlingError";
pub const INTERNAL: &str = "InternalServerError";

impl Call {
    /// Of rows.
    pub fn is_batch(&self) -> bool {
        self.operation == "BatchExecuteStatement" && self.store == Store::DataTable
    }

    /// Stores so slow that 160 requests are more than one run can clear, and a Lambda that takes
    /// every invocation.
    pub fn latency_bound(&self) -> Fault {
        match self.store {
            Store::Lambda => Fault::Reply(202, String::new()),
            Store::Bucket => Fault::Slow(Duration::from_secs(7)),
            _ => Fault::Slow(Duration::from_millis(500)),
        }
    }

    /// Fails the rows for which `code` gives [`THROTTLED`] or [`INTERNAL`], singly or in a batch.
    pub fn failing_rows(&self, mut code: impl FnMut(&str) -> Option<&'static str>) -> Fault {
        let codes: Vec<_> = self.rows.iter().map(|row| code(row)).collect();
        match codes.iter().flatten().next() {
            None => Fault::None,
            Some(_) if self.is_batch() => Fault::Inside200(codes),
            Some(&THROTTLED) => Fault::Throttle,
            Some(_) => Fault::ServerError,
        }
    }
}

type Rule = Box<dyn FnMut(&Call) -> Fault + Send>;

/// The rule that decides each call's fault, and a log of the calls.
#[derive(Clone, Default)]
pub struct Faults {
    pub journal: Journal,
    rule: Arc<Mutex<Option<Rule>>>,
    calls: Arc<Mutex<Vec<Call>>>,
    /// The events that Lambda has been handed and has not yet run.
    pub(crate) invocations: Arc<Mutex<Vec<Value>>>,
    pub listeners: Listeners,
    /// Takes S3's events, while a test listens.
    pub(crate) events: Arc<Mutex<Option<UnboundedSender<Landed>>>>,
}

impl Faults {
    pub fn set(&self, rule: impl FnMut(&Call) -> Fault + Send + 'static) {
        *self.rule.lock().unwrap() = Some(Box::new(rule));
    }

    /// Every write of a row whose JSON holds one of `texts` meets a server error.
    pub fn fail_rows_with(&self, texts: &'static [&'static str]) {
        self.set(move |call| {
            call.failing_rows(|row| texts.iter().any(|text| row.contains(text)).then_some(INTERNAL))
        });
    }

    pub fn clear(&self) {
        *self.rule.lock().unwrap() = None;
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    pub(crate) fn decide(&self, call: &Call) -> Fault {
        self.invocations
            .lock()
            .unwrap()
            .extend((call.store == Store::Lambda).then(|| call.json.clone()));
        // Without its body, so that a long test's log stays small.
        let json = if call.store == Store::DataTable && !call.operation.starts_with("Batch") {
            Value::Null
        } else {
            call.json.clone()
        };
        self.calls.lock().unwrap().push(Call { json, ..call.clone() });
        self.rule.lock().unwrap().as_mut().map_or(Fault::None, |rule| rule(call))
    }
}
