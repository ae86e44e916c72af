//! Tells the user when a store cannot use its data. Its clients see only a server error.

use std::{
    fmt::Display,
    path::Path,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// At most one message is printed in this time, because every call fails in the same way.
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub struct ErrorReporter {
    subject: String,
    print: fn(&str),
    last_reported: Mutex<Option<Instant>>,
}

impl ErrorReporter {
    pub fn new(store: &str, folder: &Path, print: fn(&str)) -> Self {
        let subject = format!("The local {store} cannot use {}", folder.display());
        Self { subject, print, last_reported: Mutex::default() }
    }

    pub fn report(&self, cause: &impl Display) {
        let mut last_reported = self.last_reported.lock().unwrap_or_else(PoisonError::into_inner);
        if last_reported.is_none_or(|reported| reported.elapsed() >= REPORT_INTERVAL) {
            *last_reported = Some(Instant::now());
            (self.print)(&format!("{}: {}", self.subject, with_advice(&cause.to_string())));
        }
    }
}

/// Adds advice to an error. A full disk is recognised by SQLite's message, because the local
/// DynamoDB keeps only the text of its errors.
fn with_advice(cause: &str) -> String {
    if cause.contains("database or disk is full") {
        "the disk is full. Free some space there, and accepted requests will be written.".into()
    } else {
        format!("{cause}. Check that its disk has room and can be written.")
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sqlites_error_for_a_full_disk_is_recognised() {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        let overfill = "PRAGMA max_page_count = 2; CREATE TABLE t AS SELECT zeroblob(100000)";
        let error = database.execute_batch(overfill).unwrap_err();

        assert!(super::with_advice(&error.to_string()).starts_with("the disk is full"), "{error}");
    }
}
