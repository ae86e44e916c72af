//! The description of each AWS call that a test sees, and the faults that it can inject.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::channel::mpsc::UnboundedSender;
use serde_json::Value;

use crate::{arrivals::ObjectEvent, journal::Journal, notifications::Listeners};

/// The function whose client made a call.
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
    /// The HTTP endpoint at which a sender receives notifications.
    Receiver,
}

#[derive(Debug, Clone)]
pub struct Call {
    pub actor: Actor,
    pub store: Store,
    /// The name of the operation in the AWS API.
    pub operation: String,
    /// The S3 keys that the call names, with a copy's source first. For a notification, this is the
    /// path of the receiver's URL.
    pub keys: Vec<String>,
    /// The body if it is JSON. For S3, this holds the directives of a copy, the tags of a put, or
    /// the query of a listing.
    pub json: Value,
    /// The rows that the call writes to a data table, each as JSON text. A probe has no rows.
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
    /// The reply is a 200 that carries errors. A batch of statements fails each statement that has
    /// a code here. A batch read leaves its keys unprocessed, and a copy or a delete fails as a
    /// whole.
    Inside200(Vec<Option<&'static str>>),
    /// The caller gets this status and body, and the call does not reach the service.
    Reply(u16, String),
    /// The calling function dies before the call takes effect.
    KillBefore,
    /// The calling function dies after the call has taken effect, and before it sees the reply.
    KillAfter,
}

pub const THROTTLED: &str = "ThrottlingError";
pub const INTERNAL: &str = "InternalServerError";

impl Call {
    /// Returns whether this call writes a batch of rows to a data table.
    pub fn is_batch(&self) -> bool {
        self.operation == "BatchExecuteStatement" && self.store == Store::DataTable
    }

    /// Returns the fault that makes the stores so slow that one run cannot clear 160 requests.
    /// Lambda accepts every invocation.
    pub fn slow_stores(&self) -> Fault {
        match self.store {
            Store::Lambda => Fault::Reply(202, String::new()),
            Store::Bucket => Fault::Slow(Duration::from_secs(7)),
            _ => Fault::Slow(Duration::from_millis(500)),
        }
    }

    /// Returns the fault that fails each row for which `code` returns [`THROTTLED`] or
    /// [`INTERNAL`], whether the row is written singly or in a batch.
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
    /// The channel for S3's events. This is `None` unless [`crate::App::with_arrivals`] is running.
    pub(crate) events: Arc<Mutex<Option<UnboundedSender<ObjectEvent>>>>,
}

impl Faults {
    pub fn set(&self, rule: impl FnMut(&Call) -> Fault + Send + 'static) {
        *self.rule.lock().unwrap() = Some(Box::new(rule));
    }

    /// Injects a server error into every write of a row whose JSON contains one of `texts`.
    pub fn fail_rows_with(&self, texts: &'static [&'static str]) {
        self.set(move |call| {
            call.failing_rows(|row| texts.iter().any(|text| row.contains(text)).then_some(INTERNAL))
        });
    }

    pub fn clear(&self) {
        *self.rule.lock().unwrap() = None;
    }

    /// Returns the calls that were made since this method was last called.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    pub(crate) fn decide(&self, call: &Call) -> Fault {
        if call.store == Store::Lambda {
            self.invocations.lock().unwrap().push(call.json.clone());
        }
        // The body of a single call to a data table is not logged, so that the log of a long test
        // stays small.
        let json = if call.store == Store::DataTable && !call.operation.starts_with("Batch") {
            Value::Null
        } else {
            call.json.clone()
        };
        self.calls.lock().unwrap().push(Call { json, ..call.clone() });
        self.rule.lock().unwrap().as_mut().map_or(Fault::None, |rule| rule(call))
    }
}
