//! `/rows` as an error file.

use axum::response::{IntoResponse, Response};
use forebay_format::model::{codes::RequestCode, ids::RequestRef, receipt::RowState};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

use crate::{
    entry::http::{
        Problem,
        call::{Call, unknown_request},
    },
    query::{self, FileKind},
};

/// Lambda's reply has 6 MB, and a workbook goes in it as base64. So does CSV that has many quotes.
const FILE_BYTES: usize = 4_400_000;
/// The text that a workbook of that size is first tried with.
const WORKBOOK_TEXT_BYTES: usize = 12_000_000;

/// The first type in `Accept` that this route has, unless that is JSON.
pub fn asked_for(call: &Call) -> Option<FileKind> {
    let types =
        call.header("accept")?.split(',').filter_map(|text| text.trim().parse::<mime::Mime>().ok());
    let mut types =
        types.filter(|media| media.get_param("q").is_none_or(|q| q.as_str().parse() != Ok(0.0)));
    let kind = types.find_map(|media| match media.essence_str() {
        "application/json" => Some(None),
        "application/csv" => Some(Some(FileKind::Csv)),
        other => [FileKind::Csv, FileKind::Xlsx]
            .into_iter()
            .find(|kind| kind.media_type() == other)
            .map(Some),
    });
    kind.flatten()
}

/// The whole file, or with a `cursor`, the part that starts there.
pub async fn answer(
    call: &Call,
    request: &RequestRef,
    states: &[RowState],
    cursor: Option<u32>,
    kind: FileKind,
) -> Result<Response, Problem> {
    let too_large = |message: &str| Err(RequestCode::FileTooLarge.because(message).into());
    let sizes = if kind == FileKind::Xlsx {
        [WORKBOOK_TEXT_BYTES, FILE_BYTES / 2].as_slice()
    } else {
        &[FILE_BYTES]
    };
    for &text_bytes in sizes {
        let file = query::error_file(
            &call.api.deployment,
            request,
            states,
            cursor.unwrap_or(0),
            text_bytes,
        );
        let (file, next) = file.await?.ok_or_else(unknown_request)?;
        // A part must never pass for the whole.
        if next.is_some() && cursor.is_none() {
            return too_large(
                "the kept rows do not fit one reply; ask for them in parts, from `?cursor=0` on by \
                 each `Forebay-Next` header, as `forebay send --errors` does",
            );
        }
        let Some(bytes) = file.to_bytes(kind).ok().filter(|bytes| bytes.len() <= FILE_BYTES) else {
            continue;
        };
        let charset = if kind == FileKind::Csv { "; charset=utf-8" } else { "" };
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
