//! Recognises a body that holds several files, by its first bytes.

use serde::{Deserialize, Serialize};

use super::sniff;

pub const FOLDER_SIGNATURE: &[u8] = b"\0forebay-folder-v1\0";

/// The header before each file of a ZIP archive has this many bytes, and then the file's name and its extra fields.
pub const HEADER_BYTES: usize = 30;
/// The first file of a workbook, or of another office document, starts or ends with one of these.
const DOCUMENT_STARTS: [&str; 5] = ["xl/", "_rels/", "docProps/", "mimetype", "[trash]/"];
const DOCUMENT_ENDS: [&str; 2] = [".xml", ".rels"];

/// The kinds of body that hold several files.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Container {
    Zip,
    /// The body is a list of parts, followed by each part's bytes.
    Folder,
}

impl Container {
    pub fn of_signature(start: &[u8]) -> Option<Self> {
        if start.starts_with(FOLDER_SIGNATURE) {
            return Some(Self::Folder);
        }
        (sniff::is_zip(start) && !starts_like_a_document(start)).then_some(Self::Zip)
    }
}

fn starts_like_a_document(start: &[u8]) -> bool {
    let name = lengths_in(start).and_then(|(name, _)| start[HEADER_BYTES..].get(..name));
    name.is_none_or(|name| {
        DOCUMENT_STARTS.iter().any(|start| name.starts_with(start.as_bytes()))
            || DOCUMENT_ENDS.iter().any(|end| name.ends_with(end.as_bytes()))
    })
}

/// Returns the lengths of the name and of the extra fields that follow a file's header.
pub fn lengths_in(header: &[u8]) -> Option<(usize, usize)> {
    let [.., a, b, c, d] = *header.first_chunk::<HEADER_BYTES>()?;
    Some((u16::from_le_bytes([a, b]).into(), u16::from_le_bytes([c, d]).into()))
}
