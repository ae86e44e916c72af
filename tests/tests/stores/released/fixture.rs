//! Records and restores fixtures.
//!
//! A fixture is a file of JSON lines with everything that a release had in its stores after running
//! one recipe. A recipe is the function that sets up a test's data.

use std::{collections::BTreeMap, fs, io::Write, path::Path, time::Duration};

use aws_sdk_dynamodb::types::AttributeValue;
use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_core::Clock;
use forebay_tests::{App, faults::Store, notifications::SECRET, repository};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::releases::{assert_matches_released_receipt, of_each_release};

/// One minute, which is longer than any lease lasts.
pub const MINUTE: Duration = Duration::from_secs(60);

const NOTICE_SECRET: (&str, &str) = ("NOTICE_SECRET", SECRET);

/// The requests that a recipe sent to the dataset `d`. Each has the name that the test uses for it,
/// and its id.
pub type Requests = Vec<(&'static str, String)>;

pub struct Fixture {
    lines: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    Deployment { time: Timestamp, settings: String },
    Request { name: String, receipt: Value },
    Object { key: String, metadata: BTreeMap<String, String>, body: Body },
    Item { table: String, attributes: BTreeMap<String, Attribute> },
    Event(Value),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Body {
    Text(String),
    Binary { base64: String },
}

impl Body {
    fn of(bytes: Vec<u8>) -> Self {
        let binary = |_| Self::Binary { base64: BASE64_STANDARD.encode(&bytes) };
        str::from_utf8(&bytes).map_or_else(binary, |text| Self::Text(text.into()))
    }

    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Binary { base64 } => BASE64_STANDARD.decode(base64).unwrap(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Attribute {
    S(String),
    N(String),
    Bool(bool),
    Ss(Vec<String>),
}

/// Returns each release's fixture for `case`. The recipe runs only while a release is being
/// recorded.
pub async fn fixtures(
    case: &str,
    settings: &str,
    recipe: impl AsyncFnOnce(&mut App) -> Requests,
) -> Vec<Fixture> {
    let file = format!("stores/{case}.jsonl");
    if let Ok(release) = std::env::var("FOREBAY_RELEASE") {
        let variables =
            [("FOREBAY_MAX_WORKERS", "4"), ("AWS_LAMBDA_FUNCTION_NAME", "process"), NOTICE_SECRET];
        let clock = Clock::simulated("2026-03-01T10:00:00Z".parse().unwrap());
        let mut app = App::start_with(settings, &variables, clock).await;
        let requests = recipe(&mut app).await;
        let path = repository("tests/released").join(release).join(&file);
        Fixture::of(&app, requests).await.save(&path);
    }
    of_each_release(&file).iter().map(|path| Fixture::read(path)).collect()
}

impl Fixture {
    /// Starts today's code on the release's data, at the simulated time at which the release
    /// stopped. Asserts that today's code returns the same receipts as the release did.
    pub async fn open(&self) -> App {
        let Line::Deployment { time, settings } = &self.lines[0] else { panic!("no deployment") };
        let app = App::start_with(settings, &[NOTICE_SECRET], Clock::simulated(*time)).await;
        for line in &self.lines {
            match line {
                Line::Object { key, metadata, body } => {
                    let put = app.stores.s3.put_object().bucket(app.stores.bucket()).key(key);
                    let put = put.set_metadata(Some(metadata.clone().into_iter().collect()));
                    put.body(body.bytes().into()).send().await.unwrap();
                }
                Line::Item { table, attributes } => {
                    let item =
                        attributes.clone().into_iter().map(|(name, value)| (name, value.into()));
                    let put = app.stores.dynamodb.put_item().table_name(table);
                    put.set_item(Some(item.collect())).send().await.unwrap();
                }
                _ => {}
            }
        }
        for (name, receipt) in self.receipts() {
            assert_matches_released_receipt(&app.receipt(self.id(name)).await, receipt);
        }
        app
    }

    /// Returns the receipt that the release returned for one of the recipe's requests.
    pub fn receipt(&self, name: &str) -> &Value {
        self.receipts().find(|(known, _)| *known == name).expect(name).1
    }

    pub fn id(&self, name: &str) -> &str {
        self.receipt(name)["requestId"].as_str().unwrap()
    }

    fn receipts(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.lines.iter().filter_map(|line| match line {
            Line::Request { name, receipt } => Some((name.as_str(), receipt)),
            _ => None,
        })
    }

    async fn of(app: &App, requests: Requests) -> Self {
        app.faults.clear();
        let settings = app.operator.settings().text().into();
        let mut lines = vec![Line::Deployment { time: app.clock.now(), settings }];
        for (name, id) in requests {
            lines.push(Line::Request { name: name.into(), receipt: app.receipt(&id).await });
        }
        let invocations =
            app.faults.take_calls().into_iter().filter(|call| call.store == Store::Lambda);
        lines.extend(invocations.map(|call| Line::Event(call.json)));
        for key in app.stores.keys("").await {
            let head = app.stores.s3.head_object().bucket(app.stores.bucket()).key(&key);
            let metadata = head.send().await.unwrap().metadata.into_iter().flatten().collect();
            let body = Body::of(app.stores.object(&key).await);
            lines.push(Line::Object { key, metadata, body });
        }
        for variable in ["FOREBAY_STATE_TABLE", "FOREBAY_TABLE"] {
            let table = &app.stores.variables[variable];
            for item in app.stores.scan(table).await {
                let attributes = item.into_iter().map(|(name, value)| (name, value.into()));
                lines.push(Line::Item { table: table.clone(), attributes: attributes.collect() });
            }
        }
        Self { lines }
    }

    fn save(&self, path: &Path) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::File::create_new(path).expect("a release is recorded only once");
        for line in &self.lines {
            writeln!(file, "{}", serde_json::to_string(line).unwrap()).unwrap();
        }
    }

    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        Self { lines: text.lines().map(|line| serde_json::from_str(line).unwrap()).collect() }
    }
}

impl From<AttributeValue> for Attribute {
    fn from(value: AttributeValue) -> Self {
        match value {
            AttributeValue::S(text) => Self::S(text),
            AttributeValue::N(digits) => Self::N(digits),
            AttributeValue::Bool(value) => Self::Bool(value),
            AttributeValue::Ss(texts) => Self::Ss(texts),
            other => panic!("a fixture cannot hold {other:?} yet"),
        }
    }
}

impl From<Attribute> for AttributeValue {
    fn from(value: Attribute) -> Self {
        match value {
            Attribute::S(text) => Self::S(text),
            Attribute::N(digits) => Self::N(digits),
            Attribute::Bool(value) => Self::Bool(value),
            Attribute::Ss(texts) => Self::Ss(texts),
        }
    }
}

/// Returns one attribute of every item, in key order.
pub async fn column(app: &App, attribute: &str) -> Value {
    app.stores.items().await.values().map(|item| item[attribute].clone()).collect()
}
