//! The bucket, the state table and the data tables: the only code that calls AWS.

pub mod bucket;
pub mod chunk;
mod clients;
mod error;
pub mod keys;
pub mod leases;
pub mod state;
mod statements;
pub mod table;

use std::sync::OnceLock;

use aws_config::SdkConfig;
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};

pub use clients::aws_config;
pub(crate) use error::Class;
pub use error::StoreError;

use crate::{Environment, config::Dataset};
use bucket::Bucket;
use error::in_call;
use state::StateTable;
use table::DataTable;

/// The clients. Each is built on first use, so that a cold `receive` pays only for S3.
pub(crate) struct Stores {
    config: SdkConfig,
    pub environment: Environment,
    bucket: OnceLock<Bucket>,
    state: OnceLock<StateTable>,
    data_tables: OnceLock<aws_sdk_dynamodb::Client>,
}

impl Stores {
    pub fn new(config: SdkConfig, environment: Environment) -> Self {
        Self {
            config,
            environment,
            bucket: OnceLock::new(),
            state: OnceLock::new(),
            data_tables: OnceLock::new(),
        }
    }

    pub fn bucket(&self) -> &Bucket {
        self.bucket.get_or_init(|| {
            Bucket::new(clients::s3(&self.config, &self.environment), &self.environment.bucket)
        })
    }

    pub fn state(&self) -> &StateTable {
        self.state.get_or_init(|| {
            StateTable::new(
                clients::state_table(&self.config, &self.environment),
                &self.environment.state_table,
            )
        })
    }

    pub fn table<'a>(&'a self, dataset: &'a Dataset) -> DataTable<'a> {
        let client =
            self.data_tables.get_or_init(|| clients::data_tables(&self.config, &self.environment));
        DataTable::new(client, dataset.table.as_ref().unwrap_or(&self.environment.table), dataset)
    }

    /// A secret's text, from Secrets Manager.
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

/// A table's name, and each of its keys with whether it is a number.
pub type TableKeys = (String, Vec<(String, bool)>);

impl crate::Forebay {
    /// The tables that this deployment needs, for `forebay dev` to create.
    #[doc(hidden)]
    pub fn tables(&self) -> Vec<TableKeys> {
        let environment = &self.stores.environment;
        let own = [&environment.table, &environment.state_table]
            .map(|name| (name.clone(), vec![("pk".into(), false), ("sk".into(), false)]));
        let named = self.settings.datasets.values().filter_map(|dataset| {
            let keys = dataset
                .keys
                .iter()
                .map(|key| (key.name.clone(), key.kind == crate::config::KeyType::Number));
            Some((dataset.table.clone()?, keys.collect()))
        });
        own.into_iter().chain(named).collect()
    }
}
