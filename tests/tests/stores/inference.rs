//! Tests that the settings inferred from a sample can load that sample, and later files like it.

use forebay_core::{Answers, Inference, Settings};
use forebay_tests::{App, gzip, repository, workbooks::*};
use serde_json::json;

use crate::support::*;

fn infer(content_type: &str, body: impl Into<bytes::Bytes>) -> Inference {
    infer_with_answers(&[], content_type, body)
}

/// Infers settings with each answer given under its question's topic, as it is on a terminal.
fn infer_with_answers(
    answers: &[(&str, &str)],
    content_type: &str,
    body: impl Into<bytes::Bytes>,
) -> Inference {
    let mut given = Answers::default();
    given.by_topic.extend(answers.iter().map(|&(topic, answer)| (topic.into(), answer.into())));
    Inference::from_sample(
        &"d".parse().unwrap(),
        content_type,
        &given,
        &body.into() as &bytes::Bytes,
    )
    .unwrap()
}

fn topics(inference: &Inference) -> Vec<&str> {
    inference.questions.iter().map(|question| question.topic.as_str()).collect()
}

/// Returns the text of all the questions, concatenated.
fn question_text(inference: &Inference) -> String {
    inference.questions.iter().map(|question| question.text.as_str()).collect()
}

/// Returns the settings as a user would answer them in the file: with the questions deleted, and
/// with each line that ends in one of `answers` uncommented.
fn answered_settings(inference: &Inference, answers: &[&str]) -> String {
    let answer = |line: &str| {
        if answers.iter().any(|answer| line.ends_with(answer)) {
            format!("{}\n", line.trim_start_matches("# "))
        } else {
            format!("{line}\n")
        }
    };
    inference.settings.lines().filter(|line| !line.contains("question.")).map(answer).collect()
}

/// Loads a body under these settings, and returns the app and the request's summary.
async fn load(settings: &str, content_type: &str, body: impl Into<bytes::Bytes>) -> (App, String) {
    let app = App::start(settings).await;
    let id = post_and_process(&app, &[("content-type", content_type)], body).await;
    let summary = app.summary(&id).await;
    (app, summary)
}

#[tokio::test(start_paused = true)]
async fn each_type_fits_every_value_and_codes_stay_text() {
    let body = "sku,name,price,plz,stock,ok,day,at,country,empty\n\
        7,bolt,1.5,01067,NA,yes,31/03/2026,2026-03-01T10:00:00Z,NA,\n\
        8,bolt,2,10115,3,No,01/04/2026,2026-03-01T10:00:00+09:00,DE,\n";
    let inference = infer("text/csv", body);
    assert_eq!(topics(&inference), [""; 0]);
    let (app, summary) = load(&inference.settings, "text/csv", body).await;
    assert_eq!(summary, "completed: 2 written");
    let expected = json!({
        "pk": "D#7", "sk": "ITEM", "sku": "7", "name": "bolt", "price": {"N": "1.5"},
        "plz": "01067", "ok": true, "day": "2026-03-31", "at": "2026-03-01T10:00:00.000Z",
        "country": "NA", "empty": "",
    });
    assert_eq!(app.stores.items().await["D#7/ITEM"], expected);
}

#[tokio::test(start_paused = true)]
async fn an_ambiguity_becomes_a_question_that_blocks_the_dataset_until_it_is_answered() {
    let body = "id;Sold at;amount\na;01/02/2026 10:00;1,234\nb;03/04/2026 11:00;5\n";
    let inference = infer("text/csv", body);
    assert_eq!(
        topics(&inference),
        ["decimal_separator", "\"Sold at\".parse", "\"Sold at\".timezone"]
    );
    let error = Settings::parse("my.toml", &inference.settings).unwrap_err().to_string();
    let line =
        inference.settings.lines().position(|line| line.starts_with("question.")).unwrap() + 1;
    assert!(
        error.starts_with(&format!("my.toml:{line}: ")) && error.contains("decimal comma"),
        "{error}"
    );

    let settings = answered_settings(
        &inference,
        &["\"%m/%d/%Y %H:%M\"", "timezone = \"UTC\"", "separator = \",\""],
    );
    let item =
        load(&settings, "text/csv", body).await.0.stores.items().await.remove("D#a/ITEM").unwrap();
    assert_eq!(
        [&item["Sold at"], &item["amount"]],
        [&json!("2026-01-02T10:00:00.000Z"), &json!({"N": "1.234"})]
    );
}

#[tokio::test(start_paused = true)]
async fn the_key_is_unique_in_the_sample_and_any_names_and_values_load() {
    let wrapped = concat!(
        r#"{"links":[{"a":1}],"data":{"rows":[{"who":{"id":1},"v":[1]},"#,
        r#"{"who":{"id":2},"v":[1]}]}}"#,
    );
    let cases: [(&str, Vec<u8>, &[&str]); 7] = [
        ("application/json", gzip(wrapped.as_bytes()), &["D#1/ITEM", "D#2/ITEM"]),
        (
            "application/x-ndjson",
            "{\"v\":NaN,\"deviceId\":\"a\"}\n{\"v\":1,\"deviceId\":\"b\",\"\\u007f\\n\":\"\"}"
                .into(),
            &["D#a/ITEM", "D#b/ITEM"],
        ),
        (
            "text/csv",
            "day,shop,item\n2026-03-01,n,a#1\n2026-03-02,n,a#1\n2026-03-01,s,a#1\n2026-03-01,n,b\n"
                .into(),
            &["D#n/a#1|2026-03-01", "D#n/a#1|2026-03-02", "D#n/b|2026-03-01", "D#s/a#1|2026-03-01"],
        ),
        (
            "text/csv",
            "pk,{x},_forebay_y,A,a\np,1,2,3,4\nq,1,2,3,4\nq,1,2,3,4\n".into(),
            &["D#p/ITEM", "D#q/ITEM"],
        ),
        (
            "text/csv",
            "at,v\n2026-03-01T10:00:00.000001Z,1.5\n2026-03-01T10:00:00Z,1.5\n".into(),
            &["D/2026-03-01T10:00:00.000000Z", "D/2026-03-01T10:00:00.000001Z"],
        ),
        (
            "text/csv; charset=cp949",
            encoding_rs::EUC_KR.encode("상품,가격\n가,1\n나,1\n").0.into(),
            &["D#가/ITEM", "D#나/ITEM"],
        ),
        (XLSX, of_text("Stock\nsku,qty\na,1\nb,1\nc,1"), &["D#a/ITEM", "D#b/ITEM", "D#c/ITEM"]),
    ];
    for (content_type, body, keys) in cases {
        let inference = infer(content_type, body.clone());
        let (app, summary) = load(&answered_settings(&inference, &[]), content_type, body).await;
        assert!(summary.starts_with("completed:"), "{summary}\n{}", inference.settings);
        assert_eq!(item_keys(&app).await, keys, "{}", inference.settings);
    }
}

#[test]
fn an_uncertain_key_or_table_raises_a_question_and_a_sample_without_rows_is_refused() {
    let question_text = |body: &str| question_text(&infer("text/csv", body.to_owned()));
    assert!(
        question_text("at,v\n2026-03-01,1.5\n2026-03-01,2.5\n2026-03-02,1.5\n")
            .contains("repeats \"at\" a correction? The sample has 1 row like")
    );
    assert!(question_text("a,b\n1,\n,2\n").contains("Which field names a row?"));
    assert!(question_text("id,n\na,1\nb,2\nTotal,3\n").contains("totals or notes"));
    assert!(question_text("id;n\na;1.200\nb;30\n").contains("decimal point"));
    assert_eq!(question_text("id,ip,n\na,192.168.100.200,1.5\nb,10.100.100.101,1.200\n"), "");
    assert!(infer("text/csv", "Order No.,Customer\n1,a\n2,b\n").settings.contains("D#{Order No.}"));
    let error = Inference::from_sample(
        &"d".parse().unwrap(),
        "application/json",
        &Answers::default(),
        &bytes::Bytes::from("[]"),
    )
    .unwrap_err();
    assert!(error.to_string().contains("no rows to learn from"));
}

#[tokio::test(start_paused = true)]
async fn an_uncertain_header_line_or_sheet_raises_a_question_and_the_line_can_be_given() {
    let titled = "Supplier:,Acme\nExported:,today\nsku,qty,price\na,1,2\nb,1,2\n";
    assert!(question_text(&infer("text/csv", titled)).contains("`--header-line`"));
    let answers = Answers { header_line: 3.try_into().ok(), ..Answers::default() };
    let inference = Inference::from_sample(
        &"d".parse().unwrap(),
        "text/csv",
        &answers,
        &bytes::Bytes::from(titled),
    )
    .unwrap();
    assert_eq!(load(&inference.settings, "text/csv", titled).await.1, "completed: 2 written");

    let mut book = rust_xlsxwriter::Workbook::new();
    let broken = rust_xlsxwriter::Formula::new("=1/0").set_result("#DIV/0!");
    fill(book.add_worksheet(), "sku,qty\na,1\nb").unwrap().write(2, 1, broken).unwrap();
    fill(book.add_worksheet().set_name("Products").unwrap(), "sku,name\nc,bolt").unwrap();
    let Inference { settings, questions, .. } = infer(XLSX, book.save_to_buffer().unwrap());
    assert!(
        questions[0].text.contains("\"Products\"")
            && questions[1].text.contains("1 cells with an error")
    );
    assert!(settings.contains("qty = { type = \"number\" }"));
}

#[tokio::test(start_paused = true)]
async fn a_sample_of_one_device_keeps_the_device_in_the_key() {
    let sample = "deviceId,time,score\nd1,2026-03-01T10:00:00Z,1\nd1,2026-03-01T10:01:00Z,2\n";
    let later = "deviceId,time,score\nd1,2026-03-01T10:00:00Z,1\nd2,2026-03-01T10:00:00Z,2\n";
    let (app, _) =
        load(&answered_settings(&infer("text/csv", sample), &[]), "text/csv", later).await;
    assert_eq!(item_keys(&app).await.len(), 2);
}

#[test]
fn a_key_that_is_unique_by_chance_is_asked_about() {
    for sample in ["order_id,line,sku,qty\n1,1,A,2\n2,1,B,3\n3,1,C,1\n", "id,name\n1,a\n1,b\n2,b\n"]
    {
        assert_eq!(topics(&infer("text/csv", sample)), ["key"], "{sample}");
    }
    for sample in ["sku,brand_id,qty\nA,1,2\nB,2,3\n", "id,order_id\n1,7\n2,8\n"] {
        assert_eq!(topics(&infer("text/csv", sample)), [""; 0], "{sample}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_with_a_list_in_it_is_not_taken_for_a_wrapper() {
    let json = "application/json";
    let order = r#"{"id":5001,"total":"9.50","line_items":[{"id":1}]}"#;
    assert_eq!(topics(&infer(json, order)), ["records"]);
    let (app, _) =
        load(&infer_with_answers(&[("records", "")], json, order).settings, json, order).await;
    assert_eq!(item_keys(&app).await, ["D#5001/ITEM"]);

    for page in [
        r#"{"orders":[{"id":1},{"id":2}]}"#,
        r#"{"count":2,"next":null,"results":[{"id":1},{"id":2}]}"#,
    ] {
        assert_eq!(load(&infer(json, page).settings, json, page).await.1, "completed: 2 written");
    }
}

#[tokio::test(start_paused = true)]
async fn the_inferred_types_do_not_damage_the_values_of_later_files() {
    for (sample, later, expected) in [
        (
            "Article No,PLZ\n7,80331\n",
            "Article No,PLZ\n007,01067\n7,80331\n",
            json!({"Article No": "007", "PLZ": "01067"}),
        ),
        (
            "id,stock,country\na,NA,DE\nb,3,FR\n",
            "id,stock,country\na,NA,NA\n",
            json!({"id": "a", "country": "NA"}),
        ),
        ("id,n\n101 ,1\n102,1\n", "id,n\n101 ,1\n", json!({"id": "101", "n": 1})),
    ] {
        let settings = answered_settings(&infer("text/csv", sample), &[]);
        assert_eq!(
            crate::loading::load(&settings, CSV, later).await.assert_passes().items[0],
            expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_century_of_a_short_year_is_asked_for() {
    let body = "id,born\na,25/12/65\n";
    assert_eq!(topics(&infer("text/csv", body)), ["born.first_year"]);
    let settings = infer_with_answers(&[("born.first_year", "1930")], "text/csv", body).settings;
    assert_eq!(
        load(&settings, "text/csv", body).await.0.stores.items().await["D#a/ITEM"]["born"],
        "1965-12-25"
    );
}

#[tokio::test(start_paused = true)]
async fn a_first_row_that_looks_like_a_record_is_asked_about() {
    let body = "A1,Pen,9.5\nA2,Ink,3\n";
    assert!(topics(&infer("text/csv", body)).contains(&"columns"));
    let named = infer_with_answers(&[("columns", "sku,name,price")], "text/csv", body);
    assert_eq!(load(&named.settings, "text/csv", body).await.1, "completed: 2 written");

    for header in ["sku,2025,2026\nA1,5,6\n", "sku,address1,pm25\nA1,Main St,6\n"] {
        assert!(!topics(&infer("text/csv", header)).contains(&"columns"), "{header}");
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "needs ../shared"]
async fn the_public_files_load_with_no_rejected_row_once_the_questions_are_answered() {
    let files = [
        ("korean_prices_by_shop.csv", 1, 10_781),
        ("machine_temperature_system_failure.csv", 2, 22_695),
        ("nyc_airport_weather_hourly.csv", 0, 16_000),
        ("usgs_earthquakes.json", 0, 1707),
    ];
    for (name, questions, rows) in files {
        let body = std::fs::read(repository(&format!("../shared/data/{name}"))).unwrap();
        let content_type = if name.ends_with(".csv") { "text/csv" } else { "application/json" };
        let inference = infer(content_type, body.clone());
        assert_eq!(inference.questions.len(), questions, "{}", inference.settings);
        let (app, summary) = load(
            &answered_settings(&inference, &["timezone = \"UTC\""]),
            content_type,
            body.clone(),
        )
        .await;
        assert!(summary.starts_with("completed:"), "{summary}\n{}", inference.settings);
        // Only rows that are equal in every column share an item.
        let distinct = std::collections::HashSet::<_>::from_iter(
            body.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()),
        );
        let expected = if name.ends_with(".csv") { distinct.len() - 1 } else { rows };
        assert_eq!((inference.rows, app.stores.count("forebay").await), (rows, expected), "{name}");
    }
}
