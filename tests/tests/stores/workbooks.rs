//! Tests of how a workbook's cells are converted to values.

use forebay_tests::{App, DATASET, workbooks::*};
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};
use serde_json::json;

use crate::support::*;

fn shown_as(format: &str) -> Format {
    Format::new().set_num_format(format)
}

#[tokio::test(start_paused = true)]
async fn a_sheet_yields_the_same_result_as_the_same_table_in_csv() {
    let tables = [
        "Prices, March\n\nID,ts,name\na,1,bolt\n\nb,1,\nID,ts,name\nc,1, nut ",
        ",id,ts\n0,a,1\n1,b,1",
        "id,ts,qty\na,1,5\nb,1,6\nTotal,1,11",
        "id,ts\na,1,stray\nb,1",
        "id,ts",
    ];
    for table in tables {
        let mut results = Vec::new();
        for (headers, body) in [(CSV, format!("{table}\n").into()), (WORKBOOK, of_text(table))] {
            let app = App::start(DATASET).await;
            let id = post_and_process(&app, headers, body).await;
            let lines = Vec::from_iter(
                app.rows(&id, "rejected").await.iter().map(|row| row["line"].clone()),
            );
            let receipt = app.receipt(&id).await;
            results.push((
                app.stores.items().await,
                lines,
                receipt["rows"].clone(),
                receipt["warnings"].clone(),
            ));
        }
        assert_eq!(results[0], results[1], "{table}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_workbook_is_known_by_its_content_when_it_is_posted_uploaded_or_replayed() {
    let app = App::start(&format!("{DATASET}records = '/rows'")).await;
    let body = |id: &str| of_text(&format!("Title,x\nid,ts\n{id},1"));
    for (id, content_type) in
        [("a", "application/x-www-form-urlencoded"), ("b", "application/vnd.ms-excel")]
    {
        app.post("d/requests", &[("content-type", content_type)], body(id)).await.accepted();
    }
    app.upload("application/octet-stream", body("c")).await;
    let rows = String::from_iter((0..600).map(|row| format!("\nmany{row},1")));
    let large =
        app.upload("text/csv; charset=cp949", of_text(&format!("Title,x\nid,ts{rows}"))).await;
    app.process().await;
    assert_eq!(app.summary(&large).await, "completed: 600 written");
    assert_eq!(item_keys(&app).await[..3], ["a/1", "b/1", "c/1"]);

    app.operator.replay(&all_requests()).await;
    assert_eq!(app.process().await.rows().written, 603);
}

#[tokio::test(start_paused = true)]
async fn numbers_are_what_was_typed_whatever_the_datasets_separator() {
    let app = App::start(&dataset("decimal_separator = ','", "n = { type = 'number' }")).await;
    let numbers = [0.1 + 0.2, 1.234, 4_006_381_333_931.0, 9_007_199_254_740_991.0, 1e21, -1.5e-7];
    let body = workbook(|sheet| {
        fill(sheet, "id,ts,n,text\n0,1\n1,1\n2,1\n3,1\n4,1\n5,1\n6,1\n7,1")?;
        sheet.write_column(1, 2, numbers)?.write_column(1, 3, numbers)?;
        sheet.write(7, 2, "1.234,5")?.write(7, 3, true)?;
        sheet.write_with_format(8, 2, 0.15, &shown_as("0%"))?.write_with_format(
            8,
            3,
            501,
            &shown_as("00000"),
        )
    });
    post_and_process(&app, WORKBOOK, body).await;
    let stored = stored_records(&app).await;
    let plain = [
        "0.3",
        "1.234",
        "4006381333931",
        "9007199254740991",
        "1000000000000000000000",
        "-0.00000015",
    ];
    let expected =
        plain.map(|both| (both, both)).into_iter().chain([("1234.5", "TRUE"), ("0.15", "00501")]);
    for (row, (number, text)) in expected.enumerate() {
        let item = stored[&row.to_string()].as_m().unwrap();
        assert_eq!(
            (decimal(item["n"].as_n().unwrap()), item["text"].as_s().unwrap().as_str()),
            (decimal(number), text)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn dates_honour_both_epochs_and_the_zone_and_need_no_parse() {
    let fields = "day = { type = 'date', parse = '%d/%m/%Y' }\n\
        at = { type = 'timestamp', timezone = 'Asia/Seoul' }";
    let app = App::start(&dataset("", fields)).await;
    let body = |id: &str, days_less: f64| {
        let at = |text| ExcelDateTime::parse_from_str(text).unwrap().to_excel() - days_less;
        let (day, time) = (shown_as("dd/mm/yyyy"), shown_as("d-mmm h:mm"));
        workbook(|sheet| {
            fill(sheet, &format!("id,ts,day,at,midnight,opens\n{id},1\n{id},2,02/03/2026"))?;
            sheet.write_with_format(1, 2, at("2026-03-01"), &day)?;
            sheet.write_with_format(1, 3, at("2026-03-01T10:00:00.250"), &time)?;
            sheet.write_with_format(1, 4, at("2026-03-02") - 1e-11, &time)?;
            sheet.write_with_format(1, 5, 0.40625, &shown_as("h:mm"))
        })
    };
    let from_1904 = |xml: String| xml.replace("<workbookPr ", "<workbookPr date1904=\"1\" ");
    post_and_process(&app, WORKBOOK, body("a", 0.0)).await;
    post_and_process(&app, WORKBOOK, with_part(&body("b", 1462.0), "xl/workbook.xml", from_1904))
        .await;
    let items = app.stores.items().await;
    for id in ["a", "b"] {
        let shown =
            ["day", "at", "midnight", "opens"].map(|name| items[&format!("{id}/1")][name].clone());
        assert_eq!(
            shown,
            ["2026-03-01", "2026-03-01T01:00:00.250Z", "2026-03-02 00:00:00", "09:45:00"]
        );
        assert_eq!(items[&format!("{id}/2")]["day"], "2026-03-02");
    }
}

#[tokio::test(start_paused = true)]
async fn a_formula_yields_its_saved_value_and_an_error_cell_is_rejected_unless_it_means_null() {
    let fields = "n = { type = 'number' }";
    let mut app = App::start(&dataset("decimal_separator = ','", fields)).await;
    let body = workbook(|sheet| {
        fill(sheet, "id,ts,n,note\na,1\nb,1\nc,1")?;
        sheet.write(1, 2, Formula::new("=1+1").set_result("2"))?.write(1, 3, "=1+1")?;
        sheet.write(2, 2, Formula::new("=1/0").set_result("#DIV/0!"))?;
        sheet.write(3, 2, 1.234)?.write(3, 3, Formula::new("=NA()").set_result("#N/A"))
    });
    let id = post_and_process(&app, WORKBOOK, body).await;
    assert_eq!(rejections(&app, &id).await, ["1 error_cell n", "2 error_cell note"]);
    assert_eq!(
        app.stores.items().await["a/1"],
        json!({"pk": "a", "sk": "1", "id": "a", "ts": "1", "n": 2, "note": "=1+1"})
    );

    // The rejected row records that 1.234 was a number cell, so the redrive does not read its point
    // as a thousands separator.
    app.change_settings(&dataset("decimal_separator = ','\nnull_values = ['#N/A']", fields));
    app.operator.redrive(&all_requests()).await;
    assert_eq!(
        app.stores.items().await["c/1"],
        json!({"pk": "c", "sk": "1", "id": "c", "ts": "1", "n": {"N": "1.234"}})
    );
    assert_eq!(rejections(&app, &id).await, ["1 error_cell n"]);
}

#[tokio::test(start_paused = true)]
async fn the_sheet_is_the_first_visible_one_or_the_one_that_was_named_on_arrival() {
    let mut book = Workbook::new();
    for name in ["Lists", "Prices", "Stock"] {
        let sheet = book.add_worksheet().set_name(name).unwrap();
        fill(sheet, &format!("id,ts\n{name},1"))
            .unwrap()
            .set_hidden(name == "Lists")
            .set_active(name == "Stock");
    }
    let body = book.save_to_buffer().unwrap();
    let lenient = format!("{DATASET}ignore_warnings = ['several_sheets']\n");
    let mut app = App::start(&lenient).await;
    app.post("d/requests", WORKBOOK, body.clone()).await.accepted();
    app.change_settings(&format!("{lenient}sheet = 'stock'"));
    app.process().await;
    assert_eq!(item_keys(&app).await, ["Prices/1"]);
    post_and_process(&app, WORKBOOK, body.clone()).await;
    assert_eq!(item_keys(&app).await, ["Prices/1", "Stock/1"]);

    app.change_settings(&format!("{DATASET}sheet = 'Orders'"));
    let reply = app.post("d/requests", WORKBOOK, body).await;
    assert_refused(
        &reply,
        400,
        "invalid_workbook",
        r#"no sheet "Orders", only "Lists", "Prices", "Stock""#,
    );
}

#[tokio::test(start_paused = true)]
async fn the_header_line_and_footer_settings_apply_to_a_workbook() {
    let app = App::start(&format!(
        "{DATASET}csv = {{ header_line = 3, skip_last_rows = 1, delimiter = ';' }}"
    ))
    .await;
    post_and_process(&app, WORKBOOK, of_text("Sorted by,id\n\nid,ts\na,1\nTotal,1")).await;
    let receipt = app.ingest(ONE_ROW.replace('a', "b")).await;
    assert_eq!(
        (item_keys(&app).await, &receipt["rows"]["total"]),
        (vec!["a/1".into(), "b/1".into()], &json!(1))
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_a_number_cell_has_rounded_is_rejected() {
    let app = App::start(DATASET).await;
    let body =
        workbook(|sheet| fill(sheet, "id,ts\n,1")?.write(1, 0, 12_345_678_901_234_567_890.0));
    assert_eq!(
        rejections(&app, &post_and_process(&app, WORKBOOK, body).await).await,
        ["0 suspicious_key id"]
    );
}

#[tokio::test(start_paused = true)]
async fn codes_and_times_of_day_are_known_by_any_of_their_formats() {
    let endless = "0".repeat(100_000);
    let cells = [
        (12_345_678.0, r"00000\-0000", "012345678"),
        (1067.0, "[$-407]00000", "01067"),
        (5.0, "0.00", "5"),
        (7.0, &endless, &format!("{:038}", 7)),
        (0.40625, r#"h"시" mm"분""#, "09:45:00"),
        (0.40625, "h AM/PM", "09:45:00"),
        (1.0, "hh:mm", "24:00:00"),
        (46_082.5, "hh:mm", "2026-03-01 12:00:00"),
    ];
    for (value, format, expected) in cells {
        let app = App::start(DATASET).await;
        let body = workbook(|sheet| {
            fill(sheet, "id,ts,v\na,1")?.write_with_format(1, 2, value, &shown_as(format))
        });
        post_and_process(&app, WORKBOOK, body).await;
        assert_eq!(app.stores.items().await["a/1"]["v"], expected, "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_placeholder_zero_that_a_program_saves_for_a_formula_is_not_a_saved_value() {
    let app = App::start(DATASET).await;
    let body = workbook(|sheet| fill(sheet, "id,ts,v\na,1")?.write(1, 2, Formula::new("=B2*2")));
    assert_refused(
        &app.post("d/requests", WORKBOOK, body.clone()).await,
        400,
        "invalid_workbook",
        "C2 has no saved value",
    );
    let calculated = |xml: String| xml.replace(" fullCalcOnLoad=\"1\"", "");
    post_and_process(&app, WORKBOOK, with_part(&body, "xl/workbook.xml", calculated)).await;
    assert_eq!(app.stores.items().await["a/1"]["v"], "0");
}
