//! What a body's list or directory says about one part, and the limits on that.

use std::{ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::model::{
    codes::RequestCode,
    errors::Refusal,
    limits::{PARTS, PARTS_BYTES, UPLOAD_BYTES},
    quoting::quoted_path,
    warnings::{Warning, WarningCode},
};

/// One file of a body, and where it lies in that body.
#[derive(Clone)]
pub struct Part {
    pub name: Arc<str>,
    /// In a ZIP archive, the bytes come later by the length of the file's header.
    pub stored: Range<u64>,
    pub compression: Option<Compression>,
    pub size: u64,
    pub rows: Option<RowCount>,
}

/// The way in which a ZIP archive holds a file.
#[derive(Clone, Copy)]
pub struct Compression {
    pub is_deflated: bool,
    pub checksum: u32,
}

/// The number that an exporter's manifest states for a part.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RowCount {
    Rows(u64),
    /// Redshift counts a header too.
    WithHeader(u64),
}

impl RowCount {
    /// Returns a failed check unless the part has this many `rows`.
    pub(super) fn check(self, rows: u32, has_header: bool) -> Option<Warning> {
        let (stated, with_header) = match self {
            Self::Rows(stated) => (stated, false),
            Self::WithHeader(stated) => (stated, has_header),
        };
        let counted = u64::from(rows) + u64::from(with_header);
        let how = if with_header { " with the header, which Redshift counts too" } else { "" };
        (stated != counted).then(|| {
            WarningCode::WrongRowCount.because(format!(
                "there are {counted} rows{how}, and the manifest says {stated}, so the part may be cut \
                 off or the wrong file; export again"
            ))
        })
    }
}

pub fn too_large(name: &str) -> String {
    format!(
        "the part {} is past the limit of {UPLOAD_BYTES} bytes; export smaller parts",
        quoted_path(name)
    )
}

/// Refuses too many parts, or too many bytes as they are stored.
pub fn check_totals(count: usize, bytes: u64) -> Result<(), Refusal> {
    if count <= PARTS && bytes <= PARTS_BYTES {
        return Ok(());
    }
    Err(RequestCode::BodyTooLarge.because(format!(
        "there are {count} parts of {bytes} bytes, and a request has at most {PARTS} parts and \
         {PARTS_BYTES} bytes; send them as several requests"
    )))
}
