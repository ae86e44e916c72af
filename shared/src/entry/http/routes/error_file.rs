//! Serves `/rows` as an error file, if the `Accept` header asks for CSV or a workbook.

use axum::response::{IntoResponse, Response};
use forebay_format::{
    model::{codes::RequestCode, ids::RequestRef, receipt::RowState},
    read::XLSX_TYPE,
};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use crate::{
    entry::http::{
        call::{DatasetCall, unknown_request},
        problem::Problem,
    },
    query::{self, ErrorFileKind},
};

/// The largest file that is served. A Lambda function's reply may have 6 MB, and a file goes into
/// the reply as base64.
const FILE_BYTES: usize = 4_400_000;
/// A workbook is compressed, so the first attempt at one holds this much text.
const WORKBOOK_TEXT_BYTES: usize = 12_000_000;

/// Returns the kind of file that an `Accept` header asks for, or `None` if the reply is to be JSON.
/// Of the types that this route can serve, the one with the highest `q` wins, and among equals the
/// first. A wildcard is not counted, so that `text/csv, */*` means the same in either order.
///
/// The `headers-accept` crate is not used, because it rejects the whole header if one entry is
/// malformed.
pub fn accepted_kind(accept: &str) -> Option<ErrorFileKind> {
    let mut best = None;
    let mut best_weight = 0.0;
    for entry in accept.split(',') {
        let Ok(media) = entry.trim().parse::<mime::Mime>() else { continue };
        let kind = match media.essence_str() {
            "application/json" => None,
            "text/csv" | "application/csv" => Some(ErrorFileKind::Csv),
            XLSX_TYPE => Some(ErrorFileKind::Xlsx),
            _ => continue,
        };
        let weight = media.get_param("q").and_then(|q| q.as_str().parse().ok()).unwrap_or(1.0);
        if weight > best_weight {
            best = kind;
            best_weight = weight;
        }
    }
    best
}

/// Responds with the whole file, or if there is a `cursor`, with the part that starts at that row.
pub async fn respond(
    call: &DatasetCall,
    request: &RequestRef,
    states: &[RowState],
    cursor: Option<u32>,
    kind: ErrorFileKind,
) -> Result<Response, Problem> {
    let too_large = |message: &str| Err(RequestCode::FileTooLarge.because(message).into());
    // A workbook's size is known only once it is written. If it is too large, less text is tried.
    let text_limits: &[usize] = match kind {
        ErrorFileKind::Xlsx => &[WORKBOOK_TEXT_BYTES, FILE_BYTES / 2],
        ErrorFileKind::Csv => &[FILE_BYTES],
    };
    for &text_bytes in text_limits {
        let file = query::error_file(
            &call.api.deployment,
            request,
            states,
            cursor.unwrap_or(0),
            text_bytes,
        );
        let (file, next) = file.await?.ok_or_else(unknown_request)?;
        // A client that has not asked for parts would mistake the first part for the whole file.
        if next.is_some() && cursor.is_none() {
            return too_large(
                "the kept rows do not fit one reply; ask for them in parts, from `?cursor=0` on by \
                 each `Forebay-Next` header, as `forebay send --errors` does",
            );
        }
        let Some(bytes) = file.to_bytes(kind).ok().filter(|bytes| bytes.len() <= FILE_BYTES) else {
            continue;
        };

        let charset = if kind == ErrorFileKind::Csv { "; charset=utf-8" } else { "" };
        let name = format!("attachment; filename=\"{}-errors.{}\"", request.id, kind.extension());
        let headers = [
            (CONTENT_TYPE, format!("{}{charset}", kind.media_type())),
            (CONTENT_DISPOSITION, name),
            (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        return Ok(
            (headers, next.map(|row| [("forebay-next", row.to_string())]), bytes).into_response()
        );
    }
    too_large("a row is too large for such a file; read the rows as JSON")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_with_the_highest_weight_wins_and_among_equals_the_first() {
        assert_eq!(accepted_kind("text/csv;q=0.1, application/json"), None);
        assert_eq!(accepted_kind("application/json;q=0.5, text/csv"), Some(ErrorFileKind::Csv));
        assert_eq!(accepted_kind("text/csv;q=0"), None);
        assert_eq!(accepted_kind("application/json, text/csv"), None);
        assert_eq!(accepted_kind(&format!("text/csv;q=0, {XLSX_TYPE}")), Some(ErrorFileKind::Xlsx));
    }

    #[test]
    fn malformed_and_unknown_types_are_skipped() {
        assert_eq!(accepted_kind("nonsense, */*, application/csv"), Some(ErrorFileKind::Csv));
    }
}
