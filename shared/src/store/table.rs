//! Writes to a dataset's table, all under one condition: no tag, or a lower tag.

use std::collections::HashMap;

use aws_sdk_dynamodb::{
    Client,
    operation::{put_item::PutItemError, update_item::UpdateItemError},
    types::{
        AttributeValue, BatchStatementErrorCodeEnum, BatchStatementRequest, ReturnValue,
        ReturnValuesOnConditionCheckFailure::AllOld, ScalarAttributeType,
    },
};

use super::{
    Class, StoreError,
    error::in_call,
    state::{Attributes, text_in},
    statements::Write,
};
use crate::{
    config::{Dataset, KeyType, WriteMode},
    mapping::Item,
};

pub const BATCH_ROWS: usize = 25;
/// The key that a probe names. No probe ever stores it.
const PROBE_KEY: &str = "_forebay_probe";

pub struct DataTable<'a> {
    client: &'a Client,
    name: &'a str,
    dataset: &'a Dataset,
}

/// What one write met.
#[derive(Debug)]
pub enum Met {
    /// The row is stored. `existed` is whether its key was there before, if that was asked.
    Stored {
        existed: Option<bool>,
    },
    /// The condition failed against this tag.
    Tagged(String),
    /// A statement guessed wrong: an `INSERT` met an item, or an `UPDATE` met none.
    WrongGuess,
    Failed(StoreError),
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
    pub(super) fn new(client: &'a Client, name: &'a str, dataset: &'a Dataset) -> Self {
        Self { client, name, dataset }
    }

    pub fn name(&self) -> &'a str {
        self.name
    }

    pub async fn write(&self, item: &Item<'_>, condition: Condition<'_>) -> Met {
        let write = Write { dataset: self.dataset, item };
        let (expression, operand) = match condition {
            Condition::Replacing(tag) => ("#tag = :tag", AttributeValue::S(tag.into())),
            _ => ("attribute_not_exists(#tag) OR #tag < :tag", write.tag()),
        };
        let owned = |(name, value): (&str, _)| (name.to_owned(), value);
        self.send(Request {
            key: write.keys().map(owned).collect(),
            attributes: write.attributes().map(owned).collect(),
            absent: if self.dataset.write == WriteMode::Merge {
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

    /// Asks whether the table takes writes at all, by one that holds no row and cannot succeed.
    pub async fn probe(&self) -> Result<(), StoreError> {
        let key = self.dataset.keys.iter().map(|key| match key.kind {
            KeyType::String => (key.name.clone(), AttributeValue::S(PROBE_KEY.into())),
            KeyType::Number => (key.name.clone(), AttributeValue::N("0".into())),
        });
        let request = Request {
            key: key.collect(),
            attributes: Vec::new(),
            absent: vec![self.dataset.tag_attribute.clone()],
            condition: "attribute_exists(#tag) AND attribute_not_exists(#tag)",
            operand: None,
            reporting: false,
        };
        match self.send(request).await {
            Met::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn send(&self, request: Request) -> Met {
        let Request { mut key, attributes, absent, condition, operand, reporting } = request;
        let mut names = HashMap::from([("#tag".to_owned(), self.dataset.tag_attribute.clone())]);
        let mut values: Attributes =
            operand.map(|operand| (":tag".into(), operand)).into_iter().collect();
        let returning = reporting.then_some(ReturnValue::AllOld);
        // For an update of a new item, the embedded DynamoDB gives the key as the old item.
        let stored = |old: Option<Attributes>| Met::Stored {
            existed: reporting.then(|| old.is_some_and(|old| old.len() > self.dataset.keys.len())),
        };

        if self.dataset.write == WriteMode::Replace {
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
                    _ => Met::Failed(StoreError::from_sdk("PutItem", error)),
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
                _ => Met::Failed(StoreError::from_sdk("UpdateItem", error)),
            },
        }
    }

    fn tagged(&self, stored: Option<&Attributes>) -> Met {
        match stored.and_then(|item| text_in(item, &self.dataset.tag_attribute)) {
            Some(tag) => Met::Tagged(tag.into()),
            None => Met::WrongGuess,
        }
    }

    /// The item as one member of a batch, if its names allow that.
    pub fn statement(&self, kind: BatchKind, item: &Item<'_>) -> Option<Statement> {
        let write = Write { dataset: self.dataset, item };
        let (text, parameters) = match kind {
            BatchKind::Insert => write.insert(self.name)?,
            BatchKind::Update => write.update(self.name)?,
        };
        let request =
            BatchStatementRequest::builder().statement(text).set_parameters(Some(parameters));
        request
            .set_return_values_on_condition_check_failure(
                (kind == BatchKind::Update).then_some(AllOld),
            )
            .build()
            .ok()
            .map(Statement)
    }

    /// What each of up to 25 statements, on distinct keys, met. Their errors come inside a 200.
    pub async fn write_batch(&self, statements: Vec<Statement>) -> Result<Vec<Met>, StoreError> {
        const CALL: &str = "BatchExecuteStatement";
        let sent = statements.len();
        let call = self
            .client
            .batch_execute_statement()
            .set_statements(Some(statements.into_iter().map(|statement| statement.0).collect()));
        let replies = call.send().await.map_err(in_call(CALL))?.responses.unwrap_or_default();
        if replies.len() != sent {
            return Err(StoreError::new(
                Class::Transient,
                CALL,
                "the reply is incomplete",
                "it does not answer every statement",
            ));
        }
        let met = replies.into_iter().map(|reply| match reply.error {
            None => Met::Stored { existed: None },
            Some(error) => match error.code() {
                Some(BatchStatementErrorCodeEnum::DuplicateItem) => Met::WrongGuess,
                Some(BatchStatementErrorCodeEnum::ConditionalCheckFailed) => {
                    self.tagged(error.item())
                }
                code => Met::Failed(StoreError::from_code(
                    CALL,
                    code.map_or("InternalServerError", |code| code.as_str()),
                    error.message(),
                )),
            },
        });
        Ok(met.collect())
    }

    /// Compares the table's keys with the dataset's. Writes alone would not show every mismatch:
    /// a table with no sort key takes ours as an attribute, and folds many rows into one item.
    pub async fn check_keys(&self) -> Result<(), StoreError> {
        let table = self
            .client
            .describe_table()
            .table_name(self.name)
            .send()
            .await
            .map_err(in_call("DescribeTable"))?
            .table;
        let mut schema =
            table.as_ref().map(|table| table.key_schema().to_vec()).unwrap_or_default();
        schema.sort_by_key(|key| key.key_type == aws_sdk_dynamodb::types::KeyType::Range);
        let kind_of = |name: &str| {
            let definition = table
                .as_ref()?
                .attribute_definitions()
                .iter()
                .find(|defined| defined.attribute_name == name)?;
            match definition.attribute_type {
                ScalarAttributeType::S => Some(KeyType::String),
                ScalarAttributeType::N => Some(KeyType::Number),
                _ => None,
            }
        };
        let actual: Vec<_> = schema
            .iter()
            .map(|key| (key.attribute_name(), kind_of(key.attribute_name())))
            .collect();
        let expected: Vec<_> =
            self.dataset.keys.iter().map(|key| (key.name.as_str(), Some(key.kind))).collect();
        if actual == expected {
            return Ok(());
        }
        let problem = format!(
            "the table {} has the keys {}, and the settings say {}",
            self.name,
            describe(&actual),
            describe(&expected)
        );
        Err(StoreError::new(
            Class::Configuration,
            "Checking the keys",
            problem,
            "correct `partition_key` and `sort_key`, or `table`",
        ))
    }
}

/// One member of a batch.
pub struct Statement(BatchStatementRequest);

fn describe(keys: &[(&str, Option<KeyType>)]) -> String {
    let described = keys.iter().map(|(name, kind)| match kind {
        Some(KeyType::String) => format!("{name} (string)"),
        Some(KeyType::Number) => format!("{name} (number)"),
        None => format!("{name} (binary)"),
    });
    described.collect::<Vec<_>>().join(" and ")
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
