//! A full record of the functions' calls: when each was made, its fault, and the store's answer.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::faults::{Call, Fault, Store};

/// The headers that change what an S3 call does. The other headers contain ports, signatures and
/// real times, which differ from run to run.
const S3_HEADERS: [&str; 5] =
    ["if-match", "if-none-match", "range", "x-amz-meta-forebay", "x-amz-metadata-directive"];

/// The record of calls. It keeps every body, so it records nothing until it is started.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Option<Recording>>>);

struct Recording {
    started: Instant,
    entries: Vec<Entry>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    /// The time from the start of the journal to the call.
    pub at: Duration,
    pub call: Call,
    pub body: Bytes,
    pub fault: Fault,
    /// The store's answer, which the caller may not have received. This is `None` if the call never
    /// reached the store.
    pub answer: Option<Answer>,
    /// The query and the [`S3_HEADERS`].
    options: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub at: Duration,
    pub status: u16,
    pub body: Bytes,
}

impl Journal {
    pub fn start(&self) {
        *self.0.lock().unwrap() = Some(Recording { started: Instant::now(), entries: Vec::new() });
    }

    /// Returns the calls so far, in the order in which they were made.
    pub fn entries(&self) -> Vec<Entry> {
        self.0.lock().unwrap().as_ref().expect("the journal is started").entries.clone()
    }

    /// Records a call, and returns the function that records its answer.
    pub(crate) fn record(
        &self,
        call: &Call,
        request: &http::Request<Bytes>,
        fault: &Fault,
    ) -> impl Fn(&http::Response<Bytes>) + use<> {
        let index = self.0.lock().unwrap().as_mut().map(|recording| {
            recording.entries.push(Entry {
                at: recording.started.elapsed(),
                call: call.clone(),
                body: request.body().clone(),
                fault: fault.clone(),
                answer: None,
                options: options(request),
            });
            recording.entries.len() - 1
        });
        let journal = self.clone();
        move |response| {
            if let (Some(index), Some(recording)) = (index, journal.0.lock().unwrap().as_mut()) {
                recording.entries[index].answer = Some(Answer {
                    at: recording.started.elapsed(),
                    status: response.status().as_u16(),
                    body: response.body().clone(),
                });
            }
        }
    }
}

fn options(request: &http::Request<Bytes>) -> Vec<String> {
    let query = request.uri().query().unwrap_or_default().split('&');
    let query = query.filter(|pair| !pair.is_empty() && !pair.starts_with("x-id="));
    let headers = S3_HEADERS.iter().filter_map(|name| {
        Some(format!("{name}={}", request.headers().get(*name)?.to_str().unwrap()))
    });
    query.map(String::from).chain(headers).collect()
}

/// Formats the entry as one line, which is equal for equal calls. For that reason the names in JSON
/// are sorted, and only the status of an answer is shown, since its body may contain real times.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Call { actor, store, operation, keys, json, .. } = &self.call;
        write!(f, "{:.3} {actor:?} {store:?} {operation}", self.at.as_secs_f64())?;
        for word in keys.iter().chain(&self.options) {
            write!(f, " {word}")?;
        }
        if *store != Store::Bucket {
            let mut json = json.clone();
            json.sort_all_objects();
            write!(f, " {json}")?;
        } else if !self.body.is_empty() {
            write!(f, " sha256={}", hex::encode(&Sha256::digest(&self.body)[..8]))?;
        }
        if self.fault != Fault::None {
            write!(f, " fault={:?}", self.fault)?;
        }
        self.answer.as_ref().map_or(Ok(()), |answer| write!(f, " status={}", answer.status))
    }
}
