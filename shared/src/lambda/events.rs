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
    Arrivals(Arrivals),
    /// The command line asks, so that it maps rows exactly as the deployment does.
    Settings,
    Doctor(u64),
}

/// A batch from the queue that S3 tells of each object that lands.
pub struct Arrivals {
    pub keys: Vec<String>,
    /// The queue may hold more.
    pub is_full: bool,
}

impl Arrivals {
    /// The template's `BatchSize`.
    const FULL: usize = 10;

    /// Nothing unless every message is S3's, since other queues' have always counted as ticks.
    fn read(event: &Value) -> Option<Self> {
        let (messages, mut keys) = (event.get("Records")?.as_array()?, Vec::new());
        for message in messages {
            let body: Value = serde_json::from_str(message.get("body")?.as_str()?).ok()?;
            // S3 sends one when the notification is set up.
            if body.get("Event").is_some_and(|name| name == "s3:TestEvent") {
                continue;
            }
            for record in body.get("Records")?.as_array()? {
                keys.push(record.pointer("/s3/object/key")?.as_str()?.into());
            }
        }
        (!messages.is_empty()).then_some(Self { keys, is_full: messages.len() >= Self::FULL })
    }
}

impl ProcessEvent {
    pub fn read(event: &Value) -> serde_json::Result<Self> {
        if let Some(arrivals) = Arrivals::read(event) {
            return Ok(Self::Arrivals(arrivals));
        }
        Ok(match (event.get("forebaySettings"), event.get("forebayWorker")) {
            (Some(_), _) => Self::Settings,
            (None, Some(assignment)) => Self::Worker(Assignment::deserialize(assignment)?),
            (None, None) => doctors_mark(event).map_or(Self::Tick, Self::Doctor),
        })
    }
}
