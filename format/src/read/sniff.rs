//! Recognises a body by its content, for when its content type is missing or wrong.

use std::io::Read;

use encoding_rs::Encoding;
use file_format::{FileFormat, Kind};
use flate2::bufread::MultiGzDecoder;

use crate::model::{codes::RequestCode, errors::Refusal, remedy::Remedy};

/// The number of bytes that are examined at the start of a body.
const HEAD_BYTES: usize = 1024;

const SAVE: &str = "save it as an Excel workbook (.xlsx) or as CSV";
const EXPORT: &str = "export its data as CSV, XLSX, Parquet, JSON or JSON lines";
const UNPACK: &str = "unpack it, and send the files inside plain, as gzip or as a ZIP archive";

/// Returns whether the start of a body has control bytes that occur in no text but UTF-16.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(HEAD_BYTES).any(|byte| matches!(byte, 0..=8 | 14..=25))
}

/// Returns the first text of a body, which may be gzip.
pub fn text_at(start: &[u8], encoding: &'static Encoding) -> String {
    let source: Box<dyn Read> =
        if is_gzip(start) { Box::new(MultiGzDecoder::new(start)) } else { Box::new(start) };
    let mut bytes = Vec::new();
    // Whichever reader is chosen reports damaged gzip.
    let _ = source.take(HEAD_BYTES as u64).read_to_end(&mut bytes);
    encoding.decode(&bytes).0.into_owned()
}

/// Returns whether a body with no content type is a table, which it is unless it starts like JSON.
/// Form data and XML do not count as tables either, so that the JSON parser refuses them with a
/// message that names them.
pub fn is_table(start: &[u8], encoding: &'static Encoding) -> bool {
    let text = text_at(start, encoding);
    let text = text.trim_start();
    let Some(first_line) = text.lines().next() else { return false };
    let is_json = text.strip_prefix('"').unwrap_or(text).starts_with(['{', '['])
        || first_line.trim_end() == "null";
    !is_json && neither_json_nor_csv(text).is_none()
}

/// Returns whether the bytes start Parquet, plain or encrypted. A CSV header may start with these letters too.
pub fn is_parquet(bytes: &[u8]) -> bool {
    (bytes.starts_with(b"PAR1") || bytes.starts_with(b"PARE")) && is_binary(bytes)
}

pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Returns whether the bytes start a compound file, which is the container of XLS and of any Office
/// file that has a password.
pub fn is_old_office_file(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
}

pub fn old_office_file(is_encrypted: bool) -> Refusal {
    RequestCode::UnsupportedMediaType.because(if is_encrypted {
        "the workbook is encrypted; remove its password, and send it again"
    } else {
        "the body is an old Excel workbook (.xls), or another old Office file; save it as an \
             Excel workbook (.xlsx) or as CSV"
    })
}

/// Returns the refusal for a ZIP archive that holds no XLSX workbook.
pub fn other_archive(bytes: &[u8]) -> Refusal {
    let has = |name: &str| memchr::memmem::find(bytes, name.as_bytes()).is_some();
    RequestCode::UnsupportedMediaType.because(if has("workbook.bin") {
        format!("the body is a binary Excel workbook (.xlsb); {SAVE}")
    } else if has("opendocument.spreadsheet") {
        format!("the body is an OpenDocument spreadsheet (.ods); {SAVE}")
    } else {
        "the body is a ZIP archive, and no whole XLSX workbook; if it holds data files, send it as a \
         .zip, and not inside another archive"
            .into()
    })
}

/// Returns the refusal for a body that is labelled or named as a workbook, but does not start like
/// one.
pub fn no_workbook(bytes: &[u8]) -> Refusal {
    if is_binary(bytes)
        && let Some(refusal) = other_file(bytes)
    {
        return refusal;
    }
    let message = format!(
        "the body is no XLSX workbook, whatever its name says; if it is CSV, send it with \
             {}, and else open it in a spreadsheet and {SAVE}",
        Remedy::Csv.in_http()
    );
    RequestCode::InvalidWorkbook.because(message).with_remedy(Remedy::Csv)
}

/// Returns the refusal for bytes that are not text, or `None` if they do not start a known kind of
/// file.
pub fn other_file(bytes: &[u8]) -> Option<Refusal> {
    let format = FileFormat::from_bytes(bytes);
    let name = || format!("in the format {}", format.name());
    let (what, remedy) = match (format, format.kind()) {
        (FileFormat::Zip | FileFormat::CompoundFileBinary, _) => {
            ("a ZIP archive or a workbook".into(), "send it without gzip, and with some data in it")
        }
        (_, Kind::Archive | Kind::Compressed) => {
            (format!("{} (.{})", name(), format.extension()), UNPACK)
        }
        (FileFormat::ApacheParquet, _) => {
            ("a Parquet file".into(), "send it as it is, without gzip")
        }
        (FileFormat::ApacheAvro | FileFormat::ApacheArrowColumnar, _)
        | (_, Kind::Database | Kind::Document | Kind::Spreadsheet | Kind::Image) => {
            (name(), EXPORT)
        }
        _ => return None,
    };
    Some(RequestCode::UnsupportedMediaType.because(format!("the body is {what}; {remedy}")))
}

/// Returns a refusal that says what the text is instead, if it is plainly not CSV.
pub fn other_than_csv(text: &str) -> Option<Refusal> {
    let mut marks = head(text).chars().filter(|character| !character.is_whitespace());
    match (marks.next(), marks.next()) {
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']')) => {
            let message =
                format!("the body is JSON, not CSV; send it with {}", Remedy::Json.in_http());
            Some(RequestCode::InvalidCsv.because(message).with_remedy(Remedy::Json))
        }
        _ => neither_json_nor_csv(text).map(|advice| RequestCode::InvalidCsv.because(advice)),
    }
}

/// Returns advice that says what the text is instead, if it is plainly form data, XML or HTML.
pub fn neither_json_nor_csv(text: &str) -> Option<&'static str> {
    let head = head(text);
    let is_url_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"%=&+-._~*[]".contains(&byte);
    let first_name = head.split_once('=').map(|(name, _)| name);
    let has_pairs = first_name.is_some_and(|name| {
        !name.is_empty() && name.bytes().all(is_url_safe) && !head.trim_end().contains('\n')
    });
    if has_pairs || head.starts_with("%7B") || head.starts_with("%5B") {
        return Some(
            "the body is form-encoded; send the records themselves as JSON, and not as the fields \
             of a form",
        );
    }
    (head.starts_with('<') && head.lines().next()?.contains('>'))
        .then_some("the body is XML or HTML; send the records as JSON, JSON lines or CSV")
}

fn head(text: &str) -> &str {
    let text = text.trim_start();
    &text[..text.floor_char_boundary(HEAD_BYTES)]
}

pub fn is_gzip(body: &[u8]) -> bool {
    body.starts_with(&[0x1f, 0x8b])
}
