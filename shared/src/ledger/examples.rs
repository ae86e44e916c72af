//! Values for the ledger's tests.

use forebay_format::{
    map::RequestContext,
    model::{
        codes::{RequestCode, RowCode},
        errors::Refusal,
        ids::{CopyId, RequestRef},
    },
    read::{Format, Origin, Params, Record},
};
use serde_json::value::RawValue;

use super::{Decision, PayloadFacts};
use crate::{
    store::bucket::keys::{ChunkKey, PayloadKey},
    write::{Outcome, WriteFailure},
};

pub static NO_ORIGIN: Origin = Origin { source: None, is_from_inbox: false, replay_of: None };

pub fn request() -> RequestRef {
    let id = "019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47".parse().unwrap();
    RequestRef { dataset: "d".parse().unwrap(), sender: "s".parse().unwrap(), id }
}

pub fn key(index: u32) -> ChunkKey {
    ChunkKey { request: request(), index }
}

pub fn payload(copy: u64) -> PayloadKey {
    PayloadKey { request: request(), copy_id: CopyId(copy) }
}

pub fn facts(copy: u64, total: u32) -> PayloadFacts<'static> {
    PayloadFacts { copy_id: CopyId(copy), total, warnings: &[], origin: None }
}

pub fn context() -> RequestContext {
    let params = Params::new();
    RequestContext {
        source: None,
        decimal_separator: None,
        request: request(),
        replay_of: None,
        format: Format::Json,
        params,
        headers: Params::new(),
        envelope: None,
        recreate: false,
        corrects: None,
        allowed: Vec::new(),
        whole_body_facts: Default::default(),
        cache: Default::default(),
    }
}

pub fn refusal() -> Refusal {
    RequestCode::InvalidJson.because("unreadable")
}

pub fn json(text: &str) -> Box<RawValue> {
    RawValue::from_string(text.into()).unwrap()
}

/// Returns a decision for each state character, as a chunk stores them, from position `first` on.
/// Each row's position also serves as its record, and as the time at which it was tried.
pub fn decisions(first: u32, states: &str) -> Vec<Decision> {
    let decision = |(row, character): (u32, char)| {
        let outcome = match character {
            'w' => Outcome::Written,
            's' => Outcome::Superseded,
            'f' => Outcome::Retrying(WriteFailure {
                code: RowCode::WriteFailed,
                cause: "failed".into(),
            }),
            'r' => Outcome::Rejected(RowCode::WrongType.because("rejected")),
            _ => Outcome::Waiting,
        };
        Decision::new(row, &Record::json(None, json(&row.to_string())), outcome, 0, row.into())
    };
    (first..).zip(states.chars()).filter_map(decision).collect()
}
