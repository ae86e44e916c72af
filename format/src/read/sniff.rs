//! Says what a body is when it has no label, or is not what its label says.

use std::io::Read;

use encoding_rs::Encoding;
use file_format::{FileFormat, Kind};
use flate2::bufread::MultiGzDecoder;

use super::text::is_gzip;
use crate::model::{
    codes::{Refusal, RequestCode},
    remedy::Remedy,
};

/// How much of a body's start is looked at.
const HEAD_BYTES: usize = 1024;

const SAVE: &str = "save it as an Excel workbook (.xlsx) or as CSV";
const EXPORT: &str = "export its data as CSV, XLSX, JSON or JSON lines";
const UNPACK: &str = "unpack it, and send the file inside plain or as gzip";

/// Whether the start of a body has bytes that no text file has, unless it is UTF-16.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(HEAD_BYTES).any(|byte| matches!(byte, 0..=8 | 14..=25))
}

/// Whether a body with no label is a table, which it is unless it starts as JSON does. A form or
/// XML is no table either, so that the JSON reader refuses it by name.
pub fn is_table(start: &[u8], encoding: &'static Encoding) -> bool {
    let source: Box<dyn Read> =
        if is_gzip(start) { Box::new(MultiGzDecoder::new(start)) } else { Box::new(start) };
    let mut bytes = Vec::new();
    // Whichever reader is chosen reports damaged gzip.
    let _ = source.take(HEAD_BYTES as u64).read_to_end(&mut bytes);
    let (text, ..) = encoding.decode(&bytes);
    let text = text.trim_start();
    let Some(first_line) = text.lines().next() else { return false };
    let is_json = text.strip_prefix('"').unwrap_or(text).starts_with(['{', '['])
        || first_line.trim_end() == "null";
    !is_json && neither_json_nor_csv(text).is_none()
}

pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// The container of XLS, and of any Office file that has a password.
pub fn is_old_office_file(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
}

pub fn old_office_file(is_encrypted: bool) -> Refusal {
    RequestCode::UnsupportedMediaType.because(match is_encrypted {
        true => "the workbook is encrypted; remove its password, and send it again",
        false => {
            "the body is an old Excel workbook (.xls), or another old Office file; save it as an \
             Excel workbook (.xlsx) or as CSV"
        }
    })
}

/// The refusal of a ZIP archive that holds no XLSX workbook.
pub fn other_archive(bytes: &[u8]) -> Refusal {
    let has = |name: &str| memchr::memmem::find(bytes, name.as_bytes()).is_some();
    RequestCode::UnsupportedMediaType.because(if has("workbook.bin") {
        format!("the body is a binary Excel workbook (.xlsb); {SAVE}")
    } else if has("opendocument.spreadsheet") {
        format!("the body is an OpenDocument spreadsheet (.ods); {SAVE}")
    } else {
        format!("the body is a ZIP archive, and no whole XLSX workbook; {UNPACK}")
    })
}

/// The refusal of a body that is labelled or named as a workbook, and does not start as one.
pub fn no_workbook(bytes: &[u8]) -> Refusal {
    other_file(bytes).filter(|_| is_binary(bytes)).unwrap_or_else(|| {
        let message = format!(
            "the body is no XLSX workbook, whatever its name says; if it is CSV, send it with \
             {}, and else open it in a spreadsheet and {SAVE}",
            Remedy::Csv.in_http()
        );
        RequestCode::InvalidWorkbook.because(message).with_remedy(Remedy::Csv)
    })
}

/// The refusal of bytes that are not text, if they start a known kind of file.
pub fn other_file(bytes: &[u8]) -> Option<Refusal> {
    let format = FileFormat::from_bytes(bytes);
    let name = || format!("in the format {}", format.name());
    let (what, remedy) = match (format, format.kind()) {
        (FileFormat::Zip | FileFormat::CompoundFileBinary, _) => (
            "a ZIP archive or a workbook".into(),
            "send a workbook as it is, without gzip, and unpack anything else",
        ),
        (_, Kind::Archive | Kind::Compressed) => {
            (format!("{} (.{})", name(), format.extension()), UNPACK)
        }
        (
            FileFormat::ApacheParquet | FileFormat::ApacheAvro | FileFormat::ApacheArrowColumnar,
            _,
        )
        | (_, Kind::Database | Kind::Document | Kind::Spreadsheet | Kind::Image) => {
            (name(), EXPORT)
        }
        _ => return None,
    };
    Some(RequestCode::UnsupportedMediaType.because(format!("the body is {what}; {remedy}")))
}

/// Returns a refusal that says what the text is instead, if it is plainly not CSV.
pub fn other_than_csv(text: &str) -> Option<Refusal> {
    let mut marks = head(text).chars().filter(|letter| !letter.is_whitespace());
    match (marks.next(), marks.next()) {
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']')) => {
            let message =
                format!("the body is JSON, not CSV; send it with {}", Remedy::Json.in_http());
            Some(RequestCode::InvalidCsv.because(message).with_remedy(Remedy::Json))
        }
        _ => neither_json_nor_csv(text).map(|advice| RequestCode::InvalidCsv.because(advice)),
    }
}

/// The same, if it is plainly neither format.
pub fn neither_json_nor_csv(text: &str) -> Option<&'static str> {
    let head = head(text);
    let is_url_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"%=&+-._~*[]".contains(&byte);
    let first_name = head.split_once('=').map(|(name, _)| name);
    let has_pairs = first_name.is_some_and(|name| {
        !name.is_empty() && name.bytes().all(is_url_safe) && !head.trim_end().contains('\n')
    });
    if has_pairs || head.starts_with("%7B") || head.starts_with("%5B") {
        return Some(
            "the body is form-encoded; send the records themselves as JSON, and not as the fields of a form",
        );
    }
    (head.starts_with('<') && head.lines().next()?.contains('>'))
        .then_some("the body is XML or HTML; send the records as JSON, JSON lines or CSV")
}

fn head(text: &str) -> &str {
    let text = text.trim_start();
    &text[..text.floor_char_boundary(HEAD_BYTES)]
}
