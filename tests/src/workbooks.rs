//! Workbooks for tests: ordinary ones, and ones whose XML a test spells out.

use std::io::{Cursor, Read, Write};

use calamine::{Reader, Xlsx};
use rust_xlsxwriter::{Workbook, Worksheet, XlsxError};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

pub const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

/// One sheet, as `fill` leaves it.
pub fn workbook(fill: impl FnOnce(&mut Worksheet) -> Result<&mut Worksheet, XlsxError>) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet()).unwrap();
    workbook.save_to_buffer().unwrap()
}

/// Text cells, with a comma between two and a line for each row.
pub fn of_text(table: &str) -> Vec<u8> {
    workbook(|sheet| fill(sheet, table))
}

pub fn fill<'s>(sheet: &'s mut Worksheet, table: &str) -> Result<&'s mut Worksheet, XlsxError> {
    sheet.write_row_matrix(0, 0, table.lines().map(|line| line.split(',')))
}

/// The first sheet's cells, with a formula in place of its value.
pub fn cells_of(bytes: &[u8]) -> Vec<Vec<String>> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).unwrap();
    let name = workbook.sheet_names()[0].clone();
    assert_eq!(
        workbook.worksheet_formula(&name).unwrap().used_cells().count(),
        0,
        "it has formulas"
    );
    let range = workbook.worksheet_range(&name).unwrap();
    range.rows().map(|row| row.iter().map(ToString::to_string).collect()).collect()
}

/// The same workbook with one part changed.
pub fn with_part<T: AsRef<[u8]>>(
    bytes: &[u8],
    name: &str,
    change: impl FnOnce(String) -> T,
) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(bytes)).unwrap();
    let (mut new, mut text) = (ZipWriter::new(Cursor::new(Vec::new())), String::new());
    old.by_name(name).unwrap().read_to_string(&mut text).unwrap();
    for index in 0..old.len() {
        let part = old.by_index_raw(index).unwrap();
        if part.name_raw() != name.as_bytes() {
            new.raw_copy_file(part).unwrap();
        }
    }
    new.start_file(name, SimpleFileOptions::default()).unwrap();
    new.write_all(change(text).as_ref()).unwrap();
    new.finish().unwrap().into_inner()
}

/// A workbook with the header `id,ts,v`, and then these `<row>` elements.
pub fn with_rows(xml: &str) -> Vec<u8> {
    let insert = |sheet: String| sheet.replace("</sheetData>", &format!("{xml}</sheetData>"));
    with_part(&of_text("id,ts,v"), "xl/worksheets/sheet1.xml", insert)
}

/// The container of an old or an encrypted workbook, with one stream in it.
pub fn old_office_file(stream: &str) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    file.create_stream(stream).unwrap().write_all(&[7; 100]).unwrap();
    file.into_inner().into_inner()
}

/// Small workbooks that would take gigabytes, each with the words of its refusal.
pub fn bombs() -> Vec<(Vec<u8>, &'static str)> {
    let strings = |more: String| {
        with_part(&of_text("id,ts,v"), "xl/sharedStrings.xml", |xml| {
            xml.replace("</sst>", &(more + "</sst>"))
        })
    };
    let long = strings(format!("<si><t>{}</t></si>", "x".repeat(1_000_000)));
    let uses = "<row><c t=\"s\"><v>3</v></c></row>".repeat(100_000) + "</sheetData>";
    let styles = |xml: String| {
        let format = format!(
            "<numFmts><numFmt numFmtId=\"200\" formatCode=\"{}\"/></numFmts><fonts",
            "0".repeat(500_000)
        );
        let many = "<xf numFmtId=\"200\"/>".repeat(50_000) + "</cellXfs>";
        xml.replacen("<fonts", &format, 1).replace("</cellXfs>", &many)
    };
    let far = (2..100_000).map(|row| format!("<row><c r=\"XFD{row}\"><v>1</v></c></row>"));
    let mut claims_much = of_text("id,ts,v");
    let directory =
        claims_much.windows(24).rposition(|name| name == b"xl/worksheets/sheet1.xml").unwrap() - 46;
    claims_much[directory + 24..directory + 28].copy_from_slice(&0xF000_0000_u32.to_le_bytes());
    vec![
        (claims_much, "inflates past"),
        (
            with_part(&long, "xl/worksheets/sheet1.xml", |xml| xml.replace("</sheetData>", &uses)),
            "inflates past",
        ),
        (with_rows(&String::from_iter(far)), "inflates past"),
        (strings("<si/>".repeat(3_000_000)), "distinct texts and styles"),
        (with_part(&of_text("id,ts,v"), "xl/styles.xml", styles), "distinct texts and styles"),
        (
            with_rows(&format!("<row><c t=\"str\"><v>{}</v></c></row>", "&lt;".repeat(3_000_000))),
            "a cell of the workbook",
        ),
    ]
}
