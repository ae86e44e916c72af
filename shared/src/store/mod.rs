//! The bucket, the tables, the event bus and notices' receivers: the only code that calls out.

mod attributes;
pub mod backoff;
pub mod batch_get;
pub mod bucket;
pub mod bus;
mod clients;
mod connections;
mod error;
pub mod permission_checks;
pub mod receiver;
pub mod secrets;
pub mod state;
pub mod table;

use std::sync::{Arc, LazyLock};

use aws_config::SdkConfig;
use aws_sdk_lambda::{primitives::Blob, types::InvocationType};
use forebay_format::{
    schema::KeyType,
    settings::{Dataset, Environment, Settings},
};

use bucket::Bucket;
pub use clients::{aws_config, aws_config_over};
pub use connections::{Connections, IDLE};
pub(crate) use error::Class;
pub use error::StoreError;
use error::in_call;
use state::StateTable;
use table::DataTable;

/// The clients. Each is built on first use, so that a cold `receive` pays only for S3.
pub(crate) struct Stores {
    config: SdkConfig,
    pub environment: Environment,
    bucket: Bucket,
    state: StateTable,
    data_tables: Lazy<aws_sdk_dynamodb::Client>,
}

type Lazy<Client> = Arc<LazyLock<Client, Box<dyn FnOnce() -> Client + Send>>>;

fn lazy<Client: 'static>(
    config: &SdkConfig,
    environment: &Environment,
    build: fn(&SdkConfig, &Environment) -> Client,
) -> Lazy<Client> {
    let (config, environment) = (config.clone(), environment.clone());
    Arc::new(LazyLock::new(Box::new(move || build(&config, &environment))))
}

impl Stores {
    pub fn new(config: SdkConfig, environment: Environment) -> Self {
        Self {
            bucket: Bucket::new(lazy(&config, &environment, clients::s3), &environment.bucket),
            state: StateTable::new(
                lazy(&config, &environment, clients::state_table),
                &environment.state_table,
            ),
            data_tables: lazy(&config, &environment, clients::data_tables),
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

    pub fn table<'a>(&'a self, dataset: &'a Dataset) -> DataTable<'a> {
        DataTable::new(
            &self.data_tables,
            dataset.table.as_ref().unwrap_or(&self.environment.table),
            dataset,
        )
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

/// The tables that a deployment needs.
pub(crate) fn needed_tables(settings: &Settings, environment: &Environment) -> Vec<TableKeys> {
    let own = [&environment.table, &environment.state_table]
        .map(|name| (name.clone(), vec![("pk".into(), false), ("sk".into(), false)]));
    let named = settings.datasets.values().filter_map(|dataset| {
        let keys = dataset.schema.keys.iter();
        let keys = keys.map(|key| (key.name.clone(), key.kind == KeyType::Number));
        Some((dataset.table.clone()?, keys.collect()))
    });
    own.into_iter().chain(named).collect()
}
