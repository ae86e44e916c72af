//! The test harness: the real pipeline and SDK clients, real stores, and faults in between.
//!
//! Tests that use [`App`] run on tokio's paused clock, as `#[tokio::test(start_paused = true)]`, so
//! time-outs and back-offs cost no real time.

mod app;
mod archive;
mod arrivals;
mod audit;
pub mod exports;
pub mod faults;
pub mod journal;
pub mod mirror;
pub mod notifications;
pub mod orders;
pub mod parquet_files;
pub mod patches;
pub mod policy;
pub mod sellers;
mod stores;
mod transport;
pub mod vendors;
pub mod workbooks;

pub use app::{App, Reply, TOKEN, token_hash};
pub use arrivals::at_once;
pub use stores::{Item, Stores, plain};

/// The settings of a dataset `d` that is keyed by `id` and `ts`, and declares no fields. A test can
/// append more settings.
pub const DATASET: &str = r#"
[datasets.d]
partition_key = { name = "pk", value = "{id}" }
sort_key = { name = "sk", value = "{ts}" }
"#;

/// Returns a JSON array of records for [`DATASET`] with these ids.
pub fn records(ids: impl IntoIterator<Item = usize>) -> String {
    let records: Vec<_> =
        ids.into_iter().map(|id| format!(r#"{{"id":"row-{id}","ts":1,"n":{id}}}"#)).collect();
    format!("[{}]", records.join(","))
}

/// Resolves a path that is relative to the repository's root.
pub fn repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

/// Wraps [`records`] in an envelope, at `/rows`. The envelope's `note` is `note_bytes` long.
pub fn enveloped(records: &str, note_bytes: usize) -> String {
    format!(r#"{{"note":"{}","rows":{records}}}"#, "x".repeat(note_bytes))
}
