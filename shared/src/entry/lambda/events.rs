//! The events with which each function can be invoked. Only API Gateway's events come from senders.

use std::{collections::BTreeMap, fmt};

use forebay_format::value::json::to_json;
use lambda_http::request::LambdaRequest;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

use super::gateway::{GatewayReply, NOT_AN_EVENT};
use crate::jobs::process::Assignment;

const DOCTOR: &str = "forebayDoctor";

/// Returns the number in `{"forebayDoctor": 7}`. With this event, `forebay doctor` asks a function
/// to try each kind of call that it needs.
pub fn doctor_check_id(event: &Value) -> Option<u64> {
    event.get(DOCTOR)?.as_u64()
}

pub enum ReceiveEvent {
    /// The fields are API Gateway's event without its body, and the body.
    Gateway(Box<LambdaRequest>, Option<String>),
    Doctor(u64),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ReceiveReply {
    Gateway(GatewayReply),
    Doctor(Value),
}

impl<'de> Deserialize<'de> for ReceiveEvent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The parser's own error is replaced, because it could quote the event and would be logged.
        deserializer.deserialize_map(EventVisitor).map_err(|_| D::Error::custom(NOT_AN_EVENT))
    }
}

/// Takes the body out of an event before `lambda_http` parses the rest. That crate tries each kind
/// of event in turn, and would scan the body five times.
struct EventVisitor;

impl<'de> Visitor<'de> for EventVisitor {
    type Value = ReceiveEvent;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ReceiveEvent, A::Error> {
        let mut body = None;
        let mut rest = BTreeMap::<String, &RawValue>::new();
        while let Some(name) = map.next_key::<String>()? {
            if name == "body" {
                body = map.next_value()?;
            } else {
                rest.insert(name, map.next_value()?);
            }
        }

        if let Some(check_id) = rest.get(DOCTOR).and_then(|json| json.get().parse().ok()) {
            return Ok(ReceiveEvent::Doctor(check_id));
        }
        let request = serde_json::from_str(&to_json(&rest)).map_err(A::Error::custom)?;
        Ok(ReceiveEvent::Gateway(request, body))
    }
}

pub enum ProcessEvent {
    /// Any event that is none of the other kinds starts the scheduled run, whoever sent it.
    Tick,
    Worker(Assignment),
    Arrivals(Arrivals),
    /// The command asks for the settings, so that it maps rows exactly as the deployment does.
    Settings,
    Doctor(u64),
}

/// A batch from the SQS queue to which S3 sends an event for each new object.
pub struct Arrivals {
    pub keys: Vec<String>,
    /// The batch has the largest possible size, so the queue may hold more messages.
    pub is_full: bool,
}

impl Arrivals {
    /// This must equal the `BatchSize` in the template.
    const FULL: usize = 10;

    /// Returns `None` unless every message is from S3. A batch from any other queue starts the
    /// scheduled run, as every unknown event does.
    fn read(event: &Value) -> Option<Self> {
        let messages = event.get("Records")?.as_array()?;
        let mut keys = Vec::new();
        for message in messages {
            let body: Value = serde_json::from_str(message.get("body")?.as_str()?).ok()?;
            // S3 sends a test event when the bucket's notification is set up.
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
            (None, None) => doctor_check_id(event).map_or(Self::Tick, Self::Doctor),
        })
    }
}
