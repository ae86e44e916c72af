//! Finds the user's table as the AWS CLI would, and says why it cannot be used.

use anyhow::{Result, anyhow, bail};
use aws_config::SdkConfig;
use forebay_core::{
    Environment, Forebay, Settings, StoreError, TableDescription, aws_config, aws_config_of_profile,
};
use forebay_local::InProcessStores;

use crate::{args::LoadArgs, credentials::signed_in, deployment::process_variables};

const ENDPOINT: &str = "AWS_ENDPOINT_URL_DYNAMODB";

pub struct UserTable {
    pub description: TableDescription,
    /// This is the region, and the endpoint if it is not AWS's own.
    pub place: String,
    aws: SdkConfig,
    environment: Environment,
}

impl UserTable {
    pub async fn open(args: &LoadArgs, name: &str) -> Result<Self> {
        // A deployment's variables, such as that of its event bus, must not reach the load.
        let mut variables = process_variables();
        variables.retain(|name, _| !name.starts_with("FOREBAY_") && name != "AWS_ENDPOINT_URL_S3");
        variables.extend(args.region.clone().map(|region| ("AWS_REGION".into(), region)));
        variables.extend(args.endpoint_url.clone().map(|url| (ENDPOINT.into(), url)));

        // With access keys, nothing but the table is called. The stores' own endpoint then lets a plain
        // HTTP one be reached without loading the machine's certificates.
        if args.profile.is_none() && variables.contains_key("AWS_SECRET_ACCESS_KEY") {
            variables.extend(InProcessStores::variables());
        }
        if let Some(url) = variables.get("AWS_ENDPOINT_URL").cloned() {
            variables.entry(ENDPOINT.into()).or_insert(url);
        }

        let variable = |name: &str| variables.get(name).map(String::as_str);
        let aws = match &args.profile {
            Some(profile) => aws_config_of_profile(profile, variable).await,
            None => aws_config(variable).await,
        };
        let aws = signed_in(aws).await?;
        let Some(mut place) = aws.region().map(ToString::to_string).filter(|name| !name.is_empty())
        else {
            bail!("no AWS region is set; pass --region, or set AWS_REGION");
        };

        variables.extend(InProcessStores::variables());
        variables.insert("FOREBAY_TABLE".into(), name.into());
        let environment = Environment::from_variables(variables)?;
        if let Some(url) = environment.endpoint("DYNAMODB") {
            place += &format!(" at {url}");
        }

        let description = TableDescription::read(&aws, &environment, name).await;
        let description = description.map_err(|error| unusable(name, &place, &error))?;
        Ok(Self { description, place, aws, environment })
    }

    pub fn name(&self) -> &str {
        &self.description.table.name
    }

    /// Returns a text that differs for any two tables, in any account and at any endpoint.
    pub fn identity(&self) -> String {
        format!("{} in {}", self.description.identity, self.place)
    }

    /// Returns a pipeline that writes to this table. It has no state yet.
    pub fn pipeline(&self, settings: Settings) -> Forebay {
        Forebay::new(settings, self.environment.clone(), self.aws.clone())
    }

    pub fn unusable(&self, error: &StoreError) -> anyhow::Error {
        unusable(self.name(), &self.place, error)
    }
}

fn unusable(name: &str, place: &str, error: &StoreError) -> anyhow::Error {
    let detail = error.detail();
    if error.is_missing() {
        anyhow!("there is no table {name} in {place}; check its name, --region and --profile")
    } else if error.is_denied() {
        anyhow!(
            "{error}: {detail}. A load needs dynamodb:DescribeTable, UpdateItem (or PutItem for \
             --write replace), PartiQLInsert, PartiQLUpdate and Scan, and for children also Query, BatchGetItem \
             and DeleteItem, on the table {name}"
        )
    } else if error.is_retryable() {
        anyhow!("{error}, in {place}; check the network and the endpoint, and try again")
    } else {
        anyhow!("cannot use the table {name} in {place}: {error}: {detail}")
    }
}
