//! Tests of `forebay dev`.

use serde_json::Value;

use crate::harness::*;

#[tokio::test]
async fn the_printed_curl_line_gives_a_completed_receipt() {
    let dev = Folder::new().dev("").await;
    dev.prints("}]'").await;
    let output = dev.output();
    let line = output.lines().find(|line| line.trim().starts_with("curl ")).unwrap();

    let mut shell = tokio::process::Command::new("sh");
    shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).args(["-c", line]);
    let answer: Value = serde_json::from_slice(&shell.output().await.unwrap().stdout).unwrap();

    let receipt = dev.wait_for_status(answer["requestId"].as_str().unwrap(), "completed").await;
    assert_eq!(receipt["rows"]["written"], 1);
    assert_eq!(dev.item_count().await, 1);
}

#[tokio::test]
async fn each_settled_request_gets_one_line() {
    let dev = Folder::new().dev("--interval 1").await;
    let good = dev.post(readings(0..1200)).await;
    let bad = dev.post(r#"[{"deviceId":"a"}]"#.into()).await;

    dev.prints(&format!("{good}  readings  completed: ")).await;
    dev.prints(&format!("{bad}  readings  completed_with_errors: ")).await;
    // A later run must not print either line again.
    dev.prints(&dev.post(readings(0..1)).await).await;
    assert_eq!([&good, &bad].map(|id| dev.output().matches(id).count()), [1, 1]);
}

#[tokio::test]
async fn items_receipts_and_pending_requests_survive_a_kill() {
    let dev = Folder::new().dev("--no-schedule").await;
    let written = dev.post(readings(0..3)).await;
    dev.json("process").await;
    let pending = dev.post(readings(3..5)).await;

    let folder = dev.kill();
    folder.forebay("status").await.exits(1).says("no `forebay dev` is running");
    let dev = folder.dev("").await;

    assert_eq!(dev.receipt(&written).await["status"], "completed");
    dev.wait_for_status(&pending, "completed").await;
    assert_eq!(dev.item_count().await, 5);
}

#[tokio::test]
async fn a_kill_in_the_middle_of_a_run_loses_nothing() {
    let folder = Folder::new();
    let capped = "max_writes_per_second = 100\n[datasets.readings.fields]";
    folder.save_settings(&settings("").replace("[datasets.readings.fields]", capped));
    let dev = folder.dev("").await;
    let id = dev.post(readings(0..1500)).await;
    wait_for("the first item", async || (dev.item_count().await > 0).then_some(())).await;

    let folder = dev.kill();
    folder.save_settings(&settings(""));
    let dev = folder.dev("").await;

    assert_eq!(dev.wait_for_status(&id, "completed").await["rows"]["written"], 1500);
    assert_eq!(dev.item_count().await, 1500);
}

#[tokio::test]
async fn saved_settings_take_effect_and_a_mistake_leaves_the_last_valid_ones() {
    let folder = Folder::new();
    folder.save_settings(&settings(""));
    let dev = folder.dev("--interval 1").await;

    dev.save_settings(&settings(r#"label = { type = "string", default = "new" }"#));
    dev.wait_for_status(&dev.post(readings(0..1)).await, "completed").await;
    dev.save_settings(&settings(r#"label = { type = "strnig" }"#));
    dev.wait_for_status(&dev.post(readings(1..2)).await, "completed").await;

    let items = dev.stores.items().await;
    assert_eq!([&items[&key(0)]["label"], &items[&key(1)]["label"]], ["new", "new"]);
    assert_eq!(dev.output().matches("The last valid settings stay in use").count(), 1);
}

#[tokio::test]
async fn a_run_that_is_under_way_yields_to_newly_saved_settings() {
    let folder = Folder::new();
    let capped = "max_writes_per_second = 100\n[datasets.readings.fields]";
    folder.save_settings(&settings("").replace("[datasets.readings.fields]", capped));
    let dev = folder.dev("--interval 1").await;
    let long = dev.post(readings(1..3000)).await;
    wait_for("the first item", async || (dev.item_count().await > 0).then_some(())).await;

    dev.save_settings(&settings(r#"label = { type = "string", default = "new" }"#));
    dev.wait_for_status(&dev.post(readings(0..1)).await, "completed").await;

    assert_eq!(dev.stores.items().await[&key(0)]["label"], "new");
    assert_eq!(dev.wait_for_status(&long, "completed").await["rows"]["rejected"], 0);
    assert_eq!(dev.item_count().await, 3000);
}

#[tokio::test]
async fn a_mistake_in_the_settings_stops_start_up_with_file_line_and_remedy() {
    let folder = Folder::new();
    folder.save_settings(&settings(r#"score = { type = "number", requierd = true }"#));

    let ran = folder.forebay("dev --port 0").await;

    ran.exits(1).says("config/forebay.toml:6").says("requierd").says("required");
    assert!(!folder.path(".forebay/env").exists());
}

#[tokio::test]
async fn a_second_dev_on_one_folder_stops_and_leaves_the_first_alone() {
    let dev = Folder::new().dev("--no-schedule").await;

    dev.forebay("dev --port 0").await.exits(1).says("another `forebay dev`");

    dev.forebay("status").await.exits(0);
}

#[tokio::test]
async fn a_shell_that_has_sourced_an_earlier_starts_variables_still_finds_the_stores() {
    let mut dev = Folder::new().dev("--no-schedule").await;
    dev.export_variables();
    let dev = dev.kill().dev("--no-schedule").await;
    dev.post(readings(0..2)).await;

    assert_eq!(dev.json("process").await["datasets"]["readings"]["rows"]["written"], 2);
}

#[tokio::test]
async fn erase_takes_the_replay_that_explain_names_and_leaves_the_rest_of_a_group() {
    let dev = Folder::new().dev("--no-schedule").await;
    let ids = [dev.post(readings(0..1)).await, dev.post(readings(1..2)).await];
    dev.json("process").await;
    let report = dev.json(&format!("replay --request {}", ids[0])).await;
    let replay = report["datasets"]["readings"]["replays"][&ids[0]].as_str().unwrap();
    let erase = format!("erase --request {}", ids[0]);
    let explain = format!("explain deviceId=d0 time={TIME} --history");
    dev.forebay(&explain).await.exits(0).says(&format!("of the replay {replay}"));
    let of_the_replay = dev.forebay(&format!("erase --yes --request {replay}")).await;
    of_the_replay.exits(1).says(&format!("those of {}", ids[0]));

    dev.forebay(&format!("{erase} --dry-run")).await.exits(0).says(".v1.zip");
    assert_eq!(dev.stores.archived().await.len(), 2);
    dev.forebay(&format!("{erase} --yes")).await.exits(0).says("is no longer in the archive");

    assert_eq!(Vec::from_iter(dev.stores.archived().await.into_keys()), ids[1..]);
    dev.forebay(&format!("{erase} --yes")).await.exits(1).says("the archive has no payload");
    let replay_again = dev.forebay(&format!("replay --request {}", ids[0])).await;
    replay_again.exits(1).says("the archive has no payload");
    dev.forebay(&explain).await.exits(0).says("No stored row has this key");
}
