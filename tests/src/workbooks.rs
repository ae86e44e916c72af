//! Builds workbooks for tests: ordinary workbooks, and workbooks whose XML a test writes by hand.

use std::io::{Cursor, Read, Write};

use calamine::{Reader, Xlsx};
use rust_xlsxwriter::{Workbook, Worksheet, XlsxError};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

pub const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

/// Returns a workbook with one sheet, whose cells `fill` writes.
pub fn workbook(fill: impl FnOnce(&mut Worksheet) -> Result<&mut Worksheet, XlsxError>) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet()).unwrap();
    workbook.save_to_buffer().unwrap()
}

/// Returns a workbook of text cells. `table` has a line for each row, with commas between cells.
pub fn of_text(table: &str) -> Vec<u8> {
    workbook(|sheet| fill(sheet, table))
}

pub fn fill<'s>(sheet: &'s mut Worksheet, table: &str) -> Result<&'s mut Worksheet, XlsxError> {
    sheet.write_row_matrix(0, 0, table.lines().map(|line| line.split(',')))
}

/// Returns the cells of the first sheet as text, and asserts that the sheet has no formulas.
pub fn cells_of(bytes: &[u8]) -> Vec<Vec<String>> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).unwrap();
    let name = workbook.sheet_names()[0].clone();
    assert_eq!(
        workbook.worksheet_formula(&name).unwrap().used_cells().count(),
        0,
        "the workbook has formulas"
    );
    let range = workbook.worksheet_range(&name).unwrap();
    range.rows().map(|row| row.iter().map(ToString::to_string).collect()).collect()
}

/// Returns a copy of a workbook in which `change` has rewritten the part called `name`.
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

/// Returns a workbook with the header `id,ts,v`, followed by these `<row>` elements.
pub fn with_rows(xml: &str) -> Vec<u8> {
    let insert = |sheet: String| sheet.replace("</sheetData>", &format!("{xml}</sheetData>"));
    with_part(&of_text("id,ts,v"), "xl/worksheets/sheet1.xml", insert)
}

/// Returns a compound file with one stream. Old and encrypted workbooks use this container.
pub fn old_office_file(stream: &str) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create(Cursor::new(Vec::new())).unwrap();
    file.create_stream(stream).unwrap().write_all(&[7; 100]).unwrap();
    file.into_inner().into_inner()
}

/// Returns small workbooks that would inflate to gigabytes, each with text that the message of its
/// refusal must contain.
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
    let mut with_false_size = of_text("id,ts,v");
    let directory =
        with_false_size.windows(24).rposition(|name| name == b"xl/worksheets/sheet1.xml").unwrap()
            - 46;
    with_false_size[directory + 24..directory + 28].copy_from_slice(&0xF000_0000_u32.to_le_bytes());
    vec![
        (with_false_size, "inflates past"),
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
