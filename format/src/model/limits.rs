//! Forebay's own limits on a request. `docs/reference/limits.md` states the same numbers.

/// The size of a posted body, as sent. In base64 it still fits Lambda's 6 MiB event.
pub const BODY_BYTES: u64 = 4_500_000;
/// The inflated size of a posted body, all of which `receive` must check within one API call.
pub const INFLATED_BODY_BYTES: u64 = 20_000_000;
/// The time allowed for checking a posted body. It leaves enough of API Gateway's 29 seconds to
/// store the body.
pub const CHECK_SECONDS: u64 = 20;
/// The size of an upload, of a file in the inbox and of one part, both as sent and inflated.
pub const UPLOAD_BYTES: u64 = 1 << 30;
/// The number of parts of one request.
pub const PARTS: usize = 10_000;
/// The size of a folder's parts together, as they are stored.
pub const PARTS_BYTES: u64 = 16 << 30;
/// A request's parts may inflate to this many times their size, or to [`UPLOAD_BYTES`] if that is more.
pub const PARTS_INFLATION: u64 = 100;
/// The size of a request's parts together, after decompression.
pub const INFLATED_PARTS_BYTES: u64 = 64 << 30;
/// The number of rows in a request's parts. The filter of keys is sized for this many.
pub const ROWS_OF_PARTS: u32 = 100_000_000;
/// The size of an exporter's manifest.
pub const EXPORT_MANIFEST_BYTES: u64 = 8 << 20;
/// The size of the list of a folder's parts.
pub const PART_LIST_BYTES: u64 = 2 << 20;
/// The length of a part's name, which is that of a key in S3.
pub const PART_NAME_BYTES: usize = 1024;
/// The size of one record, and also of the envelope around the records.
pub const RECORD_BYTES: usize = 2 << 20;
/// The total size of the names in a table's header. Every item may repeat those names.
pub const HEADER_BYTES: usize = 65_536;
/// The size of one name in a table's header.
pub const COLUMN_NAME_BYTES: usize = 1024;
/// The number of levels of arrays and objects in one record.
pub const NESTING_LEVELS: usize = 128;
/// The size of all `param.` values and declared headers, as JSON. They are stored in S3's 2 KB of
/// object metadata.
pub const PARAMETER_BYTES: usize = 800;
/// The size of an `Idempotency-Key` or a `webhook-id`.
pub const IDEMPOTENCY_KEY_BYTES: usize = 255;
/// The number of repeated keys in one table or snapshot. Each takes about 40 bytes of memory.
pub const REPEATED_KEYS: usize = 2_000_000;
/// The number of totals and notes in one table that are rejected individually.
pub const FOOTER_ROWS: usize = 10_000;
/// In a list of changes, a row is compared with at least this many keys before it.
pub const REMEMBERED_KEYS: usize = 50_000;
/// The number of rows in a snapshot. Its index takes 24 bytes for each row.
pub const SNAPSHOT_ROWS: u32 = 2_000_000;
/// The size of a workbook, as sent. All of it is held in memory, because a ZIP archive is read from
/// its end.
pub const WORKBOOK_BYTES: u64 = 64 << 20;
/// A workbook's XML may be this many times the limit for inflated gzip, up to [`UPLOAD_BYTES`].
pub const WORKBOOK_XML_TIMES: u64 = 5;
/// The memory for a workbook's shared strings, styles and names, which are loaded whole.
pub const WORKBOOK_HELD_BYTES: u64 = 128 << 20;
/// The number of files in a workbook's archive.
pub const WORKBOOK_PARTS: usize = 10_000;
/// The size of a Parquet file's footer, which is held in memory at several times that.
pub const PARQUET_FOOTER_BYTES: u64 = 16 << 20;
/// The size of one row group as it is stored, and also of the inflated pages that are held at once.
pub const PARQUET_GROUP_BYTES: u64 = 256 << 20;
/// A Parquet file's rows, as JSON, may be this many times the limit for an inflated body.
pub const PARQUET_JSON_TIMES: u64 = 8;
/// The number of attributes that one update sets or removes, which keeps its expression under
/// DynamoDB's 4 KB.
pub const UPDATED_ATTRIBUTES: usize = 250;

/// In that expression, an attribute with `once` takes as much room as this many others.
pub const ATTRIBUTES_PER_ONCE: usize = 3;

/// The number of names that an item has ranks for, past which a patch may add none.
pub const RANKED_NAMES: usize = 1000;

/// The number of kinds that one record may fit. A chunk records a few bytes for each such item.
pub const KINDS_OF_A_RECORD: usize = 20;

/// The number of children of one item. Shopify allows 2,048 variants of a product.
pub const CHILDREN: usize = 5000;

/// The total size of one item's children. Each child can repeat a large value of its parent's, so
/// the size of the record does not bound this.
pub const CHILDREN_BYTES: usize = 8 << 20;

/// The number of errors that are listed for one row.
pub const ROW_ERRORS: usize = 100;
