//! Tests that the current programs can take over a release's `forebay dev` folder and its worker
//! events.

use std::{collections::BTreeSet, fs, io::Read, path::Path, time::Duration};

use flate2::read::GzDecoder;
use forebay_tests::{DATASET, records};
use serde_json::{Value, json};

use crate::{
    harness::*,
    releases::{assert_matches_released_receipt, of_each_release},
};

/// Restores a user's folder as `scripts/record-dev-folder` recorded it.
fn copy_of(recorded: &Path) -> Folder {
    let folder = Folder::new();
    folder.save_settings(&fs::read_to_string(recorded.join("forebay.toml")).unwrap());
    for file in recorded.join("data").read_dir().unwrap() {
        let (path, mut bytes) = (file.unwrap().path(), Vec::new());
        GzDecoder::new(fs::File::open(&path).unwrap()).read_to_end(&mut bytes).unwrap();
        folder.write(&format!(".forebay/{}", path.file_stem().unwrap().display()), bytes);
    }
    folder
}

#[tokio::test]
async fn dev_finishes_the_work_in_a_released_folder() {
    for recorded in of_each_release("dev") {
        let receipts: Value =
            serde_json::from_slice(&fs::read(recorded.join("receipts.json")).unwrap()).unwrap();
        let id = |name: &str| receipts[name]["requestId"].as_str().unwrap();
        let dev = copy_of(&recorded).dev("--no-schedule").await;
        let receipt = async |id: &str| dev.json(&format!("status {id}")).await;
        let finishes = async |command: &str, name: &str, was: &str| {
            assert_eq!(receipt(id(name)).await["status"], was, "{name} before {command}");
            // The folder has a paused dataset, for which `process` exits with 3 until it is resumed.
            dev.forebay(command).await.exits(if name == "pending" { 3 } else { 0 });
            let after = receipt(id(name)).await;
            assert_eq!(after["status"], "completed", "{name} after {command}");
            assert_eq!(after["rows"]["written"], after["rows"]["total"], "{name}");
        };
        for name in receipts.as_object().unwrap().keys() {
            assert_matches_released_receipt(&receipt(id(name)).await, &receipts[name]);
        }

        finishes("process", "pending", "pending").await;
        dev.json("resume").await;
        finishes("process", "paused", "pending").await;
        finishes("retry", "retrying", "retrying").await;
        // The corrected settings accept the rejected rows, and add a label to each row that is
        // written.
        let settings = fs::read_to_string(recorded.join("forebay.toml")).unwrap();
        let corrected = r#"score = { type = "json" }
label = { type = "string", default = "mended" }"#;
        dev.save_settings(&settings.replace(NUMBER_SCORE, corrected));
        finishes("redrive", "rejected", "completed_with_errors").await;
        let report = dev.json(&format!("replay --request {}", id("archived"))).await;
        dev.json("process").await;

        let replay = report["datasets"]["readings"]["replays"][id("archived")].as_str().unwrap();
        let rows = &receipt(replay).await["rows"];
        assert_eq!([&rows["written"], &rows["superseded"]], [1, 1]);
        let items = dev.stores.items().await;
        let stored = items.iter().map(|(key, item)| (key, json!([item["score"], item["label"]])));
        let mut expected = json!({
            "DEVICE#archived/1": [1, "mended"],
            "DEVICE#archived/2": [20, null],
            "DEVICE#rejected/1": [1, null],
            "DEVICE#rejected/2": ["high", "mended"],
            "HELD#paused/1": [1, null],
        });
        for time in 1..=20 {
            expected[format!("DEVICE#retrying/{time}")] = json!([time, null]);
        }
        assert_eq!(Value::from_iter(stored), expected);
        for prefix in ["pending/", "failed/", "rejected/"] {
            assert_eq!(dev.stores.keys(prefix).await, [""; 0]);
        }
    }
}

#[tokio::test]
async fn a_released_worker_event_makes_process_drain_that_share_until_its_deadline() {
    for recorded in of_each_release("stores/workers.jsonl") {
        let lines = fs::read_to_string(recorded).unwrap();
        let mut lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut event = lines.find_map(|line| line.get("event").cloned()).unwrap();
        let [share, shares] =
            ["share", "shares"].map(|name| event["forebayWorker"][name].as_u64().unwrap());
        let dev = Dev::idle(DATASET).await;
        let mut in_share = BTreeSet::new();
        for row in 0.. {
            let post = http_client().post(format!("{}/v1/datasets/d/requests", dev.url));
            let reply = post.body(records(row..=row)).send().await.unwrap();
            let answer: Value = reply.json().await.unwrap();
            // A leader assigns requests to shares by the last 64 bits of their ids.
            let id = answer["requestId"].as_str().unwrap().replace('-', "");
            if u64::from_str_radix(&id[16..], 16).unwrap() % shares == share {
                in_share.insert(format!("row-{row}/1"));
            }
            if (2..row).contains(&in_share.len()) {
                break;
            }
        }
        let process = dev.function("process").await;

        process.invoke(event.clone()).await;
        assert_eq!(dev.item_count().await, 0, "the leader's deadline is long past");

        let soon = jiff::Timestamp::now() + Duration::from_secs(180);
        event["forebayWorker"]["until"] = soon.as_millisecond().into();
        process.invoke(event).await;
        assert_eq!(BTreeSet::from_iter(dev.stores.items().await.into_keys()), in_share);
    }
}
