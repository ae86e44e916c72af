//! What each function can be invoked for. Only API Gateway's events come from senders.

use lambda_http::request::LambdaRequest;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::{Value, value::RawValue};

use super::gateway::Reply;
use crate::process::Assignment;

/// No event of API Gateway's is as short as this.
const DOCTORS_EVENT_BYTES: usize = 64;

/// The number in `{"forebayDoctor": 7}`, by which `forebay doctor` has a function try its calls.
pub fn doctors_mark(event: &Value) -> Option<u64> {
    event.get("forebayDoctor")?.as_u64()
}

pub enum ReceiveEvent {
    Gateway(Box<LambdaRequest>),
    Doctor(u64),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ReceiveReply {
    Gateway(Reply),
    Doctor(Value),
}

impl<'de> Deserialize<'de> for ReceiveEvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?;
        let short = Some(json.get()).filter(|text| text.len() <= DOCTORS_EVENT_BYTES);
        match short.and_then(|text| doctors_mark(&serde_json::from_str(text).ok()?)) {
            Some(mark) => Ok(Self::Doctor(mark)),
            None => Box::deserialize(json).map(Self::Gateway).map_err(D::Error::custom),
        }
    }
}

pub enum ProcessEvent {
    /// Any event but those below, whatever schedule or person it is from.
    Tick,
    Worker(Assignment),
    /// The command line asks, so that it maps rows exactly as the deployment does.
    Settings,
    Doctor(u64),
}

impl ProcessEvent {
    pub fn read(event: &Value) -> serde_json::Result<Self> {
        Ok(match (event.get("forebaySettings"), event.get("forebayWorker")) {
            (Some(_), _) => Self::Settings,
            (None, Some(assignment)) => Self::Worker(Assignment::deserialize(assignment)?),
            (None, None) => doctors_mark(event).map_or(Self::Tick, Self::Doctor),
        })
    }
}
