//! The list of a folder's parts. With the parts' bytes after it, it makes the folder one body.

use std::ops::Range;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use super::entry::{Part, RowCount, check_totals, too_large};
use crate::{
    model::{
        codes::RequestCode,
        errors::Refusal,
        limits::{PART_LIST_BYTES, PART_NAME_BYTES, UPLOAD_BYTES},
    },
    read::{
        BodySummary, container::FOLDER_SIGNATURE as SIGNATURE, ranges::RangeBuffer,
        refusals::invalid_parts,
    },
    value::json::to_json,
};

/// The signature is followed by the length of the list's JSON in four bytes, and by that JSON.
const HEAD_BYTES: usize = SIGNATURE.len() + size_of::<u32>();

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PartList {
    pub parts: Vec<ListedPart>,
    /// The manifest says that the export is incremental, which one without rows cannot show itself.
    #[serde(default, rename = "isIncremental", skip_serializing_if = "std::ops::Not::not")]
    pub is_incremental: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListedPart {
    pub name: String,
    pub bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<RowCount>,
    /// For a folder from the inbox, this names the part's own object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<u64>,
}

impl PartList {
    /// Returns the start of the folder's body. Fails if the folder is past a limit.
    pub fn to_bytes(&self) -> Result<Bytes, Refusal> {
        self.check()?;
        let json = to_json(self);
        if (HEAD_BYTES + json.len()) as u64 > PART_LIST_BYTES {
            return Err(RequestCode::BodyTooLarge.because(format!(
                "the list of the parts is past the limit of {PART_LIST_BYTES} bytes; export fewer \
                 parts, or give them shorter names"
            )));
        }
        Ok([SIGNATURE, &(json.len() as u32).to_be_bytes(), json.as_bytes()].concat().into())
    }

    /// Reads what [`to_bytes`](Self::to_bytes) has returned.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes.get(HEAD_BYTES..)?).ok()
    }

    /// Returns each part with its place in the body, given the length of the list before them.
    pub fn ranges(&self, list_bytes: u64) -> impl Iterator<Item = (&ListedPart, Range<u64>)> {
        self.parts.iter().scan(list_bytes, |end, part| {
            *end += part.bytes;
            Some((part, *end - part.bytes..*end))
        })
    }

    /// Returns the size of all parts together.
    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(|part| part.bytes).sum()
    }

    fn check(&self) -> Result<(), Refusal> {
        match self.parts.iter().find(|part| part.bytes > UPLOAD_BYTES) {
            Some(part) => Err(RequestCode::BodyTooLarge.because(too_large(&part.name))),
            None => check_totals(self.parts.len(), self.bytes()),
        }
    }
}

/// Returns the parts of a folder's body, or `None` if more bytes must be fed first. `summary` gets what
/// the list says about the whole.
pub(super) fn parts(
    input: &mut RangeBuffer,
    summary: &mut BodySummary,
) -> Result<Option<Vec<Part>>, Refusal> {
    let damaged = || invalid_parts("the list of parts is damaged; send the folder again".into());
    let size = input.size();
    let length = input.first().get(SIGNATURE.len()..HEAD_BYTES).map(|mut length| length.get_u32());
    let list_bytes = length.map(|length| HEAD_BYTES as u64 + u64::from(length));
    let list_bytes = list_bytes.filter(|bytes| *bytes <= size.min(PART_LIST_BYTES));
    let list_bytes = list_bytes.ok_or_else(damaged)?;
    let Some(bytes) = input.take(0..list_bytes) else { return Ok(None) };
    let list = PartList::from_bytes(&bytes).ok_or_else(damaged)?;
    list.check()?;
    summary.is_incremental |= list.is_incremental;
    let has_long_name = list.parts.iter().any(|part| part.name.len() > PART_NAME_BYTES);
    if list_bytes + list.bytes() != size || has_long_name {
        return Err(damaged());
    }
    let parts = list.ranges(list_bytes).map(|(part, stored)| Part {
        name: part.name.as_str().into(),
        stored,
        compression: None,
        size: part.bytes,
        rows: part.rows,
    });
    Ok(Some(parts.collect()))
}
