//! Finds the deployment that a command is meant for.

use std::{collections::HashMap, fs::File, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::{
    error::{DisplayErrorContext, ProvideErrorMetadata},
    types::Stack,
};
use forebay_core::{DatasetName, Environment, Forebay, Selection, Settings};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{args::Target, credentials::signed_in};

/// The files in the data folder by which `forebay dev` is found.
pub const ENV_FILE: &str = "env";
pub const LOCK_FILE: &str = "lock";
/// The variables that say which `forebay dev` has written them.
pub const DEV_FOLDER: &str = "FOREBAY_DEV_FOLDER";
pub const DEV_PROCESS: &str = "FOREBAY_DEV_PROCESS";

/// The template's outputs, and the variables that they stand for.
const OUTPUTS: [(&str, &str); 7] = [
    ("ApiUrl", "FOREBAY_URL"),
    ("BucketName", "FOREBAY_BUCKET"),
    ("TableName", "FOREBAY_TABLE"),
    ("StateTableName", "FOREBAY_STATE_TABLE"),
    ("ArchiveDays", "FOREBAY_ARCHIVE_DAYS"),
    ("ReceiptDays", "FOREBAY_RECEIPT_DAYS"),
    ("ProcessFunctionName", PROCESS_FUNCTION),
];
const PROCESS_FUNCTION: &str = "FOREBAY_PROCESS_FUNCTION";
pub const EVENT_BUS: &str = "FOREBAY_EVENT_BUS";

pub struct Deployment {
    variables: HashMap<String, String>,
    pub stack: Option<Stack>,
    /// Made on first need, since `send` may have none, and shared by all of a command's clients.
    aws: OnceCell<SdkConfig>,
}

/// This process's variables that are set and are text.
pub fn process_variables() -> HashMap<String, String> {
    let text = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    text.filter(|(_, value)| !value.is_empty()).collect()
}

impl Deployment {
    /// `needed` is the variable without which the process's own variables are not enough.
    pub async fn find(target: &Target, needed: &str) -> Result<Self> {
        let mut deployment =
            Self { variables: process_variables(), stack: None, aws: OnceCell::new() };
        if let Some(name) = &target.stack {
            let stack = deployment.describe(name).await?;
            for (key, variable) in OUTPUTS {
                let value = output(&stack, key).with_context(|| {
                    format!(
                        "the stack {name} has no output {key}; name a stack of Forebay's template"
                    )
                })?;
                deployment.variables.insert(variable.into(), value.into());
            }
            // A stack without a bus has no such output, and the shell's must not stand in.
            deployment.variables.remove(EVENT_BUS);
            let bus = output(&stack, "EventBusName");
            deployment.variables.extend(bus.map(|name| (EVENT_BUS.into(), name.into())));
            deployment.stack = Some(stack);
        } else if target.data.is_some() || !deployment.variables.contains_key(needed) {
            deployment
                .variables
                .extend(dev_variables(target.data.as_deref().unwrap_or(Path::new(".forebay")))?);
        } else if let Some(folder) = deployment.variable(DEV_FOLDER) {
            // The shell has sourced them, and a server that was started since has other ports.
            let now =
                HashMap::<_, _>::from_iter(dev_variables(folder.as_ref()).unwrap_or_default());
            if now
                .get(DEV_PROCESS)
                .is_some_and(|id| Some(&**id) != deployment.variable(DEV_PROCESS))
            {
                deployment.variables.remove(EVENT_BUS);
                deployment.variables.extend(now);
            }
        }
        Ok(deployment)
    }

    /// The deployment, for a command whose selection must name a dataset that it has.
    pub async fn open(target: &Target, selection: &Selection) -> Result<Forebay> {
        let deployment = Self::find(target, "FOREBAY_BUCKET").await?;
        let settings = deployment.settings().await?;
        if let Some(name) = selection
            .dataset
            .as_ref()
            .filter(|name| !settings.dataset_names().any(|known| known == *name))
        {
            bail!("there is no dataset `{name}`; the settings have {}", dataset_list(&settings));
        }
        deployment.connect(settings).await
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub async fn connect(&self, settings: Settings) -> Result<Forebay> {
        let environment = Environment::from_variables(self.variables.clone())?;
        Ok(Forebay::new(settings, environment, self.aws().await?.clone()))
    }

    /// A stack's settings are those that it runs with, not those of the local file.
    pub async fn settings(&self) -> Result<Settings> {
        let Some(function) = self.variable(PROCESS_FUNCTION) else {
            return Ok(Settings::load(Path::new(
                self.variable("FOREBAY_CONFIG").unwrap_or(crate::args::DEFAULT_SETTINGS),
            ))?);
        };
        let answer = self.invoke(function, json!({"forebaySettings": true})).await;
        let answer =
            answer.with_context(|| format!("cannot ask {function} for the deployed settings"))?;
        let text = answer["settings"]
            .as_str()
            .with_context(|| format!("{function} does not start; its log says why"))?;
        Ok(Settings::parse("the deployed settings", text)?)
    }

    /// A function's answer, or Lambda's account of its failure.
    pub async fn invoke(&self, function: &str, event: Value) -> Result<Value> {
        let call = aws_sdk_lambda::Client::new(self.aws().await?).invoke().function_name(function);
        let reply =
            call.payload(event.to_string().into_bytes().into()).send().await.map_err(aws_error)?;
        Ok(serde_json::from_slice(reply.payload().map_or(&[], AsRef::as_ref)).unwrap_or_default())
    }

    /// The deployment and the dataset that is named, or its only one.
    pub async fn open_dataset(
        target: &Target,
        name: Option<&DatasetName>,
    ) -> Result<(Forebay, DatasetName)> {
        let mut selection = Selection::default();
        selection.dataset = name.cloned();
        let forebay = Self::open(target, &selection).await?;
        let names = Vec::from_iter(forebay.settings().dataset_names().cloned());
        match (selection.dataset, names.as_slice()) {
            (Some(name), _) => Ok((forebay, name)),
            (None, [only]) => Ok((forebay, only.clone())),
            _ => bail!("name one of {} with --dataset", dataset_list(forebay.settings())),
        }
    }

    pub async fn aws(&self) -> Result<&SdkConfig> {
        let load =
            async || signed_in(forebay_core::aws_config(|name| self.variable(name)).await).await;
        self.aws.get_or_try_init(load).await
    }

    async fn describe(&self, stack: &str) -> Result<Stack> {
        let reply = aws_sdk_cloudformation::Client::new(self.aws().await?)
            .describe_stacks()
            .stack_name(stack)
            .send()
            .await
            .map_err(aws_error);
        let reply = reply.with_context(|| {
            let hint = if self.variables.contains_key("AWS_ENDPOINT_URL") {
                "AWS_ENDPOINT_URL is set, so use a new shell"
            } else {
                "check AWS_PROFILE and AWS_REGION"
            };
            format!("cannot read the stack {stack} ({hint})")
        })?;
        reply.stacks().first().cloned().with_context(|| format!("there is no stack {stack}"))
    }
}

pub fn output<'a>(stack: &'a Stack, key: &str) -> Option<&'a str> {
    stack.outputs().iter().find(|output| output.output_key() == Some(key))?.output_value()
}

pub fn dataset_list(settings: &Settings) -> String {
    settings.dataset_names().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn aws_error(error: impl ProvideErrorMetadata + std::error::Error) -> anyhow::Error {
    anyhow!(error.message().map_or_else(|| DisplayErrorContext(&error).to_string(), Into::into))
}

fn dev_variables(folder: &Path) -> Result<Vec<(String, String)>> {
    // The file outlives a killed server, and its ports may be another program's by now.
    let is_running =
        File::open(folder.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock_shared().is_err());
    let text = std::fs::read_to_string(folder.join(ENV_FILE))
        .ok()
        .filter(|_| is_running)
        .with_context(|| {
            format!(
                "no `forebay dev` is running on {}; start one, or give --data DIR or --stack NAME",
                folder.display()
            )
        })?;
    let pairs = text.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    Ok(pairs.map(|(name, value)| (name.into(), unquote(value))).collect())
}

/// Variables as lines for a shell to source.
pub fn export_lines(variables: &[(String, String)]) -> String {
    variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect()
}

pub fn quote(value: &str) -> String {
    let is_plain =
        value.chars().all(|letter| letter.is_alphanumeric() || "/:._-,".contains(letter));
    if is_plain { value.into() } else { format!("'{}'", value.replace('\'', r"'\''")) }
}

fn unquote(value: &str) -> String {
    value
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
        .map_or(value.into(), |inside| inside.replace(r"'\''", "'"))
}
