//! [`Stores`], which holds the clients of one deployment.

use aws_config::SdkConfig;
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use forebay_format::{
    model::clock::Clock,
    settings::{Environment, Settings},
};

use super::{
    bucket::Bucket,
    clients::{self, Lazy, lazy},
    error::{StoreError, in_call},
    senders::{Senders, ShardCache},
    state::StateTable,
    table::DataTables,
};

/// The clients of a deployment's stores. Each client is built on first use, so that a cold start of
/// `receive` pays only for the S3 client.
pub(crate) struct Stores {
    pub config: SdkConfig,
    pub environment: Environment,
    senders: ShardCache,
    pub(super) bucket: Bucket,
    pub(super) state: StateTable,
    data_tables: Lazy<aws_sdk_dynamodb::Client>,
}

impl Stores {
    pub fn new(config: SdkConfig, environment: Environment) -> Self {
        Self::apart(&config.clone(), config, environment)
    }

    /// Returns stores whose bucket and state table are reached through `own`, and not as the data
    /// tables are.
    pub fn apart(own: &SdkConfig, config: SdkConfig, environment: Environment) -> Self {
        Self {
            bucket: Bucket::new(lazy(own, &environment, clients::s3), &environment.bucket),
            state: StateTable::new(
                lazy(own, &environment, clients::state_table),
                &environment.state_table,
            ),
            data_tables: lazy(&config, &environment, clients::data_tables),
            senders: ShardCache::default(),
            config,
            environment,
        }
    }

    pub fn bucket(&self) -> &Bucket {
        &self.bucket
    }

    pub fn state(&self) -> &StateTable {
        &self.state
    }

    pub fn senders<'a>(&'a self, settings: &'a Settings, clock: Clock) -> Senders<'a> {
        Senders { bucket: &self.bucket, cache: &self.senders, settings, clock }
    }

    pub fn tables(&self) -> DataTables<'_> {
        DataTables::new(&self.data_tables, &self.environment.table)
    }

    /// Returns a secret's text from Secrets Manager.
    pub async fn secret(&self, id: &str) -> Result<String, StoreError> {
        let call =
            clients::secrets(&self.config, &self.environment).get_secret_value().secret_id(id);
        Ok(call.send().await.map_err(in_call("GetSecretValue"))?.secret_string.unwrap_or_default())
    }

    /// Hands an event to a function without waiting for it to run.
    pub async fn invoke(&self, function: &str, event: String) -> Result<(), StoreError> {
        let call =
            clients::lambda(&self.config, &self.environment).invoke().function_name(function);
        call.invocation_type(InvocationType::Event)
            .payload(Blob::new(event))
            .send()
            .await
            .map_err(in_call("Invoke"))?;
        Ok(())
    }
}
