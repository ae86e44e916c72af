//! Tests that everyday input needs at most one simple setting, and that the advice in error
//! messages works when it is followed.

use forebay_core::Settings;
use forebay_tests::{App, DATASET, gzip, vendors::Vendor, workbooks::*};
use serde_json::json;

use crate::{loading::*, support::*};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test(start_paused = true)]
async fn a_body_of_unknown_type_is_read_as_a_table_unless_it_starts_like_json() {
    let app = App::start(&keyed_by_id("inbox = true", "[senders.acme]\ndatasets = ['d']")).await;
    app.drop_file("d/acme/export.txt", "id,n\na,1\n").await;
    app.drop_file("d/acme/000.gz", gzip(b"id,n\nb,1\n")).await;
    app.drop_file("d/acme/0000_part_00", "id|n\nc|1\n").await;
    app.drop_file("d/acme/Unicode text.txt", utf16("id\tn\r\nd\t1\r\n")).await;
    app.drop_file("d/acme/records.txt", r#" {"id":"e","n":"1"}"#).await;
    app.send("id,n\nf,1\n").await;
    app.post("d/requests", &[("content-type", "text/plain")], "id,n\ng,1\n").await.accepted();
    let id = app.upload("application/octet-stream", "id,n\nh,1\n").await;
    app.process().await;
    assert_eq!(Loaded::of(&app, id).await.column("n"), json!(vec!["1"; 8]));
}

#[tokio::test(start_paused = true)]
async fn the_settings_can_name_the_columns_of_a_table_without_a_header() {
    let settings = keyed_by_id("csv.columns = ['id', 'name']", "");
    let items = json!([{"id": "A1", "name": "Pen"}, {"id": "A2", "name": "Ink"}]);
    for body in ["A1,Pen\nA2,Ink\n", "A1|Pen\nA2|Ink", "id,name\nA1,Pen\nA2,Ink\n"] {
        load(&settings, CSV, body).await.assert_clean(items.clone());
    }
    load(&settings, WORKBOOK, of_text("A1,Pen\nA2,Ink")).await.assert_clean(items);
    load(&settings, CSV, "A1,Pen\nA2,Ink,3\n").await.assert_rejects(&["2 wrong_cell_count"], &[]);
}

#[tokio::test(start_paused = true)]
async fn a_row_can_be_a_delete_because_a_field_is_set() {
    let settings = keyed_by_id("delete_when = { field = 'deleted_at', is_set = true }", "");
    let app = App::start(&settings).await;
    app.ingest(r#"[{"id":"a"},{"id":"d"}]"#).await;
    let body = r#"[{"id":"a","deleted_at":"2026-03-01"},{"id":"b","deleted_at":null},{"id":"c"}]"#;
    assert_eq!(
        load_into(&app, "", &[], body).await.assert_passes().column("id"),
        json!(["b", "c", "d"])
    );
    let table = load_into(&app, "", CSV, "id,deleted_at\nb,\nd,2026-03-01\n").await;
    assert_eq!(table.assert_passes().column("id"), json!(["b", "c"]));
}

#[tokio::test(start_paused = true)]
async fn a_column_may_appear_twice_if_no_field_reads_it() {
    let body = "id,price,note,note\na,1,x,y\n";
    let dropping = keyed_by_id("unknown_fields = 'drop'", "price = { type = 'number' }");
    assert_eq!(load(&dropping, CSV, body).await.assert_passes().column("price"), json!([1]));
    let storing = load(&keyed_by_id("", ""), CSV, body).await;
    storing.assert_clean(json!([{"id": "a", "price": "1", "note": "x", "note_2": "y"}]));
    let reading = load(&keyed_by_id("", "note = { type = 'string' }"), CSV, body).await;
    reading.assert_fails("invalid_csv", &["\"note\" twice"]);
}

#[tokio::test(start_paused = true)]
async fn amounts_may_have_the_datasets_currency_and_no_other() {
    let settings = keyed_by_id("", "n = { type = 'number', currency = '$' }");
    let body = "id,n\na,\"$1,299.00\"\nb,-$1.80\nc,(3.00)\nd,€5\ne,7\n";
    let loaded = load(&settings, CSV, body).await;
    assert_eq!(
        loaded.assert_rejects(&["5 wrong_type"], &[]).column("n"),
        json!([1299, {"N": "-1.8"}, -3, 7])
    );
}

#[tokio::test(start_paused = true)]
async fn a_time_field_may_accept_several_formats() {
    let settings =
        keyed_by_id("", "at = { type = 'timestamp', parse = ['epoch_seconds', 'rfc3339'] }");
    let body = r#"[{"id":"a","at":1772359200},{"id":"b","at":"2026-03-01T11:00:00+01:00"}]"#;
    let loaded = load(&settings, &[], body).await;
    assert_eq!(loaded.assert_passes().column("at"), json!(vec!["2026-03-01T10:00:00.000Z"; 2]));
}

#[tokio::test(start_paused = true)]
async fn svix_signs_under_its_own_headers() {
    let sender =
        "[senders.s]\ndatasets = ['d']\nsignature = 'svix'\nwebhook_secrets = [{ env = 'S' }]";
    let secret = "whsec_c3ZpeCBzZWNyZXQgZm9yIHRlc3Rz";
    let app = App::with_variables(&format!("{DATASET}{sender}"), &[("S", secret)]).await;
    let standard = Vendor::Standard.sign(secret, "msg_1", app.clock.now(), ONE_ROW);
    let names = ["svix-signature", "svix-timestamp", "svix-id"];
    let headers = names.into_iter().zip(standard).map(|(name, (_, value))| (name, value)).collect();
    let id = app.deliver("d/requests", &headers, ONE_ROW).await.accepted();
    assert_eq!(app.deliver("d/requests", &headers, ONE_ROW).await.accepted(), id);
    assert_eq!(app.deliver("d/requests", &headers, &ONE_ROW.replace('a', "b")).await.status, 401);
}

#[tokio::test(start_paused = true)]
async fn a_workbook_whose_xml_is_in_utf_16_is_refused() {
    let mut body = of_text("id,name\na,상품");
    for part in ["xl/workbook.xml", "xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"] {
        body = with_part(&body, part, |xml| utf16(&xml.replace("UTF-8", "UTF-16")));
    }
    let reply = App::start(&keyed_by_id("", "")).await.post("d/requests", WORKBOOK, body).await;
    assert_refused(&reply, 400, "invalid_workbook", "UTF-16");
}

#[tokio::test(start_paused = true)]
async fn advice_neither_loses_a_value_nor_leads_to_another_rejection() {
    let (number, comma) = ("v = { type = 'number' }", "decimal_separator = ','");
    let required = "v = { type = 'timestamp', required = true }";
    for (settings, field, value, says, does_not_say) in [
        ("", number, "$25", "`currency`", "null_values"),
        ("", number, "BOI=", "not a number", "null_values"),
        (comma, number, "twelve", "-12,5", "-12.5"),
        ("", required, "0000-00-00", "a real one", "null_values"),
        ("", "v = { type = 'date' }", "31/12/9999", "%d/%m/%Y", "ambiguous"),
    ] {
        let loaded = load(&keyed_by_id(settings, field), CSV, format!("id,v\na,{value}\n")).await;
        let row = loaded.rejected[0].to_string();
        assert!(row.contains(says) && !row.contains(does_not_say), "{row}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_row_has_the_senders_name_for_its_column() {
    let settings = keyed_by_id("", "price = { type = 'number', from = '/Unit Price' }");
    let loaded = load(&settings, CSV, "Prices\n\nid,UNIT PRICE\na,x\n").await;
    assert_eq!(loaded.assert_rejects(&["4 wrong_type"], &[]).rejected[0]["column"], "UNIT PRICE");
    let file = loaded.app.error_file(&loaded.id, "text/csv", "").await.text;
    assert!(file.contains("UNIT PRICE: "), "{file}");
}

#[test]
fn a_template_may_not_misspell_a_declared_field() {
    let fields = "paymentId = { type = 'string' }\nlineId = { type = 'integer' }";
    let parse = |placeholder: &str| {
        Settings::parse("my.toml", &dataset("", fields).replace("{ts}", placeholder))
    };
    for (placeholder, remedy) in [("{paymentID}", "paymentId"), ("{lineId:05}", "lineId")] {
        let error = parse(placeholder).unwrap_err().to_string();
        assert!(error.starts_with("my.toml:4: ") && error.contains(remedy), "{error}");
    }
    for placeholder in ["{paymentId}", "{orderId}", "{dc:title}"] {
        parse(placeholder).unwrap();
    }
}
