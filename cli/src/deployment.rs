//! Finds the deployment that a command is meant for.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use aws_config::SdkConfig;
use aws_sdk_cloudformation::{
    error::{DisplayErrorContext, ProvideErrorMetadata},
    types::Stack,
};
use forebay_core::{Environment, Forebay, Selection, Settings};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::{
    args::TargetArgs,
    credentials::signed_in,
    env_file::{DEV_FOLDER, DEV_PROCESS, dev_variables},
    stack_version::StackVersion,
};

/// Each entry pairs one of the template's outputs with the variable that it sets.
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

/// The variables that lead to a deployment, and its CloudFormation stack if one was named.
pub struct TargetDeployment {
    variables: HashMap<String, String>,
    pub stack: Option<Stack>,
    pub version: StackVersion,
    /// The AWS configuration, which all of a command's clients share. It is loaded on first use,
    /// because `send` may not need AWS credentials.
    aws: OnceCell<SdkConfig>,
}

/// Returns this process's environment variables, except those that are empty or not Unicode.
pub fn process_variables() -> HashMap<String, String> {
    let text = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    text.filter(|(_, value)| !value.is_empty()).collect()
}

impl TargetDeployment {
    /// Finds the deployment by `--stack`, by the process's variables or by a running `forebay dev`.
    /// The process's variables are enough only if the variable `needed` is among them.
    pub async fn find(target: &TargetArgs, needed: &str) -> Result<Self> {
        let mut deployment = Self {
            variables: process_variables(),
            stack: None,
            version: StackVersion::Same,
            aws: OnceCell::new(),
        };
        if let Some(name) = &target.stack {
            let stack = deployment.describe(name).await?;
            for (key, variable) in OUTPUTS {
                let value = stack_output(&stack, key).with_context(|| {
                    format!(
                        "the stack {name} has no output {key}; name a stack of Forebay's template"
                    )
                })?;
                deployment.variables.insert(variable.into(), value.into());
            }
            // A stack without a bus has no such output, and the shell's value must not be used
            // instead.
            deployment.variables.remove(EVENT_BUS);
            if let Some(bus) = stack_output(&stack, "EventBusName") {
                deployment.variables.insert(EVENT_BUS.into(), bus.into());
            }
            deployment.version = StackVersion::of(stack_output(&stack, "ForebayVersion"))?;
            deployment.stack = Some(stack);
        } else if target.data.is_some() || !deployment.variables.contains_key(needed) {
            let folder = target.data.as_deref().unwrap_or(Path::new(".forebay"));
            deployment.variables.extend(dev_variables(folder)?);
        } else if let Some(folder) = deployment.variable(DEV_FOLDER) {
            // The shell has sourced the `env` file. If `forebay dev` has restarted since then, it
            // listens on other ports.
            let latest =
                HashMap::<_, _>::from_iter(dev_variables(folder.as_ref()).unwrap_or_default());
            let sourced_id = deployment.variable(DEV_PROCESS);
            let has_restarted =
                latest.get(DEV_PROCESS).is_some_and(|id| Some(id.as_str()) != sourced_id);
            if has_restarted {
                deployment.variables.remove(EVENT_BUS);
                deployment.variables.extend(latest);
            }
        }
        Ok(deployment)
    }

    /// Connects to the deployment, for a command that stores nothing which an older stack could not read.
    pub async fn open(target: &TargetArgs, selection: &Selection) -> Result<Forebay> {
        Self::find(target, "FOREBAY_BUCKET").await?.select(selection).await
    }

    pub async fn open_for_repair(target: &TargetArgs, selection: &Selection) -> Result<Forebay> {
        let deployment = Self::find(target, "FOREBAY_BUCKET").await?;
        deployment.version.check_repairable()?;
        deployment.select(selection).await
    }

    /// Connects with the deployed settings. Fails if `selection` names a dataset that they do not have.
    pub async fn select(&self, selection: &Selection) -> Result<Forebay> {
        let settings = self.settings().await?;
        if let Some(name) = &selection.dataset
            && !settings.dataset_names().any(|known| known == name)
        {
            bail!("there is no dataset `{name}`; the settings have {}", dataset_list(&settings));
        }
        self.connect(settings).await
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub async fn connect(&self, settings: Settings) -> Result<Forebay> {
        let environment = Environment::from_variables(self.variables.clone())?;
        Ok(Forebay::new(settings, environment, self.aws().await?.clone()))
    }

    /// Loads the settings. For a stack, these are the deployed settings and not the local file.
    pub async fn settings(&self) -> Result<Settings> {
        let Some(function) = self.variable(PROCESS_FUNCTION) else {
            return Ok(Settings::load(Path::new(
                self.variable("FOREBAY_CONFIG").unwrap_or(crate::args::DEFAULT_SETTINGS),
            ))?);
        };
        self.version.check_readable()?;
        let answer = self.invoke(function, json!({"forebaySettings": true})).await;
        let answer =
            answer.with_context(|| format!("cannot ask {function} for the deployed settings"))?;
        let text = answer["settings"]
            .as_str()
            .with_context(|| format!("{function} does not start; its log says why"))?;
        Settings::parse("the deployed settings", text).map_err(|error| self.version.explain(error))
    }

    /// Invokes a function, and returns its answer or Lambda's description of its failure.
    pub async fn invoke(&self, function: &str, event: Value) -> Result<Value> {
        let call = aws_sdk_lambda::Client::new(self.aws().await?).invoke().function_name(function);
        let reply =
            call.payload(event.to_string().into_bytes().into()).send().await.map_err(aws_error)?;
        Ok(serde_json::from_slice(reply.payload().map_or(&[], AsRef::as_ref)).unwrap_or_default())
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

pub fn stack_output<'a>(stack: &'a Stack, key: &str) -> Option<&'a str> {
    stack.outputs().iter().find(|output| output.output_key() == Some(key))?.output_value()
}

pub fn stack_parameter<'a>(stack: &'a Stack, key: &str) -> Option<&'a str> {
    stack.parameters().iter().find(|given| given.parameter_key() == Some(key))?.parameter_value()
}

pub fn dataset_list(settings: &Settings) -> String {
    settings.dataset_names().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

pub fn aws_error(error: impl ProvideErrorMetadata + std::error::Error) -> anyhow::Error {
    anyhow!(error.message().map_or_else(|| DisplayErrorContext(&error).to_string(), Into::into))
}
