//! The variables that tell Forebay where its stores are.

use std::{collections::HashMap, path::PathBuf, str::FromStr};

use super::{TokenHash, error::SettingsError, parse_hash};

/// This is the template's `MaximumConcurrency`. These invocations count as workers, so that
/// `receive` keeps its share of the concurrency.
const INVOCATIONS_ON_ARRIVAL: u32 = 2;

/// One deployment's variables. An empty variable counts as unset.
#[derive(Clone)]
pub struct Environment {
    variables: HashMap<String, String>,
    pub bucket: String,
    pub table: String,
    pub state_table: String,
    pub token_hashes: Vec<TokenHash>,
    /// This is 0 if nothing is archived.
    pub archive_days: u16,
    pub receipt_days: u16,
    pub max_workers: u32,
}

impl Environment {
    /// Reads this process's variables.
    pub fn from_process() -> Result<Self, SettingsError> {
        let text = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::from_variables(text)
    }

    /// Reads the given variables. If a name occurs twice, the later value is used.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, SettingsError> {
        let mut variables: HashMap<_, _> = variables.into_iter().collect();
        variables.retain(|_, value| !value.is_empty());
        let required = |name| {
            variables.get(name).cloned().ok_or(wrong(
                name,
                "is not set; the SAM template sets it, and so does `source .forebay/env`",
            ))
        };
        let hashes = variables.get("FOREBAY_TOKEN_SHA256").map_or("", String::as_str).split(',');
        let token_hashes =
            hashes.filter(|hash| !hash.trim().is_empty()).map(parse_hash).collect::<Option<_>>();
        let mut max_workers: u32 = number(&variables, "FOREBAY_MAX_WORKERS", 1)?;
        if variables.get("FOREBAY_ON_ARRIVAL").is_some_and(|is_on| is_on == "true") {
            max_workers = max_workers.saturating_sub(INVOCATIONS_ON_ARRIVAL);
        }
        let environment = Self {
            bucket: required("FOREBAY_BUCKET")?,
            table: required("FOREBAY_TABLE")?,
            state_table: required("FOREBAY_STATE_TABLE")?,
            token_hashes: token_hashes.ok_or(wrong(
                "FOREBAY_TOKEN_SHA256",
                "must be hashes of 64 hex digits, with commas between; `forebay token` makes one",
            ))?,
            archive_days: number(&variables, "FOREBAY_ARCHIVE_DAYS", 30)?,
            // A receipt must outlive the 24 hours in which a resend can bring its payload back.
            receipt_days: number(&variables, "FOREBAY_RECEIPT_DAYS", 30)?.max(2),
            max_workers: max_workers.max(1),
            variables,
        };
        if environment.is_sam_local()
            && ["S3", "DYNAMODB"].iter().any(|service| environment.endpoint(service).is_none())
        {
            return Err(wrong(
                "AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL_DYNAMODB",
                "is not set under `sam local`, so calls would reach real AWS; use \
                 scripts/sam-local",
            ));
        }
        Ok(environment)
    }

    /// Returns the path of the settings: `FOREBAY_CONFIG`, or else `config/forebay.toml`.
    pub fn settings_path(&self) -> PathBuf {
        self.variable("FOREBAY_CONFIG").unwrap_or("config/forebay.toml").into()
    }

    /// Returns the value of a variable, or `None` if the variable is unset or empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Returns the endpoint that overrides an AWS service's own. `service` is written as it is in a
    /// variable's name, such as `DYNAMODB`.
    pub fn endpoint(&self, service: &str) -> Option<&str> {
        self.variable(&format!("AWS_ENDPOINT_URL_{service}")).or(self.variable("AWS_ENDPOINT_URL"))
    }

    /// Returns the EventBridge bus to which the statuses of requests are published.
    pub fn event_bus(&self) -> Option<&str> {
        self.variable("FOREBAY_EVENT_BUS")
    }

    pub fn is_sam_local(&self) -> bool {
        self.variable("AWS_SAM_LOCAL") == Some("true")
    }
}

fn wrong(name: &'static str, problem: &'static str) -> SettingsError {
    SettingsError::Variable { name, problem }
}

fn number<T: FromStr>(
    variables: &HashMap<String, String>,
    name: &'static str,
    default: T,
) -> Result<T, SettingsError> {
    variables.get(name).map_or(Ok(default), |text| {
        text.parse().or(Err(wrong(name, "must be a whole number from 0 to 65535")))
    })
}
