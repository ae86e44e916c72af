//! Deletes an item, or with `merge` the dataset's part of it, under the tag's condition.

use std::collections::HashMap;

use aws_sdk_dynamodb::{
    operation::{delete_item::DeleteItemError, update_item::UpdateItemError},
    types::{AttributeValue, ReturnValuesOnConditionCheckFailure::AllOld},
};

use super::{Condition, DataTable, KeyWas, WriteReply, statements::Write, update_expression};
use crate::{
    config::WriteMode,
    mapping::Action,
    store::{StoreError, attributes::Attributes},
};

const GONE: WriteReply = WriteReply::Stored { key: KeyWas::Unknown, old_bytes: 0 };

impl DataTable<'_> {
    pub(super) async fn delete(&self, write: &Write<'_>, condition: Condition<'_>) -> WriteReply {
        let mut names = HashMap::from([("#tag".to_owned(), self.schema.tag_attribute.clone())]);
        let (expression, operand) = match (condition, write.item.needs_tag, self.mode) {
            (Condition::Replacing(tag), ..) => ("#tag = :tag", AttributeValue::S(tag.into())),
            (_, true, _) => ("#tag < :tag", write.tag()),
            (.., WriteMode::Replace) => ("attribute_not_exists(#tag) OR #tag < :tag", write.tag()),
            // An update would create the item.
            (.., WriteMode::Merge) => {
                names.insert("#key".into(), self.schema.keys[0].name.clone());
                (
                    "attribute_exists(#key) AND (attribute_not_exists(#tag) OR #tag < :tag)",
                    write.tag(),
                )
            }
        };
        let key = write.keys().map(|(name, value)| (name.to_owned(), value)).collect();
        let mut values = HashMap::from([(":tag".to_owned(), operand)]);

        if self.mode == WriteMode::Replace {
            let call = self.client.delete_item().table_name(self.name).set_key(Some(key));
            let call = call
                .condition_expression(expression)
                .set_expression_attribute_names(Some(names))
                .set_expression_attribute_values(Some(values))
                .return_values_on_condition_check_failure(AllOld);
            let Err(error) = call.send().await else { return GONE };
            return match error.as_service_error() {
                // A replayed delete has met an item that the table's owner has put since.
                Some(DeleteItemError::ConditionalCheckFailedException(failed))
                    if write.item.action == Action::Delete && failed.item().is_some() =>
                {
                    self.tagged(failed.item())
                }
                Some(DeleteItemError::ConditionalCheckFailedException(failed)) => {
                    self.spared(failed.item())
                }
                _ => WriteReply::Failed(StoreError::from_sdk("DeleteItem", error)),
            };
        }
        // Without the tag, what is left is the other writer's, and in no snapshot's scope.
        let ours = write.absent().chain([self.schema.tag_attribute.as_str()]).map(Into::into);
        let update = update_expression(Vec::new(), ours.collect(), &mut names, &mut values);
        let call = self.client.update_item().table_name(self.name).set_key(Some(key));
        let call = call
            .update_expression(update.trim_start())
            .condition_expression(expression)
            .set_expression_attribute_names(Some(names))
            .set_expression_attribute_values(Some(values))
            .return_values_on_condition_check_failure(AllOld);
        let Err(error) = call.send().await else { return GONE };
        match error.as_service_error() {
            Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                self.spared(failed.item())
            }
            _ => WriteReply::Failed(StoreError::from_sdk("UpdateItem", error)),
        }
    }

    /// The condition also fails where nothing of the dataset's is left, which is the aim.
    fn spared(&self, stored: Option<&Attributes>) -> WriteReply {
        match stored.filter(|item| item.contains_key(&self.schema.tag_attribute)) {
            Some(item) => self.tagged(Some(item)),
            None => GONE,
        }
    }
}
