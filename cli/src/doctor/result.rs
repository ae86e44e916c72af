//! The result of one of the checks that `forebay doctor` makes.

use anyhow::Result;
use forebay_core::{Check, FunctionRole};
use serde::Serialize;

pub const ROLES: [FunctionRole; 3] =
    [FunctionRole::Receive, FunctionRole::Process, FunctionRole::Retry];

#[derive(Serialize)]
pub struct CheckResult {
    /// The part that was checked: `api`, `settings`, `data`, `alarms`, `stack` or a function's name.
    pub part: String,
    pub name: String,
    #[serde(flatten)]
    pub status: CheckStatus,
    /// The check is of one of a function's many AWS calls. The calls that pass share one line of
    /// output.
    #[serde(skip)]
    pub is_call: bool,
}

#[derive(Serialize, PartialEq)]
#[serde(tag = "result", content = "detail", rename_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    /// The check failed. The text gives the cause and the remedy.
    Failed(String),
    /// The check could not be made. The text says why.
    Skipped(String),
}

impl CheckResult {
    pub fn new(part: impl ToString, name: &str, status: CheckStatus) -> Self {
        Self { part: part.to_string(), name: name.into(), status, is_call: false }
    }

    pub fn of_call(role: FunctionRole, check: Check) -> Self {
        let status = check.problem.map_or(CheckStatus::Passed, CheckStatus::Failed);
        Self { is_call: true, ..Self::new(role, &check.name, status) }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.status, CheckStatus::Failed(_))
    }
}

impl From<Result<CheckStatus>> for CheckStatus {
    fn from(result: Result<Self>) -> Self {
        result.unwrap_or_else(|error| Self::Failed(format!("{error:#}")))
    }
}
