//! Makes a workbook safe to hand to calamine, which inflates and loads whatever it is given.
//!
//! The parts that it needs are read once here, within the limits, and copied to an archive of their
//! own. So it can meet nothing that has not been measured.

use std::io::{BufRead, BufReader, Cursor, Read};

use quick_xml::events::Event;
use zip::{ZipArchive, ZipWriter};

use super::{Pace, damaged, inflates_past};
use crate::{
    model::{
        codes::{Refusal, RequestCode},
        limits::{RECORD_BYTES, WORKBOOK_HELD_BYTES, WORKBOOK_PARTS},
    },
    read::sniff,
};

/// What starts each file's entry in an archive's directory.
const ENTRY_MARK: &[u8] = b"PK\x01\x02";
const MAX_DEPTH: usize = 64;
/// About what calamine keeps for a shared string besides its text, and for any other element.
const STRING_OVERHEAD: u64 = 56;
const ELEMENT_OVERHEAD: u64 = 768;
const MERGE_OVERHEAD: u64 = 64;

pub struct Measured {
    pub archive: Vec<u8>,
    pub has_formulas: bool,
    /// Its writer asks whoever opens it to calculate them, as programs do that cannot.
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
    // Opening the archive already takes memory for each.
    if memchr::memmem::find_iter(body, ENTRY_MARK).count() > WORKBOOK_PARTS {
        return Err(too_much(&format!("over {WORKBOOK_PARTS} parts")));
    }
    let mut zip = ZipArchive::new(Cursor::new(body)).map_err(|cause| {
        let has_sheets = memchr::memmem::find(body, b"xl/").is_some();
        if has_sheets { damaged(cause) } else { sniff::other_archive(body) }
    })?;
    let (mut needed, mut xml_bytes, mut is_workbook) = (Vec::new(), 0_u64, false);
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
    let (mut copy, mut totals) = (ZipWriter::new(Cursor::new(Vec::new())), Totals::default());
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

/// Pictures, charts, macros and the like are not.
fn is_needed(name: &str) -> bool {
    let has_cells = ["sheet", "workbook", "styles", "sharedstrings"];
    name.ends_with(".rels")
        || (name.ends_with(".xml") && has_cells.iter().any(|word| name.contains(word)))
}

/// The depth of the outermost open element of some kind.
#[derive(Default)]
struct Inside(Option<usize>);

impl Inside {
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
                "the workbook's XML is UTF-16, and only UTF-8 is read; open it in a spreadsheet and \
                 save it again",
            ));
        }
        let mut xml = quick_xml::Reader::from_reader(part);
        xml.config_mut().expand_empty_elements = true;
        let (mut buffer, mut pace, mut depth) = (Vec::new(), Pace::default(), 0);
        let (mut cell, mut held) = (Inside::default(), Inside::default());
        let (mut styles, mut longest_held_tag) = (0, 0);
        loop {
            // One allowance for a whole cell or string, and else one for each piece of XML.
            if cell.0.is_none() {
                xml.get_mut().get_mut().set_limit(RECORD_BYTES as u64);
            }
            buffer.clear();
            let (before, event) = (xml.buffer_position(), xml.read_event_into(&mut buffer));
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
                            self.merges_rows |= range.is_some_and(|it| spans_rows(&it.value));
                        }
                        "calcPr" => {
                            let asked = tag.try_get_attribute("fullCalcOnLoad").map_err(damaged)?;
                            self.is_uncalculated =
                                asked.is_some_and(|it| ["1", "true"].contains(&&*it.value));
                        }
                        "si" => {
                            self.held_bytes += STRING_OVERHEAD;
                            cell.enter(depth);
                            held.enter(depth);
                        }
                        name @ ("xf" | "numFmt" | "font" | "fill" | "border" | "sheet"
                        | "definedName" | "Relationship") => {
                            self.held_bytes += ELEMENT_OVERHEAD + 2 * bytes;
                            styles += u64::from(name == "xf");
                            held.enter(depth);
                        }
                        _ => {}
                    }
                    longest_held_tag = longest_held_tag.max(held.0.map_or(0, |_| bytes));
                }
                Event::End(_) => {
                    cell.leave(depth);
                    held.leave(depth);
                    depth = depth.saturating_sub(1);
                }
                Event::Eof => return Ok(()),
                _ => self.held_bytes += held.0.map_or(0, |_| bytes),
            }
            // Each style gets its own copy of a number format and of a font's name.
            if self.held_bytes + 2 * styles * longest_held_tag > WORKBOOK_HELD_BYTES {
                let what = format!("over {WORKBOOK_HELD_BYTES} bytes of distinct texts and styles");
                return Err(too_much(&what));
            }
            if xml.buffer_position() > stated_bytes || depth > MAX_DEPTH {
                return Err(damaged("a part is larger than it says, or nested too deeply"));
            }
            pace.after(bytes as usize / 8).await;
        }
    }
}

/// Whether a range such as `A1:B2` has more than one row.
fn spans_rows(range: &str) -> bool {
    let row = |cell| str::trim_start_matches(cell, char::is_alphabetic);
    range.split_once(':').is_some_and(|(first, last)| row(first) != row(last))
}

fn too_much(what: &str) -> Refusal {
    RequestCode::InflatedTooLarge
        .because(format!("the workbook has {what}; split it, or save the sheet as CSV"))
}
