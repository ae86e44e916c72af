//! Tests of ZIP archives of data files, and of the rules that all bodies of parts share.

use forebay_tests::{
    App, DATASET,
    exports::{zip_of, zip_with},
    gzip, parquet_files, workbooks,
};
use parquet::file::properties::WriterProperties;
use serde_json::json;
use zip::CompressionMethod;

use crate::support::*;

const ZIP: &[(&str, &str)] = &[("content-type", "application/zip")];

/// Posts an archive, runs `process`, and returns the request's id.
async fn send(app: &App, archive: Vec<u8>) -> String {
    let id = app.post("d/requests", ZIP, archive).await.accepted();
    app.process().await;
    id
}

async fn assert_stopped(app: &App, archive: Vec<u8>, code: &str, words: &str) {
    let error = &app.receipt(&send(app, archive).await).await["error"];
    assert!(error["code"] == code && error["message"].as_str().unwrap().contains(words), "{error}");
    assert_eq!(app.stores.count("forebay").await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_files_are_one_request_in_the_order_of_their_names_and_errors_name_their_file() {
    let app = App::start(&dataset("", "file = { type = 'string', meta = 'source' }")).await;
    let archive = zip_of(&[
        ("day/10.csv", b"id,ts,n\nb,1,10\nc,,10\n".to_vec()),
        ("day/9.csv.gz", gzip(b"id;ts;n\na;1;9\nb;1;9\n")),
        ("day/empty.csv", Vec::new()),
        ("day/header.csv", b"id,ts,n\n".to_vec()),
        ("../../up.csv", b"id,ts,n\nd,1,0\n".to_vec()),
        ("README.txt", b"Our export".to_vec()),
        ("__MACOSX/day/._10.csv", vec![0, 5, 22, 7]),
        ("day/.DS_Store", vec![0, 0, 0, 1]),
        ("day/10.csv.part", b"id,ts,n\nb,".to_vec()),
        ("_temporary/0/11.csv", b"id,ts,n\nb,".to_vec()),
    ]);
    let id = send(&app, archive).await;

    assert_eq!(app.summary(&id).await, "completed_with_errors: 3 written, 2 rejected");
    let items = app.stores.items().await;
    let files = ["a/1", "b/1", "d/1"].map(|key| items[key]["file"].as_str().unwrap());
    assert_eq!(files, ["day/9.csv.gz", "day/10.csv", "../../up.csv"]);
    let rows = app.rows(&id, "rejected").await;
    let places =
        Vec::from_iter(rows.iter().map(|row| json!([row["part"], row["line"], row["code"]])));
    assert_eq!(
        places,
        [json!(["day/9.csv.gz", 3, "repeated_key"]), json!(["day/10.csv", 3, "empty_key"])]
    );
    assert!(rows[0]["message"].as_str().unwrap().contains(r#"line 2 of "day/10.csv""#));
    let errors = app.error_file(&id, "text/csv", "").await.text;
    assert!(errors.contains(r#"in ""day/10.csv"", "#), "{errors}");
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn every_format_can_be_in_an_archive_whether_that_is_stored_or_deflated() {
    let mut random = fastrand::Rng::with_seed(1);
    let notes = Vec::from_iter(
        (0..600).map(|_| String::from_iter((0..900).map(|_| random.alphanumeric()))),
    );
    let parquet = parquet_files::numbered(WriterProperties::builder(), 3, 200, |id| {
        notes[id as usize].clone()
    });
    let files = [
        ("a.parquet", parquet, 600),
        ("a.xlsx", workbooks::of_text("id,ts\nb,1"), 1),
        ("a.json", br#"[{"id":"a","ts":1},{"id":"b","ts":1}]"#.into(), 2),
        ("no-ending", br#"{"Item":{"id":{"S":"a"},"ts":{"N":"1"}}}"#.into(), 1),
    ];
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        for (name, content, rows) in &files {
            let app = App::start(DATASET).await;
            let id = send(&app, zip_with(method, &[(*name, content)])).await;
            assert_eq!(app.summary(&id).await, format!("completed: {rows} written"), "{name}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn each_part_drops_its_own_footer_and_gets_the_columns_in_its_path() {
    let app = App::start(&format!("{DATASET}csv.skip_last_rows = 1")).await;
    let archive = zip_of(&[
        ("shop=a%2Fb/0.csv", "id,ts\nA1,1\nA2,1\nEnd of report\n"),
        ("shop=__HIVE_DEFAULT_PARTITION__/0.csv", "id,ts\nB1,1\nEnd of report\n"),
    ]);
    assert_eq!(app.summary(&send(&app, archive).await).await, "completed: 3 written");
    let archive = zip_of(&[("shop=c/ts=7/0.jsonl", r#"{"id":"C1","ts":1}"#)]);
    assert_eq!(app.summary(&send(&app, archive).await).await, "completed: 1 written");

    let items = app.stores.items().await;
    assert_eq!(["A2/1", "B1/1", "C1/1"].map(|key| &items[key]["shop"]), ["a/b", "", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_path_gives_its_column_to_each_record_that_lacks_it_but_not_to_a_dynamodb_item() {
    let app = App::start(DATASET).await;
    let lines = "{\"id\":\"a\",\"ts\":1,\"shop\":\"own\"}\n{\"id\":\"b\",\"ts\":1}";
    send(&app, zip_of(&[("shop=c/0.jsonl", lines)])).await;
    send(&app, zip_of(&[("shop=c/0.json", r#"{"Item":{"id":{"S":"c"},"ts":{"N":"1"}}}"#)])).await;

    let items = app.stores.items().await;
    assert_eq!(
        json!(["a/1", "b/1", "c/1"].map(|key| &items[key]["shop"])),
        json!(["own", "c", null])
    );
}

#[tokio::test(start_paused = true)]
async fn a_part_whose_name_only_starts_like_a_note_is_read() {
    let app = App::start(DATASET).await;
    let archive = zip_of(&[
        ("LICENSE", "MIT"),
        ("licenses_0000_part_00", "id,ts\na,1\n"),
        ("licenses_manifest", "{}"),
        ("readme_pages", "id,ts\nb,1\n"),
    ]);
    assert_eq!(app.summary(&send(&app, archive).await).await, "completed: 2 written");
}

#[tokio::test(start_paused = true)]
async fn parts_that_are_unlike_each_other_stop_the_request_by_name() {
    let app = App::start(DATASET).await;
    let first = ("a.csv", "id,ts,n\na,1,1\n");
    for (second, code, words) in [
        (
            ("b.csv", "id,ts,m\nb,1,1\n"),
            "invalid_parts",
            r#"in "b.csv", the columns are not those of "a.csv": it lacks "n" and adds "m""#,
        ),
        (
            ("_b.csv", "id,ts,n\nb,1,1\n"),
            "invalid_parts",
            r#""_b.csv" is named both as a part and"#,
        ),
        (("_late/b.csv", "id,ts,n\nb,1,1\n"), "invalid_parts", "both as a part and as a hidden"),
        (("b.csv.part", "id,ts,n\nb,1,1\n"), "invalid_parts", "is named as an unfinished file"),
        (("cargo_manifest", "id,ts,n\nb,1,1\n"), "invalid_parts", "as a manifest"),
        (("_delta_log/0.json", "{}"), "invalid_parts", "a Delta Lake or Hudi table"),
        (("b.csv", "id,n,ts\nb,1,1\n"), "invalid_parts", "in another order"),
        (
            ("b.json", ONE_ROW),
            "invalid_parts",
            r#"in "b.json", the data is JSON, and "a.csv" is CSV"#,
        ),
        (
            ("b.csv", "id,ts,n\nb,1,\"1\n"),
            "invalid_csv",
            r#"in "b.csv", the quote that opens on line 2"#,
        ),
    ] {
        assert_stopped(&app, zip_of(&[first, second]), code, words).await;
    }

    let columns = |fields| {
        let column = || parquet_files::required(parquet_files::texts(["1".to_owned()]));
        parquet_files::file(fields, vec![column(), column()])
    };
    let parts = [
        ("a.parquet", columns("required binary id (STRING); required binary ts (STRING);")),
        ("b.parquet", columns("required binary id (STRING); required binary time (STRING);")),
    ];
    assert_stopped(&app, zip_of(&parts), "invalid_parts", r#"lacks "ts" and adds "time""#).await;

    let app =
        App::start(&dataset("records = '/rows'", "shop = { type = 'string', envelope = '/shop' }"))
            .await;
    let part = |shop| format!(r#"{{"shop":"{shop}","rows":[{ONE_ROW}]}}"#);
    let archive = zip_of(&[("a.json", part("a")), ("b.json", part("b"))]);
    assert_stopped(&app, archive, "invalid_parts", r#""b.json" has other values around"#).await;
}

#[tokio::test(start_paused = true)]
async fn a_damaged_archive_is_refused_with_its_cause() {
    let app = App::start(DATASET).await;
    let whole = zip_with(
        CompressionMethod::Stored,
        &[("a.csv", "id,ts\na,1\n"), ("b.csv", "id,ts\nb,1\n")],
    );
    let replaced = |from: &[u8], to: &[u8]| {
        let mut archive = whole.clone();
        for at in 0..=whole.len() - from.len() {
            if whole[at..].starts_with(from) {
                archive[at..at + to.len()].copy_from_slice(to);
            }
        }
        archive
    };
    let mut encrypted = whole.clone();
    encrypted[whole.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap() + 8] |= 1;
    for (archive, code, words) in [
        (whole[..whole.len() - 30].to_vec(), "invalid_zip", "cannot be read"),
        (
            replaced(b"b,1", b"b,2"),
            "invalid_zip",
            r#"in "b.csv", the ZIP archive cannot be read (the file does not have its stated checksum"#,
        ),
        (replaced(b"b.csv", b"a.csv"), "invalid_parts", "two files of one name"),
        (replaced(b"b.csv", b"k=\xbc/b"), "invalid_zip", "a name that is not UTF-8"),
        (encrypted, "invalid_zip", r#""a.csv" is encrypted"#),
        (zip_of(&[("README", "Hello")]), "empty_body", "no data file"),
        (zip_of(&[("inner.zip", &whole)]), "unsupported_media_type", "not inside another archive"),
    ] {
        assert_stopped(&app, archive, code, words).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_archive_that_states_too_much_is_refused_unread_and_one_that_states_too_little_as_soon_as_that_shows()
 {
    let app = App::start(DATASET).await;
    let whole = zip_of(&[("a.jsonl", format!("{ONE_ROW}\n").repeat(100_000))]);
    let stating = |bytes: u32| {
        let mut archive = whole.clone();
        let at = whole.windows(4).position(|mark| mark == b"PK\x01\x02").unwrap() + 24;
        archive[at..at + 4].copy_from_slice(&bytes.to_le_bytes());
        archive
    };
    assert_stopped(&app, stating(2 << 30), "inflated_too_large", r#""a.jsonl" is past the limit"#)
        .await;
    assert_stopped(&app, stating(5000), "invalid_zip", "its stated size").await;
}

#[tokio::test(start_paused = true)]
#[ignore = "slow without optimisation"]
async fn the_columns_in_a_path_count_towards_the_size_of_their_part() {
    let app = App::start(DATASET).await;
    let name = format!("k={}/a.csv", "x".repeat(1000));
    let archive = zip_of(&[(name.as_str(), format!("id\n{}", "a\n".repeat(1_100_000)))]);
    assert_stopped(&app, archive, "inflated_too_large", "a.csv\" is past the limit").await;
    assert_eq!(app.stores.keys("surveys/").await, [""; 0]);
}

#[test]
fn no_damage_to_an_archive_causes_a_panic_or_other_rows() {
    let files = [("a.csv", "id,ts\na,1\n".repeat(3)), ("b.csv", "id,ts\nb,1\n".into())];
    let rows_of = |archive: Vec<u8>| {
        let (name, body) = ("d".parse().unwrap(), bytes::Bytes::from(archive));
        let inference = forebay_core::Inference::from_sample(&name, "", &Default::default(), &body);
        inference.ok().map(|inference| inference.rows)
    };
    let mut random = fastrand::Rng::with_seed(1);
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let whole = zip_with(method, &files);
        assert_eq!(rows_of(whole.clone()), Some(4));
        for at in 4..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= random.u8(1..);
            // Damage to a name, or to the count of files, can hide one whole file.
            assert!([None, Some(1), Some(3), Some(4)].contains(&rows_of(damaged)), "byte {at}");
        }
    }
}
