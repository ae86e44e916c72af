//! The senders, which post or upload random rows and add each accepted request to the model.

use std::time::Duration;

use bytes::Bytes;
use forebay_core::RequestId;
use forebay_tests::{Reply, vendors::Vendor};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use crate::{
    deployment::{Instance, SettingsVersion, VENDORS_SECRET},
    model::{Readability, SentRequest, SentRow},
    world::World,
};

/// A payload that is larger than this is read in two passes.
pub const LARGE_BYTES: usize = 256 * 1024;

fn body_of(
    rows: &[SentRow],
    settings_version: SettingsVersion,
    padding: usize,
    ending: &str,
) -> Bytes {
    let records: Value = rows.iter().map(SentRow::record).collect();
    format!(r#"{{"{}":{records}{}{ending}"#, settings_version.records(), " ".repeat(padding)).into()
}

/// Pads a body so that it is read with checkpoints, and adds an envelope so large that it is stored
/// as a separate object.
fn spread_out(body: &[u8], rows: usize) -> Bytes {
    let between = format!("}},{}", " ".repeat(4_300_000 / rows));
    let body = str::from_utf8(&body[1..]).unwrap().replace("},", &between);
    format!(r#"{{"about":"{}",{body}"#, "x".repeat(20_000)).into()
}

impl World {
    /// Posts `rows` random rows, and returns the request's id.
    pub async fn post(&self, dataset: &'static str, rows: u64) -> String {
        let (receiver, (key, rows)) = (self.instance(), self.random_rows(rows));
        let body = match rows.len() {
            ..=500 => body_of(&rows, receiver.settings_version, 0, "}"),
            _ => spread_out(&body_of(&rows, receiver.settings_version, 0, "}"), rows.len()),
        };
        let route = format!("{dataset}/requests");
        let id = if self.scenario.has_vendor {
            self.deliver_twice(receiver, &route, &key, &body).await
        } else {
            self.send_until_accepted(receiver, &route, &key, body.clone()).await.accepted()
        };
        let request =
            SentRequest { dataset, id: id.clone(), rows, body, readability: Readability::Readable };
        self.model.borrow_mut().requests.push(request);
        id
    }

    /// Uploads a small or a large body. A readable body is put some time after its upload offer.
    pub async fn upload(&self, receiver: &Instance, readability: Readability) -> Upload {
        let (dataset, (key, rows)) =
            (self.any_dataset(), self.random_rows(1 + self.random_below(8)));
        let padding = if self.random_below(5) < 2 { LARGE_BYTES } else { 0 };
        let body = match readability {
            Readability::Readable => body_of(&rows, receiver.settings_version, padding, "}"),
            Readability::NeedsNewSettings => body_of(&rows, SettingsVersion::New, padding, "}"),
            Readability::Broken => body_of(&rows, receiver.settings_version, padding, ",oops"),
        };
        let description = json!({"sha256": hex::encode(Sha256::digest(&body)), "bytes": body.len(), "contentType": "application/json"});
        let route = format!("{dataset}/uploads");
        let offer =
            self.send_until_accepted(receiver, &route, &key, description.to_string().into()).await;
        assert_eq!(offer.status, 201, "{}", offer.text);
        let id = offer.json["requestId"].as_str().unwrap().to_owned();
        if readability == Readability::Readable {
            sleep(Duration::from_millis(self.random_below(15_000))).await;
        }
        let upload = Upload { id: id.clone(), offer: offer.json, body: body.clone() };
        self.put(&upload);
        self.model.borrow_mut().requests.push(SentRequest { dataset, id, rows, body, readability });
        upload
    }

    /// Puts an upload's body. A sender that missed S3's answer does this more than once.
    pub fn put(&self, upload: &Upload) {
        assert_eq!(self.app.put(&upload.offer, upload.body.clone()), 200);
    }

    /// Returns a new idempotency key, and random rows whose marks start with that key.
    fn random_rows(&self, count: u64) -> (String, Vec<SentRow>) {
        let key = format!("m{}", self.requests_begun.replace(self.requests_begun.get() + 1));
        let row = |row| {
            SentRow::random(
                &mut self.random.borrow_mut(),
                self.keys,
                self.scenario.has_vendor,
                format!("{key}-row{row}"),
            )
        };
        let rows = (0..count).map(row).collect();
        (key, rows)
    }

    /// Delivers a body until it has been accepted twice, as a vendor does that misses the first
    /// 202. Each attempt has different bytes.
    async fn deliver_twice(
        &self,
        receiver: &Instance,
        route: &str,
        key: &str,
        body: &[u8],
    ) -> String {
        let app = &receiver.app;
        let mut body = String::from_utf8(body.into()).unwrap();
        let mut ids = Vec::new();
        while ids.len() < 2 {
            let headers = Vendor::GitHub.sign(VENDORS_SECRET, key, app.clock.now(), &body);
            let reply = app.killable(app.deliver(route, &headers, &body)).await;
            ids.extend(reply.filter(|reply| reply.status != 503).map(|reply| reply.accepted()));
            body.push(' ');
            self.sleep_randomly().await;
        }
        assert_eq!(ids[0], ids[1]);
        ids.remove(0)
    }

    /// Posts until the reply is not a 503. Every attempt goes to the same receiver, since a
    /// receiver with other settings might refuse the body.
    async fn send_until_accepted(
        &self,
        receiver: &Instance,
        route: &str,
        key: &str,
        body: Bytes,
    ) -> Reply {
        let (Instance { app, receivers_clock, .. }, headers) =
            (receiver, [("idempotency-key", key)]);
        let began = receivers_clock.now().as_millisecond();
        let reply = loop {
            match app.killable(app.post(route, &headers, body.clone())).await {
                Some(reply) if reply.status != 503 => break reply,
                _ => self.sleep_randomly().await,
            }
        };
        // The model ranks rows by their request ids, so an id must encode the time of arrival.
        let id: RequestId = reply.json["requestId"].as_str().expect(&reply.text).parse().unwrap();
        let arrival = id.received_at().as_millisecond();
        assert!((began..=receivers_clock.now().as_millisecond()).contains(&arrival), "{id}");
        reply
    }
}

pub struct Upload {
    pub id: String,
    offer: Value,
    body: Bytes,
}
