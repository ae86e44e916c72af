//! The optional columns that each sender's last table had.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::types::AttributeValue::S;
use forebay_format::{
    map::inspection::ColumnSet,
    model::{
        ids::{RequestId, RequestRef},
        versions::COLUMNS_ITEM,
    },
    value::json::to_json,
};
use serde::{Deserialize, Serialize};

use super::{StateTable, key_of};
use crate::store::{
    StoreError,
    attributes::{Attributes, text_in},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastColumns {
    /// This is the request that stored them. Later ones with the same columns store nothing.
    stored_by: RequestId,
    /// This gives each column the request that brought it.
    since: BTreeMap<String, RequestId>,
    /// A table that lacks some was stopped. If it is allowed, that must not undo a later table, so
    /// the next one stores its id although nothing has changed.
    has_stopped: bool,
}

impl LastColumns {
    /// A file that is processed late may well lack a column that only came after it.
    pub fn expected_of(&self, request: RequestId) -> ColumnSet {
        self.since
            .iter()
            .filter(|(_, since)| **since <= request)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Gives what to store, if anything, for a table that is written.
    pub fn after(last: Option<&Self>, request: RequestId, columns: ColumnSet) -> Option<Self> {
        let is_current = |last: &Self| !last.has_stopped && last.since.keys().eq(&columns);
        if last.is_some_and(|last| last.stored_by > request || is_current(last)) {
            return None;
        }
        let with_since = |name: String| {
            let since = last.and_then(|last| last.since.get(&name).copied());
            (name, since.unwrap_or(request))
        };
        let since = columns.into_iter().map(with_since).collect();
        Some(Self { stored_by: request, since, has_stopped: false })
    }

    /// Gives what to store, if anything, for a table that is stopped or held.
    pub fn after_stopping(&self, columns: &ColumnSet) -> Option<Self> {
        let lacks_some = self.since.keys().any(|name| !columns.contains(name));
        (lacks_some && !self.has_stopped).then(|| Self { has_stopped: true, ..self.clone() })
    }
}

fn columns_key(RequestRef { dataset, sender, .. }: &RequestRef) -> Attributes {
    key_of(format!("columns#{dataset}"), format!("{COLUMNS_ITEM}#{sender}"))
}

impl StateTable {
    /// Those of the request's sender in its dataset.
    pub async fn last_columns(
        &self,
        request: &RequestRef,
    ) -> Result<Option<LastColumns>, StoreError> {
        let read = |item: Attributes| serde_json::from_str(text_in(&item, "last")?).ok();
        Ok(self.item(columns_key(request)).await?.and_then(read))
    }

    /// Does nothing if a later request has stored its own.
    pub async fn put_last_columns(
        &self,
        request: &RequestRef,
        last: &LastColumns,
    ) -> Result<(), StoreError> {
        let call = self
            .update(columns_key(request))
            .update_expression("SET #last = :last, storedBy = :request")
            .condition_expression("attribute_not_exists(storedBy) OR storedBy <= :request")
            .expression_attribute_names("#last", "last")
            .expression_attribute_values(":last", S(to_json(last)))
            .expression_attribute_values(":request", S(last.stored_by.to_string()));
        Self::send(call).await.map(drop)
    }
}
