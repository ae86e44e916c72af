//! Tests of the costliest bodies within the limits. The test prints their CPU time, and checks that
//! the bytes stored are proportional to the size of the body.

use forebay_tests::gzip;

use crate::harness::*;

const JSON: &str = "application/octet-stream";
const CSV: &str = "application/csv";

/// Returns the name, content type and text of each body. A body is about `bytes` long, and all of
/// its rows are rejected.
fn costly_bodies(bytes: usize) -> Vec<(&'static str, &'static str, String)> {
    let rows = |row: &str, bytes: usize| vec![row; bytes / (row.len() + 1)].join(",");
    let in_envelope = |note: &str, rows: String| format!(r#"{{"note":{note},"rows":[{rows}]}}"#);
    let lines = |header: &str, row: &str| {
        format!("{header}\n{}", format!("{row}\n").repeat(bytes / (row.len() + 1)))
    };
    let wide: Vec<_> = (0..60).map(|column| format!("{column:0>1000}")).collect();
    let deep = format!(
        r#"{{"deviceId":"a","time":"{TIME}","x":{}1{}}}"#,
        "[".repeat(120),
        "]".repeat(120)
    );
    let each_its_own_error: String =
        (0..bytes / 6).map(|row| format!("a,{:03x}\n", row % 4096)).collect();
    vec![
        ("empty objects", JSON, in_envelope("1", rows("{}", bytes))),
        (
            "half envelope",
            JSON,
            in_envelope(&format!("[{}]", rows("[]", bytes / 2)), rows("{}", bytes / 2)),
        ),
        ("120 levels deep", JSON, in_envelope("1", rows(&deep, bytes))),
        ("one-byte rows", CSV, lines("deviceId", "a")),
        ("an error of its own for each row", CSV, format!("deviceId,time\n{each_its_own_error}")),
        (
            "a header of 60 KB",
            CSV,
            lines(&format!("deviceId,{}", wide.join(",")), &format!("a{}", ",".repeat(60))),
        ),
        ("blank rows", CSV, lines("deviceId,time\na,", ",")),
    ]
}

/// Returns the CPU seconds of `receive` and of `process`, and the bytes under `rejected/`.
async fn cost_of(content_type: &str, body: &str) -> (f64, f64, i64) {
    let folder = Folder::fast();
    let fields = "note = { type = 'json', envelope = '/note', store = false }";
    let wrapped = "records = '/rows'\n[datasets.readings.fields]";
    folder.save_settings(&settings(fields).replace("[datasets.readings.fields]", wrapped));
    let dev = folder.dev("--no-schedule").await;
    let receive = dev.function("receive").await;
    let process = dev.function("process").await;
    let id = receive.call(post_event(content_type, gzip(body.as_bytes()))).await.accepted();
    let receive_seconds = receive.program.cpu_seconds();
    process.tick().await;
    assert_eq!(receive.receipt(&id).await["status"], "completed_with_errors");
    assert!(process.program.peak_megabytes() < 128);

    let listing = dev.stores.s3.list_objects_v2().bucket(dev.stores.bucket()).prefix("rejected/");
    let pages = listing.into_paginator().send().try_collect().await.unwrap();
    let sizes = pages.iter().flat_map(|page| page.contents()).map(|object| object.size.unwrap());
    (receive_seconds, process.program.cpu_seconds(), sizes.sum())
}

#[tokio::test]
#[ignore = "its figures mean something only in the soak profile"]
async fn the_bytes_stored_for_a_body_grow_linearly_with_its_size() {
    for ((name, content_type, small), (_, _, large)) in
        costly_bodies(500_000).iter().zip(costly_bodies(2_000_000))
    {
        let small_cost = cost_of(content_type, small).await;
        let large_cost = cost_of(content_type, &large).await;
        println!(
            "{name}: {} bytes cost {small_cost:.2?}, and {} bytes {large_cost:.2?}",
            small.len(),
            large.len()
        );
        assert!(
            large_cost.2 < small_cost.2 * 9 / 2 && large_cost.2 < 100 * large.len() as i64,
            "{name}"
        );
    }
}
