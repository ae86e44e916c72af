//! Tests that a refusal or a rejection names what was really sent, and the setting that would
//! accept it.

use forebay_tests::{App, gzip};

use crate::{loading::*, support::*};

type Headers = &'static [(&'static str, &'static str)];

#[tokio::test(start_paused = true)]
async fn a_record_of_the_wrong_shape_is_rejected_with_its_member_names_and_the_setting_to_use() {
    let fields = "at = { type = 'timestamp' }\nday = { type = 'date' }\n\
        on = { type = 'date', parse = '%d.%m.%Y' }";
    let app = App::start(&keyed_by_id("ignore_warnings = ['missing_column']", fields)).await;
    let cases: [(Headers, &str, &[&str], &str); 12] = [
        (&[], r#"{"data":[{"id":"a"}]}"#, &["\"data\"", "`records` to \"/data\""], "`from`"),
        (
            &[],
            r#"{"ok":true,"page":{"a/b":[{"id":"a"}]}}"#,
            &["`records` to \"/page/a~1b\""],
            "`from`",
        ),
        (&[], r#"{"sku":"a","tags":[1]}"#, &["\"sku\", \"tags\"", "`from`"], "`records`"),
        (CSV, "sku,name\na,bolt", &["\"sku\", \"name\"", "`from`"], "`records`"),
        (&[], r#"{"id":null,"v":1}"#, &["give the record a value"], "`from`"),
        // This is what pandas' `to_json()` writes by default.
        (
            &[],
            r#"{"id":{"0":"a","1":"b"},"v":{"0":1.5,"1":null}}"#,
            &["\"id\", \"v\"", "`from`", "orient="],
            "`json`",
        ),
        (
            &[],
            r#"{"id":"a","at":{"$date":"2026-03-01T10:00:00Z"}}"#,
            &["`from`", "\"/at/$date\""],
            "orient",
        ),
        (&[], r#"{"id":"a","day":""}"#, &["`null_values`"], "`parse`"),
        (&[], r#"{"id":"a","day":"0000-00-00"}"#, &["`null_values`"], "`parse`"),
        (CSV, "id,on\na,00.00.0000", &["`null_values`"], "`parse`"),
        (CSV, "id,at\na,infinity", &["`null_values`"], "`parse`"),
        (&[], r#"["{\"id\":\"a\"}",{"id":"b"}]"#, &["encoded twice"], "`from`"),
    ];
    for (headers, body, words, misleading) in cases {
        let id = post_and_process(&app, headers, body).await;
        let row = app.rows(&id, "rejected").await.remove(0);
        let texts = ["message", "hint"].map(|part| row[part].as_str().unwrap_or_default());
        let message = &texts.join(" ").into();
        assert_says(message, words);
        assert!(!message.as_str().unwrap().contains(misleading), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unsupported_file_type_is_named_whatever_its_content_type_says() {
    let app = App::start(&keyed_by_id("", "")).await;
    let zip = b"PK\x03\x04\x14\0\0\0\x08\0\xa5\x8b[Content_Types].xml";
    let files: [(&[u8], &str); 8] = [
        (zip, "ZIP"),
        (zip, "XLSX"),
        (&gzip(zip), "ZIP"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", ".xls"),
        (&gzip(b"PAR1\x15\x04\x15\x14\x15\x18L\x15\x02\x15\0"), "Parquet"),
        (b"BZh91AY&SY\xc1\xc0\x80\xe2\0\0\x01", "bz2"),
        (b"\xfd7zXZ\0\0\x04\xe6\xd6", "xz"),
        (b"\x28\xb5\x2f\xfd\x04\x58\x39\0\0", "Zstandard"),
    ];
    for (file, name) in files {
        for content_type in
            ["application/octet-stream", "application/csv", "text/csv; charset=latin1"]
        {
            let reply =
                app.post("d/requests", &[("content-type", content_type)], file.to_vec()).await;
            assert_refused(&reply, 415, "unsupported_media_type", name);
            assert!(!reply.text.contains("charset="), "{}", reply.text);
        }
    }
    assert_nothing_stored(&app).await;
    let text = post_and_process(
        &app,
        &[("content-type", "text/csv; charset=latin1")],
        &b"PAR1,id\n\xe9,a"[..],
    )
    .await;
    assert_eq!(app.summary(&text).await, "completed: 1 written");
}

#[tokio::test(start_paused = true)]
async fn a_text_body_in_the_wrong_format_is_refused_with_the_name_of_its_real_format() {
    const ENCODED: &str = r#""[{\"id\":\"a\"}]""#;
    let plain = App::start(&keyed_by_id("", "")).await;
    let wrapped = App::start(&keyed_by_id("records = '/rows'", "")).await;
    let cases: [(&App, Headers, &str, &str, &str); 11] = [
        (&plain, &[], "id=a&name=hex+bolt", "invalid_json", "form-encoded"),
        (&wrapped, &[], "payload=%7B%22id%22%3A1%7D", "invalid_json", "form-encoded"),
        (&plain, CSV, "id=a&name=bolt", "invalid_csv", "form-encoded"),
        (&plain, &[], "<!DOCTYPE html>\n<p>Sign in", "invalid_json", "HTML"),
        (&plain, &[], ENCODED, "not_records", "a string that holds JSON"),
        (&wrapped, &[], ENCODED, "not_records", "a string that holds JSON"),
        (
            &wrapped,
            &[],
            &format!(r#"{{"rows":{ENCODED}}}"#),
            "not_records",
            "a string that holds JSON",
        ),
        (&plain, CSV, r#"[{"id":"a","name":"bolt"}]"#, "invalid_csv", "is JSON"),
        (&plain, CSV, "{\"id\":\"a\"}\n{\"id\":\"b\"}\n", "invalid_csv", "is JSON"),
        (&plain, CSV, "[\n  {\n    \"id\": \"a\"\n  }\n]", "invalid_csv", "is JSON"),
        (&plain, &[], "{'id': 'a'}", "invalid_json", "key must be a string"),
    ];
    for (app, headers, body, code, words) in cases {
        let reply = app.post("d/requests", headers, body.to_owned()).await;
        assert_refused(&reply, reply.status, code, words);
        assert!(!reply.text.contains("text/csv"), "{}", reply.text);
    }
}
