//! Finds the data files of a ZIP archive. Their names are never used as paths.

use std::{
    fmt::Display,
    io::{self, Cursor, Read, Seek, SeekFrom},
    ops::Range,
};

use bytes::Bytes;
use zip::{
    CompressionMethod, ZipArchive,
    read::{ArchiveOffset, Config},
};

use super::{
    entry::{Compression, Part, check_totals},
    names,
};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{PART_LIST_BYTES, PART_NAME_BYTES},
        quoting::quoted_path,
    },
    read::{
        container::{HEADER_BYTES, lengths_in},
        ranges::RangeBuffer,
        refusals::invalid_parts,
        sniff,
    },
};

/// Returns where a file's bytes are, given where they would be without its header. Returns `None` if
/// more bytes must be fed first.
pub fn after_header(
    input: &mut RangeBuffer,
    stored: &Range<u64>,
) -> Result<Option<Range<u64>>, Refusal> {
    let Some(header) = input.take(stored.start..stored.start + HEADER_BYTES as u64) else {
        return Ok(None);
    };
    let length = lengths_in(&header).map(|(name, extra)| (HEADER_BYTES + name + extra) as u64);
    match length.filter(|length| sniff::is_zip(&header) && stored.end + length <= input.size()) {
        Some(length) => Ok(Some(stored.start + length..stored.end + length)),
        None => Err(damaged("the file is not where the archive's directory says")),
    }
}

/// Returns the data files in the order of their names, or `None` if more bytes must be fed first.
pub fn parts(input: &mut RangeBuffer) -> Result<Option<Vec<Part>>, Refusal> {
    let size = input.size();
    let start = size.saturating_sub(2 * PART_LIST_BYTES);
    let Some(bytes) = input.take(start..size) else { return Ok(None) };
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    let archive = ZipArchive::with_config(config, Tail { start, bytes: Cursor::new(bytes) });
    let archive = archive.map_err(damaged)?;
    // The workbook's reader also says what to do with a spreadsheet of another kind.
    let of_documents = ["xl/workbook.xml", "xl/workbook.bin", "mimetype"];
    if of_documents.iter().any(|name| archive.index_for_name(name).is_some()) {
        let name = "workbook.xlsx".into();
        return Ok(Some(vec![Part { name, stored: 0..size, compression: None, size, rows: None }]));
    }
    if archive.has_duplicate_names() {
        return Err(invalid_parts("the ZIP archive has two files of one name; rename one".into()));
    }

    let (mut parts, mut left_out) = (Vec::new(), Vec::new());
    for index in 0..archive.len() {
        let file = archive.by_index_data(index).map_err(damaged)?;
        let name = file.name().map_err(damaged)?.replace('\\', "/");
        if !file.is_file() || !names::is_data(&name) {
            left_out.push(name);
            continue;
        }
        let is_deflated = file.compression() == CompressionMethod::Deflated;
        let start = file.header_start();
        let end = start.saturating_add(file.compressed_size());
        let problem = match file.compression() {
            _ if file.encrypted() => "is encrypted; zip it without a password",
            // The archive does not say which charset such a name has, and the name becomes a column.
            _ if name.contains('=') && str::from_utf8(file.name_raw()).is_err() => {
                "has a name that is not UTF-8; zip it with a tool that writes UTF-8 names"
            }
            _ if name.len() > PART_NAME_BYTES => "has too long a name; rename it",
            _ if end.saturating_add(HEADER_BYTES as u64) > size => "is cut off; zip it again",
            CompressionMethod::Stored | CompressionMethod::Deflated => "",
            _ => "is compressed by another method than Deflate; zip it with that",
        };
        if !problem.is_empty() {
            let message = format!("the ZIP archive's file {} {problem}", quoted_path(&name));
            return Err(RequestCode::InvalidZip.because(message));
        }
        let compression = Some(Compression { is_deflated, checksum: file.crc32() });
        let (name, size) = (name.into(), file.size());
        parts.push(Part { name, stored: start..end, compression, size, rows: None });
    }

    if parts.is_empty() {
        let message = "the ZIP archive has no data file; zip the files that hold the rows";
        return Err(RequestCode::EmptyBody.because(message));
    }
    // Files that share their bytes would let a small archive be read thousands of times.
    if parts.iter().map(|part| part.stored.end - part.stored.start).sum::<u64>() > size {
        return Err(damaged("its files overlap"));
    }
    check_totals(parts.len(), size)?;
    names::check_left_out(
        left_out.iter().map(String::as_str),
        parts.iter().map(|part| &*part.name),
    )?;
    parts.sort_by(|a, b| names::natural_order(&a.name, &b.name));
    Ok(Some(parts))
}

pub fn damaged(cause: impl Display) -> Refusal {
    RequestCode::InvalidZip.because(format!(
        "the ZIP archive cannot be read ({cause}); zip the files again, and send all of its bytes"
    ))
}

/// The end of an archive, which has its directory, at the offsets that it has in the whole.
struct Tail {
    start: u64,
    bytes: Cursor<Bytes>,
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer)
    }
}

impl Seek for Tail {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let too_early = || io::Error::other("it is cut off, or has too many files");
        let to = match to {
            SeekFrom::Start(to) => {
                SeekFrom::Start(to.checked_sub(self.start).ok_or_else(too_early)?)
            }
            other => other,
        };
        Ok(self.bytes.seek(to)?.saturating_add(self.start))
    }
}
