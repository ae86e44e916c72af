//! Tests that the functions handle the largest loads that they are meant for within 128 MB each.
//!
//! `cargo test --profile soak --workspace --test programs -- --ignored --nocapture` shows figures.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use axum::{Router, http::StatusCode};
use bytes::Bytes;
use forebay_tests::{gzip, workbooks};
use futures::{StreamExt, stream};
use http::HeaderMap;
use tokio::sync::Mutex;

use crate::harness::*;

const MEMORY_MEGABYTES: u64 = 128;
const ROWS_A_REQUEST: usize = 10_000;

/// Each test holds this lock, so that no other test here affects its figures.
static MACHINE: Mutex<()> = Mutex::const_new(());

async fn start(fields: &str) -> Dev {
    let folder = Folder::fast();
    folder.save_settings(&settings(fields));
    folder.dev("--no-schedule").await
}

fn assert_small(name: &str, function: &Function) {
    let peak = function.program.peak_megabytes();
    println!("{name}: peak {peak} MB");
    assert!(peak < MEMORY_MEGABYTES, "{name} held {peak} MB");
}

/// Posts `rows` rows, and returns the ids of their requests.
async fn post_rows(receive: &Function, rows: usize) -> Vec<String> {
    let firsts = stream::iter((0..rows).step_by(ROWS_A_REQUEST));
    firsts.then(|first| receive.post(readings(first..first + ROWS_A_REQUEST))).collect().await
}

/// Runs `process` until nothing is pending, and returns the number of runs.
async fn drain(dev: &Dev, process: &Function, time: Duration) -> u32 {
    for runs in 1..=200 {
        process.invoke_within(event("process.json"), time).await;
        if dev.stores.keys("pending/").await.is_empty() {
            return runs;
        }
    }
    panic!("the backlog does not drain:\n{}", process.program.output());
}

async fn assert_all_are(status: &str, ids: &[String], receive: &Function) {
    for id in ids {
        assert_eq!(receive.receipt(id).await["status"], status);
    }
}

/// Returns the URL of a DynamoDB proxy that fails every write of a row, and forwards all other
/// calls, including the probe.
async fn failing_every_row(dev: &Dev) -> String {
    let client = http_client();
    let real = dev.stores.variables["AWS_ENDPOINT_URL_DYNAMODB"].clone();
    let answer = async move |headers: HeaderMap, body: Bytes| {
        let text = std::str::from_utf8(&body).unwrap();
        if text.contains(r#""Statements""#) || text.contains(r#"":tag""#) {
            let failure = r#"{"__type":"InternalServerError"}"#;
            return (StatusCode::INTERNAL_SERVER_ERROR, HeaderMap::new(), Bytes::from(failure));
        }
        let reply = client.post(real).headers(headers).body(body).send().await.unwrap();
        (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap())
    };
    serve(Router::new().fallback(answer)).await
}

#[tokio::test]
#[ignore = "takes minutes; run it in the soak profile"]
async fn fifty_thousand_failed_rows_are_all_set_aside_and_all_recovered() {
    const ROWS: usize = 50_000;
    let _lock = MACHINE.lock().await;
    let dev = start(NUMBER_SCORE).await;
    let failing = failing_every_row(&dev).await;
    let receive = dev.function("receive").await;
    let process = dev.function_with("process", &[("AWS_ENDPOINT_URL_DYNAMODB", &failing)]).await;
    let ids = post_rows(&receive, ROWS).await;

    let began = Instant::now();
    let runs = drain(&dev, &process, Duration::from_secs(180)).await;
    println!("{ROWS} rows set aside in {:.1?}, by {runs} runs", began.elapsed());
    assert_eq!(dev.stores.lines("failed/").await.len(), ROWS);
    assert_eq!(dev.item_count().await, 0);
    assert_all_are("retrying", &ids, &receive).await;

    let (retry, began) = (dev.function("retry").await, Instant::now());
    retry.invoke_within(event("retry.json"), Duration::from_secs(900)).await;
    println!("{ROWS} rows recovered in {:.1?}", began.elapsed());
    assert_eq!(dev.item_count().await, ROWS);
    assert_eq!(dev.stores.keys("failed/").await, [""; 0]);
    assert_all_are("completed", &ids, &receive).await;
    assert_small("receive", &receive);
    assert_small("process", &process);
    assert_small("retry", &retry);
}

#[tokio::test]
#[ignore = "takes minutes; run it in the soak profile"]
async fn twenty_thousand_pending_requests_are_all_drained() {
    let _lock = MACHINE.lock().await;
    for requests in [2_000, 20_000] {
        let dev = start(NUMBER_SCORE).await;
        let post = async |n: usize| drop(dev.post(readings(2 * n..2 * n + 2)).await);
        stream::iter(0..requests).for_each_concurrent(8, &post).await;
        let process = dev.function("process").await;
        let began = Instant::now();

        let runs = drain(&dev, &process, Duration::from_secs(180)).await;

        println!("{requests} requests drained in {:.1?}, by {runs} runs", began.elapsed());
        assert_eq!(dev.item_count().await, 2 * requests);
        assert_eq!(dev.stores.archived().await.len(), requests);
        assert_small("process", &process);
    }
}

fn lines(devices: Range<usize>) -> String {
    devices.map(|device| reading(device).to_string() + "\n").collect()
}

#[tokio::test]
#[ignore = "takes minutes; run it in the soak profile"]
async fn an_upload_of_a_million_rows_completes_over_several_short_runs() {
    const ROWS: usize = 1_000_000;
    let _lock = MACHINE.lock().await;
    let dev = start(NUMBER_SCORE).await;
    dev.write("million.jsonl", lines(0..ROWS));
    let sent = dev.json("send million.jsonl").await;
    let process = dev.function("process").await;
    let began = Instant::now();

    // The first run is short enough for any machine to need another.
    process.invoke_within(event("process.json"), Duration::from_secs(2)).await;
    assert_eq!(dev.stores.keys("pending/").await.len(), 1);
    let runs = 1 + drain(&dev, &process, Duration::from_secs(15)).await;

    println!("{ROWS} rows written in {:.1?}, by {runs} runs", began.elapsed());
    let receipt = dev.receipt(sent["requestId"].as_str().unwrap()).await;
    assert_eq!(receipt["status"], "completed");
    assert_eq!(receipt["rows"]["written"], ROWS);
    // The embedded DynamoDB takes minutes to count a million items, so the test reads a sample that
    // includes every chunk.
    for device in (0..ROWS).step_by(499).chain([ROWS - 1]) {
        let table = &dev.stores.variables["FOREBAY_TABLE"];
        let call = dev.stores.dynamodb.get_item().table_name(table);
        let call = call.key("pk", S(format!("DEVICE#d{device}"))).key("sk", S(TIME.into()));
        assert_eq!(call.send().await.unwrap().item.unwrap()["score"], N(device.to_string()));
    }
    assert_small("process", &process);
}

#[tokio::test]
#[ignore = "its figures mean something only in the soak profile"]
async fn a_gzip_of_gigabytes_and_endless_brackets_are_refused() {
    let _lock = MACHINE.lock().await;
    let dev = start("").await;
    let receive = dev.function("receive").await;
    // Gzip files can be concatenated, which saves compressing gigabytes here.
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut encoder, &vec![b' '; 50_000_000]).unwrap();
    let part = encoder.finish().unwrap();
    let parts = 4_000_000 / part.len();
    assert!(parts * 50_000_000 > 2_000_000_000);
    let brackets = format!(r#"[{{"a":{}{}}}]"#, "[".repeat(100_000), "]".repeat(100_000));

    for (name, body, status, code) in [
        ("a 4 MB gzip of gigabytes", part.repeat(parts), 413, "inflated_too_large"),
        ("100,000 brackets", brackets.clone().into_bytes(), 422, "nesting_too_deep"),
        ("100,000 brackets in gzip", gzip(brackets.as_bytes()), 422, "nesting_too_deep"),
    ] {
        let event = post_event("application/octet-stream", body);
        let began = Instant::now();
        receive.call(event).await.refused(status, code);
        println!("{name}: refused in {:.1?}", began.elapsed());
    }
    assert_eq!(dev.stores.keys("").await, [""; 0]);
    assert_small("receive", &receive);
}

#[tokio::test]
#[ignore = "takes a minute; run it in the soak profile"]
async fn one_redrive_writes_forty_thousand_rows_that_a_wrong_setting_rejected() {
    const ROWS: usize = 40_000;
    let _lock = MACHINE.lock().await;
    let dev = start(DATE_SCORE).await;
    let receive = dev.function("receive").await;
    let process = dev.function("process").await;
    let ids = post_rows(&receive, ROWS).await;
    assert_eq!(process.tick().await["rows"]["rejected"], ROWS);
    assert_all_are("completed_with_errors", &ids, &receive).await;
    dev.save_settings(&settings(NUMBER_SCORE));

    let began = Instant::now();
    dev.json("redrive").await;

    println!("{ROWS} rows redriven in {:.1?}", began.elapsed());
    assert_eq!(dev.item_count().await, ROWS);
    assert_eq!(dev.stores.keys("rejected/").await, [""; 0]);
    assert_all_are("completed", &ids, &receive).await;
    assert_small("receive", &receive);
    assert_small("process", &process);
}

#[tokio::test]
#[ignore = "its figures mean something only in the soak profile"]
async fn stale_rows_of_a_merge_against_the_largest_items_take_little_memory() {
    let _lock = MACHINE.lock().await;
    let merge =
        "write = 'merge'\nunknown_fields = 'drop'\nversion = 'score'\n[datasets.readings.fields]";
    let folder = Folder::fast();
    let fields = format!("{NUMBER_SCORE}\nnote = {{ type = 'string' }}");
    folder.save_settings(&settings(&fields).replace("[datasets.readings.fields]", merge));
    let dev = folder.dev("--no-schedule").await;
    let note = format!(r#""note":"{}","score":1"#, "x".repeat(400_000));
    for first in (1..1001).step_by(10) {
        dev.post(readings(first..first + 10).replace(r#""score":"#, &note)).await;
    }
    dev.json("process").await;
    dev.post(readings(1..1001)).await;

    let process = dev.function("process").await;
    assert_eq!(process.tick().await["rows"]["superseded"], 1000);
    assert_small("process", &process);
}

#[tokio::test]
#[ignore = "slow without optimisation"]
async fn a_workbook_of_200_000_rows_is_written_and_those_that_inflate_to_gigabytes_are_refused() {
    let _lock = MACHINE.lock().await;
    let dev = start(NUMBER_SCORE).await;
    let receive = dev.function("receive").await;
    let process = dev.function("process").await;
    let rows = (0..200_000).map(|row| {
        format!(
            "\nd{row},{TIME},{row},Product number {row},https://shop.example/products/{row},kitchen"
        )
    });
    dev.write(
        "a.xlsx",
        workbooks::of_text(&format!(
            "deviceId,time,score,name,url,category{}",
            String::from_iter(rows)
        )),
    );
    let id = dev.json("send a.xlsx").await["requestId"].take();
    let runs = drain(&dev, &process, Duration::from_secs(180)).await;
    assert_eq!(dev.receipt(id.as_str().unwrap()).await["rows"]["written"], 200_000);
    assert_eq!(dev.item_count().await, 200_000);
    println!("a workbook of {} bytes took {runs} runs", dev.read("a.xlsx").len());
    assert_small("process", &process);

    for (body, words) in workbooks::bombs() {
        let began = Instant::now();
        let answer = receive.call(post_event(workbooks::XLSX, &body)).await;
        println!("{} bytes, {words}: refused in {:?}", body.len(), began.elapsed());
        assert!(
            answer.status == 413 && answer.body["detail"].as_str().unwrap().contains(words),
            "{answer:?}"
        );
    }
    assert_small("receive", &receive);
}

#[tokio::test]
#[ignore = "takes minutes; run it in the soak profile"]
async fn eight_large_workbooks_in_eight_datasets_take_under_512_megabytes() {
    const ROWS: usize = 100_000;
    let _lock = MACHINE.lock().await;
    let dataset = |number| {
        format!(
            "[datasets.d{number}]\npartition_key = {{ name = 'pk', value = 'd{number}#{{id}}' }}\n\
             sort_key = {{ name = 'sk', value = 'item' }}\nunknown_fields = 'drop'\n"
        )
    };
    let folder = Folder::fast();
    folder.save_settings(&String::from_iter((0..8).map(dataset)));
    let dev = folder.dev("--no-schedule").await;
    let rows = (0..ROWS).map(|row| format!("\nrow{row},{row} {}", "long text ".repeat(115)));
    dev.write("a.xlsx", workbooks::of_text(&format!("id,note{}", String::from_iter(rows))));
    for number in 0..8 {
        dev.json(&format!("send a.xlsx --dataset d{number}")).await;
    }
    let process = dev.function("process").await;

    let runs = drain(&dev, &process, Duration::from_secs(180)).await;

    let peak = process.program.peak_megabytes();
    println!(
        "eight workbooks of {} bytes took {runs} runs and {peak} MB",
        dev.read("a.xlsx").len()
    );
    assert!(peak < 512);
    let requests = dev.json("requests").await["requests"].take();
    let written =
        requests.as_array().unwrap().iter().map(|receipt| receipt["rows"]["written"].as_u64());
    assert_eq!(Vec::from_iter(written), [Some(ROWS as u64); 8]);
}

#[tokio::test]
#[ignore = "takes a minute; run it in the soak profile"]
async fn an_error_workbook_of_100_000_rows_takes_little_memory() {
    const ROWS: usize = 100_000;
    let _lock = MACHINE.lock().await;
    let dev = start(DATE_SCORE).await;
    dev.write("a.jsonl", lines(0..ROWS));
    let id = dev.json("send a.jsonl").await["requestId"].take();
    dev.json("process").await;
    let console = dev.in_background("console --port 0 --json");
    let printed = async || serde_json::from_str::<serde_json::Value>(&console.output()).ok();
    let entry_url = on_loopback(wait_for("the console", printed).await["url"].as_str().unwrap());
    let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false);
    let client = client.redirect(reqwest::redirect::Policy::none()).build().unwrap();
    let cookie = client.get(&entry_url).send().await.unwrap().headers()["set-cookie"].clone();
    let base = entry_url.split('?').next().unwrap();
    let file = format!("{base}/datasets/readings/requests/{}/file?as=xlsx", id.as_str().unwrap());

    let bytes =
        client.get(file).header("cookie", cookie).send().await.unwrap().bytes().await.unwrap();

    let peak = console.peak_megabytes();
    println!("an error workbook of {ROWS} rows took {peak} MB");
    assert_eq!(workbooks::cells_of(&bytes).len(), ROWS + 1);
    assert!(peak < MEMORY_MEGABYTES);
}
