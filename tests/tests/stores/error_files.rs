//! Tests of what an error file contains, and that its values are unchanged when it is resubmitted.

use forebay_tests::{App, workbooks::*};
use rust_xlsxwriter::{Format, Formula};
use serde_json::json;

use crate::support::*;

const NUMBER: &str = "n = { type = 'number' }";
/// Cell values that a spreadsheet would evaluate or alter, or that need escaping.
const AWKWARD: [&str; 14] = [
    "=1+1",
    "+49 30 1",
    "-x",
    "@SUM(A1)",
    "007",
    "1.50",
    "'quoted",
    "''",
    "#N/A",
    " a;b, \"c\"\n\td ",
    "\u{1}_x000D_\r\n",
    "2026-03-01",
    "TRUE",
    "상품",
];

fn csv_rows(bytes: &[u8], delimiter: u8) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).delimiter(delimiter).from_reader(bytes);
    reader.into_deserialize().map(Result::unwrap).collect()
}

/// Returns a request's error file in the given format, with each `x` corrected to 5.
async fn corrected(app: &App, id: &str, media_type: &str) -> Vec<u8> {
    let file = app.error_file(id, media_type, "").await;
    assert_eq!(file.status, 200, "{}", file.text);
    match media_type {
        XLSX => with_part(&file.bytes, "xl/sharedStrings.xml", |xml| {
            xml.replace("<t>x</t>", "<t>5</t>")
        }),
        _ => file.text.replace(",x,", ",5,").replace(";x;", ";5;").into(),
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_file_has_the_senders_columns_in_order_and_then_the_line_and_every_error() {
    let app = App::start(&dataset("", &format!("{NUMBER}\nok = {{ type = 'boolean' }}"))).await;
    let id = post_and_process(
        &app,
        CSV,
        "Title\nts,N,id,ok\n1,x,a,maybe\n1,2,b,y\n1,3,c\n1,4,d,y,more\n",
    )
    .await;
    let csv = app.error_file(&id, "text/csv", "").await;
    let xlsx = app.error_file(&id, XLSX, "").await;
    assert_eq!(
        csv.headers["content-disposition"],
        format!("attachment; filename=\"{id}-errors.csv\"")
    );
    assert!(csv.text.starts_with('\u{feff}') && xlsx.headers["content-type"] == XLSX);
    for rows in [csv_rows(&csv.bytes, b','), cells_of(&xlsx.bytes)] {
        assert_eq!(rows[0][..6], ["ts", "N", "id", "ok", "_forebay_line", "_forebay_error"]);
        let own = Vec::from_iter(rows[1..].iter().map(|row| row[..5].join(",")));
        assert_eq!(own, ["1,x,a,maybe,3", "1,3,c,,5", "1,4,d,y,6"]);
        assert!(
            rows[1][5].starts_with("N: \"x\" is not a number")
                && rows[1][5].contains(" | ok: \"maybe\"")
        );
        assert_eq!(rows[3][7], "more");
    }
    assert!(
        app.error_file(&id, "text/csv;q=0, application/json, text/csv", "").await.json["rows"]
            .is_array()
    );
}

#[tokio::test(start_paused = true)]
async fn no_cell_can_run_as_a_formula_and_each_cell_is_unchanged_when_resubmitted() {
    for media_type in ["text/csv", XLSX] {
        let app = App::start(&dataset("", NUMBER)).await;
        let mut body = csv::Writer::from_writer(Vec::new());
        body.write_record(["id", "ts", "n", "=name"]).unwrap();
        for (row, text) in AWKWARD.iter().enumerate() {
            body.write_record([&format!("{row:03}"), "1", "x", text]).unwrap();
        }
        let id = post_and_process(&app, CSV, body.into_inner().unwrap()).await;
        let cells = csv_rows(&app.error_file(&id, "text/csv", "").await.bytes, b',').concat();
        assert!(cells.iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
        assert_eq!(cells_of(&app.error_file(&id, XLSX, "").await.bytes)[1][3], "=1+1");

        let again = post_and_process(
            &app,
            &[("content-type", media_type)],
            corrected(&app, &id, media_type).await,
        )
        .await;
        assert_eq!(app.summary(&again).await, format!("completed: {} written", AWKWARD.len()));
        let items = app.stores.items().await;
        for (row, text) in AWKWARD.iter().enumerate() {
            let id = format!("{row:03}");
            assert_eq!(
                items[&format!("{id}/1")],
                json!({"pk": id, "sk": "1", "id": id, "ts": "1", "n": 5, "=name": text})
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_workbooks_numbers_dates_and_errors_keep_their_types_when_resubmitted() {
    let fields = format!(
        "{NUMBER}\nprice = {{ type = 'number' }}\nday = {{ type = 'date', parse = '%d.%m.%Y' }}"
    );
    for media_type in ["text/csv", XLSX] {
        let app = App::start(&dataset("decimal_separator = ','\nsheet = 'Sheet1'", &fields)).await;
        let body = workbook(|sheet| {
            fill(sheet, "id,ts,n,price,day,size\na,1,x\nb,1,x")?
                .write(1, 3, 1.234)?
                .write(1, 5, 1.234)?;
            sheet.write_with_format(1, 4, 46_082, &Format::new().set_num_format("dd.mm.yyyy"))?;
            sheet.write(2, 5, Formula::new("=NA()").set_result("#N/A"))
        });
        let id = post_and_process(&app, WORKBOOK, body).await;
        let again = post_and_process(
            &app,
            &[("content-type", media_type)],
            corrected(&app, &id, media_type).await,
        )
        .await;
        assert_eq!(rejections(&app, &again).await, ["1 error_cell size"]);
        let item = &app.stores.items().await["a/1"];
        assert_eq!(
            [&item["price"], &item["day"], &item["size"]],
            [&json!({"N": "1.234"}), &json!("2026-03-01"), &json!("1.234")]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_resubmitted_error_file_ignores_the_csv_settings_of_the_dataset() {
    let settings = "csv = { delimiter = '|', quote = '', header_line = 3, skip_last_rows = 1 }\n\
        unknown_fields = 'reject'";
    for media_type in ["text/csv", XLSX] {
        let app =
            App::start(&dataset(settings, &format!("{NUMBER}\nname = {{ type = 'string' }}")))
                .await;
        let id =
            post_and_process(&app, CSV, "a\nb\nid|ts|n|name\na|1|x|12\" disc, \"black\"\nTotal\n")
                .await;
        post_and_process(
            &app,
            &[("content-type", media_type)],
            corrected(&app, &id, media_type).await,
        )
        .await;
        assert_eq!(app.stores.items().await["a/1"]["name"], "12\" disc, \"black\"");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resubmitted_error_file_is_never_a_snapshot_however_it_arrives() {
    let snapshot =
        "inbox = true\nsnapshot = { scope = 'dataset', always = true, senders = ['default'] }";
    let app = App::start(&dataset(snapshot, NUMBER)).await;
    let id = post_and_process(&app, CSV, "id,ts,n\na,1,1\nb,1,x\nc,1,3\n").await;
    let csv = corrected(&app, &id, "text/csv").await;
    let xlsx = corrected(&app, &id, XLSX).await;
    app.post("d/requests?snapshot=true", CSV, csv.clone()).await.accepted();
    app.upload("application/octet-stream", xlsx).await;
    app.drop_file("d/default/errors.csv", csv).await;
    app.process().await;
    assert_eq!(item_keys(&app).await, ["a/1", "b/1", "c/1"]);
    let receipts = app.receipts().await;
    assert_eq!(
        (receipts.len(), receipts.iter().filter(|receipt| receipt.snapshot.is_some()).count()),
        (4, 1)
    );
    app.assert_drained().await;
}

#[tokio::test(start_paused = true)]
async fn the_error_file_of_json_records_has_a_column_for_each_member() {
    let app = App::start(&dataset("", NUMBER)).await;
    let id =
        post_and_process(&app, &[], r#"[{"n":"x","id":"a","ts":1,"tags":["b"]}, 7, {"ts":null}]"#)
            .await;
    let rows = cells_of(&app.error_file(&id, XLSX, "").await.bytes);
    let own = Vec::from_iter(rows.iter().map(|row| row[..5].join(" ")));
    assert_eq!(own, ["n id ts tags record", "x a 1 [\"b\"] ", "    7", "    "]);
}

#[tokio::test(start_paused = true)]
async fn a_cell_too_long_for_a_workbook_is_left_out_and_rejects_its_row_again() {
    let app = App::start(&dataset("", NUMBER)).await;
    let id =
        post_and_process(&app, CSV, format!("id,ts,n,text\na,1,x,{}\n", "y".repeat(40_000))).await;
    let file = corrected(&app, &id, XLSX).await;
    assert!(cells_of(&file)[1][5].contains("too long for a workbook"));
    assert_eq!(
        rejections(&app, &post_and_process(&app, WORKBOOK, file).await).await,
        ["0 error_cell text"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_error_file_too_large_for_one_reply_is_served_in_parts_only_on_request() {
    let app = App::start(&dataset("", NUMBER)).await;
    let rows = String::from_iter((0..600).map(|row| format!("r{row},1,x,{}\n", "y".repeat(9000))));
    let id = app.upload("text/csv", format!("id,ts,n,text\n{rows}")).await;
    app.process().await;
    assert_refused(
        &app.error_file(&id, "text/csv", "").await,
        406,
        "file_too_large",
        "`?cursor=0`",
    );
    let first = app.error_file(&id, "text/csv", "?cursor=0").await;
    let second = app
        .error_file(
            &id,
            "text/csv",
            &format!("?cursor={}", first.headers["forebay-next"].to_str().unwrap()),
        )
        .await;
    assert!(first.bytes.len() <= 4_400_000 && !second.headers.contains_key("forebay-next"));
    let ids = [first, second]
        .map(|part| csv_rows(&part.bytes, b',').split_off(1))
        .concat()
        .into_iter()
        .map(|row| row[0].clone());
    assert!(ids.eq((0..600).map(|row| format!("r{row}"))));
    assert_eq!(cells_of(&app.error_file(&id, XLSX, "").await.bytes).len(), 601);
}

#[tokio::test(start_paused = true)]
async fn a_short_row_stays_rejected_and_a_date_is_read_by_its_pattern_again() {
    for media_type in ["text/csv", XLSX] {
        let fields = format!("{NUMBER}\nday = {{ type = 'date', parse = '%Y-%d-%m' }}");
        let app = App::start(&dataset("", &fields)).await;
        let id = post_and_process(&app, CSV, "id,ts,n,day\na,1,x,2026-01-03\nb,1,5\n").await;
        let again = post_and_process(
            &app,
            &[("content-type", media_type)],
            corrected(&app, &id, media_type).await,
        )
        .await;
        assert_eq!(app.summary(&again).await, "completed_with_errors: 1 written, 1 rejected");
        assert_eq!(app.stores.items().await["a/1"]["day"], "2026-03-01");
    }
}
