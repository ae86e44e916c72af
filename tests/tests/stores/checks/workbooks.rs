//! Tests of the checks for cells that hold something other than what they show, and for workbooks
//! whose table could be on another sheet.

use forebay_tests::workbooks::*;
use rust_xlsxwriter::{Format, Workbook};
use serde_json::json;

use crate::{loading::*, support::*};

async fn load_workbook(body: Vec<u8>) -> Loaded {
    load(&keyed_by_id("", ""), WORKBOOK, body).await
}

fn sheets(sheets: &[(&str, &str)]) -> Workbook {
    let mut workbook = Workbook::new();
    for (name, table) in sheets {
        fill(workbook.add_worksheet().set_name(*name).unwrap(), table).unwrap();
    }
    workbook
}

fn shown_as(format: &str) -> Format {
    Format::new().set_num_format(format)
}

#[tokio::test(start_paused = true)]
async fn two_sheets_that_could_be_the_table_stop_the_request() {
    let mut months = sheets(&[("January", "id,n\na,1"), ("February", "id,n\nb,2")]);
    let body = months.save_to_buffer().unwrap();
    load_workbook(body.clone())
        .await
        .assert_stopped("several_sheets", &["\"January\"", "\"February\"", "`sheet`"]);
    let named = load(&keyed_by_id("sheet = 'February'", ""), WORKBOOK, body).await;
    named.assert_clean(json!([{"id": "b", "n": "2"}]));
}

#[tokio::test(start_paused = true)]
async fn a_sheet_that_continues_the_table_stops_the_request() {
    for more in ["A3,Pad,9\nA4,Clip,13", "ID no.,name,n\nA3,Pad,9"] {
        let mut pages = sheets(&[("Page 1", "id,name,n\nA1,Pen,4\nA2,Ink,7"), ("Page 2", more)]);
        load_workbook(pages.save_to_buffer().unwrap())
            .await
            .assert_stopped("several_sheets", &["\"Page 2\""]);
    }
}

#[tokio::test(start_paused = true)]
async fn cover_sheets_notes_lists_and_hidden_sheets_are_ignored() {
    let table = ("Data", "id,n\na,1");
    let mut hidden = sheets(&[table, ("Old", "id,n\nb,2")]);
    hidden.worksheet_from_index(1).unwrap().set_hidden(true);
    for mut workbook in [
        sheets(&[("Cover", "Price list\nPlease fill in the next sheet"), table]),
        sheets(&[table, ("Lists", "colour,size\nred,S"), ("Sheet3", "")]),
        sheets(&[("Help", "Column,Meaning\nid,The key\nn,A count"), table]),
        hidden,
    ] {
        load_workbook(workbook.save_to_buffer().unwrap())
            .await
            .assert_clean(json!([{"id": "a", "n": "1"}]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_merged_cell_gives_its_value_to_each_row() {
    let plain = Format::new();
    let merged =
        workbook(|sheet| fill(sheet, "id,brand\na\nb\nc")?.merge_range(1, 1, 2, 1, "Acme", &plain));
    let loaded = load_workbook(merged).await;
    assert_eq!(loaded.assert_passes().column("brand"), json!(["Acme", "Acme", ""]));

    let two_header_rows = workbook(|sheet| {
        fill(sheet, "\n,net,gross\na,1,2")?.merge_range(0, 0, 1, 0, "id", &plain)?;
        sheet.merge_range(0, 1, 0, 2, "Price", &plain)
    });
    load_workbook(two_header_rows)
        .await
        .assert_clean(json!([{"id": "a", "net": "1", "gross": "2"}]));
    let title =
        workbook(|sheet| fill(sheet, "\n\nid,n\na,1")?.merge_range(0, 0, 1, 1, "Stock", &plain));
    load_workbook(title).await.assert_clean(json!([{"id": "a", "n": "1"}]));
}

#[tokio::test(start_paused = true)]
async fn a_time_is_read_as_the_sheet_shows_it() {
    let strict = with_rows(
        r#"<row r="2"><c r="A2"><v>1</v></c><c r="C2" t="d"><v>PT0H11M0.000S</v></c></row>"#,
    );
    assert_eq!(load_workbook(strict).await.assert_passes().column("v"), json!(["00:11:00"]));

    let ten_o_clock = 46_082.0 + 10.0 / 24.0;
    let body = workbook(|sheet| {
        fill(sheet, "id,at\na\nb")?;
        sheet.write_with_format(
            1,
            1,
            ten_o_clock - 0.002 / 86_400.0,
            &shown_as("yyyy-mm-dd hh:mm:ss"),
        )?;
        sheet.write_with_format(
            2,
            1,
            ten_o_clock - 0.25 / 86_400.0,
            &shown_as("yyyy-mm-dd hh:mm:ss.000"),
        )
    });
    let shown = json!(["2026-03-01 10:00:00", "2026-03-01 09:59:59.750"]);
    assert_eq!(load_workbook(body).await.assert_passes().column("at"), shown);
}

#[tokio::test(start_paused = true)]
async fn a_number_cell_that_has_lost_digits_rejects_its_row() {
    let numbers = [1_234_567_890_123_456_789_f64, 123_456_789_012_345.0, 5e18];
    let body = workbook(|sheet| fill(sheet, "id,n\na\nb\nc")?.write_column(1, 1, numbers));
    let loaded = load_workbook(body).await;
    loaded.assert_rejects(&["2 suspicious_number"], &["15 digits", "as text"]);
    assert_eq!(loaded.column("n"), json!(["123456789012345", "5000000000000000000"]));
}

#[tokio::test(start_paused = true)]
async fn a_key_keeps_the_prefix_and_the_zeros_of_its_format() {
    let body = workbook(|sheet| {
        fill(sheet, "id")?.write_with_format(1, 0, 7, &shown_as("\"A-\"0000"))?;
        sheet.write_with_format(2, 0, 301_234_567, &shown_as("0#########"))?;
        sheet.write_with_format(3, 0, 1234, &shown_as("#,##0"))?;
        sheet.write_with_format(4, 0, 5, &shown_as("0"))
    });
    assert_eq!(
        load_workbook(body).await.assert_passes().column("id"),
        json!(["0301234567", "1234", "5", "A-0007"])
    );
}

#[tokio::test(start_paused = true)]
async fn a_formula_without_a_saved_value_rejects_its_row() {
    let row = |row: u32, cell: &str| {
        format!(r#"<row r="{row}"><c r="A{row}"><v>{row}</v></c><c r="C{row}"{cell}</c></row>"#)
    };
    let rows = [
        row(2, "><f>1+1</f><v>2</v>"),
        row(3, "><f>2+2</f>"),
        row(4, r#" t="str"><f>""</f><v></v>"#),
    ];
    let loaded = load_workbook(with_rows(&rows.concat())).await;
    loaded.assert_rejects(&["3 error_cell"], &["no saved value"]);
    assert_eq!(loaded.column("v"), json!(["2", ""]));

    let by_a_program = workbook(|sheet| {
        fill(sheet, "id,v\na\nb")?.write(
            1,
            1,
            rust_xlsxwriter::Formula::new("=1+1").set_result("2"),
        )?;
        sheet.write(2, 1, rust_xlsxwriter::Formula::new("=2+2"))
    });
    load_workbook(by_a_program).await.assert_rejects(&["3 error_cell"], &["no saved value"]);
}
