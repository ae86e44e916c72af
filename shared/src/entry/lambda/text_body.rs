//! Checks bodies that API Gateway passed on as text rather than as base64.
//!
//! The gateway has decoded such a body already, and has replaced each byte that it could not decode
//! with U+FFFD. The bytes of that character are valid text in most charsets, so no later step would
//! notice the damage.

use encoding_rs::{Encoding, UTF_8};
use forebay_format::model::{codes::RequestCode, errors::Refusal};
use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};
use mime::Mime;

const REMEDY: &str = "send it as application/csv or application/x-ndjson (a JSON array as \
    application/octet-stream), which the gateway leaves alone, or use /uploads";

/// Refuses a body that the gateway has damaged. If the body is intact, this corrects the charset in
/// `headers`, so that the body is not decoded twice.
pub fn check(body: &str, headers: &mut HeaderMap) -> Result<(), Refusal> {
    // Only the first byte of gzip's magic number survives decoding. No JSON or CSV starts with it.
    if body.starts_with('\x1f') {
        return Err(RequestCode::InvalidGzip.because(format!(
            "API Gateway took this gzip body for text and damaged it; {REMEDY}"
        )));
    }
    if body.starts_with("PK\x03\x04") {
        return Err(RequestCode::InvalidWorkbook.because(
            "API Gateway took this workbook or archive for text and damaged it; send a workbook as \
             application/octet-stream, which the gateway leaves alone, or use /uploads",
        ));
    }

    let media: Option<Mime> = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.trim().trim_end_matches(';').parse().ok());
    let Some(media) = media else { return Ok(()) };
    let charset = media.get_param(mime::CHARSET);
    let is_utf8 = match charset {
        Some(label) => Encoding::for_label(label.as_str().as_bytes()) == Some(UTF_8),
        // Spreadsheets save in the local code page and do not say so. JSON is always UTF-8.
        None => !matches!(media.subtype().as_str(), "csv" | "x-csv" | "tab-separated-values"),
    };
    if is_utf8 {
        return Ok(());
    }
    if body.contains(char::REPLACEMENT_CHARACTER) {
        return Err(RequestCode::InvalidEncoding.because(format!(
            "API Gateway took this body for UTF-8 and damaged it; name its charset and {REMEDY}"
        )));
    }

    // UTF-16 and ISO-2022-JP can consist of ASCII bytes alone. The gateway leaves such a body
    // unchanged, so it must still be decoded with its declared charset.
    let is_still_encoded = body.is_ascii() && body.contains(['\0', '\x1b']);
    let decoded = HeaderValue::from_str(&format!("{}; charset=utf-8", media.essence_str()));
    if charset.is_some()
        && !is_still_encoded
        && let Ok(decoded) = decoded
    {
        headers.insert(CONTENT_TYPE, decoded);
    }
    Ok(())
}
