//! Sends one write as a `PutItem`, `UpdateItem` or `DeleteItem` call.

use aws_sdk_dynamodb::{
    operation::{
        delete_item::DeleteItemError, put_item::PutItemError, update_item::UpdateItemError,
    },
    types::{ReturnValue, ReturnValuesOnConditionCheckFailure::AllOld},
};
use forebay_format::{
    map::{Action, Item, ItemKey, rank_entry::NameSet, tag::Tag},
    schema::{KeyType, WriteMode},
    value::{Value, number::Decimal},
};

use super::{
    DataTable, Write,
    expressions::{ExpressionBuilder, Expressions},
    reply::{KeyWas, WriteReply},
    write::{Edit, Operation, TagCondition},
};
use crate::store::{
    attributes::{Attributes, rough_bytes},
    error::StoreError,
    previous_item::PreviousItem,
};

/// The probe writes to this key, under a condition that never holds.
const PROBE_KEY: &str = "_forebay_probe";

/// The answer to a conditional call. Each variant has the old item, if DynamoDB returned it.
enum Conditional {
    Applied(Option<Attributes>),
    NotApplied(Option<Attributes>),
}

impl DataTable<'_> {
    pub async fn send(&self, write: Write<'_>) -> WriteReply {
        match self.call(write).await {
            Ok(Conditional::Applied(old)) => self.reply_if_applied(write, old.as_ref()),
            Ok(Conditional::NotApplied(stored)) => {
                self.reply_if_not_applied(write, stored.as_ref())
            }
            Err(error) => WriteReply::Failed(error),
        }
    }

    /// Finds out whether the table accepts writes at all, by a write that holds no row's data and
    /// cannot take effect.
    pub async fn probe(&self) -> Result<(), StoreError> {
        let key = ItemKey { kind: self.schema, values: self.probe_keys() };
        let item = Item::new(Action::Upsert, key, Tag::stored(PROBE_KEY));
        let mut write = Write { condition: TagCondition::Never, ..Write::of(&item) };
        if !matches!(write.operation, Operation::Put) {
            write.operation = Operation::SetTag;
        }
        self.call(write).await.map(drop)
    }

    pub(crate) fn probe_key(&self) -> Attributes {
        self.key_attributes(&self.probe_keys())
    }

    fn probe_keys(&self) -> Vec<Value> {
        let keys = self.schema.keys.iter().map(|key| match key.kind {
            KeyType::String => Value::String(PROBE_KEY.into()),
            KeyType::Number => Value::Number(Decimal::from_json("0").expect("zero is a number")),
        });
        keys.collect()
    }

    fn reply_if_applied(&self, write: Write<'_>, old: Option<&Attributes>) -> WriteReply {
        if !write.returns_old_item {
            return WriteReply::DONE;
        }
        let key = match old {
            // For an update of a new item, the embedded DynamoDB returns the key as the old item.
            Some(old) if old.len() > self.schema.keys.len() => {
                let ids =
                    old.get(&self.schema.entry_ids_attribute()).and_then(|ids| ids.as_ss().ok());
                let has_the_entry =
                    || ids.is_some_and(|ids| ids.contains(&NameSet::of(write.item).id));
                // A batch of patches can only replace their entries.
                if !write.item.key.kind.is_patched() || has_the_entry() {
                    KeyWas::Present
                } else {
                    KeyWas::Unknown
                }
            }
            _ => KeyWas::New,
        };
        let table = DataTable { schema: write.item.key.kind, ..*self };
        let previous = old.map_or(PreviousItem::None, |old| table.as_previous_item(old));
        WriteReply::Done { key, previous, old_bytes: old.map_or(0, rough_bytes) }
    }

    fn as_previous_item(&self, old: &Attributes) -> PreviousItem {
        if let Some(digest) = self.tag_in(old).and_then(|tag| tag.row_digest()) {
            return PreviousItem::OfRow(digest);
        }
        let has_lost_something = match self.schema.write {
            WriteMode::Replace => !old.is_empty(),
            WriteMode::Merge | WriteMode::Patch => {
                old.keys().any(|name| self.is_replaced_by_a_row(name))
            }
        };
        if has_lost_something { PreviousItem::OfAnotherWriter } else { PreviousItem::None }
    }

    fn reply_if_not_applied(&self, write: Write<'_>, stored: Option<&Attributes>) -> WriteReply {
        let has_tag = stored.is_some_and(|item| item.contains_key(&self.schema.tag_attribute));
        let is_needless = match write.operation {
            Operation::Put | Operation::Merge | Operation::Patch | Operation::Edit(_) => false,
            // The item has another tag by now, so the tag that was too high is gone.
            Operation::SetTag => true,
            // A row's delete requires a tag only when it is replayed. An item without a tag was
            // written by the table's owner, so the delete counts as done only if no item exists.
            Operation::Delete if write.item.action == Action::DeleteByRow => stored.is_none(),
            // Nothing of the dataset's is left in the item, which is what the delete wanted.
            Operation::Delete | Operation::RemoveFields => !has_tag,
        };
        if is_needless { WriteReply::DONE } else { WriteReply::of_failed_condition(stored, write) }
    }

    async fn call(&self, write: Write<'_>) -> Result<Conditional, StoreError> {
        let Expressions { item, update, condition, names, values } =
            ExpressionBuilder::of(write).expressions();

        // DynamoDB refuses an empty map.
        let values = (!values.is_empty()).then_some(values);
        // The SDK's three builders and their errors have the same methods, but share no trait.
        macro_rules! send {
            ($name:literal, $call:expr, $error:ident) => {{
                let call = $call
                    .table_name(self.name())
                    .condition_expression(condition)
                    .set_expression_attribute_names(Some(names))
                    .set_expression_attribute_values(values)
                    .set_return_values(write.returns_old_item.then_some(ReturnValue::AllOld))
                    .return_values_on_condition_check_failure(AllOld);
                match call.send().await {
                    Ok(reply) => Ok(Conditional::Applied(reply.attributes)),
                    Err(error) => match error.as_service_error() {
                        Some($error::ConditionalCheckFailedException(failed)) => {
                            Ok(Conditional::NotApplied(failed.item.clone()))
                        }
                        _ => Err(StoreError::from_sdk($name, error)),
                    },
                }
            }};
        }
        match write.operation {
            Operation::Put => {
                send!("PutItem", self.client.put_item().set_item(Some(item)), PutItemError)
            }
            Operation::Delete | Operation::Edit(Edit { deletes_the_item: true, .. }) => {
                send!("DeleteItem", self.client.delete_item().set_key(Some(item)), DeleteItemError)
            }
            _ => {
                let call = self.client.update_item().set_key(Some(item));
                send!("UpdateItem", call.set_update_expression(update), UpdateItemError)
            }
        }
    }
}
