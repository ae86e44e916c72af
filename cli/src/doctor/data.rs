//! The checks for data that a sound deployment is still not writing. They read with the operator's
//! own credentials.

use forebay_core::{Forebay, Selection, StoreError};

use super::result::{CheckResult, CheckStatus};

pub async fn examine(forebay: &Forebay) -> [CheckResult; 2] {
    [
        CheckResult::new("data", "no dataset is paused", status_of(pauses(forebay).await)),
        CheckResult::new(
            "data",
            "no file is stranded in the inbox",
            status_of(stranded_files(forebay).await),
        ),
    ]
}

fn status_of(problems: Result<Vec<String>, StoreError>) -> CheckStatus {
    match problems {
        Ok(problems) if problems.is_empty() => CheckStatus::Passed,
        Ok(problems) => CheckStatus::Failed(problems.join(". ")),
        Err(error) => {
            CheckStatus::Skipped(format!("this needs the permissions of `forebay status`: {error}"))
        }
    }
}

async fn pauses(forebay: &Forebay) -> Result<Vec<String>, StoreError> {
    let paused = forebay.queries().paused_datasets().await?;
    Ok(paused
        .iter()
        .map(|name| {
            format!("{name} is paused; `forebay resume --dataset {name}` lets writes go on")
        })
        .collect())
}

async fn stranded_files(forebay: &Forebay) -> Result<Vec<String>, StoreError> {
    let inbox = forebay.queries().inbox(&Selection::default()).await?;
    let overdue = inbox.ignored.iter().filter(|files| files.is_overdue);
    Ok(overdue
        .map(|files| {
            format!("A file is not taken, because {}. `forebay status` lists it", files.message)
        })
        .collect())
}
