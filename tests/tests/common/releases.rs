//! Finds the fixtures that earlier releases recorded in `tests/released/`.

use std::path::PathBuf;

use serde_json::Value;

/// Returns the file or folder at `path` under each release that has it, and panics if no release
/// does.
pub fn of_each_release(path: &str) -> Vec<PathBuf> {
    let releases = forebay_tests::repository("tests/released").read_dir().unwrap();
    let candidates = releases.map(|release| release.unwrap().path().join(path));
    let mut found: Vec<_> = candidates.filter(|file| file.exists()).collect();
    assert!(!found.is_empty(), "no release has {path}; see tests/released/README.md");
    found.sort();
    found
}

/// Asserts that today's receipt has every field of the released receipt, with the same value.
/// Today's receipt may have more fields.
#[track_caller]
pub fn assert_matches_released_receipt(today: &Value, released: &Value) {
    assert!(includes(today, released), "the release said {released}, and today's code {today}");
}

fn includes(whole: &Value, part: &Value) -> bool {
    match part.as_object() {
        Some(fields) => fields.iter().all(|(name, value)| includes(&whole[name], value)),
        None => whole == part,
    }
}
