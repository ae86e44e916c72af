//! Writes up to 25 items in one call, as PartiQL statements.

use std::sync::Arc;

use aws_sdk_dynamodb::types::{
    BatchStatementErrorCodeEnum, BatchStatementRequest, ReturnValuesOnConditionCheckFailure::AllOld,
};
use forebay_format::map::Item;

use super::{
    DataTable, Write,
    expressions::{BatchKind, ExpressionBuilder},
    reply::WriteReply,
};
use crate::store::error::{ErrorClass, StoreError, in_call};

pub const BATCH_ROWS: usize = 25;

/// Writes that are to share a call. Their values are copied only when the call is made, because
/// most batches spend their time waiting for the pacer.
pub struct Batch<'a> {
    table: DataTable<'a>,
    kind: BatchKind,
    /// Consecutive writes with the same attribute names share the text of their statement.
    members: Vec<(ExpressionBuilder<'a>, Arc<str>)>,
}

impl<'a> Batch<'a> {
    pub fn new(table: DataTable<'a>, kind: BatchKind) -> Self {
        Self { table, kind, members: Vec::new() }
    }

    /// Adds an item, whose key must differ from the keys already in the batch. Returns false if no
    /// statement can write the item.
    pub fn add(&mut self, item: &'a Item<'a>) -> bool {
        let write = Write::of(item);
        let alike =
            self.members.last().and_then(|(last, text)| Some((last.alike(write)?, text.clone())));
        let member = alike.or_else(|| {
            let builder = ExpressionBuilder::of(write);
            let text = builder.statement(self.kind, self.table.name())?;
            Some((builder, text.into()))
        });
        let is_added = member.is_some();
        self.members.extend(member);
        is_added
    }

    /// Returns a reply for each item, in order. DynamoDB reports a statement's error inside a 200.
    pub async fn send(&self) -> Result<Vec<WriteReply>, StoreError> {
        const CALL: &str = "BatchExecuteStatement";
        let call =
            self.table.client.batch_execute_statement().set_statements(Some(self.statements()));
        let replies = call.send().await.map_err(in_call(CALL))?.responses.unwrap_or_default();
        if replies.len() != self.members.len() {
            let cause = "it does not answer every statement";
            return Err(StoreError::new(
                ErrorClass::Transient,
                CALL,
                "the reply is incomplete",
                cause,
            ));
        }
        let replies = replies.into_iter().zip(&self.members).map(|(reply, (builder, _))| {
            let Some(error) = reply.error else { return WriteReply::DONE };
            match error.code() {
                Some(BatchStatementErrorCodeEnum::DuplicateItem) => {
                    WriteReply::WrongGuess { old_bytes: 0 }
                }
                // DynamoDB Local never returns the item here, so its absence proves nothing.
                Some(BatchStatementErrorCodeEnum::ConditionalCheckFailed)
                    if error.item().is_none() =>
                {
                    WriteReply::WrongGuess { old_bytes: 0 }
                }
                Some(BatchStatementErrorCodeEnum::ConditionalCheckFailed) => {
                    WriteReply::of_failed_condition(error.item(), builder.write)
                }
                code => {
                    let code = code.map_or("InternalServerError", |code| code.as_str());
                    WriteReply::Failed(StoreError::from_code(CALL, code, error.message()))
                }
            }
        });
        Ok(replies.collect())
    }

    fn statements(&self) -> Vec<BatchStatementRequest> {
        let old_item = (self.kind == BatchKind::Update).then_some(AllOld);
        let statements = self.members.iter().map(|(builder, text)| {
            BatchStatementRequest::builder()
                .statement(&**text)
                .set_parameters(Some(builder.parameters(self.kind)))
                .set_return_values_on_condition_check_failure(old_item.clone())
                .build()
                .expect("the one required member is set")
        });
        statements.collect()
    }
}
