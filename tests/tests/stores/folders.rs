//! Tests of folders of parts in the inbox, as each exporter writes them.

use forebay_core::Selection;
use forebay_tests::{App, DATASET, faults::Fault, gzip};
use serde_json::json;

use crate::support::*;

const SPARK: &str = "inbox = { complete = '_SUCCESS', ignore = ['*.log'] }\n";
const REDSHIFT: &str = "inbox = { complete = 'redshift-manifest', format = 'csv' }\n";
const DYNAMODB: &str = "inbox = { complete = 'dynamodb-manifest' }\n";
const DAY: u64 = 86_400;

async fn start(inbox: &str) -> App {
    App::start(&format!("{DATASET}{inbox}")).await
}

async fn ignored_codes(app: &App) -> Vec<(&'static str, u64)> {
    let inbox = app.operator.queries().inbox(&Selection::default()).await.unwrap();
    inbox.ignored.iter().map(|files| (files.code, files.count)).collect()
}

async fn assert_stopped(app: &App, words: &str) {
    let files = app.stores.keys("inbox/").await;
    app.process().await;
    let outcomes = app.outcomes().await;
    assert!(
        outcomes.iter().any(|it| it.contains(" failed: ") && it.contains(words)),
        "{outcomes:?}"
    );
    assert_eq!((app.stores.count("forebay").await, app.stores.keys("inbox/").await), (0, files));
}

#[tokio::test(start_paused = true)]
async fn a_folder_is_one_request_once_its_marker_is_there_and_backlog_until_then() {
    let app = start(&format!("{SPARK}fields.file = {{ type = 'string', meta = 'source' }}")).await;
    app.drop_files(&[
        ("jan/shop=1/part-0.csv", "id,ts\na,1\nb,\n"),
        ("jan/shop=1/.part-0.csv.crc", "\0"),
        ("jan/shop=2/part-0.csv", "id,ts\nc,1\n"),
        ("jan/shop=2/part-1.csv", ""),
        ("jan/job.log", "done"),
        ("feb/part-0.csv", "id,ts\nz,1\n"),
    ])
    .await;
    wait(1000).await;
    let report = &app.process().await.datasets["d"];
    assert!(report.backlog == 2 && report.oldest_pending_seconds >= 1000, "{report:?}");
    assert_eq!(
        (app.outcomes().await, ignored_codes(&app).await),
        (vec![], vec![("incomplete_folder", 4)])
    );

    app.drop_files(&[("jan/_SUCCESS", "")]).await;
    assert_eq!(ignored_codes(&app).await, [("incomplete_folder", 1)]);
    app.process().await;
    assert_eq!(app.outcomes().await, ["jan/ completed_with_errors"]);
    let item = &app.stores.items().await["c/1"];
    assert_eq!(json!([item["shop"], item["file"]]), json!(["2", "jan/shop=2/part-0.csv"]));
    let id = app.receipts().await[0].request_id.to_string();
    let row = &app.rows(&id, "rejected").await[0];
    assert_eq!(json!([row["part"], row["line"]]), json!(["jan/shop=1/part-0.csv", 3]));
    assert_eq!(
        app.stores.keys("inbox/").await,
        ["inbox/d/default/feb/part-0.csv", "inbox/d/default/jan/job.log"]
    );
    assert_eq!(app.stores.keys("surveys/").await, [""; 0]);
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn a_subfolder_with_a_marker_of_its_own_is_a_request_of_its_own() {
    let app = start(&SPARK.replace("*.log", "_*")).await;
    app.drop_files(&[("x/1/a.csv", "id,ts\na,1\n"), ("x/b.csv", "id,ts,n\nb,1,1\n")]).await;
    app.drop_files(&[("x/1/_SUCCESS", ""), ("x/_SUCCESS", "")]).await;
    app.process().await;
    assert_eq!(app.outcomes().await, ["x/1/ completed", "x/ completed"]);
}

#[tokio::test(start_paused = true)]
async fn a_marker_before_its_parts_stops_the_folder_until_it_is_put_again() {
    let app = start(SPARK).await;
    app.drop_files(&[("x/_SUCCESS", "")]).await;
    assert_stopped(&app, "has no data file").await;
    app.drop_files(&[("x/a.csv", "id,ts\na,1\n"), ("x/_SUCCESS", "")]).await;
    app.drop_files(&[("x/b.csv", "id,ts\nb,1\n")]).await;
    assert_stopped(&app, r#"invalid_parts: "x/b.csv" was put after "x/_SUCCESS""#).await;
    assert_eq!(app.process().await.datasets["d"].failed_requests, 0, "it is reported once");

    // Without the late part, the rest must not count as the whole export.
    let delete = app.stores.s3.delete_object().bucket(app.stores.bucket());
    delete.key("inbox/d/default/x/b.csv").send().await.unwrap();
    assert_stopped(&app, "was put after").await;
    app.drop_files(&[("x/_SUCCESS", "")]).await;
    app.process().await;
    assert_eq!(
        (item_keys(&app).await, app.stores.keys("inbox/").await),
        (vec!["a/1".into()], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn the_parts_that_an_interrupted_run_has_left_are_no_export_when_the_marker_comes_again() {
    let app = start(SPARK).await;
    app.drop_files(&[("x/a.csv", "id,ts\na,1\n"), ("x/b.csv", "id,ts\nb,1\n"), ("x/_SUCCESS", "")])
        .await;
    app.faults.set(|call| {
        let is_of_b = call.operation == "DeleteObject" && call.keys[0].ends_with("b.csv");
        if is_of_b { Fault::Denied } else { Fault::None }
    });
    app.process().await;
    app.faults.clear();
    app.drop_files(&[("x/_SUCCESS", "")]).await;
    app.process().await;

    let outcomes = app.outcomes().await;
    assert!(
        outcomes[0] == "x/ completed" && outcomes[1].contains("has no data file"),
        "{outcomes:?}"
    );
    assert_eq!(app.stores.keys("inbox/").await, ["inbox/d/default/x/_SUCCESS"]);
}

fn redshift_manifest(entries: &[(&str, u32)]) -> String {
    let entry = |(name, count): &(&str, u32)| json!({"url": format!("s3://bucket/inbox/d/{name}"), "meta": {"record_count": count}});
    json!({"entries": Vec::from_iter(entries.iter().map(entry))}).to_string()
}

#[tokio::test(start_paused = true)]
async fn redshifts_manifest_names_the_parts_and_their_counts_with_or_without_a_header() {
    for (header, settings) in [("id|ts\n", ""), ("", "csv.columns = ['id', 'ts']")] {
        let app = start(&format!("{REDSHIFT}{settings}")).await;
        let extra = u32::from(!header.is_empty());
        let entries =
            [("default/u/v_0000_part_00", 2 + extra), ("default/u/v_0001_part_00.gz", extra)];
        app.drop_files(&[
            ("u/v_0000_part_00", format!("{header}a|1\nb|1\n").into_bytes()),
            ("u/v_0001_part_00.gz", gzip(header.as_bytes())),
            ("u/v_2_0000_part_00", "of another export".into()),
            ("u/v_manifest", redshift_manifest(&entries).into_bytes()),
        ])
        .await;
        app.process().await;
        assert_eq!(app.outcomes().await, ["u/v_ completed"]);
        assert_eq!(item_keys(&app).await, ["a/1", "b/1"]);
        assert_eq!(app.stores.keys("inbox/").await, ["inbox/d/default/u/v_2_0000_part_00"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_extra_or_foreign_part_stops_an_export_by_name() {
    let part = ("default/0000_part_00", 2);
    for (manifest, words) in [
        (
            redshift_manifest(&[part, ("default/0001_part_00", 2)]),
            r#"needs "s3://bucket/inbox/d/default/0001_part_00""#,
        ),
        (redshift_manifest(&[]), r#"does not list "0000_part_00""#),
        (
            redshift_manifest(&[part, ("acme/secret", 2)]),
            "acme/secret\", which is not in its folder",
        ),
        (redshift_manifest(&[part, ("default/../acme/secret", 2)]), "which is not in its folder"),
        (
            redshift_manifest(&[part]).replace("record_count", "content_length"),
            "has 10 bytes, and the manifest says 2",
        ),
        (redshift_manifest(&[(&"/".repeat(4_000_000), 2)]), "which is not in its folder"),
        ("id|ts".into(), r#"the manifest "manifest" cannot be used"#),
    ] {
        let app = start(&format!("{REDSHIFT}[senders.acme]\ndatasets = ['d']")).await;
        app.drop_file("d/acme/secret", "id|ts\nb|1\n").await;
        app.drop_files(&[("0000_part_00", "id|ts\na|1\n"), ("manifest", &manifest)]).await;
        assert_stopped(&app, words).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_export_that_is_mended_without_a_new_manifest_is_taken() {
    let app = start(REDSHIFT).await;
    let manifest = redshift_manifest(&[("default/0000_part_00", 2)]);
    app.drop_files(&[
        ("0000_part_00", "id|ts\na|1\n"),
        ("0001_part_00", "old"),
        ("manifest", &manifest),
    ])
    .await;
    assert_stopped(&app, "does not list").await;
    let delete = app.stores.s3.delete_object().bucket(app.stores.bucket());
    delete.key("inbox/d/default/0001_part_00").send().await.unwrap();
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_count_that_disagrees_stops_the_request_whose_parts_are_kept_for_a_redrive() {
    let app = start(REDSHIFT).await;
    let manifest = redshift_manifest(&[("default/0000_part_00", 3)]);
    app.drop_files(&[("0000_part_00", "id|ts\na|1\n"), ("manifest", &manifest)]).await;
    app.process().await;
    let words = r#"wrong_row_count: in "0000_part_00", there are 2 rows with the header, which Redshift counts too, and the manifest says 3"#;
    assert!(app.outcomes().await[0].contains(words), "{:?}", app.outcomes().await);

    wait(DAY).await;
    app.retry().await;
    let mut allowing = all_requests();
    allowing.allowed = vec![forebay_core::WarningCode::WrongRowCount];
    app.operator.redrive(&allowing).await;
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1"]);
}

async fn drop_dynamodb_export(app: &App, id: &str, data: &str, lines: &[String]) {
    let key = format!("inbox/d/default/AWSDynamoDB/{data}");
    let kind = if data.starts_with(id) { "FULL_EXPORT" } else { "INCREMENTAL_EXPORT" };
    let files = json!({"itemCount": lines.len(), "dataFileS3Key": key, "etag": "x"}).to_string();
    let summary =
        json!({"itemCount": lines.len(), "outputFormat": "DYNAMODB_JSON", "exportType": kind})
            .to_string();
    app.drop_files(&[
        (format!("AWSDynamoDB/{id}/_started"), Vec::new()),
        (format!("AWSDynamoDB/{data}"), gzip(lines.join("\n").as_bytes())),
        (format!("AWSDynamoDB/{id}/manifest-files.json"), files.into_bytes()),
        (format!("AWSDynamoDB/{id}/manifest-files.md5"), b"x".into()),
        (format!("AWSDynamoDB/{id}/manifest-summary.json"), summary.into_bytes()),
    ])
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_full_export_and_then_incremental_ones_leave_the_sources_items() {
    let deletes = "delete_when = { field = '_export_deleted', is_set = true }";
    // Only the full export is a snapshot, or the others would remove what they do not name.
    let snapshots = "snapshot = { scope = 'dataset', senders = ['default'], always = true, max_deleted = '100%' }";
    let app = start(&format!("{DYNAMODB}{deletes}\n{snapshots}")).await;
    let item = |id, n: u8| json!({"id": {"S": id}, "ts": {"N": "1"}, "n": {"N": n.to_string()}});
    let full = ["a", "b", "c"].map(|id| json!({"Item": item(id, 1)}).to_string());
    drop_dynamodb_export(&app, "01", "01/data/x.json.gz", &full).await;

    let change = |id, image: &str| {
        let keys = json!({"id": {"S": id}, "ts": {"N": "1"}});
        json!({"Metadata": {"WriteTimestampMicros": {"N": "17"}}, "Keys": keys, image: item(id, 2)})
            .to_string()
    };
    drop_dynamodb_export(
        &app,
        "02",
        "data/y.json.gz",
        &[change("a", "NewImage"), change("b", "OldImage")],
    )
    .await;
    drop_dynamodb_export(&app, "03", "data/z.json.gz", &[]).await;
    app.drop_files(&[("AWSDynamoDB/data/of-the-next.json.gz", "")]).await;
    app.process().await;

    assert_eq!(
        app.outcomes().await,
        ["01", "02", "03"].map(|id| format!("AWSDynamoDB/{id}/ completed"))
    );
    let items = app.stores.items().await;
    assert_eq!(item_keys(&app).await, ["a/1", "c/1"]);
    assert_eq!(items["a/1"], json!({"pk": "a", "sk": "1", "id": "a", "ts": 1, "n": 2}));
    assert_eq!(
        app.stores.keys("inbox/").await,
        ["inbox/d/default/AWSDynamoDB/data/of-the-next.json.gz"]
    );
}

#[tokio::test(start_paused = true)]
async fn parts_stay_while_the_archive_or_a_replay_needs_them_and_no_longer() {
    let mut app = start(SPARK).await;
    app.drop_files(&[("x/a.csv", "id,ts,n\na,1,7\n"), ("x/_SUCCESS", "")]).await;
    app.process().await;
    wait(DAY).await;
    app.retry().await;

    app.change_settings(&format!("{DATASET}{SPARK}fields.n = {{ type = 'number' }}"));
    app.operator.replay(&all_requests()).await;
    let [archived] = app.stores.keys("archive/").await.try_into().unwrap();
    app.stores.s3.delete_object().bucket(app.stores.bucket()).key(archived).send().await.unwrap();
    wait(DAY).await;
    app.retry().await;
    app.process().await;
    assert_eq!(app.stores.items().await["a/1"]["n"], 7);

    assert_ne!(app.stores.keys("parts/").await, [""; 0]);
    app.retry().await;
    assert_eq!(app.stores.keys("parts/").await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_folder_can_be_undone_and_erased() {
    let app = start(SPARK).await;
    for (folder, n) in [("x", 1), ("y", 2)] {
        let part = format!("id,ts,n\na,1,{n}\n");
        app.drop_files(&[
            (format!("{folder}/a.csv"), part),
            (format!("{folder}/_SUCCESS"), String::new()),
        ])
        .await;
        app.process().await;
    }
    let id = app.receipts().await[1].request_id;
    app.undo(&id.to_string()).await;
    assert_eq!(app.stores.items().await["a/1"]["n"], "1");

    app.operator.erase(id, &all_requests()).await.unwrap();
    let parts = app.stores.keys("parts/").await;
    assert!(parts.len() == 1 && !parts[0].contains(&id.to_string()), "{parts:?}");
}
