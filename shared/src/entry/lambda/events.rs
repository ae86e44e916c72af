//! What each function can be invoked for. Only API Gateway's events come from senders.

use std::{collections::BTreeMap, fmt};

use forebay_format::value::json::to_json;
use lambda_http::request::LambdaRequest;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::gateway::Reply;
use crate::jobs::process::Assignment;

const DOCTOR: &str = "forebayDoctor";
pub const NOT_AN_EVENT: &str =
    "`receive` takes events of API Gateway's HTTP APIs and REST APIs only";

/// The number in `{"forebayDoctor": 7}`, by which `forebay doctor` has a function try its calls.
pub fn doctors_mark(event: &Value) -> Option<u64> {
    event.get(DOCTOR)?.as_u64()
}

pub enum ReceiveEvent {
    /// The event without its body, and that.
    Gateway(Box<LambdaRequest>, Option<String>),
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
        // An error of the parser's could quote the event, and would be logged.
        deserializer.deserialize_map(Members).map_err(|_| D::Error::custom(NOT_AN_EVENT))
    }
}

/// Takes the body out first. `lambda_http` tries each kind of event in turn, and would pass over it
/// five times.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = ReceiveEvent;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ReceiveEvent, A::Error> {
        let (mut body, mut rest) = (None, BTreeMap::<String, &RawValue>::new());
        while let Some(name) = map.next_key::<String>()? {
            match name.as_str() {
                "body" => body = map.next_value()?,
                _ => drop(rest.insert(name, map.next_value()?)),
            }
        }
        if let Some(mark) = rest.get(DOCTOR).and_then(|mark| mark.get().parse().ok()) {
            return Ok(ReceiveEvent::Doctor(mark));
        }
        let request = serde_json::from_str(&to_json(&rest)).map_err(A::Error::custom)?;
        Ok(ReceiveEvent::Gateway(request, body))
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
