//! What the table should hold, worked out the plain way.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Row {
    pub key: String,
    pub version: i32,
    /// Unique, so that an item shows which row wrote it.
    pub mark: String,
    pub note: Option<u8>,
    pub is_bad: bool,
}

pub struct Request {
    pub id: String,
    pub rows: Vec<Row>,
}

#[derive(Default)]
pub struct Model {
    pub is_versioned: bool,
    pub requests: Vec<Request>,
}

/// The order of rows of one key: version, arrival, position.
pub type Rank<'a> = (i32, &'a str, usize);

impl Row {
    pub fn random(random: &mut Rng, keys: usize, mark: String) -> Self {
        let note = random.bool().then(|| random.u8(..));
        Self {
            key: format!("k{}", random.usize(..keys)),
            version: random.i32(-2..12),
            mark,
            note,
            is_bad: random.u8(..12) == 0,
        }
    }

    pub fn record(&self) -> Value {
        json!({"id": self.key, "ts": 1, "rev": if self.is_bad { json!("bad") } else { json!(self.version) }, "mark": self.mark, "note": self.note})
    }

    fn item(&self) -> Value {
        let mut item = json!({"pk": self.key, "sk": "1", "rev": self.version, "mark": self.mark});
        if let Some(note) = self.note {
            item["note"] = note.into();
        }
        item
    }
}

impl Model {
    /// Every good row with its rank, by its mark.
    pub fn ranked(&self) -> BTreeMap<&str, (Rank<'_>, &Row)> {
        let rows = self.requests.iter().flat_map(|request| {
            request.rows.iter().enumerate().map(move |(position, row)| (request, position, row))
        });
        let good = rows.filter(|(_, _, row)| !row.is_bad);
        good.map(|(request, position, row)| {
            (
                row.mark.as_str(),
                (
                    (
                        if self.is_versioned { row.version } else { 0 },
                        request.id.as_str(),
                        position,
                    ),
                    row,
                ),
            )
        })
        .collect()
    }

    pub fn table(&self) -> BTreeMap<String, Value> {
        let mut rows: Vec<_> = self.ranked().into_values().collect();
        rows.sort_by_key(|(rank, _)| *rank);
        rows.into_iter().map(|(_, row)| (format!("{}/1", row.key), row.item())).collect()
    }
}
