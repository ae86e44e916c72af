//! The reference from an error file to the request whose rows it holds.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::{
    codes::RequestCode,
    errors::Refusal,
    ids::{RequestId, RequestRef},
    quoting::quoted,
};

/// The prefix of the third added column, which holds the rows' positions. The rest of the column's
/// name identifies the request.
pub const ROW_COLUMN: &str = "_forebay_row_";

/// The request whose rows an error file holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct OriginalRequest {
    pub id: RequestId,
    /// The checksum ties the id to its sender and dataset, even after the receipt has expired. It
    /// need not be secret, because a sender who forges it can only lower the rank of their own
    /// rows.
    checksum: u32,
}

impl OriginalRequest {
    pub fn of(request: &RequestRef) -> Self {
        let RequestRef { dataset, sender, id } = request;
        let digest = Sha256::digest(format!("{dataset}/{sender}/{id}"));
        Self { id: *id, checksum: u32::from_be_bytes(std::array::from_fn(|index| digest[index])) }
    }

    pub fn column_name(self) -> String {
        format!("{ROW_COLUMN}{}_{:08x}", self.id, self.checksum)
    }

    pub(super) fn in_column_name(name: &str) -> Option<Self> {
        let (id, checksum) = name.strip_prefix(ROW_COLUMN)?.split_once('_')?;
        Some(Self { id: id.parse().ok()?, checksum: u32::from_str_radix(checksum, 16).ok()? })
    }

    /// Refuses a `resubmission` unless it has the original's sender and dataset, and is not older
    /// than the original.
    pub fn check(self, resubmission: &RequestRef) -> Result<(), Refusal> {
        let expected = Self::of(&RequestRef { id: self.id, ..resubmission.clone() });
        if self == expected && self.id <= resubmission.id {
            return Ok(());
        }
        Err(RequestCode::WrongRequest.because(format!(
            "the header on line 1 makes this the error file of request {}, which this sender did \
             not send to this dataset; send it as the sender that got it, or to have its rows \
             count as new, remove the column {}",
            self.id,
            quoted(&self.column_name())
        )))
    }
}
