//! Tests of the changes that API Gateway makes to a request before `receive` sees it.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_tests::gzip;
use serde_json::{Value, json};
use standardwebhooks::Webhook;

use crate::harness::*;

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

/// Returns the event for a body that the gateway treats as UTF-8 text.
fn text_event(content_type: &str, body: impl AsRef<[u8]>) -> Value {
    let mut event = post_event(content_type, "");
    event["body"] = String::from_utf8_lossy(body.as_ref()).into();
    event["isBase64Encoded"] = false.into();
    event
}

/// Returns an HTTP API's event. `path` is the path as the caller writes it, with any stage.
fn http_api(stage: &str, method: &str, path: &str) -> Value {
    let mut event = event("receive.json");
    event["rawPath"] = path.into();
    let context = &mut event["requestContext"];
    (context["stage"], context["http"]["path"]) = (stage.into(), path.into());
    context["http"]["method"] = method.into();
    event
}

fn rest_api(stage: &str, method: &str, path: &str) -> Value {
    let mut event = event("receive-rest.json");
    event["path"] = path.strip_prefix(&format!("/{stage}")).unwrap_or(path).into();
    event["httpMethod"] = method.into();
    let context = &mut event["requestContext"];
    (context["stage"], context["path"]) = (stage.into(), path.into());
    context["httpMethod"] = method.into();
    event
}

fn csv(device: usize, label: &str) -> String {
    format!("deviceId,time,label\nd{device},{TIME},{label}\n")
}

#[tokio::test]
async fn every_stage_is_routed_and_its_location_leads_to_the_receipt() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function("receive").await;
    type Api = fn(&str, &str, &str) -> Value;
    let callers: [(Api, _, _); 6] = [
        (http_api, "live", "/live"),
        (rest_api, "live", "/live"),
        (http_api, "$default", ""),
        (http_api, "v1", "/v1"),
        (rest_api, "v1", "/v1"),
        // With a custom domain, the path has no stage.
        (rest_api, "live", ""),
    ];
    for (api, stage, base) in callers {
        let answer = receive.call(api(stage, "POST", &format!("{base}{REQUESTS}"))).await;
        let id = answer.accepted();
        let location = answer.headers["location"].as_str().unwrap();

        assert_eq!(location, format!("{base}{REQUESTS}/{id}"));
        assert_eq!(receive.call(api(stage, "GET", location)).await.body["requestId"], id);
        assert_eq!(receive.call(api(stage, "GET", &format!("{base}/health"))).await.status, 200);
    }
}

#[tokio::test]
async fn gzip_gives_the_same_rows_inflated_by_the_gateway_or_in_base64() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function("receive").await;
    let inflated = text_event("application/json", readings(0..2));
    let in_base64 = post_event("application/json", gzip(readings(2..4).as_bytes()));
    for mut event in [inflated, in_base64] {
        event["headers"]["content-encoding"] = "gzip".into();
        receive.call(event).await.accepted();
    }

    dev.json("process").await;

    let scores: Value = dev.stores.items().await.values().map(|it| it["score"].clone()).collect();
    assert_eq!(scores, json!([0, 1, 2, 3]));
}

#[tokio::test]
async fn a_body_that_the_gateway_damaged_is_refused_with_the_remedy() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function("receive").await;
    let korean = encoding_rs::EUC_KR.encode(&csv(0, "서울")).0.into_owned();
    let french = encoding_rs::WINDOWS_1252.encode(&csv(0, "café")).0.into_owned();
    let damaged = [
        ("application/json", &gzip(readings(0..1).as_bytes()), "invalid_gzip"),
        ("text/csv", &gzip(&french), "invalid_gzip"),
        ("text/csv; charset=cp949", &korean, "invalid_encoding"),
        ("text/csv; charset=\"Windows-1252\"", &french, "invalid_encoding"),
        ("text/csv", &french, "invalid_encoding"),
    ];
    for (content_type, body, code) in damaged {
        let detail = receive.call(text_event(content_type, body)).await.refused(400, code);

        for remedy in ["application/csv", "application/x-ndjson", "/uploads"] {
            assert!(detail.contains(remedy), "{detail}");
        }
    }
    assert_eq!(dev.stores.keys("").await, [""; 0]);
}

#[tokio::test]
async fn text_that_arrives_whole_is_decoded_once() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function("receive").await;
    let utf16: Vec<_> = csv(4, "wide").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let marked = json!({"deviceId": "d6", "time": TIME, "label": "\u{fffd}"}).to_string();
    let cp949 = encoding_rs::EUC_KR.encode(&csv(2, "서울")).0.into_owned();
    let jis = encoding_rs::ISO_2022_JP.encode(&csv(3, "東京")).0.into_owned();
    for event in [
        text_event("text/csv; charset=windows-1252", csv(0, "café")),
        text_event("text/csv; charset=cp949", csv(1, "서울")),
        post_event("application/csv; charset=cp949", cp949),
        text_event("text/csv; charset=iso-2022-jp", jis),
        text_event("text/csv; charset=utf-16le", utf16),
        text_event("text/csv; charset=UTF-8", csv(5, "\u{fffd}")),
        text_event("application/json", marked),
    ] {
        receive.call(event).await.accepted();
    }

    dev.json("process").await;

    let labels: Value = dev.stores.items().await.values().map(|it| it["label"].clone()).collect();
    assert_eq!(labels, json!(["café", "서울", "서울", "東京", "wide", "\u{fffd}", "\u{fffd}"]));
}

#[tokio::test]
async fn a_signed_body_verifies_as_text_and_as_base64_until_a_byte_changes() {
    let sender =
        "[senders.hook]\nwebhook_secrets = [{ env = \"HOOK\" }]\ndatasets = [\"readings\"]";
    let dev = Dev::idle(&settings(sender)).await;
    let receive = dev.function_with("receive", &[("HOOK", SECRET)]).await;
    let body = format!("[ {{\"deviceId\" :\t\"caf\\u00e9 é\",  \"time\":\"{TIME}\"}} ]\n");
    let signed = |id: &str, sent: &str, in_base64: bool| {
        let now = jiff::Timestamp::now().as_second();
        let signature = Webhook::new(SECRET).unwrap().sign(id, now, body.as_bytes()).unwrap();
        let mut event = event("receive.json");
        event["headers"] = json!({
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": now.to_string(),
            "webhook-signature": signature,
        });
        event["body"] = if in_base64 { BASE64_STANDARD.encode(sent) } else { sent.into() }.into();
        event["isBase64Encoded"] = in_base64.into();
        event
    };

    for in_base64 in [false, true] {
        let changed = signed("changed", &body.replace('\t', " "), in_base64);
        receive.call(changed).await.refused(401, "invalid_signature");
    }
    assert_eq!(dev.stores.keys("").await, [""; 0]);
    receive.call(signed("text", &body, false)).await.accepted();
    receive.call(signed("base64", &body, true)).await.accepted();
    assert_eq!(dev.stores.keys("pending/").await.len(), 2);
}

#[tokio::test]
async fn a_query_path_or_host_that_is_no_valid_uri_gets_an_answer() {
    let dev = Dev::idle(&settings("")).await;
    let receive = dev.function("receive").await;
    let odd =
        (' '..='~').filter(|character| !character.is_alphanumeric()).chain("\t\u{7f}é서".chars());
    for text in odd.map(|character| format!("a{character}b")) {
        let mut query = post_event("application/json", "[]");
        query["rawQueryString"] = format!("param.site={text}").into();
        receive.call(query).await.accepted();

        let mut rest_query = event("receive-rest.json");
        rest_query["queryStringParameters"] = json!({"param.site": text});
        receive.call(rest_query).await.accepted();

        let path = http_api("$default", "GET", &format!("{REQUESTS}/{text}"));
        assert_eq!(receive.call(path).await.status, 404, "{text:?}");
    }
    for host in ["", "two words", "[::", "a:b:c", "é"] {
        let mut event = event("receive.json");
        event["headers"]["host"] = host.into();
        receive.call(event).await.accepted();
    }
    let mut long = event("receive.json");
    long["rawQueryString"] = format!("param.site={}", "é".repeat(20_000)).into();
    receive.call(long).await.refused(400, "invalid_parameter");
}

#[tokio::test]
async fn a_parameter_arrives_unchanged_by_both_kinds_of_api() {
    let dev = Dev::idle(&settings(r#"site = { type = "string", param = "site" }"#)).await;
    let receive = dev.function("receive").await;
    let site = "a,b+c &서%";
    let mut by_http_api = post_event("application/json", readings(0..1));
    by_http_api["rawQueryString"] = "param.site=a,b%2Bc+%26%EC%84%9C%25".into();
    let mut by_rest_api = event("receive-rest.json");
    by_rest_api["body"] = readings(1..2).into();
    by_rest_api["queryStringParameters"] = json!({"param.site": site});
    by_rest_api["multiValueQueryStringParameters"] = json!({"param.site": [site]});
    receive.call(by_http_api).await.accepted();
    receive.call(by_rest_api).await.accepted();

    dev.json("process").await;

    let items = dev.stores.items().await;
    assert_eq!([&items[&key(0)]["site"], &items[&key(1)]["site"]], [site, site]);
}
