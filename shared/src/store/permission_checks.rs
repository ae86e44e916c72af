//! Checks permissions with calls that change nothing: reads of absent keys, and writes that cannot
//! succeed. A check passes if its call gets past authorisation and fails only in the expected way.

use aws_sdk_dynamodb::{
    Client,
    error::{ProvideErrorMetadata, SdkError},
    types::{AttributeValue, BatchStatementRequest},
};
use aws_sdk_lambda::types::InvocationType;
use backon::Retryable;
use forebay_format::schema::ItemSchema;

use super::{
    ErrorClass, StoreError, Stores, attributes::Attributes, backoff, batch_get::batch_get,
    bucket::has_status, clients, error::in_call, state::refusals::REFUSALS,
};

/// A checksum that does not match the empty body, so that S3 refuses the PUT.
const WRONG_CHECKSUM: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
/// A condition that no item meets.
const NEVER: &str = "attribute_exists(#key) AND attribute_not_exists(#key)";

/// An S3 action, under its name in IAM.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ObjectAction {
    GetObject,
    PutObject,
    PutObjectTagging,
    DeleteObject,
}

/// A DynamoDB action, under its name in IAM.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ItemAction {
    GetItem,
    BatchGetItem,
    Query,
    Scan,
    PutItem,
    UpdateItem,
    DeleteItem,
    PartiQLInsert,
    PartiQLUpdate,
}

impl Stores {
    pub async fn try_listing(&self) -> Result<(), StoreError> {
        let call = self.bucket.client.list_objects_v2().bucket(&self.bucket.name).max_keys(1);
        call.send().await.map_err(in_call("ListObjectsV2")).map(drop)
    }

    /// Checks an action on an object. `key` must be unused, because the delete is a real one.
    pub async fn try_on_object(&self, action: ObjectAction, key: &str) -> Result<(), StoreError> {
        let put = self
            .bucket
            .client
            .put_object()
            .bucket(&self.bucket.name)
            .key(key)
            .checksum_sha256(WRONG_CHECKSUM);
        let put = match action {
            ObjectAction::GetObject => return self.bucket.get(key, None).await.map(drop),
            ObjectAction::DeleteObject => return self.bucket.delete(vec![key.into()]).await,
            ObjectAction::PutObject => put,
            ObjectAction::PutObjectTagging => put.tagging("forebay=doctor"),
        };
        let is_digest = |code: &str| code == "BadDigest" || code.contains("Mismatch");
        match put.send().await {
            Err(error) if !has_status(&error, &[400]) || !error.code().is_some_and(is_digest) => {
                Err(StoreError::from_sdk("PutObject", error))
            }
            _ => Ok(()),
        }
    }

    pub async fn try_on_state(&self, action: ItemAction) -> Result<(), StoreError> {
        // Two grants cover only some partitions: deleting from the outbox, and writing the counts
        // of refusals. The key lies in those partitions.
        let partition = if matches!(action, ItemAction::DeleteItem) { "outbox#" } else { REFUSALS };
        let key = [("pk", partition), ("sk", "doctor")]
            .map(|(name, text)| (name.into(), AttributeValue::S(text.into())));
        try_on_item(&self.state.client, &self.state.name, ("pk", key.into()), action).await
    }

    pub async fn try_on_table(
        &self,
        kind: &ItemSchema,
        action: ItemAction,
    ) -> Result<(), StoreError> {
        let table = self.tables().of(kind);
        let key = || (table.schema.keys[0].name.as_str(), table.probe_key());
        // The data tables' client leaves retries to its caller.
        let probe = || try_on_item(table.client, table.name(), key(), action);
        probe.retry(backoff::throttled_write()).when(StoreError::is_retryable).await
    }

    pub async fn try_invoking(&self, function: &str) -> Result<(), StoreError> {
        let call =
            clients::lambda(&self.config, &self.environment).invoke().function_name(function);
        call.invocation_type(InvocationType::DryRun)
            .send()
            .await
            .map_err(in_call("Invoke"))
            .map(drop)
    }
}

async fn try_on_item(
    client: &Client,
    table: &str,
    (partition, key): (&str, Attributes),
    action: ItemAction,
) -> Result<(), StoreError> {
    let names = Some([("#key".to_owned(), partition.to_owned())].into());
    match action {
        ItemAction::GetItem => {
            passed("GetItem", client.get_item().table_name(table).set_key(Some(key)).send().await)
        }
        ItemAction::BatchGetItem => batch_get(client, table, vec![key], None).await.map(drop),
        ItemAction::Scan => passed("Scan", client.scan().table_name(table).limit(1).send().await),
        ItemAction::Query => {
            let call =
                client.query().table_name(table).limit(1).key_condition_expression("#key = :key");
            let call = call
                .set_expression_attribute_names(names)
                .expression_attribute_values(":key", key[partition].clone());
            passed("Query", call.send().await)
        }
        ItemAction::PutItem => {
            let call =
                client.put_item().table_name(table).set_item(Some(key)).condition_expression(NEVER);
            passed("PutItem", call.set_expression_attribute_names(names).send().await)
        }
        ItemAction::UpdateItem => {
            let call = client
                .update_item()
                .table_name(table)
                .set_key(Some(key))
                .condition_expression(NEVER);
            passed(
                "UpdateItem",
                call.update_expression("REMOVE doctor")
                    .set_expression_attribute_names(names)
                    .send()
                    .await,
            )
        }
        ItemAction::DeleteItem => {
            let call = client
                .delete_item()
                .table_name(table)
                .set_key(Some(key))
                .condition_expression(NEVER);
            passed("DeleteItem", call.set_expression_attribute_names(names).send().await)
        }
        // An `INSERT` takes no condition, so this item lacks its key, which makes it invalid.
        ItemAction::PartiQLInsert => {
            let item = vec![AttributeValue::Bool(true)];
            try_statement(
                client,
                format!("INSERT INTO \"{table}\" VALUE {{'_forebay_probe':?}}"),
                item,
            )
            .await
        }
        ItemAction::PartiQLUpdate => {
            let key = std::collections::BTreeMap::from_iter(key);
            let tests = String::from_iter(
                key.keys().map(|name| format!("\"{}\"=? AND ", name.replace('"', "\"\""))),
            );
            let never = "\"_forebay_probe\" IS MISSING AND \"_forebay_probe\" IS NOT MISSING";
            let text = format!("UPDATE \"{table}\" REMOVE \"_forebay_probe\" WHERE {tests}{never}");
            try_statement(client, text, key.into_values().collect()).await
        }
    }
}

/// Treats a failed condition as success, because the call was authorised.
fn passed<T, E>(operation: &'static str, reply: Result<T, SdkError<E>>) -> Result<(), StoreError>
where
    E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static,
{
    match reply {
        Err(error) if error.code() != Some("ConditionalCheckFailedException") => {
            Err(StoreError::from_sdk(operation, error))
        }
        _ => Ok(()),
    }
}

async fn try_statement(
    client: &Client,
    text: String,
    parameters: Vec<AttributeValue>,
) -> Result<(), StoreError> {
    const CALL: &str = "BatchExecuteStatement";
    let is_insert = text.starts_with("INSERT");
    let statement =
        BatchStatementRequest::builder().statement(text).set_parameters(Some(parameters)).build();
    let reply = client
        .batch_execute_statement()
        .set_statements(Some(Vec::from_iter(statement)))
        .send()
        .await;
    let reply = reply.map_err(in_call(CALL)).and_then(|reply| {
        match reply.responses().first().and_then(|response| response.error()) {
            Some(error) => match error.code().map_or("InternalServerError", |code| code.as_str()) {
                "ConditionalCheckFailed" => Ok(()),
                code => Err(StoreError::from_code(CALL, code, error.message())),
            },
            None => Ok(()),
        }
    });
    match reply {
        // The `INSERT` is invalid on purpose, so this error shows that it was authorised.
        Err(error) if is_insert && error.class == ErrorClass::Invalid => Ok(()),
        reply => reply,
    }
}
