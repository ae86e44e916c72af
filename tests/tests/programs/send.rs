//! Tests of `forebay send`.

use std::sync::{Arc, Mutex};

use axum::{Router, http::StatusCode};
use bytes::Bytes;
use forebay_core::BODY_BYTES;
use forebay_tests::gzip;
use http::{HeaderMap, Uri};
use serde_json::{Value, json};

use crate::harness::*;

fn csv(device: usize) -> String {
    format!("deviceId,time,score\r\nd{device},{TIME},{device}\r\n")
}

#[tokio::test]
async fn every_kind_of_file_gives_its_rows() {
    let dev = Dev::idle(&settings(NUMBER_SCORE)).await;
    let lines = |first| format!("{}\n{}\n", reading(first), reading(first + 1));
    let files = [
        ("a.json", readings(0..1).into_bytes()),
        ("a.json.gz", gzip(readings(1..2).as_bytes())),
        ("a.jsonl", lines(2).into_bytes()),
        ("a.ndjson.gz", gzip(lines(4).as_bytes())),
        ("a.csv", csv(6).into_bytes()),
        ("A.CSV.GZ", gzip(csv(7).as_bytes())),
    ];
    for (name, content) in files {
        dev.write(name, content);
        assert_eq!(dev.json(&format!("send {name}")).await["status"], "pending");
    }
    dev.forebay_with_input("send - --format csv", &csv(8)).await.exits(0).says("pending");

    dev.json("process").await;

    let scores: Value = dev.stores.items().await.values().map(|it| it["score"].clone()).collect();
    assert_eq!(scores, Value::from_iter(0..9));
}

#[tokio::test]
async fn a_charset_and_parameters_reach_the_item() {
    let dev = Dev::running(&settings(r#"site = { type = "string", param = "site" }"#)).await;
    let text = format!("deviceId,time,city\nd0,{TIME},서울\n");
    dev.write("a.csv", encoding_rs::EUC_KR.encode(&text).0);
    dev.forebay("send a.csv").await.exits(1).says("invalid_encoding").says("--charset");

    dev.json("send a.csv --charset cp949 --param site=a&b=é --wait").await;

    let item = &dev.stores.items().await[&key(0)];
    assert_eq!([&item["city"], &item["site"]], ["서울", "a&b=é"]);
}

#[tokio::test]
async fn the_exit_status_distinguishes_success_rejected_rows_and_a_refusal() {
    let dev = Dev::running(&settings(NUMBER_SCORE)).await;
    dev.write("good.json", readings(0..2));
    dev.write("bad.json", json!([reading(2), {"deviceId": "a"}]).to_string());
    dev.write("broken.json", "[{");

    assert_eq!(dev.json("send good.json --wait").await["rows"]["written"], 2);
    for flag in ["--wait", "--dry-run"] {
        let ran = dev.forebay(&format!("send bad.json {flag}")).await;
        ran.exits(3).says(r#"line 1, record 2, field "time": missing_field"#);
    }
    dev.forebay("send broken.json").await.exits(1).says("400 invalid_json");
    dev.forebay("send good.json --dataset other").await.exits(1).says("unknown_dataset");
    dev.forebay("send absent.json").await.exits(1).says("cannot read absent.json");
}

#[tokio::test]
async fn a_url_and_a_token_are_all_that_a_sender_needs() {
    let hash = sha256("sesame");
    let sender = format!("[senders.lab]\ntoken_sha256 = [\"{hash}\"]\ndatasets = [\"readings\"]");
    let dev = Dev::running(&settings(&sender)).await;
    let (outsider, url) = (Folder::new(), &dev.url);
    outsider.write("a.json", readings(0..2));
    let send = format!("send a.json --url {url} --dataset readings");

    outsider.forebay(&send).await.exits(1).says("--token");
    outsider.forebay(&format!("{send} --token wrong")).await.exits(1).says("invalid_token");
    outsider.forebay(&format!("send a.json --url {url}")).await.exits(1).says("--dataset");
    let receipt = outsider.json(&format!("{send} --token sesame --wait")).await;
    outsider.json(&format!("send a.json --url {url}{REQUESTS} --token sesame")).await;

    assert_eq!([&receipt["sender"], &receipt["status"]], ["lab", "completed"]);
}

#[tokio::test]
async fn a_file_too_large_to_post_is_uploaded() {
    let dev = Dev::running(&settings("")).await;
    let padded = |device, bytes| format!("{}\n{}", reading(device), "\n".repeat(bytes));
    dev.write("large.jsonl", padded(0, BODY_BYTES as usize));
    // This file is small enough to post, but too large once the API has inflated it.
    dev.write("dense.jsonl.gz", gzip(padded(1, 21_000_000).as_bytes()));

    for file in ["large.jsonl", "dense.jsonl.gz"] {
        assert_eq!(dev.json(&format!("send {file} --wait")).await["rows"]["written"], 1);
    }
    assert_eq!(dev.item_count().await, 2);
}

#[tokio::test]
async fn one_idempotency_key_gives_one_request_by_either_route() {
    let dev = Dev::idle(&settings("")).await;
    dev.write("small", readings(0..1));
    dev.write("large", readings(1..2) + &" ".repeat(BODY_BYTES as usize));

    for file in ["small", "large"] {
        let send = format!("send {file} --idempotency-key {file}");
        assert_eq!(dev.json(&send).await, dev.json(&send).await);
    }

    assert_eq!(dev.stores.keys("pending/").await.len(), 2);
}

#[tokio::test]
async fn send_retries_after_a_503_and_creates_no_second_request() {
    let dev = Dev::idle(&settings("")).await;
    let (url, calls) = (dev.url.clone(), Arc::new(Mutex::new(0)));
    let counted = calls.clone();
    // The API accepts each request, but the first two answers are lost.
    let flaky = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let call = http_client().post(format!("{url}{uri}")).headers(headers).body(body);
        let answer = call.send().await.unwrap().bytes().await.unwrap();
        let mut calls = counted.lock().unwrap();
        *calls += 1;
        if *calls > 2 { Ok(answer) } else { Err(StatusCode::SERVICE_UNAVAILABLE) }
    };
    let gateway = serve(Router::new().fallback(flaky)).await;
    dev.write("a.json", readings(0..2));

    dev.json(&format!("send a.json --url {gateway} --dataset readings")).await;

    assert_eq!(*calls.lock().unwrap(), 3);
    assert_eq!(dev.stores.keys("pending/").await.len(), 1);
}

#[tokio::test]
async fn advice_names_the_commands_own_flags() {
    let site = r#"site = { type = "string", param = "site", required = true }"#;
    let dev = Dev::running(&settings(site)).await;
    let files: [(&str, &[u8], &str); 5] = [
        ("table.json", b"deviceId,time\na,1\n", "`--format csv`"),
        ("records.csv", b"[{\"deviceId\":\"a\"}]", "`--format json`"),
        ("western.csv", b"deviceId\ncaf\xe9\n", "`--charset windows-1252`"),
        ("book.xlsx", b"PK\x03\x04\x14\0\xa5", "send it as a .zip"),
        ("siteless.json", b"{\"deviceId\":\"a\"}", "`--param site="),
    ];
    for (name, content, advice) in files {
        dev.write(name, content);
        for flag in ["--wait", "--dry-run"] {
            dev.forebay(&format!("send {name} {flag}")).await.says(advice);
        }
    }
}

#[tokio::test]
async fn rows_that_fail_a_check_are_rejected_until_the_owner_allows_them() {
    let dev = Dev::running(&settings("")).await;
    dev.write("a.csv", format!("deviceId,time\nd0,{TIME}\n1.0,{TIME}\n2.0,{TIME}\n"));
    for flag in ["--dry-run", "--wait"] {
        dev.forebay(&format!("send a.csv {flag}")).await.exits(3).says("--allow suspicious_key");
    }
    let id = dev.json("requests").await["requests"][0]["requestId"].take();
    let redrive = format!("redrive --request {} --allow", id.as_str().unwrap());
    dev.forebay(&format!("{redrive} suspicious")).await.exits(2).says("suspicious_key");
    dev.forebay(&format!("{redrive} suspicious_key")).await.exits(0);
    dev.forebay("requests").await.says("completed").says("line 3 and 1 more: suspicious_key");
    assert_eq!(dev.stores.count("forebay").await, 3);
}

#[tokio::test]
async fn a_file_with_the_wrong_row_count_is_stopped_even_in_a_dry_run() {
    let dev = Dev::running(&settings("")).await;
    dev.write("a.json", readings(0..2));
    for flag in ["--dry-run", "--wait"] {
        dev.forebay(&format!("send a.json --rows 3 {flag}")).await.exits(3).says("wrong_row_count");
    }
    assert_eq!(dev.stores.count("forebay").await, 0);
    dev.forebay("send a.json --rows 2 --wait").await.exits(0);
}
