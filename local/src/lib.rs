//! An S3 and a DynamoDB inside this process, reached over HTTP by the real SDK clients.
//!
//! `forebay dev`, `forebay load` and the tests use them. This crate is not a public API.

mod data;
mod dynamodb;
mod error_reporter;
mod hosts;
mod in_process;
mod listing;
mod names;
mod objects;
mod s3;
mod uploads;
mod write_faults;

use std::{net::IpAddr, path::Path};

use anyhow::{Context, Result};
use dynoxide::Database;
use tokio::{net::TcpListener, sync::mpsc::UnboundedSender, task::JoinSet};

use data::{StoredData, TableDefinition};
use dynamodb::LocalDynamoDb;
use error_reporter::ErrorReporter;
pub use hosts::{TrustedHosts, UntrustedHeader, is_loopback};
pub use in_process::InProcessStores;
use names::STATE_TABLE;
use s3::BUCKET;
use s3::LocalS3;
pub use s3::{ACCESS_KEY, LinkedBody, SECRET_KEY, STORED_AT};
pub use write_faults::WriteFaults;

/// The name by which a Docker Desktop container reaches this machine. It can be trusted, because no
/// public site can have a name under `.internal`.
const DOCKER_HOST: &str = "host.docker.internal";

/// The options for stores that keep a user's data on disk.
pub struct PersistentOptions<'a> {
    pub folder: &'a Path,
    /// The host names by which the stores may be reached, besides this machine's and Docker's.
    pub allowed_hosts: &'a [String],
    pub failing: Option<WriteFaults>,
    /// This channel receives the key of each object that is stored, in place of S3's event
    /// notifications.
    pub landed: Option<UnboundedSender<String>>,
    /// This function prints a message for the user, such as that the disk is full.
    pub tell: fn(&str),
}

/// The two servers, which stop when this is dropped.
pub struct LocalStores {
    pub s3_url: String,
    pub dynamodb_url: String,
    database: Database,
    _servers: JoinSet<()>,
}

impl LocalStores {
    /// Starts both servers on `address`. If `kept` is `None`, as in tests, the data is held in
    /// memory.
    pub async fn start(kept: Option<PersistentOptions<'_>>, address: IpAddr) -> Result<Self> {
        let StoredData { objects, database } =
            StoredData::open(kept.as_ref().map(|kept| kept.folder))?;
        let (for_s3, s3_url) = listen(address).await?;
        let (for_dynamodb, dynamodb_url) = listen(address).await?;

        let mut servers = JoinSet::new();
        if let Some(PersistentOptions { folder, allowed_hosts, failing, landed, tell }) = kept {
            let hosts =
                TrustedHosts::new(allowed_hosts.iter().cloned().chain([DOCKER_HOST.into()]));
            let reporter = Some(ErrorReporter::new("S3", folder, tell));
            servers.spawn(s3::serve(
                for_s3,
                LocalS3::new(objects, reporter, landed),
                hosts.clone(),
            ));
            let reporter = ErrorReporter::new("DynamoDB", folder, tell);
            let store = LocalDynamoDb { database: database.clone(), hosts, failing, reporter };
            servers.spawn(dynamodb::serve(for_dynamodb, store));
        } else {
            servers.spawn(s3::serve(
                for_s3,
                LocalS3::new(objects, None, None),
                TrustedHosts::default(),
            ));
            // Tests use dynoxide's own server, which refuses a malformed call in the same words as
            // DynamoDB.
            servers.spawn(dynoxide::server::serve_on(for_dynamodb, database.clone()));
        }
        Ok(Self { s3_url, dynamodb_url, database, _servers: servers })
    }

    /// Returns the variables that point Forebay, the AWS CLI and any SDK at these stores, and at
    /// nothing else.
    pub fn variables(&self) -> Vec<(String, String)> {
        let variables = [
            ("FOREBAY_BUCKET", BUCKET),
            ("FOREBAY_TABLE", "forebay"),
            ("FOREBAY_STATE_TABLE", STATE_TABLE),
            ("AWS_ENDPOINT_URL", &self.dynamodb_url),
            ("AWS_ENDPOINT_URL_S3", &self.s3_url),
            ("AWS_ENDPOINT_URL_DYNAMODB", &self.dynamodb_url),
            ("AWS_REGION", "us-east-1"),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }

    /// Creates the tables that do not exist yet, and returns the tables that it created.
    pub fn create_tables<'t>(
        &self,
        tables: &'t [TableDefinition],
    ) -> Result<Vec<&'t TableDefinition>> {
        data::create_tables(&self.database, tables)
    }
}

async fn listen(address: IpAddr) -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind((address, 0))
        .await
        .with_context(|| format!("cannot listen on {address}; give an address of this machine"))?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}
