//! One item as it is and as it would be, for the previews of an undo and of a snapshot.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{cells::cells_of, keys::KeyJson};

/// One item before and after a change, as plain JSON. `None` stands for no item.
#[derive(Debug, Serialize)]
pub struct BeforeAndAfter {
    pub key: KeyJson,
    pub before: Option<Box<RawValue>>,
    pub after: Option<Box<RawValue>>,
}

/// An attribute that differs. A value is `None` on the side that lacks the attribute.
pub struct ChangedAttribute {
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl BeforeAndAfter {
    /// Returns the attributes that differ, by name.
    pub fn changed_attributes(&self) -> Vec<ChangedAttribute> {
        let mut values = std::collections::BTreeMap::<String, [Option<String>; 2]>::new();
        for (side, item) in [&self.before, &self.after].into_iter().enumerate() {
            for cell in item.as_deref().map(cells_of).unwrap_or_default() {
                values.entry(cell.name).or_default()[side] = Some(cell.text);
            }
        }
        let changed = values.into_iter().filter(|(_, [before, after])| before != after);
        changed.map(|(name, [before, after])| ChangedAttribute { name, before, after }).collect()
    }
}
