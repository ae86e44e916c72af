//! Tests of deliveries that the vendors' own libraries have signed or verified, sent to
//! `forebay dev` and through each kind of API Gateway event.

use std::{collections::BTreeMap, process::Stdio};

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_tests::repository;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::harness::*;

const VENDORS: [&str; 5] = ["github", "paddle", "shopify", "slack", "stripe"];

type Headers = BTreeMap<String, String>;

fn secret(vendor: &str) -> String {
    format!("whsec_{vendor} sécret")
}

/// Returns the headers with which each vendor would sign its delivery.
async fn signed(deliveries: &BTreeMap<&str, Value>) -> BTreeMap<String, Headers> {
    let mut node = tokio::process::Command::new("node");
    node.arg(repository("tests/vendors/sign.mjs")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut node = node.spawn().expect("Node.js is needed");
    node.stdin.take().unwrap().write_all(json!(deliveries).to_string().as_bytes()).await.unwrap();
    let output = node.wait_with_output().await.unwrap();
    assert!(output.status.success(), "run `npm ci` in tests/vendors");
    serde_json::from_slice(&output.stdout).unwrap()
}

fn as_event(way: &str, headers: &Headers, body: &str) -> Value {
    let mut event =
        event(if way.starts_with("rest") { "receive-rest.json" } else { "receive.json" });
    let is_base64 = way.ends_with("base64");
    event["headers"] = json!(headers);
    event["headers"]["content-type"] = "application/json".into();
    event.as_object_mut().unwrap().remove("multiValueHeaders");
    event["body"] = if is_base64 { BASE64_STANDARD.encode(body) } else { body.into() }.into();
    event["isBase64Encoded"] = is_base64.into();
    event
}

#[tokio::test]
#[ignore = "needs Node.js, and `npm ci` in tests/vendors"]
async fn deliveries_that_vendors_libraries_sign_are_accepted_by_dev_and_through_api_gateway() {
    let mut folder = Folder::new();
    let mut text = settings("by = { type = 'string', meta = 'sender' }");
    text = text
        .replace("[datasets.readings.fields]", "shared_keys = true\n[datasets.readings.fields]");
    for vendor in VENDORS {
        text += &format!(
            "[senders.{vendor}]\nsignature = '{vendor}'\nwebhook_secrets = [{{ env = '{vendor}' }}]\ndatasets = ['readings']\n"
        );
        folder.exports.insert(vendor.into(), secret(vendor));
    }
    folder.save_settings(&text);
    let dev = folder.dev("--no-schedule").await;
    let secrets = Vec::from_iter(dev.exports.iter().map(|(name, value)| (&**name, &**value)));
    let receive = dev.function_with("receive", &secrets).await;

    let mut expected = BTreeMap::new();
    for way in ["dev", "http-text", "http-base64", "rest-text", "rest-base64"] {
        let deliveries = BTreeMap::from(VENDORS.map(|vendor| {
            let id = format!("{vendor}-{way}");
            let record = json!({"id": id, "event_id": id, "deviceId": id, "time": TIME, "note": "서울 \u{1f4b3}"});
            (vendor, json!({"secret": secret(vendor), "id": id, "body": format!("{record:#}\r\n")}))
        }));
        for (vendor, headers) in signed(&deliveries).await {
            let status = async |body: String| match way {
                "dev" => {
                    let post = http_client().post(format!("{}{REQUESTS}", dev.url)).body(body);
                    let post =
                        headers.iter().fold(post, |post, (name, value)| post.header(name, value));
                    post.send().await.unwrap().status().as_u16().into()
                }
                _ => receive.call(as_event(way, &headers, &body)).await.status,
            };
            let body = deliveries[&*vendor]["body"].as_str().unwrap();
            assert_eq!(status(body.trim_end().into()).await, 401, "{vendor} by {way}");
            let accepted = if vendor == "paddle" { 200 } else { 202 };
            assert_eq!(status(body.into()).await, accepted, "{vendor} by {way}");
            expected
                .insert(format!("DEVICE#{vendor}-{way}/{TIME}"), json!([vendor, "서울 \u{1f4b3}"]));
        }
    }
    dev.json("process").await;
    let items = dev.stores.items().await.into_iter();
    let stored = items.map(|(key, item)| (key, json!([item["by"], item["note"]])));
    assert_eq!((expected.len(), BTreeMap::from_iter(stored)), (25, expected));
    let logs = dev.output() + &receive.program.output();
    assert!(!logs.contains("sécret") && !logs.contains("서울"), "{logs}");
}
