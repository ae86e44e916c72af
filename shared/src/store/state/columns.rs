//! The optional columns that each sender's last table had.

use aws_sdk_dynamodb::types::AttributeValue::S;

use super::{StateTable, key_of};
use crate::{
    mapping::inspection::ColumnSet,
    model::{
        ids::{RequestId, RequestRef},
        versions::COLUMNS_ITEM,
    },
    store::{
        StoreError,
        attributes::{Attributes, text_in},
    },
    value::json::to_json,
};

pub struct LastColumns {
    /// This is the request that brought them. Later ones with the same columns store nothing.
    pub since: RequestId,
    pub columns: ColumnSet,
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
        let read = |item: Attributes| {
            let columns = serde_json::from_str(text_in(&item, "fields")?).ok()?;
            Some(LastColumns { since: text_in(&item, "since")?.parse().ok()?, columns })
        };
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
            .update_expression("SET #fields = :fields, #since = :since")
            .condition_expression("attribute_not_exists(#since) OR #since <= :since")
            .expression_attribute_names("#fields", "fields")
            .expression_attribute_names("#since", "since")
            .expression_attribute_values(":fields", S(to_json(&last.columns)))
            .expression_attribute_values(":since", S(last.since.to_string()));
        Self::send(call).await.map(drop)
    }
}
