//! Tests of `forebay retry`, `redrive`, `discard` and `replay`.

use serde_json::{Value, json};

use crate::harness::*;

/// Returns a deployment with three rejected rows, and the id of their request.
async fn with_rejected_rows() -> (Dev, String) {
    let dev = Dev::idle(&settings(DATE_SCORE)).await;
    let id = dev.post(readings(0..3)).await;
    dev.json("process").await;
    (dev, id)
}

#[tokio::test]
async fn a_dry_run_counts_and_changes_nothing() {
    let dev = Folder::new().dev("--no-schedule --fail-writes 40").await;
    dev.post(readings(0..60)).await;
    dev.post(r#"[{"deviceId":"a"},{"deviceId":"b"}]"#.into()).await;
    dev.json("process").await;
    dev.post(readings(60..61)).await;
    dev.write("more.json", readings(61..65));
    let before = dev.stored_state().await;
    let set_aside = dev.stores.lines("failed/").await.len();

    for (command, text) in [
        ("process", "would process 1 request"),
        ("retry", &format!("would retry {set_aside} row")),
        ("redrive", "would redrive 2 rows (2 rejected)"),
        ("discard", "would discard 2 rows"),
        ("replay", "would replay 2 requests"),
        ("pause", "would be paused"),
        ("resume", "would be resumed"),
        ("send more.json", "4 records"),
    ] {
        dev.forebay(&format!("{command} --dry-run")).await.exits(0).says(text);
        assert!(dev.json(&format!("{command} --dry-run")).await.is_object());
        assert_eq!(dev.stored_state().await, before, "{command}");
    }
}

#[tokio::test]
async fn retry_exits_with_3_while_rows_are_left_and_spares_a_newer_row() {
    let dev = Folder::new().dev("--no-schedule --fail-writes 70").await;
    let id = dev.post(readings(0..60)).await;
    dev.json("process").await;
    dev.forebay("retry").await.exits(3);
    let dev = dev.kill().dev("--no-schedule").await;
    let device = dev.stores.lines("failed/").await[0]["row"].as_u64().unwrap() as usize;
    let mut newer = reading(device);
    newer["score"] = 999.into();
    dev.post(newer.to_string()).await;
    dev.json("process").await;

    let report = dev.json("retry --code write_failed").await;

    assert_eq!(report["datasets"]["readings"]["rows"]["superseded"], 1);
    assert_eq!(dev.receipt(&id).await["status"], "completed");
    let in_microseconds = key(device).replace(".000Z", ".000000Z");
    assert_eq!(dev.stores.items().await[&in_microseconds]["score"], 999);
}

#[tokio::test]
async fn redrive_writes_rejected_rows_once_the_setting_is_corrected() {
    let (dev, id) = with_rejected_rows().await;
    dev.forebay("redrive").await.exits(3);
    dev.save_settings(&settings(NUMBER_SCORE));
    dev.json("redrive --code key_too_long").await;
    assert_eq!(dev.item_count().await, 0);

    let report = dev.json("redrive").await;

    assert_eq!(report["datasets"]["readings"]["rows"]["written"], 3);
    assert_eq!(dev.receipt(&id).await["status"], "completed");
    assert_eq!(dev.stores.keys("rejected/").await, [""; 0]);
}

#[tokio::test]
async fn discard_asks_first() {
    let (dev, id) = with_rejected_rows().await;
    let before = dev.stored_state().await;
    // The first answer is Ctrl-D.
    for answer in ["\u{4}", "\n", "n\n", "yesterday\n"] {
        let ran = dev.forebay_at_a_terminal("discard", answer).await;
        ran.exits(1).says("This deletes 3 rejected rows").says("nothing was discarded");
    }
    let piped = dev.forebay_with_input("discard", "y\n").await;
    piped.exits(1).says("This deletes 3 rejected rows").says("pass --yes");
    assert_eq!(dev.stored_state().await, before);

    dev.forebay_at_a_terminal("discard", "y\n").await.exits(0).says("discarded 3 rows");

    assert_eq!(dev.stores.keys("rejected/").await, [""; 0]);
    assert_eq!(dev.receipt(&id).await["rows"]["rejected"], 3);
}

#[tokio::test]
async fn discard_with_yes_deletes_only_the_selected_rows() {
    let (dev, id) = with_rejected_rows().await;
    dev.post(readings(3..5)).await;
    dev.json("process").await;

    let report = dev.json(&format!("discard --yes --request {id}")).await;

    assert_eq!(report["datasets"]["readings"]["rows"]["total"], 3);
    assert_eq!(dev.stores.lines("rejected/").await.len(), 2);
}

#[tokio::test]
async fn replay_corrects_wrong_values_and_leaves_newer_rows_alone() {
    let score_from =
        |name| settings(&format!(r#"score = {{ type = "number", from = "/{name}" }}"#));
    let row =
        |device, right| json!({"deviceId": device, "time": TIME, "wrong": -1, "right": right});
    let dev = Dev::idle(&score_from("wrong")).await;
    let scores = async || -> Value {
        dev.stores.items().await.values().map(|item| item["score"].clone()).collect()
    };
    let id = dev.post(json!([row("d0", 10), row("d1", 11)]).to_string()).await;
    dev.json("process").await;
    dev.save_settings(&score_from("right"));
    dev.post(row("d1", 99).to_string()).await;
    dev.json("process").await;
    assert_eq!(scores().await, json!([-1, 99]));

    let report = dev.json(&format!("replay --request {id}")).await;
    dev.json("process").await;

    assert_eq!(scores().await, json!([10, 99]));
    let replay = report["datasets"]["readings"]["replays"][&id].as_str().unwrap();
    let rows = &dev.receipt(replay).await["rows"];
    assert_eq!([&rows["written"], &rows["superseded"]], [1, 1]);
}

#[tokio::test]
async fn retry_says_so_when_rows_still_wait() {
    let folder = Folder::new();
    folder.save_settings(&settings(""));
    let dev = folder.dev("--no-schedule --fail-writes 99").await;
    dev.post(readings(0..20)).await;
    let waiting = dev.json("process").await["datasets"]["readings"]["rows"]["retrying"].clone();
    let dev = dev.kill().dev("--no-schedule --fail-writes 100").await;

    let ran = dev.forebay("retry").await.exits(3);

    ran.says(&format!("readings: {waiting} rows still waiting for a retry (some work is left"));
}

#[tokio::test]
async fn replay_says_how_many_rows_it_leaves_out_and_how_to_write_them() {
    use aws_sdk_dynamodb::types::AttributeValue::S;
    let dev = Dev::idle(&settings("")).await;
    dev.write("a.json", readings(0..2));
    dev.json("send a.json").await;
    dev.json("process").await;
    let delete = dev.stores.dynamodb.delete_item().table_name("forebay");
    delete.key("pk", S("DEVICE#d0".into())).key("sk", S(TIME.into())).send().await.unwrap();

    for (flags, items) in [("--dry-run", 1), ("", 1), ("--recreate", 2)] {
        let ran = dev.forebay(format!("replay {flags}").trim()).await.exits(0);
        assert_eq!(
            ran.stdout.contains("1 row") && ran.stdout.contains("--recreate"),
            items == 1,
            "{ran:?}"
        );
        dev.json("process").await;
        assert_eq!(dev.stores.count("forebay").await, items);
    }
}

#[tokio::test]
async fn erase_fails_and_names_the_copy_that_it_cannot_remove() {
    let (dev, id) = with_rejected_rows().await;
    dev.save_settings(QUIET);

    let ran = dev.forebay(&format!("erase --request {id} --yes")).await;

    ran.exits(3).says("is not wholly erased").says(&dev.stores.keys("rejected/").await[0]);
}

#[tokio::test]
async fn undo_shows_its_changes_and_makes_them_only_after_a_yes() {
    let dev = Dev::idle(&settings(NUMBER_SCORE)).await;
    dev.post(readings(0..1)).await;
    dev.json("process").await;
    let right = dev.stores.items().await;
    let mut changed = reading(0);
    changed["score"] = 999.into();
    let id = dev.post(json!([changed, reading(1)]).to_string()).await;
    dev.json("process").await;
    let undo = format!("undo {id}");

    let before = dev.stored_state().await;
    dev.forebay(&format!("{undo} --dry-run"))
        .await
        .exits(0)
        .says("restores 1 item and deletes 1 item");
    dev.forebay(&undo).await.exits(1).says(r#""score":999"#).says("pass --yes");
    dev.forebay_at_a_terminal(&undo, "n\n").await.exits(1).says("nothing was undone");
    assert_eq!(dev.stored_state().await, before);

    dev.forebay_at_a_terminal(&undo, "y\n")
        .await
        .exits(0)
        .says("is undone: 1 item restored, 1 deleted");
    assert_eq!(dev.stores.items().await, right);
    assert_eq!(dev.json(&format!("{undo} --yes")).await["restored"], 0);
    dev.forebay(&format!("{undo} --dry-run")).await.exits(0).says("already marked as undone");
    dev.forebay("requests").await.exits(0).says("undone");
    dev.forebay(&format!("replay --request {id}")).await.exits(1).says("is undone, which is final");
}
