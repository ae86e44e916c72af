//! Compares today's public interface with a listing of what earlier releases offered.
//!
//! A listing has one fact on each line, and every one of those facts must still be true.

use std::{collections::BTreeSet, fs, path::Path};

/// Asserts that every fact in the file `listing` is among today's facts.
///
/// New facts are allowed. They are added to the listing when a release is recorded.
#[track_caller]
pub fn assert_nothing_removed(listing: &Path, today: Vec<String>) {
    let today = BTreeSet::from_iter(today);
    let released = fs::read_to_string(listing).unwrap();
    let missing: Vec<_> = released.lines().filter(|fact| !today.contains(*fact)).collect();
    assert!(
        missing.is_empty(),
        "This was released, and is now gone or changed:\n\n  {}\n\nUsers depend on it, so put it \
         back. If the change is meant, delete these lines from tests/released/surface/{}, and say \
         in the commit what users must do.\n",
        missing.join("\n  "),
        listing.file_name().unwrap().display(),
    );
    if std::env::var_os("FOREBAY_RELEASE").is_some() {
        fs::write(listing, today.into_iter().map(|fact| fact + "\n").collect::<String>()).unwrap();
    } else {
        assert!(!released.is_empty(), "{} is empty, so it checks nothing", listing.display());
    }
}
