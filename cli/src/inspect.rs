//! `forebay status` and `forebay requests`, which read a deployment and change nothing.

use std::cmp::Reverse;

use anyhow::Result;
use forebay_core::{
    DatasetOverview, Forebay, IgnoredFiles, InboxOverview, Receipt, Refusals, RepairError,
    RequestFilter, RequestId, Selection, Status, Undelivered,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{
    args::TargetArgs,
    deployment::TargetDeployment,
    output::{CommandOutcome, Output, counted, progress_bar, receipt_line, table},
};

const CODES_SHOWN: usize = 3;

pub async fn status(
    target: &TargetArgs,
    request: Option<RequestId>,
    mut selection: Selection,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay = TargetDeployment::open(target, &selection).await?;
    selection.request = request.or(selection.request);
    let Some(id) = selection.request else { return overview(&forebay, &selection, output).await };

    let receipt = find(&forebay, id).await?;
    let mut text = format!(
        "{}\nsent by {} at {}",
        receipt_line(&receipt),
        receipt.sender,
        receipt.received_at
    );
    if let Some(time) = &receipt.finished_at {
        text += &format!(", finished at {time}");
    }
    if !output.json && receipt.rows.is_some_and(|rows| rows.rejected + rows.retrying > 0) {
        selection.dataset = Some(receipt.dataset.clone());
        let overviews = forebay.queries().overview(&selection).await?;
        for overview in overviews.iter().filter(|overview| !overview.codes.is_empty()) {
            text += &format!("\nerrors: {}", commonest_codes(overview));
        }
    }
    output.show(&receipt, text);
    Ok(CommandOutcome::Done)
}

async fn find(forebay: &Forebay, id: RequestId) -> Result<Receipt> {
    forebay.queries().find(id).await?.ok_or_else(|| no_such_request(id))
}

pub fn no_such_request(id: RequestId) -> anyhow::Error {
    RepairError::UnknownRequest(id).into()
}

async fn overview(
    forebay: &Forebay,
    selection: &Selection,
    output: Output,
) -> Result<CommandOutcome> {
    let bar = progress_bar("{spinner} counting", 0);
    let (datasets, inbox, refusals, notifications, silent_senders) = futures::try_join!(
        forebay.queries().overview(selection),
        forebay.queries().inbox(selection),
        forebay.queries().refusals(selection),
        forebay.queries().undelivered(selection),
        forebay.queries().silent_senders()
    )?;
    drop(bar);

    let mut rows = vec![
        [
            "DATASET",
            "STATE",
            "LAST ARRIVAL",
            "BACKLOG",
            "OLDEST",
            "RETRYING",
            "REJECTED",
            "HELD OR UNREADABLE",
            "COMMONEST ERRORS",
        ]
        .map(String::from),
    ];
    rows.extend(datasets.iter().map(|dataset| {
        let state = if !dataset.in_settings {
            "not in the settings"
        } else if dataset.paused {
            "paused"
        } else if dataset.blocked.is_some() {
            "blocked"
        } else if dataset.silent {
            "silent"
        } else {
            "running"
        };
        let oldest = SignedDuration::from_secs(dataset.oldest_pending_seconds.cast_signed());
        [
            dataset.dataset.to_string(),
            state.into(),
            dataset.last_arrival.as_deref().map_or("never".into(), ago),
            dataset.backlog.to_string(),
            if dataset.backlog == 0 { "-".into() } else { format!("{oldest:#}") },
            dataset.retrying.to_string(),
            dataset.rejected.to_string(),
            dataset.failed_requests.to_string(),
            commonest_codes(dataset),
        ]
    }));

    let mut text = table(&rows);
    for DatasetOverview { dataset, blocked, silent, of_paused_senders, .. } in &datasets {
        if *of_paused_senders > 0 {
            let requests = counted(*of_paused_senders, "more request");
            text += &format!(
                "\n{dataset}: paused senders have {requests}; `forebay sender list` names them"
            );
        }
        if let Some(why) = blocked {
            text += &format!("\n{dataset}: {}", why.message);
        }
        if *silent {
            text += &format!("\n{dataset}: nothing has arrived for longer than its `expect_every`");
        }
    }
    for dataset in datasets.iter().filter(|dataset| dataset.uncounted_objects > 0) {
        text += &format!(
            "\n{}: {} set-aside objects are not counted, because their receipts are damaged or \
             from a later release; upgrade `forebay`",
            dataset.dataset, dataset.uncounted_objects
        );
    }
    if !silent_senders.is_empty() {
        let names =
            Vec::from_iter(silent_senders.iter().take(10).map(ToString::to_string)).join(", ");
        let count = counted(silent_senders.len() as u64, "sender");
        let more = if silent_senders.len() > 10 { " and more" } else { "" };
        text += &format!("\nNothing has arrived within `expect_every` from {count}: {names}{more}");
    }
    text += &inbox_lines(&inbox);
    text.extend(notifications.iter().map(notification_lines));
    text += &refusal_lines(&refusals);

    let all = json!({
        "datasets": datasets,
        "inbox": inbox,
        "refusals": refusals,
        "notices": notifications,
        "silentSenders": silent_senders,
    });
    output.show(&all, text);
    Ok(CommandOutcome::Done)
}

/// Formats the time since `time`. From ten minutes on, it leaves out the seconds.
pub fn ago(time: &str) -> String {
    let Ok(time) = time.parse::<Timestamp>() else { return time.into() };
    let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
    let shown = if seconds < 600 { seconds } else { seconds / 60 * 60 };
    format!("{:#} ago", SignedDuration::from_secs(shown))
}

fn notification_lines(notifications: &Undelivered) -> String {
    let Undelivered { sender, overdue, given_up, has_more, since, problem, requests, .. } =
        notifications;
    let to = sender.as_ref().map_or("the event bus".into(), ToString::to_string);
    let at_least = if *has_more { "at least " } else { "" };
    let untried = || "No run has tried them; `forebay doctor` can tell why".into();
    let why = problem.as_ref().map_or_else(untried, |problem| format!("The latest: {problem}"));
    let requests = Vec::from_iter(requests.iter().map(ToString::to_string)).join("\n  ");
    format!(
        "\n\nNotifications to {to}: {at_least}{overdue} overdue and {given_up} given up, the oldest from \
         {}\n  {why}\n  {requests}",
        ago(since)
    )
}

fn refusal_lines(refusals: &[Refusals]) -> String {
    if refusals.is_empty() {
        return "\n\nNo post has been refused in the last day.".into();
    }
    let header = ["REFUSED AS", "DATASET", "SENDER", "AT LEAST", "LAST"].map(String::from);
    let rows = refusals.iter().map(|Refusals { code, dataset, sender, count, last_at, .. }| {
        [
            code.clone(),
            dataset.as_ref().map_or("(unknown)".into(), ToString::to_string),
            sender.as_ref().map_or("(unknown)".into(), ToString::to_string),
            count.to_string(),
            ago(last_at),
        ]
    });
    format!("\n\n{}", table(&Vec::from_iter([header].into_iter().chain(rows))))
}

fn inbox_lines(inbox: &InboxOverview) -> String {
    let waiting = inbox.waiting.iter().map(|(dataset, files)| {
        format!("\n{dataset}: files or folders that wait in the inbox: {files}")
    });
    let mut text = String::from_iter(waiting);
    for IgnoredFiles { message, count, keys, .. } in &inbox.ignored {
        text += &format!("\ninbox: {count} files are not taken: {message}");
        // Each name is quoted as JSON, because it can hold a line break.
        text.extend(keys.iter().map(|key| format!("\n  {}", json!(key))));
    }
    text
}

fn commonest_codes(dataset: &DatasetOverview) -> String {
    let mut codes: Vec<_> = dataset.codes.iter().collect();
    codes.sort_by_key(|(_, count)| Reverse(**count));
    codes
        .iter()
        .take(CODES_SHOWN)
        .map(|(code, count)| format!("{code} ({count})"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub async fn requests(
    target: &TargetArgs,
    selection: Selection,
    status: Option<Status>,
    limit: usize,
    output: Output,
) -> Result<CommandOutcome> {
    let forebay = TargetDeployment::open(target, &selection).await?;
    let bar = progress_bar("{spinner} listing", 0);
    let filter = RequestFilter { selection, status, ..RequestFilter::default() };
    let receipts = forebay.queries().requests(&filter, limit).await?.receipts;
    drop(bar);
    let lines: Vec<_> = receipts
        .iter()
        .map(|receipt| format!("{}  {}", receipt.received_at, receipt_line(receipt)))
        .collect();
    output.show(
        &json!({"requests": receipts}),
        if lines.is_empty() { "No requests.".into() } else { lines.join("\n") },
    );
    Ok(CommandOutcome::Done)
}
