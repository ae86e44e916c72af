//! `forebay doctor`: tries a deployment from the outside, and has each function try its own calls.

mod api;
mod stack;

use anyhow::Result;
use forebay_core::{Check, Role};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::Target,
    deployment::Deployment,
    output::{Ending, Output, progress_bar},
};

const ROLES: [Role; 3] = [Role::Receive, Role::Process, Role::Retry];

#[derive(Serialize)]
struct Finding {
    /// `api`, `settings`, `alarms` or a function.
    part: String,
    name: String,
    #[serde(flatten)]
    verdict: Verdict,
    /// One of a function's many calls, which are shown as one line while they pass.
    #[serde(skip)]
    is_call: bool,
}

#[derive(Serialize, PartialEq)]
#[serde(tag = "result", content = "detail", rename_all = "lowercase")]
enum Verdict {
    Passed,
    /// The cause and the remedy.
    Failed(String),
    /// Why it could not be tried.
    Skipped(String),
}

impl Finding {
    fn new(part: impl ToString, name: &str, verdict: Verdict) -> Self {
        Self { part: part.to_string(), name: name.into(), verdict, is_call: false }
    }

    fn of_call(role: Role, check: Check) -> Self {
        let verdict = check.problem.map_or(Verdict::Passed, Verdict::Failed);
        Self { is_call: true, ..Self::new(role, &check.name, verdict) }
    }

    fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }
}

impl From<Result<Verdict>> for Verdict {
    fn from(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self::Failed(format!("{error:#}")))
    }
}

pub async fn run(target: &Target, token: Option<String>, output: Output) -> Result<Ending> {
    let deployment = Deployment::find(target, "FOREBAY_BUCKET").await?;
    let bar = progress_bar("{spinner} trying, for {elapsed}", 0);
    let settings = deployment.settings().await;
    let verdict = settings
        .as_ref()
        .map_or_else(|error| Verdict::Failed(format!("{error:#}")), |_| Verdict::Passed);
    let mut findings = vec![Finding::new("settings", "they load", verdict)];
    let datasets =
        Vec::from_iter(settings.iter().flat_map(|settings| settings.dataset_names().cloned()));
    findings.extend(api::examine(&deployment, &datasets, token).await);
    match (&deployment.stack, settings) {
        (Some(stack), _) => findings.extend(stack::examine(&deployment, stack).await?),
        (None, Ok(settings)) => {
            let forebay = deployment.connect(settings).await?;
            for role in ROLES {
                findings.extend(
                    forebay
                        .examine(role)
                        .await
                        .into_iter()
                        .map(|check| Finding::of_call(role, check)),
                );
            }
            let why =
                "only --stack has them, so the calls above were made with your own credentials";
            findings.push(Finding::new(
                "stack",
                "roles, logs, schedules and alarms",
                Verdict::Skipped(why.into()),
            ));
        }
        (None, Err(_)) => {}
    }
    drop(bar);
    let failed = findings.iter().filter(|finding| finding.has_failed()).count();
    output.show(&json!({"failed": failed, "checks": findings}), describe(&findings, failed));
    Ok(Ending::done_if(failed == 0))
}

fn describe(findings: &[Finding], failed: usize) -> String {
    let is_quiet = |finding: &Finding| finding.is_call && !finding.has_failed();
    let mut text = String::new();
    for part in findings.chunk_by(|a, b| a.part == b.part) {
        let (name, calls) = (&part[0].part, part.iter().filter(|it| is_quiet(it)).count());
        text.extend((calls > 0).then(|| format!("ok       {name}: {calls} kinds of call\n")));
        for finding in part.iter().filter(|it| !is_quiet(it)) {
            text += &match &finding.verdict {
                Verdict::Passed => format!("ok       {name}: {}\n", finding.name),
                Verdict::Failed(why) => {
                    format!("FAILED   {name}: {}\n         {why}\n", finding.name)
                }
                Verdict::Skipped(why) => {
                    format!("skipped  {name}: {}\n         {why}\n", finding.name)
                }
            };
        }
    }
    text + &if failed == 0 { "\nNothing failed.".into() } else { format!("\n{failed} failed.") }
}
