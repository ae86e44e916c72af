//! A dataset's table. Every write to it has one condition: no tag, or a lower tag.

mod delete;
mod fingerprint;
mod key_check;
mod read;
mod statements;

use std::collections::HashMap;

use aws_sdk_dynamodb::{
    Client,
    operation::{put_item::PutItemError, update_item::UpdateItemError},
    types::{
        AttributeValue, BatchStatementErrorCodeEnum, ReturnValue,
        ReturnValuesOnConditionCheckFailure::AllOld,
    },
};

pub use fingerprint::{Fingerprints, SharedValues};
pub use read::{ScopePage, StoredItem};
use statements::{Batch, Write};

use super::{
    Class, Lazy, StoreError,
    attributes::{Attributes, rough_bytes, text_in},
    error::in_call,
};
use crate::{
    config::{Dataset, WriteMode},
    mapping::{
        Action, Item,
        schema::{KeyType, Schema},
    },
};

pub const BATCH_ROWS: usize = 25;
/// The key that a probe names. No probe ever stores it.
const PROBE_KEY: &str = "_forebay_probe";

#[derive(Clone, Copy)]
pub struct DataTable<'a> {
    pub(super) client: &'a Lazy<Client>,
    name: &'a str,
    pub(super) schema: &'a Schema,
    mode: WriteMode,
}

/// The table's answer to one row's write.
#[derive(Debug)]
pub enum WriteReply {
    /// `old_bytes`, here and below, is the size of the stored item if the reply brought it back.
    Stored {
        key: KeyWas,
        old_bytes: usize,
    },
    /// The condition failed against this tag.
    Tagged {
        tag: String,
        old_bytes: usize,
    },
    /// A statement guessed wrong: an `INSERT` met an item, or an `UPDATE` met none. Or a write that
    /// needs a tag met none.
    WrongGuess {
        old_bytes: usize,
    },
    Failed(StoreError),
}

impl WriteReply {
    pub fn old_bytes(&self) -> usize {
        match *self {
            Self::Stored { old_bytes, .. }
            | Self::Tagged { old_bytes, .. }
            | Self::WrongGuess { old_bytes } => old_bytes,
            Self::Failed(_) => 0,
        }
    }

    pub fn error(&self) -> Option<&StoreError> {
        match self {
            Self::Failed(error) => Some(error),
            _ => None,
        }
    }
}

/// Whether a row's key had an item before the write.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeyWas {
    New,
    Present,
    /// The write did not ask, or did not get that far.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BatchKind {
    Insert,
    Update,
}

#[derive(Clone, Copy)]
pub enum Condition<'a> {
    /// No tag, or a lower one.
    Newer,
    /// The same, and report whether the key existed. That costs no units, but the reply
    /// carries the old item.
    NewerReporting,
    /// Exactly this tag.
    Replacing(&'a str),
    /// The same, and only the tag is written.
    Retagging(&'a str),
}

/// One `PutItem` or `UpdateItem`.
struct Request {
    key: Attributes,
    attributes: Vec<(String, AttributeValue)>,
    absent: Vec<String>,
    condition: &'static str,
    operand: Option<AttributeValue>,
    reporting: bool,
}

impl<'a> DataTable<'a> {
    pub(super) fn new(client: &'a Lazy<Client>, name: &'a str, dataset: &'a Dataset) -> Self {
        Self { client, name, schema: &dataset.schema, mode: dataset.write }
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    pub async fn write(&self, item: &Item<'_>, condition: Condition<'_>) -> WriteReply {
        let write = Write { schema: self.schema, item };
        if let Condition::Retagging(stored) = condition {
            return self.retag(&write, stored).await;
        }
        if item.action != Action::Upsert {
            return self.delete(&write, condition).await;
        }
        let (expression, operand) = match condition {
            Condition::Replacing(tag) => ("#tag = :tag", AttributeValue::S(tag.into())),
            _ if item.needs_tag => ("#tag < :tag", write.tag()),
            _ => ("attribute_not_exists(#tag) OR #tag < :tag", write.tag()),
        };
        let owned = |(name, value): (&str, _)| (name.to_owned(), value);
        self.send(Request {
            key: write.keys().map(owned).collect(),
            attributes: write.attributes().map(owned).collect(),
            absent: if self.mode == WriteMode::Merge {
                write.absent().map(Into::into).collect()
            } else {
                Vec::new()
            },
            condition: expression,
            operand: Some(operand),
            reporting: matches!(condition, Condition::NewerReporting),
        })
        .await
    }

    /// An item that has another tag by now needs nothing more.
    async fn retag(&self, write: &Write<'_>, stored: &str) -> WriteReply {
        let key = write.keys().map(|(name, value)| (name.to_owned(), value)).collect();
        let call = (self.client.update_item().table_name(self.name).set_key(Some(key)))
            .update_expression("SET #tag = :lower")
            .condition_expression("#tag = :tag")
            .expression_attribute_names("#tag", &self.schema.tag_attribute)
            .expression_attribute_values(":tag", AttributeValue::S(stored.into()))
            .expression_attribute_values(":lower", write.tag());
        let is_changed = UpdateItemError::is_conditional_check_failed_exception;
        match call.send().await {
            Err(error) if !error.as_service_error().is_some_and(is_changed) => {
                WriteReply::Failed(StoreError::from_sdk("UpdateItem", error))
            }
            _ => WriteReply::Stored { key: KeyWas::Unknown, old_bytes: 0 },
        }
    }

    /// Asks whether the table takes writes at all, by one that holds no row and cannot succeed.
    pub async fn probe(&self) -> Result<(), StoreError> {
        let request = Request {
            key: self.probe_key(),
            attributes: Vec::new(),
            absent: vec![self.schema.tag_attribute.clone()],
            condition: "attribute_exists(#tag) AND attribute_not_exists(#tag)",
            operand: None,
            reporting: false,
        };
        match self.send(request).await {
            WriteReply::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) fn probe_key(&self) -> Attributes {
        let key = self.schema.keys.iter().map(|key| match key.kind {
            KeyType::String => (key.name.clone(), AttributeValue::S(PROBE_KEY.into())),
            KeyType::Number => (key.name.clone(), AttributeValue::N("0".into())),
        });
        key.collect()
    }

    async fn send(&self, request: Request) -> WriteReply {
        let Request { mut key, attributes, absent, condition, operand, reporting } = request;
        let mut names = HashMap::from([("#tag".to_owned(), self.schema.tag_attribute.clone())]);
        let mut values: Attributes =
            operand.map(|operand| (":tag".into(), operand)).into_iter().collect();
        let returning = reporting.then_some(ReturnValue::AllOld);
        // For an update of a new item, the embedded DynamoDB gives the key as the old item.
        let stored = |old: Option<Attributes>| WriteReply::Stored {
            old_bytes: old.as_ref().map_or(0, rough_bytes),
            key: match old {
                _ if !reporting => KeyWas::Unknown,
                Some(old) if old.len() > self.schema.keys.len() => KeyWas::Present,
                _ => KeyWas::New,
            },
        };

        if self.mode == WriteMode::Replace {
            key.extend(attributes);
            let call = self
                .client
                .put_item()
                .table_name(self.name)
                .set_item(Some(key))
                .condition_expression(condition);
            let call = call
                .set_expression_attribute_names(Some(names))
                .set_expression_attribute_values(non_empty(values));
            return match call
                .set_return_values(returning)
                .return_values_on_condition_check_failure(AllOld)
                .send()
                .await
            {
                Ok(reply) => stored(reply.attributes),
                Err(error) => match error.as_service_error() {
                    Some(PutItemError::ConditionalCheckFailedException(failed)) => {
                        self.tagged(failed.item())
                    }
                    _ => WriteReply::Failed(StoreError::from_sdk("PutItem", error)),
                },
            };
        }
        let update = update_expression(attributes, absent, &mut names, &mut values);
        let call = self
            .client
            .update_item()
            .table_name(self.name)
            .set_key(Some(key))
            .update_expression(update)
            .condition_expression(condition);
        let call = call
            .set_expression_attribute_names(Some(names))
            .set_expression_attribute_values(non_empty(values));
        match call
            .set_return_values(returning)
            .return_values_on_condition_check_failure(AllOld)
            .send()
            .await
        {
            Ok(reply) => stored(reply.attributes),
            Err(error) => match error.as_service_error() {
                Some(UpdateItemError::ConditionalCheckFailedException(failed)) => {
                    self.tagged(failed.item())
                }
                _ => WriteReply::Failed(StoreError::from_sdk("UpdateItem", error)),
            },
        }
    }

    fn tagged(&self, stored: Option<&Attributes>) -> WriteReply {
        let old_bytes = stored.map_or(0, rough_bytes);
        match stored.and_then(|item| text_in(item, &self.schema.tag_attribute)) {
            Some(tag) => WriteReply::Tagged { tag: tag.into(), old_bytes },
            None => WriteReply::WrongGuess { old_bytes },
        }
    }

    pub fn batch(&self, kind: BatchKind) -> Batch<'a> {
        Batch::new(kind, self.schema, self.name)
    }

    /// The replies to up to 25 statements, on distinct keys. Their errors come inside a 200.
    pub async fn write_batch(&self, batch: &Batch<'_>) -> Result<Vec<WriteReply>, StoreError> {
        const CALL: &str = "BatchExecuteStatement";
        let statements = batch.statements();
        let sent = statements.len();
        let call = self.client.batch_execute_statement().set_statements(Some(statements));
        let replies = call.send().await.map_err(in_call(CALL))?.responses.unwrap_or_default();
        if replies.len() != sent {
            return Err(StoreError::new(
                Class::Transient,
                CALL,
                "the reply is incomplete",
                "it does not answer every statement",
            ));
        }
        let replies = replies.into_iter().map(|reply| match reply.error {
            None => WriteReply::Stored { key: KeyWas::Unknown, old_bytes: 0 },
            Some(error) => match error.code() {
                Some(BatchStatementErrorCodeEnum::DuplicateItem) => {
                    WriteReply::WrongGuess { old_bytes: 0 }
                }
                Some(BatchStatementErrorCodeEnum::ConditionalCheckFailed) => {
                    self.tagged(error.item())
                }
                code => WriteReply::Failed(StoreError::from_code(
                    CALL,
                    code.map_or("InternalServerError", |code| code.as_str()),
                    error.message(),
                )),
            },
        });
        Ok(replies.collect())
    }
}

// DynamoDB refuses an empty map of values.
fn non_empty(values: Attributes) -> Option<Attributes> {
    (!values.is_empty()).then_some(values)
}

fn update_expression(
    set: Vec<(String, AttributeValue)>,
    absent: Vec<String>,
    names: &mut HashMap<String, String>,
    values: &mut Attributes,
) -> String {
    let mut expression = String::new();
    for (index, (name, value)) in set.into_iter().enumerate() {
        expression += &format!("{}#s{index}=:s{index}", if index == 0 { "SET " } else { "," });
        names.insert(format!("#s{index}"), name);
        values.insert(format!(":s{index}"), value);
    }
    for (index, name) in absent.into_iter().enumerate() {
        expression += &format!("{}#r{index}", if index == 0 { " REMOVE " } else { "," });
        names.insert(format!("#r{index}"), name);
    }
    expression
}
