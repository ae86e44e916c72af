//! The state items that record which optional columns each sender's last table had. A table here is
//! a CSV file or a worksheet.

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
    /// The request that stored these columns. A later request with the same columns stores nothing.
    stored_by: RequestId,
    /// The request in which each column first appeared.
    since: BTreeMap<String, RequestId>,
    /// A table was stopped because it lacked some of these columns. If an operator then allows that
    /// table, it must not undo what a later table has shown. The next table therefore stores its
    /// request id even if its columns are unchanged.
    has_stopped: bool,
}

impl LastColumns {
    /// Returns the columns that a request should have. A file that is processed late may lack a
    /// column that first appeared in a later request.
    pub fn expected_of(&self, request: RequestId) -> ColumnSet {
        self.since
            .iter()
            .filter(|(_, since)| **since <= request)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Returns what to store for a table that is written, or `None` if there is nothing to store.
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

    /// Returns what to store for a table that is stopped or held, or `None` if there is nothing to
    /// store.
    pub fn after_stopping(&self, columns: &ColumnSet) -> Option<Self> {
        let lacks_some = self.since.keys().any(|name| !columns.contains(name));
        (lacks_some && !self.has_stopped).then(|| Self { has_stopped: true, ..self.clone() })
    }
}

fn columns_key(RequestRef { dataset, sender, .. }: &RequestRef) -> Attributes {
    key_of(format!("columns#{dataset}"), format!("{COLUMNS_ITEM}#{sender}"))
}

impl StateTable {
    /// Returns the last columns of the request's sender in the request's dataset.
    pub async fn last_columns(
        &self,
        request: &RequestRef,
    ) -> Result<Option<LastColumns>, StoreError> {
        let read = |item: Attributes| serde_json::from_str(text_in(&item, "last")?).ok();
        Ok(self.item(columns_key(request)).await?.and_then(read))
    }

    /// Stores the columns, unless a later request has stored its own.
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
