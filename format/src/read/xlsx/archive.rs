//! Makes a workbook safe to hand to calamine, which inflates and loads whatever it is given.
//!
//! This module reads the parts that calamine needs once, checks them against the limits, and copies
//! them to a new archive. calamine therefore sees nothing that has not been measured.

use std::io::{BufRead, BufReader, Cursor, Read};

use quick_xml::events::Event;
use zip::{ZipArchive, ZipWriter};

use super::{
    refusals::{damaged, inflates_past},
    yielder::Yielder,
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{RECORD_BYTES, WORKBOOK_HELD_BYTES, WORKBOOK_PARTS},
    },
    read::sniff,
};

/// The signature that starts each file's entry in a ZIP archive's directory.
const ENTRY_MARK: &[u8] = b"PK\x01\x02";
const MAX_DEPTH: usize = 64;
/// The approximate memory that calamine uses for a shared string, besides its text.
const STRING_OVERHEAD: u64 = 56;
/// The approximate memory that calamine uses for any other element that it loads.
const ELEMENT_OVERHEAD: u64 = 768;
const MERGE_OVERHEAD: u64 = 64;

/// A workbook that is within the limits.
pub struct Measured {
    pub archive: Vec<u8>,
    pub has_formulas: bool,
    /// The workbook asks to be recalculated when it is opened. Programs that cannot calculate
    /// formulas set that flag.
    pub is_uncalculated: bool,
    /// Some cell is merged with the one below it.
    pub merges_rows: bool,
}

#[derive(Default)]
struct Totals {
    held_bytes: u64,
    has_formulas: bool,
    is_uncalculated: bool,
    merges_rows: bool,
}

pub async fn measure(body: &[u8], max_xml_bytes: u64) -> Result<Measured, Refusal> {
    // Merely opening the archive takes memory for each part, so the parts are counted first.
    if memchr::memmem::find_iter(body, ENTRY_MARK).count() > WORKBOOK_PARTS {
        return Err(too_much(&format!("over {WORKBOOK_PARTS} parts")));
    }
    let mut zip = ZipArchive::new(Cursor::new(body)).map_err(|cause| {
        let has_sheets = memchr::memmem::find(body, b"xl/").is_some();
        if has_sheets { damaged(cause) } else { sniff::other_archive(body) }
    })?;

    let mut needed = Vec::new();
    let mut xml_bytes = 0_u64;
    let mut is_workbook = false;
    for index in 0..zip.len() {
        let part = zip.by_index_raw(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        is_workbook |= name.contains("workbook") && name.ends_with(".xml");
        if is_needed(&name) {
            needed.push(index);
            xml_bytes = xml_bytes.saturating_add(part.size());
        }
    }
    if !is_workbook {
        return Err(sniff::other_archive(body));
    }
    if xml_bytes > max_xml_bytes {
        return Err(inflates_past(max_xml_bytes));
    }

    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    let mut totals = Totals::default();
    for index in needed {
        let part = zip.by_index(index).map_err(damaged)?;
        let stated_bytes = part.size();
        totals.add(part, stated_bytes).await?;
        zip.by_index_raw(index).and_then(|part| copy.raw_copy_file(part)).map_err(damaged)?;
    }
    let archive = copy.finish().map_err(damaged)?.into_inner();
    Ok(Measured {
        archive,
        has_formulas: totals.has_formulas,
        is_uncalculated: totals.is_uncalculated,
        merges_rows: totals.merges_rows,
    })
}

/// Returns whether calamine needs this part. It does not need pictures, charts or macros.
fn is_needed(name: &str) -> bool {
    let has_cells = ["sheet", "workbook", "styles", "sharedstrings"];
    name.ends_with(".rels")
        || (name.ends_with(".xml") && has_cells.iter().any(|word| name.contains(word)))
}

/// The depth of the outermost open element of some kind, or `None` outside such elements.
#[derive(Default)]
struct OpenElement(Option<usize>);

impl OpenElement {
    fn is_open(&self) -> bool {
        self.0.is_some()
    }

    fn enter(&mut self, depth: usize) {
        self.0.get_or_insert(depth);
    }

    fn leave(&mut self, depth: usize) {
        self.0.take_if(|entered| *entered == depth);
    }
}

impl Totals {
    async fn add(&mut self, part: impl Read, stated_bytes: u64) -> Result<(), Refusal> {
        let mut part = BufReader::new(part.take(RECORD_BYTES as u64));
        // In UTF-16, every other byte of `<?xml` is zero.
        if part.fill_buf().map_err(damaged)?.iter().take(4).any(|byte| *byte == 0) {
            return Err(RequestCode::InvalidWorkbook.because(
                "the workbook's XML is UTF-16, and only UTF-8 is read; open it in a spreadsheet \
                 and save it again",
            ));
        }
        let mut xml = quick_xml::Reader::from_reader(part);
        xml.config_mut().expand_empty_elements = true;
        let mut buffer = Vec::new();
        let mut yielder = Yielder::default();
        let mut depth = 0;
        // `cell` tracks cells and shared strings, and `held` the elements that calamine keeps in
        // memory.
        let mut cell = OpenElement::default();
        let mut held = OpenElement::default();
        let mut styles = 0;
        let mut longest_held_tag = 0;

        loop {
            // A whole cell or shared string has one size limit. Elsewhere, the limit applies to
            // each XML event.
            if !cell.is_open() {
                xml.get_mut().get_mut().set_limit(RECORD_BYTES as u64);
            }
            buffer.clear();
            let before = xml.buffer_position();
            let event = xml.read_event_into(&mut buffer);
            if xml.get_ref().get_ref().limit() == 0 {
                return Err(RequestCode::RecordTooLarge.because(format!(
                    "a cell of the workbook is past the limit of {RECORD_BYTES} bytes; shorten it"
                )));
            }

            let bytes = xml.buffer_position() - before;
            match event.map_err(damaged)? {
                Event::Start(tag) => {
                    depth += 1;
                    match tag.local_name().as_ref() {
                        "c" => cell.enter(depth),
                        "f" => self.has_formulas = true,
                        "mergeCell" => {
                            self.held_bytes += MERGE_OVERHEAD;
                            let range = tag.try_get_attribute("ref").map_err(damaged)?;
                            self.merges_rows |= range.is_some_and(|range| spans_rows(&range.value));
                        }
                        "calcPr" => {
                            let asked = tag.try_get_attribute("fullCalcOnLoad").map_err(damaged)?;
                            self.is_uncalculated =
                                asked.is_some_and(|flag| ["1", "true"].contains(&&*flag.value));
                        }
                        "si" => {
                            self.held_bytes += STRING_OVERHEAD;
                            cell.enter(depth);
                            held.enter(depth);
                        }
                        name @ ("xf" | "numFmt" | "font" | "fill" | "border" | "sheet"
                        | "definedName" | "Relationship") => {
                            self.held_bytes += ELEMENT_OVERHEAD + 2 * bytes;
                            if name == "xf" {
                                styles += 1;
                            }
                            held.enter(depth);
                        }
                        _ => {}
                    }
                    if held.is_open() {
                        longest_held_tag = longest_held_tag.max(bytes);
                    }
                }
                Event::End(_) => {
                    cell.leave(depth);
                    held.leave(depth);
                    depth = depth.saturating_sub(1);
                }
                Event::Eof => return Ok(()),
                _ if held.is_open() => self.held_bytes += bytes,
                _ => {}
            }

            // Each style gets its own copy of a number format and of a font's name.
            if self.held_bytes + 2 * styles * longest_held_tag > WORKBOOK_HELD_BYTES {
                let what = format!("over {WORKBOOK_HELD_BYTES} bytes of distinct texts and styles");
                return Err(too_much(&what));
            }
            if xml.buffer_position() > stated_bytes || depth > MAX_DEPTH {
                return Err(damaged("a part is larger than it says, or nested too deeply"));
            }
            yielder.after(bytes as usize / 8).await;
        }
    }
}

/// Returns whether a range such as `A1:B2` has more than one row.
fn spans_rows(range: &str) -> bool {
    let row = |cell| str::trim_start_matches(cell, char::is_alphabetic);
    range.split_once(':').is_some_and(|(first, last)| row(first) != row(last))
}

fn too_much(what: &str) -> Refusal {
    RequestCode::InflatedTooLarge
        .because(format!("the workbook has {what}; split it, or save the sheet as CSV"))
}
