//! Forebay's own limits on a request. `docs/reference/limits.md` states the same numbers.

/// A posted body, as sent. In base64 it still fits Lambda's 6 MiB event.
pub const BODY_BYTES: u64 = 4_500_000;
/// A posted body after gzip, which `receive` must check within one API call.
pub const INFLATED_BODY_BYTES: u64 = 20_000_000;
/// The time for checking a posted body, which leaves enough of API Gateway's 29 seconds to store it.
pub const CHECK_SECONDS: u64 = 20;
/// An upload, both as sent and after gzip.
pub const UPLOAD_BYTES: u64 = 1 << 30;
/// One record, and likewise the envelope around the records.
pub const RECORD_BYTES: usize = 2 << 20;
/// The names in a CSV header, together and each alone. Every item may repeat them.
pub const HEADER_BYTES: usize = 65_536;
pub const COLUMN_NAME_BYTES: usize = 1024;
/// Levels of arrays and objects in one record.
pub const NESTING_LEVELS: usize = 128;
/// All `param.` values and declared headers, as JSON. They travel in S3's 2 KB of object metadata.
pub const PARAMETER_BYTES: usize = 800;
/// An `Idempotency-Key` or a `webhook-id`.
pub const IDEMPOTENCY_KEY_BYTES: usize = 255;
/// The repeated keys of one table or snapshot, each of which takes about 40 bytes.
pub const REPEATED_KEYS: usize = 2_000_000;
/// The totals and notes among a table's rows that are rejected one by one.
pub const FOOTER_ROWS: usize = 10_000;
/// In a list of changes, a row is compared with at least this many keys before it.
pub const REMEMBERED_KEYS: usize = 50_000;
/// The rows of a snapshot, whose index takes 24 bytes for each.
pub const SNAPSHOT_ROWS: u32 = 2_000_000;
/// A workbook as sent, which is held whole, since a ZIP archive is read from its end.
pub const WORKBOOK_BYTES: u64 = 64 << 20;
/// A workbook's XML may be this many times what gzip may inflate to, up to an upload's limit.
pub const WORKBOOK_XML_TIMES: u64 = 5;
/// The memory for a workbook's shared strings, styles and names, which are loaded whole.
pub const WORKBOOK_HELD_BYTES: u64 = 128 << 20;
/// The files in a workbook's archive.
pub const WORKBOOK_PARTS: usize = 10_000;
/// The errors that are listed for one row.
pub const ROW_ERRORS: usize = 100;
