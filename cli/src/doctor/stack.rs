//! The checks that need a stack: its functions' roles, logs and schedules, and its alarm topic.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_sdk_cloudformation::types::Stack;
use forebay_core::{Check, FunctionRole};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;

use super::result::{CheckResult, CheckStatus, ROLES};
use crate::deployment::{TargetDeployment, aws_error, stack_output, stack_parameter};

const MINUTE_MILLIS: i64 = 60_000;
/// The log is searched up to this many times, because a line takes some seconds to become
/// searchable.
const LOG_SEARCHES: u32 = 12;
const SEARCH_INTERVAL: Duration = Duration::from_secs(2);

struct StackChecker<'a> {
    deployment: &'a TargetDeployment,
    stack: &'a Stack,
    logs: aws_sdk_cloudwatchlogs::Client,
    /// The time at which the checks began, in epoch milliseconds. It also identifies them in the
    /// logs.
    began: i64,
}

pub async fn examine(deployment: &TargetDeployment, stack: &Stack) -> Result<Vec<CheckResult>> {
    let logs = aws_sdk_cloudwatchlogs::Client::new(deployment.aws().await?);
    let checker =
        StackChecker { deployment, stack, logs, began: Timestamp::now().as_millisecond() };
    let mut results = Vec::from_iter(
        join_all(ROLES.map(|role| checker.function(role))).await.into_iter().flatten(),
    );
    results.push(CheckResult::new(
        "alarms",
        "someone gets them",
        checker.subscribers().await.into(),
    ));
    Ok(results)
}

impl StackChecker<'_> {
    async fn function(&self, role: FunctionRole) -> Vec<CheckResult> {
        let mut results = match self.calls(role).await {
            Ok(checks) => {
                let logged = CheckResult::new(
                    role,
                    "logs:CreateLogStream and logs:PutLogEvents",
                    self.has_logged(role).await.into(),
                );
                checks
                    .into_iter()
                    .map(|check| CheckResult::of_call(role, check))
                    .chain([logged])
                    .collect()
            }
            Err(error) => vec![CheckResult::new(role, "it tries its calls", Err(error).into())],
        };

        let minutes = match role {
            FunctionRole::Process => self.parameter("ProcessAlarmMinutes").unwrap_or(10),
            FunctionRole::Retry => self.parameter("RetryAlarmHours").unwrap_or(26) * 60,
            _ => return results,
        };
        results.push(CheckResult::new(
            role,
            "its schedule runs",
            self.has_run(role, minutes).await.into(),
        ));
        results
    }

    /// CDK replaces a parameter with its value, which then shows only in the output of that name.
    fn parameter(&self, key: &str) -> Option<i64> {
        stack_parameter(self.stack, key).or(stack_output(self.stack, key))?.parse().ok()
    }

    /// Invokes a function, which tries each of its AWS calls and returns the results.
    async fn calls(&self, role: FunctionRole) -> Result<Vec<Check>> {
        // An earlier release's functions would mistake the event for a scheduled one, so only a
        // stack that has the output `ReceiveFunctionName` is invoked.
        let function = stack_output(self.stack, "ReceiveFunctionName")
            .and(stack_output(self.stack, &format!("{role:?}FunctionName")));
        let function = function.context("the stack is from an earlier release; deploy this one")?;
        let answer = self.deployment.invoke(function, json!({"forebayDoctor": self.began})).await;
        let mut answer =
            answer.context("it cannot be invoked, which needs lambda:InvokeFunction")?;
        let cause = answer["errorMessage"].as_str().unwrap_or("it gave no checks").to_owned();
        serde_json::from_value(answer["checks"].take()).ok().with_context(|| {
            format!("{cause}; its log says more, such as that the settings cannot be read")
        })
    }

    async fn has_logged(&self, role: FunctionRole) -> Result<CheckStatus> {
        for _ in 0..LOG_SEARCHES {
            if self.log_has(role, &format!("examined for doctor {}", self.began), 10).await? {
                return Ok(CheckStatus::Passed);
            }
            tokio::time::sleep(SEARCH_INTERVAL).await;
        }
        Ok(CheckStatus::Failed(format!(
            "what it logged has not appeared, and without logs there are no metrics; try again, \
             and if it stays so, grant both to the {role} role as template.yaml does"
        )))
    }

    async fn has_run(&self, role: FunctionRole, minutes: i64) -> Result<CheckStatus> {
        let created = self.stack.creation_time().and_then(|time| time.to_millis().ok());
        Ok(if self.log_has(role, &format!("{role} ran"), minutes).await? {
            CheckStatus::Passed
        } else if created.is_some_and(|created| self.began - created < minutes * MINUTE_MILLIS) {
            CheckStatus::Skipped(
                "the stack is new, and no run may have been due yet; try again later".into(),
            )
        } else {
            CheckStatus::Failed(format!(
                "no run has finished in {minutes} minutes; follow the runbook `{role}-stopped`"
            ))
        })
    }

    async fn log_has(&self, role: FunctionRole, words: &str, minutes: i64) -> Result<bool> {
        let group = format!("/forebay/{}/{role}", self.stack.stack_name().unwrap_or_default());
        let call = self
            .logs
            .filter_log_events()
            .log_group_name(&group)
            .filter_pattern(format!("\"{words}\""));
        // A page can be empty while the search goes on.
        let mut pages =
            call.start_time(self.began - minutes * MINUTE_MILLIS).limit(1).into_paginator().send();
        let context = || format!("{group} cannot be searched, which needs logs:FilterLogEvents");
        while let Some(page) = pages.try_next().await.map_err(aws_error).with_context(context)? {
            if !page.events().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn subscribers(&self) -> Result<CheckStatus> {
        let topic = stack_output(self.stack, "AlarmTopicArn")
            .context("the stack has no output AlarmTopicArn")?;
        let call =
            aws_sdk_sns::Client::new(self.deployment.aws().await?).list_subscriptions_by_topic();
        let reply = call.topic_arn(topic).send().await.map_err(aws_error);
        let reply =
            reply.context("the topic cannot be read, which needs sns:ListSubscriptionsByTopic")?;
        let all = reply.subscriptions();
        ensure!(
            !all.is_empty(),
            "nobody is subscribed; set `AlarmEmail`, or subscribe a pager to {topic}"
        );
        // A subscription that is pending or deleted has a word in place of its ARN.
        let is_confirmed = all.iter().any(|subscription| {
            subscription.subscription_arn().is_some_and(|arn| arn.starts_with("arn:"))
        });
        ensure!(
            is_confirmed,
            "no subscription is confirmed; open the link in the e-mail from AWS Notifications"
        );
        Ok(CheckStatus::Passed)
    }
}
