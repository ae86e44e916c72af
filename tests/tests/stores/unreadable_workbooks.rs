//! Tests of workbooks that cannot be read.
//!
//! `programs/scale.rs` tests workbooks that would need too many resources.

use std::io::{Cursor, Write};

use forebay_tests::{App, DATASET, gzip, workbooks::*};

use crate::support::*;

fn archive_of(name: &str, text: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    zip.start_file(name, stored).unwrap();
    zip.write_all(text.as_bytes()).unwrap();
    zip.finish().unwrap().into_inner()
}

#[tokio::test(start_paused = true)]
async fn a_workbooks_fault_is_named_in_the_refusal_of_a_post_and_the_receipt_of_an_upload() {
    let app = App::start(DATASET).await;
    let good = of_text("id,ts\na,1");
    let (unsupported, invalid) = ((415, "unsupported_media_type"), (400, "invalid_workbook"));
    let cases = [
        (old_office_file("EncryptedPackage"), unsupported, "encrypted; remove its password"),
        (old_office_file("Workbook"), unsupported, "old Excel workbook (.xls)"),
        (
            archive_of("prices.csv", "id,ts"),
            unsupported,
            "ZIP archive, and no whole XLSX workbook; if it holds data files",
        ),
        (archive_of("xl/workbook.bin", ""), unsupported, "(.xlsb)"),
        (
            archive_of("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
            unsupported,
            "(.ods)",
        ),
        (gzip(&good), unsupported, "unpack it"),
        (good[..good.len() - 200].into(), invalid, "damaged or cut short"),
        (with_rows("<row><c><v>1</c></row>"), invalid, "damaged"),
        (
            with_rows(r#"<row><c r="A3"><v>1</v></c><c r="A2"><v>1</v></c></row>"#),
            invalid,
            "out of order",
        ),
        (
            with_rows(r#"<row r="2"><c r="C2"><f>1+1</f><v/></c></row>"#),
            invalid,
            "formula in C2 has no saved value",
        ),
        ("id,ts\na,1\n".into(), invalid, "no XLSX workbook, whatever its name says"),
        (
            of_text("Please fill in the next sheet"),
            invalid,
            "name its sheet in the dataset's `sheet`",
        ),
        (of_text(""), (400, "empty_body"), "sheet has no header"),
    ];
    for (body, (status, code), words) in &cases {
        assert_refused(&app.post("d/requests", WORKBOOK, body.clone()).await, *status, code, words);
    }
    assert_nothing_stored(&app).await;
    for (body, (_, code), words) in &cases {
        let id = app.upload(XLSX, body.clone()).await;
        app.process().await;
        let error = app.receipt(&id).await["error"].take();
        assert!(
            error["code"] == *code && error["message"].as_str().unwrap().contains(words),
            "{error}"
        );
    }
    assert_eq!(app.stores.keys("rejected/").await.len(), cases.len());
}

#[tokio::test(start_paused = true)]
async fn no_damage_to_a_workbooks_bytes_or_xml_causes_a_panic() {
    let app = App::start(DATASET).await;
    let mut random = fastrand::Rng::with_seed(13);
    let date = rust_xlsxwriter::Format::new().set_num_format("[$-409]yyyy-mm-dd hh:mm");
    let good = workbook(|sheet| {
        fill(sheet, "id,ts,v\na,1\nb,1,é")?.write_with_format(1, 2, 46_000.5, &date)
    });
    let parts =
        ["xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/styles.xml", "xl/workbook.xml"];
    let (brackets, mut statuses) = ("[".repeat(300), std::collections::BTreeSet::new());
    for attempt in 0..400 {
        let mut body = with_part(&good, parts[attempt % 4], |mut xml| {
            let positions = Vec::from_iter(xml.match_indices(['"', '>']).map(|(at, _)| at + 1));
            let text = random.choice([
                "-",
                "1e999",
                "99999999999",
                "é",
                "<",
                "<c/>",
                "<row/>",
                "NaN",
                &brackets,
            ]);
            xml.insert_str(*random.choice(&positions).unwrap(), text.unwrap());
            xml
        });
        if attempt % 5 == 0 {
            let at = random.usize(4..body.len());
            body[at] = random.u8(..);
        }
        statuses.insert(app.post("d/validate", WORKBOOK, body).await.status);
    }
    assert!(
        statuses.contains(&200) && statuses.contains(&400) && statuses.last() < Some(&500),
        "{statuses:?}"
    );
}
