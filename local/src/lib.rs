//! An S3 and a DynamoDB inside this process, reached over HTTP by the real SDK clients.
//!
//! `forebay dev` and the tests use them. This crate is not a public API.

mod dynamodb;
mod failing;
mod hosts;
mod listing;
mod objects;
mod s3;
mod trouble;
mod uploads;

use std::{net::IpAddr, path::Path};

use anyhow::{Context, Result};
use dynoxide::{Database, errors::DynoxideError};
use serde_json::json;
use tokio::{net::TcpListener, sync::mpsc::UnboundedSender, task::JoinSet};

use dynamodb::LocalDynamoDb;
pub use failing::Failing;
pub use hosts::{Foreign, Hosts, is_loopback};
use objects::Objects;
use s3::LocalS3;
pub use s3::STORED_AT;
use trouble::Trouble;

pub const ACCESS_KEY: &str = "forebaylocal";
pub const SECRET_KEY: &str = "forebaylocalsecret";
const BUCKET: &str = "forebay";
const STATE_TABLE: &str = "forebay-state";
/// How a container of Docker Desktop names this machine. No site can have a name under `.internal`.
const DOCKER_HOST: &str = "host.docker.internal";

/// A name, and its keys with whether they are numbers.
type Table = (String, Vec<(String, bool)>);

/// What stores need that keep a user's data.
pub struct Kept<'a> {
    pub folder: &'a Path,
    /// Names by which they may be reached, besides this machine's and Docker's.
    pub allowed_hosts: &'a [String],
    pub failing: Option<Failing>,
    /// Takes the key of each object that is stored, as S3's events would tell of it.
    pub landed: Option<UnboundedSender<String>>,
    /// Takes a line for the user, such as that the disk is full.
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
    /// Stores that are not `kept` are a test's, in memory.
    pub async fn start(kept: Option<Kept<'_>>, address: IpAddr) -> Result<Self> {
        let folder = kept.as_ref().map(|kept| kept.folder);
        let objects = Objects::open(folder.map(|folder| folder.join("s3.sqlite")).as_deref())
            .context("cannot open the local S3's data")?;
        let database = match folder {
            Some(folder) => Database::new(&folder.join("dynamodb.sqlite").to_string_lossy()),
            None => Database::memory(),
        };
        let database = database.context("cannot open the local DynamoDB's data")?;
        let (for_s3, s3_url) = listen(address).await?;
        let (for_dynamodb, dynamodb_url) = listen(address).await?;

        let mut servers = JoinSet::new();
        if let Some(Kept { folder, allowed_hosts, failing, landed, tell }) = kept {
            let hosts = Hosts::new(allowed_hosts.iter().cloned().chain([DOCKER_HOST.into()]));
            let trouble = Some(Trouble::new("S3", folder, tell));
            servers.spawn(s3::serve(for_s3, LocalS3::new(objects, trouble, landed), hosts.clone()));
            let trouble = Trouble::new("DynamoDB", folder, tell);
            let store = LocalDynamoDb { database: database.clone(), hosts, failing, trouble };
            servers.spawn(dynamodb::serve(for_dynamodb, store));
        } else {
            servers.spawn(s3::serve(for_s3, LocalS3::new(objects, None, None), Hosts::default()));
            // Its own server words each refusal of a malformed call as DynamoDB does.
            servers.spawn(dynoxide::server::serve_on(for_dynamodb, database.clone()));
        }
        Ok(Self { s3_url, dynamodb_url, database, _servers: servers })
    }

    /// The variables that lead Forebay, the AWS CLI and any SDK to these stores, and nowhere else.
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

    /// Creates those that do not exist, and returns them.
    pub fn create_tables<'t>(&self, tables: &'t [Table]) -> Result<Vec<&'t Table>> {
        let mut created = Vec::new();
        for table @ (name, keys) in tables {
            let schema = keys
                .iter()
                .zip(["HASH", "RANGE"])
                .map(|((key, _), role)| json!({"AttributeName": key, "KeyType": role}));
            let types = keys.iter().map(|(key, is_number)| json!({"AttributeName": key, "AttributeType": if *is_number { "N" } else { "S" }}));
            let request = json!({
                "TableName": name,
                "BillingMode": "PAY_PER_REQUEST",
                "KeySchema": schema.collect::<Vec<_>>(),
                "AttributeDefinitions": types.collect::<Vec<_>>(),
            });
            match self.database.create_table(serde_json::from_value(request)?) {
                Ok(_) => created.push(table),
                Err(DynoxideError::ResourceInUseException(_)) => {}
                Err(error) => {
                    return Err(error)
                        .with_context(|| format!("cannot create the local table {name}"));
                }
            }
        }
        Ok(created)
    }
}

async fn listen(address: IpAddr) -> Result<(TcpListener, String)> {
    let listener = TcpListener::bind((address, 0))
        .await
        .with_context(|| format!("cannot listen on {address}; give an address of this machine"))?;
    let url = format!("http://{}", listener.local_addr()?);
    Ok((listener, url))
}
