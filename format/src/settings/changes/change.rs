//! One difference between two settings files, and what it does to stored data.

use serde::Serialize;

use crate::model::ids::DatasetName;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub dataset: DatasetName,
    pub description: String,
    pub effect: &'static str,
    /// The change would strand or damage stored items, or keep new rows from being written.
    pub is_breaking: bool,
}

impl Change {
    pub(super) fn safe(dataset: &DatasetName, description: String, effect: &'static str) -> Self {
        Self { dataset: dataset.clone(), description, effect, is_breaking: false }
    }

    pub fn breaking(dataset: &DatasetName, description: String, effect: &'static str) -> Self {
        Self { is_breaking: true, ..Self::safe(dataset, description, effect) }
    }
}
