//! Rewords the pipeline's advice for a load, which has no dataset's owner and no redrive.

use anyhow::anyhow;
use forebay_core::{ReadError, WarningCode};

use crate::send::flags::in_flags;

/// These are applied in order, after a check's advice has become a flag.
const REWORDINGS: [(&str, &str); 6] = [
    ("the dataset's owner can pass", "pass"),
    ("or, for the dataset's owner: pass", "or pass"),
    ("or, for the dataset's owner: declare the field a string", "or pass `--type COLUMN=string`"),
    ("or, for the dataset's owner:", "or, in settings from --save-config:"),
    ("to the key and replay,", "to the key,"),
    ("if it is a record, tell the dataset's owner", "if it is a record, allow it"),
];

pub fn for_a_load(text: &str) -> String {
    let mut text = text.to_owned();
    for name in WarningCode::names() {
        let Ok(code) = name.parse::<WarningCode>() else { continue };
        text = text.replace(&code.how_to_allow(), &format!("pass `--allow {name}`"));
    }
    REWORDINGS.iter().fold(text, |text, (theirs, ours)| text.replace(theirs, ours))
}

pub fn read_error(error: ReadError) -> anyhow::Error {
    match error {
        ReadError::Refused(refused) => {
            anyhow!(for_a_load(&in_flags(&refused.0.message, refused.0.remedy.as_ref())))
        }
        ReadError::Io(error) => error.into(),
    }
}
