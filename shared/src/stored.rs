//! What every stored JSON format has in common.

use serde::{Deserialize, Serialize};

/// The `v` of a stored format. It refuses any other number, so that code that was rolled back
/// leaves alone what a later release wrote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct FormatV1;

impl From<FormatV1> for u32 {
    fn from(_: FormatV1) -> Self {
        1
    }
}

impl TryFrom<u32> for FormatV1 {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        (version == 1).then_some(Self).ok_or_else(|| {
            format!("format version {version} is not known to this release; upgrade Forebay")
        })
    }
}

/// The JSON of one of this crate's own types.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these types have only string keys, so they serialise")
}
