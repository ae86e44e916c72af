//! Tests of the commands that take a file to stored rows, and its errors back to a file.

use base64::{Engine, prelude::BASE64_STANDARD};
use forebay_tests::workbooks::{XLSX, cells_of, of_text};
use serde_json::json;

use crate::harness::*;

fn table(scores: impl IntoIterator<Item = impl ToString>, note: &str) -> String {
    let rows = scores
        .into_iter()
        .enumerate()
        .map(|(device, score)| format!("d{device},{TIME},{},{note}\n", score.to_string()));
    format!("Readings\ndeviceId,time,score,note\n{}", String::from_iter(rows))
}

#[tokio::test]
async fn three_commands_take_a_workbook_to_stored_rows() {
    let folder = Folder::new();
    folder.write("Stock-2026-03.xlsx", of_text("sku,qty\na,1\nb,2"));
    folder
        .forebay("init --from Stock-2026-03.xlsx --dry-run")
        .await
        .exits(0)
        .says("[datasets.stock]");
    folder
        .forebay("init --from Stock-2026-03.xlsx")
        .await
        .exits(0)
        .says("forebay send")
        .says("from 2 rows");
    folder.forebay("init --from Stock-2026-03.xlsx").await.exits(1).says("exists already");
    let dev = folder.dev("--interval 1").await;
    dev.forebay("send Stock-2026-03.xlsx --wait").await.exits(0).says("completed: 2 written");
    assert_eq!(dev.stores.items().await["STOCK#b/ITEM"]["qty"], 2);

    dev.write("times.csv", "id,at\na,2026-03-01 10:00\n");
    dev.forebay("init --from times.csv --config other.toml")
        .await
        .exits(0)
        .says("In which time zone");
    for command in ["check", "dev --data other --port 0"] {
        dev.forebay(&format!("{command} --config other.toml"))
            .await
            .exits(1)
            .says("a question is open");
    }
    dev.write("latin.csv", b"id\n\xe9\n");
    dev.forebay("init --from latin.csv --config third.toml").await.exits(1).says("--charset");
}

#[tokio::test]
async fn send_writes_the_error_file_and_takes_it_back_corrected() {
    let dev = Dev::running(&settings(NUMBER_SCORE)).await;
    dev.write("a.xlsx", of_text(&table(["1", "high"], "=1+1")));
    dev.forebay("send a.xlsx --wait --errors a.xlsx").await.exits(1).says("would overwrite");
    dev.forebay("send a.xlsx --wait --errors a.txt").await.exits(2).says(".csv or .xlsx");
    let ran = dev.forebay("send a.xlsx --wait --errors bad.csv").await.exits(3);
    ran.says("line 4, field \"score\"")
        .says("for the dataset's owner")
        .says("Correct the rows in bad.csv");

    dev.write(
        "fixed.csv",
        String::from_utf8(dev.read("bad.csv")).unwrap().replace(",high,", ",2,"),
    );
    dev.forebay("send fixed.csv --wait --errors bad.csv")
        .await
        .exits(0)
        .says("from an earlier run");
    let item = &dev.stores.items().await[&key(1)];
    assert_eq!([&item["score"], &item["note"]], [&json!(2), &json!("=1+1")]);
}

#[tokio::test]
async fn a_file_too_large_to_post_is_checked_whole_and_its_errors_come_as_one_file() {
    let dev = Dev::running(&settings(NUMBER_SCORE)).await;
    // The notes are hashes, which compress so badly that even a workbook needs several replies.
    let note =
        |row: usize| String::from_iter((0..250).map(|part| sha256(&format!("{row} {part}"))));
    let rows = (0..600)
        .map(|row| format!("d{row},{TIME},{},{}\n", if row == 0 { "1" } else { "x" }, note(row)));
    dev.write("a.csv", format!("deviceId,time,score,note\n{}Total,,,\n", String::from_iter(rows)));

    let checked = dev
        .forebay(&format!("send a.csv --dry-run --json --url {} --dataset readings", dev.url))
        .await
        .exits(3)
        .json();
    assert_eq!(
        [&checked["total"], &checked["rejected"], &checked["items"][0]["score"]],
        [601, 600, 1]
    );
    assert_eq!([&checked["errors"][598]["row"], &checked["errors"][598]["line"]], [599, 601]);
    assert_eq!(checked["errors"][599]["code"], "possible_footer");
    assert_eq!(dev.stores.keys("").await, [""; 0]);

    dev.forebay("send a.csv --wait --errors bad.xlsx").await.exits(3);
    let cells = cells_of(&dev.read("bad.xlsx"));
    assert_eq!((cells.len(), &cells[599][3], cells[599][4].as_str()), (601, &note(599), "601"));

    dev.write("cut.csv", [dev.read("a.csv"), b"\"open".into()].concat());
    dev.forebay("send cut.csv --dry-run")
        .await
        .exits(1)
        .says("invalid_csv: the quote that opens on line 603");
}

#[tokio::test]
async fn wait_gives_the_id_at_once_and_says_that_the_dataset_is_paused() {
    let dev = Dev::running(&settings("")).await;
    dev.json("pause").await;
    dev.write("a.json", readings(0..1));
    let send = dev.in_background("send a.json --wait");
    wait_for("the pause to be named", async || {
        send.output().contains("readings is paused").then_some(())
    })
    .await;
    let id = dev.json("requests").await["requests"][0]["requestId"].take();
    assert!(send.output().starts_with(&format!("{}  accepted\n", id.as_str().unwrap())));
    dev.json("resume").await;
    assert!(wait_for("send to end", async || send.exit_status()).await.success());
}

#[tokio::test]
async fn a_workbook_passes_the_gateway_both_ways_unless_it_was_treated_as_text() {
    let dev = Dev::idle(&settings(NUMBER_SCORE)).await;
    let receive = dev.function("receive").await;
    let body = of_text(&table(["x"], "é"));
    let id = receive.call(post_event(XLSX, &body)).await.accepted();
    dev.forebay("process").await;
    let mut get = post_event("", "");
    get["requestContext"]["http"]["method"] = "GET".into();
    (get["rawPath"], get["headers"]["accept"]) =
        (format!("{REQUESTS}/{id}/rows").into(), XLSX.into());
    let reply = receive.invoke(get).await;
    assert_eq!(reply["isBase64Encoded"], true);
    assert_eq!(
        cells_of(&BASE64_STANDARD.decode(reply["body"].as_str().unwrap()).unwrap())[1][3],
        "é"
    );

    let mut as_text = post_event("text/csv", "");
    (as_text["body"], as_text["isBase64Encoded"]) =
        (String::from_utf8_lossy(&body).into(), false.into());
    assert!(
        receive.call(as_text).await.refused(400, "invalid_workbook").contains("took this workbook")
    );
}

#[tokio::test]
#[ignore = "needs the AWS CLI"]
async fn the_aws_cli_drops_small_and_large_files_in_devs_inbox() {
    let mut dev =
        Dev::running(&settings(NUMBER_SCORE).replace("sort_key", "inbox = true\nsort_key")).await;
    dev.export_variables();
    dev.write("small.csv", table([7], ""));
    // This file is large enough for a multipart upload.
    dev.write("large.csv", table(0..100, &"x".repeat(100_000)));
    for (file, to) in [("large.csv", "default/a b.csv"), ("small.csv", "nobody/a.csv")] {
        dev.run("aws", &["s3", "cp", file, &format!("s3://forebay/inbox/readings/{to}")]).await;
    }
    dev.prints("completed: 100 written  from \"a b.csv\"").await;
    dev.forebay("status")
        .await
        .exits(0)
        .says("names no sender")
        .says("inbox/readings/nobody/a.csv");
    dev.run(
        "aws",
        &[
            "s3",
            "mv",
            "s3://forebay/inbox/readings/nobody/a.csv",
            "s3://forebay/inbox/readings/default/",
        ],
    )
    .await;
    dev.prints("from \"a.csv\"").await;
}
