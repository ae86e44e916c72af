//! Tests of Parquet files. `tests/libraries/test_parquet.py` compares the files of real writers with pyarrow.

use aws_sdk_dynamodb::{primitives::Blob, types::AttributeValue};
use forebay_format::{
    model::{codes::RequestCode, errors::Refusal},
    read::{Format, Manifest, Reader, Step},
};
use forebay_tests::{
    App, DATASET,
    parquet_files::{Column, Values::*, file, numbered, required, texts},
};
use parquet::{
    basic::Compression,
    file::properties::{WriterProperties, WriterVersion},
};
use serde_json::json;

use crate::support::*;

const PARQUET: &str = "application/vnd.apache.parquet";

/// Returns a file with the rows `a` and `b`, which have these further columns.
fn two_rows(fields: &str, columns: impl IntoIterator<Item = Column>) -> Vec<u8> {
    let keys = [required(texts(["a", "b"])), required(Integers(vec![1, 1]))];
    file(
        &format!("required binary id (STRING); required int64 ts; {fields}"),
        keys.into_iter().chain(columns).collect(),
    )
}

/// Uploads and processes a file, and returns the code and the message with which it is stopped.
async fn stopped_with(app: &App, body: Vec<u8>) -> String {
    let id = app.upload(PARQUET, body).await;
    app.process().await;
    let error = &app.receipt(&id).await["error"];
    format!("{} {}", error["code"].as_str().unwrap_or("none"), error["message"])
}

#[tokio::test(start_paused = true)]
async fn a_file_is_read_from_a_post_an_upload_and_the_inbox_whatever_it_is_called() {
    let app = App::start(&format!("{DATASET}inbox = true\n[senders.acme]\ndatasets = ['d']")).await;
    let of = |id: &str| {
        file(
            "required binary id (STRING); required int64 ts;",
            vec![required(texts([id])), required(Integers(vec![1]))],
        )
    };

    app.post("d/requests", &[("content-type", PARQUET)], of("a")).await.accepted();
    app.post("d/requests", CSV, of("b")).await.accepted();
    app.upload("application/octet-stream", of("c")).await;
    app.drop_file("d/acme/part-00000.gz.parquet", of("d")).await;
    app.drop_file("d/acme/0000_part_00", of("e")).await;
    wait(120).await;
    app.process().await;
    app.process().await;

    assert_eq!(item_keys(&app).await, ["a/1", "b/1", "c/1", "d/1", "e/1"]);
}

#[tokio::test(start_paused = true)]
async fn a_csv_header_may_start_like_parquet() {
    let app = App::start(DATASET).await;
    let id = post_and_process(&app, CSV, "PAR1,id,ts\nx,a,1\n").await;

    assert_eq!(app.summary(&id).await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn values_follow_their_logical_types() {
    let fields = "naive = { type = 'timestamp', timezone = 'Asia/Seoul', format = 'epoch_seconds' }\nold.type = 'string'";
    let app = App::start(&dataset("", fields)).await;
    let body = two_rows(
        "required int64 price (DECIMAL(18,4)); required int64 big (INTEGER(64,false));
        required int64 at (TIMESTAMP(MILLIS,true)); required int64 naive (TIMESTAMP(MICROS,false));
        required binary old; optional group tags (LIST) { repeated group list { optional binary element; } }",
        [
            required(Integers(vec![-5, 1])),
            required(Integers(vec![-1, 1])),
            required(Integers(vec![-1, 0])),
            required(Integers(vec![0, 0])),
            required(texts(["é", ""])),
            Column(texts([[0xff]]), &[3, 2, 0], &[0, 1, 0]),
        ],
    );
    post_and_process(&app, &[], body).await;

    let items = stored_records(&app).await;
    let (a, b) = (items["a"].as_m().unwrap(), items["b"].as_m().unwrap());
    assert_eq!(
        ["price", "big", "naive"].map(|name| a[name].as_n().unwrap()),
        ["-0.0005", "18446744073709551615", "-32400"]
    );
    assert_eq!(
        ["at", "old"].map(|name| a[name].as_s().unwrap()),
        ["1969-12-31T23:59:59.999Z", "é"]
    );
    let null = AttributeValue::Null(true);
    assert_eq!(
        a["tags"],
        AttributeValue::L(vec![AttributeValue::B(Blob::new([0xff])), null.clone()])
    );
    assert_eq!(b["tags"], null);
}

#[tokio::test(start_paused = true)]
async fn a_binary_set_keeps_the_bytes_of_its_list() {
    let app = App::start(&dataset("", "v.type = 'binary_set'")).await;
    let bytes: [&[u8]; 2] = [b"YWJj", b"\xfe"];
    let body = two_rows("repeated binary v;", [Column(texts(bytes), &[1, 1, 0], &[0, 1, 0])]);
    post_and_process(&app, &[], body).await;

    let items = stored_records(&app).await;
    let stored = items["a"].as_m().unwrap()["v"].as_bs().unwrap();
    assert!(
        stored.len() == 2 && bytes.iter().all(|one| stored.contains(&Blob::new(*one))),
        "{stored:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn text_that_looks_like_a_placeholder_stays_text() {
    let app = App::start(DATASET).await;
    let looks = [r"\u0062ase64:AAAA", "base64:AAAA"];
    post_and_process(&app, &[], two_rows("required binary v (STRING);", [required(texts(looks))]))
        .await;

    let items = app.stores.items().await;
    assert_eq!([&items["a/1"]["v"], &items["b/1"]["v"]], looks);
}

#[tokio::test(start_paused = true)]
async fn a_value_that_cannot_be_stored_is_rejected_by_its_column_unless_nothing_reads_it() {
    let mut app = App::start(DATASET).await;
    let body = two_rows(
        "optional fixed_len_byte_array(12) span (INTERVAL); required double n; required binary raw;",
        [
            Column(Fixed(vec![vec![0; 12]]), &[1, 0], &[]),
            required(Doubles(vec![1.0, f64::NAN])),
            required(texts([[0xff], [0]])),
        ],
    );
    let id = post_and_process(&app, &[], body).await;
    assert_eq!(rejections(&app, &id).await, ["0 wrong_type span", "1 wrong_type n"]);
    assert!(app.rows(&id, "rejected").await[0]["message"].to_string().contains("INTERVAL"));

    app.change_settings(&dataset("unknown_fields = 'drop'", "raw.type = 'json'"));
    app.operator.redrive(&all_requests()).await;

    assert_eq!(app.summary(&id).await, "completed: 2 written");
    assert_eq!(
        stored_records(&app).await["a"].as_m().unwrap()["raw"],
        AttributeValue::B(Blob::new([0xff]))
    );
}

#[tokio::test(start_paused = true)]
async fn row_groups_that_span_several_ranges_give_every_row() {
    let app = App::start(DATASET).await;
    let note = |id: u64| format!("{id:>5000}");
    let plain = WriterProperties::builder().set_dictionary_enabled(false);
    let id = app.upload(PARQUET, numbered(plain, 3, 500, note)).await;
    app.process().await;

    assert_eq!(app.summary(&id).await, "completed: 1500 written");
    let items = app.stores.items().await;
    assert!((0..1500).all(|id| items[&format!("{id}/1")]["note"] == json!(note(id))));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_not_whole_is_refused_with_its_cause() {
    let app = App::start(DATASET).await;
    let whole = two_rows("", []);
    let mut long_footer = whole.clone();
    long_footer[whole.len() - 5] = 1;
    let cases = [
        (whole[..whole.len() - 1].to_vec(), "cut off"),
        ([b"PARE", &whole[4..]].concat(), "encrypted"),
        (long_footer, "longer than the file"),
        (b"id,ts\na,1\n".to_vec(), "not Parquet"),
    ];
    for (body, cause) in cases {
        let reply = app.post("d/requests", &[("content-type", PARQUET)], body.clone()).await;
        assert_refused(&reply, 400, "invalid_parquet", cause);
        assert!(stopped_with(&app, body).await.contains(cause), "{cause}");
    }
    assert_refused(
        &app.post("d/validate", &[], whole).await,
        415,
        "unsupported_media_type",
        "--dry-run",
    );
}

#[tokio::test(start_paused = true)]
async fn a_fault_in_the_last_row_group_stops_the_request_before_any_row() {
    let app = App::start(DATASET).await;
    let mut body = numbered(WriterProperties::builder(), 2, 10, |id| format!("note {id}"));
    let at = body.windows(7).position(|bytes| bytes == b"note 15").unwrap();
    body[at - 2] = 0x7f;

    let error = stopped_with(&app, body).await;

    assert!(error.starts_with("invalid_parquet") && error.contains("note"), "{error}");
    assert_eq!(item_keys(&app).await, [""; 0]);
}

#[test]
fn a_small_file_that_inflates_past_the_limit_is_refused() {
    let zstd =
        || WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let note = |_| "x".repeat(50_000);
    // The first has large pages, and the second repeats one long value of its dictionary.
    for properties in [zstd().set_dictionary_enabled(false), zstd()] {
        let body = numbered(properties, 1, 200, note);
        assert!(body.len() < 10_000);

        assert_eq!(read(&body), Err(RequestCode::InflatedTooLarge));
    }
}

/// Returns the number of rows in a body that may inflate to a megabyte, or the code of its refusal.
fn read(body: &[u8]) -> Result<u32, RequestCode> {
    let settings = forebay_core::Settings::parse("test.toml", DATASET).unwrap();
    let dataset = settings.datasets.values().next().unwrap();
    let manifest = Manifest::of_file(dataset.layout(), Some(Format::Parquet), None);
    let read_all = || {
        let mut reader = Reader::whole(&manifest, &body.to_vec().into(), 1 << 20)?;
        while !matches!(reader.next(true)?, Step::End) {}
        Ok(reader.summary().total)
    };
    read_all().map_err(|refusal: Refusal| refusal.code)
}

#[test]
fn no_damage_to_one_byte_makes_the_reader_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut files = vec![two_rows(
        "optional group m (MAP) { repeated group key_value { required int64 key; optional binary value (STRING); } }",
        [
            Column(Integers(vec![1, 2]), &[2, 2, 1], &[0, 1, 0]),
            Column(texts(["x"]), &[3, 2, 1], &[0, 1, 0]),
        ],
    )];
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for has_dictionary in [false, true] {
            let properties = WriterProperties::builder()
                .set_writer_version(version)
                .set_dictionary_enabled(has_dictionary);
            files.push(numbered(properties, 1, 9, |id| format!("note {}", id % 4)));
        }
    }
    for whole in files {
        assert!(read(&whole).is_ok());
        let mut refused = 0;
        for at in 0..whole.len() {
            for byte in [0, 0x7f, 0xff, whole[at].wrapping_add(2), random.u8(..)] {
                let mut damaged = whole.clone();
                damaged[at] = byte;
                refused += usize::from(read(&damaged).is_err());
            }
        }
        assert!(refused > whole.len(), "{refused}");
    }
}
