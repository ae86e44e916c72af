//! Stores the local S3's objects in SQLite. Every change is one transaction, so it is atomic and
//! survives a kill.

use std::{
    ops::Range,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

/// Bodies are stored in parts of this size, because SQLite cannot hold a blob of a gigabyte, and
/// reads each blob whole.
const PART_BYTES: u64 = 1 << 20;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA user_version = 1;
    CREATE TABLE IF NOT EXISTS objects (
        key TEXT PRIMARY KEY, size INTEGER, etag TEXT, modified_millis INTEGER,
        content_type TEXT, metadata TEXT
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS parts (
        key TEXT, number INTEGER, bytes BLOB, PRIMARY KEY (key, number)
    );
";

pub struct ObjectStore(Mutex<Connection>);

/// Everything about an object but its body.
pub struct ObjectHead {
    pub key: String,
    pub size: u64,
    pub etag: String,
    pub modified_millis: i64,
    pub content_type: Option<String>,
    /// The user-defined metadata, as a JSON object.
    pub metadata: String,
}

pub enum ObjectContent<'a> {
    Bytes(&'a [u8]),
    CopyOf(&'a str),
}

/// Exclusive access to the objects. No other call can change them until this is dropped.
pub struct LockedObjects<'a>(MutexGuard<'a, Connection>);

impl ObjectStore {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let connection = path.map_or_else(Connection::open_in_memory, Connection::open)?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(Mutex::new(connection)))
    }

    pub fn lock(&self) -> LockedObjects<'_> {
        LockedObjects(self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn head_from(row: &Row<'_>) -> Result<ObjectHead> {
    Ok(ObjectHead {
        key: row.get(0)?,
        size: row.get(1)?,
        etag: row.get(2)?,
        modified_millis: row.get(3)?,
        content_type: row.get(4)?,
        metadata: row.get(5)?,
    })
}

impl LockedObjects<'_> {
    pub fn head(&self, key: &str) -> Result<Option<ObjectHead>> {
        self.0
            .prepare_cached("SELECT * FROM objects WHERE key = ?")?
            .query_row([key], head_from)
            .optional()
    }

    /// Returns the first object whose key sorts at `from` or later.
    pub fn first_from(&self, from: &str) -> Result<Option<ObjectHead>> {
        self.0
            .prepare_cached("SELECT * FROM objects WHERE key >= ? ORDER BY key LIMIT 1")?
            .query_row([from], head_from)
            .optional()
    }

    pub fn read(&self, key: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let first = range.start / PART_BYTES;
        let mut query = self.0.prepare_cached(
            "SELECT bytes FROM parts WHERE key = ? AND number >= ? AND number < ? ORDER BY number",
        )?;
        let parts = query
            .query_map(params![key, first, range.end.div_ceil(PART_BYTES)], |row| {
                row.get::<_, Vec<u8>>(0)
            })?;
        let end = (range.end - first * PART_BYTES) as usize;
        let mut bytes = Vec::with_capacity(end);
        for part in parts {
            let part = part?;
            bytes.extend_from_slice(&part[..part.len().min(end - bytes.len())]);
        }
        bytes.drain(..(range.start - first * PART_BYTES) as usize);
        Ok(bytes)
    }

    pub fn put(&mut self, head: &ObjectHead, content: ObjectContent<'_>) -> Result<()> {
        let transaction = self.0.transaction()?;
        let ObjectHead { key, size, etag, modified_millis, content_type, metadata } = head;
        transaction
            .prepare_cached("REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?)")?
            .execute(params![key, size, etag, modified_millis, content_type, metadata])?;
        if !matches!(content, ObjectContent::CopyOf(source) if source == key) {
            transaction.prepare_cached("DELETE FROM parts WHERE key = ?")?.execute([key])?;
        }
        match content {
            ObjectContent::CopyOf(source) => {
                let copy =
                    "INSERT OR IGNORE INTO parts SELECT ?, number, bytes FROM parts WHERE key = ?";
                transaction.prepare_cached(copy)?.execute([key, source])?;
            }
            ObjectContent::Bytes(bytes) => {
                for (number, part) in bytes.chunks(PART_BYTES as usize).enumerate() {
                    transaction
                        .prepare_cached("INSERT INTO parts VALUES (?, ?, ?)")?
                        .execute(params![key, number, part])?;
                }
            }
        }
        transaction.commit()
    }

    pub fn delete<'k>(&mut self, keys: impl IntoIterator<Item = &'k str>) -> Result<()> {
        let transaction = self.0.transaction()?;
        for key in keys {
            transaction.prepare_cached("DELETE FROM objects WHERE key = ?")?.execute([key])?;
            transaction.prepare_cached("DELETE FROM parts WHERE key = ?")?.execute([key])?;
        }
        transaction.commit()
    }
}
