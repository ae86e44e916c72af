//! `forebay sender`, which adds, changes and revokes senders without a deployment.

use anyhow::{Context, Result, ensure};
use forebay_core::{
    Forebay, IssuedToken, Selection, SenderList, SenderName, SenderOverview, upload_link,
};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    args::{NamedSender, SenderCommand},
    deployment::TargetDeployment,
    inspect::ago,
    output::{CommandOutcome, Output, table, warn},
};

pub async fn run(command: SenderCommand, output: Output) -> Result<CommandOutcome> {
    use SenderCommand::*;
    match &command {
        Add { sender, settings, expires, reuse_name } => {
            let forebay = open(sender).await?;
            let adding =
                forebay.senders().add(&sender.name, settings.changes(), *expires, *reuse_name);
            show_token(&adding.await?, "", output);
        }
        Rotate { sender, overlap, expires } => {
            let issued =
                open(sender).await?.senders().rotate(&sender.name, *overlap, *expires).await?;
            let when = if overlap.is_zero() {
                "within a minute".into()
            } else {
                format!("after {overlap:#}")
            };
            show_token(
                &issued,
                &format!("\nIts other tokens stop working {when}. Its links stay."),
                output,
            );
        }
        Link { sender, expires, url } => {
            let forebay = open(sender).await?;
            let api = url.as_deref().or(forebay.url());
            let api = api.context("the API's address is not known; pass --url, or --stack")?;
            let IssuedToken { token, expires_at, .. } =
                forebay.senders().link(&sender.name, *expires).await?;
            let url = upload_link(api, Some(&token));
            let text = format!(
                "{url}\n\nAnyone who has this link can send as {}{}.",
                sender.name,
                until(expires_at)
            );
            output.show(&json!({"sender": sender.name, "url": url, "token": token, "expiresAt": expires_at}), text);
        }
        Update { sender, settings } => {
            ensure!(
                !settings.changes().is_empty(),
                "there is nothing to change; pass --set or --dataset"
            );
            open(sender).await?.senders().update(&sender.name, &settings.changes()).await?;
            show_change(&sender.name, "updated", "is updated", output);
        }
        Revoke { sender, links: true } => {
            open(sender).await?.senders().revoke_links(&sender.name).await?;
            show_change(&sender.name, "links_revoked", "has no links any more", output);
        }
        Revoke { sender, links: false } => {
            open(sender).await?.senders().revoke(&sender.name).await?;
            show_change(
                &sender.name,
                "revoked",
                "is revoked, and its items and accepted requests stay",
                output,
            );
        }
        Pause(sender) => {
            open(sender).await?.senders().set_paused(&sender.name, true).await?;
            show_change(
                &sender.name,
                "paused",
                "is paused, so its requests are accepted and wait",
                output,
            );
        }
        Resume(sender) => {
            open(sender).await?.senders().set_paused(&sender.name, false).await?;
            show_change(&sender.name, "resumed", "is resumed", output);
        }
        List { name, target } => {
            let forebay = TargetDeployment::open(target, &Selection::default()).await?;
            return list(&forebay, name.as_ref(), output).await;
        }
    }
    Ok(CommandOutcome::Done)
}

async fn open(sender: &NamedSender) -> Result<Forebay> {
    TargetDeployment::open_for_repair(&sender.target, &Selection::default()).await
}

fn until(expires_at: Option<Timestamp>) -> String {
    expires_at.map(|time| format!(" until {time}")).unwrap_or_default()
}

fn show_token(issued: &IssuedToken, more: &str, output: Output) {
    let IssuedToken { sender, token, expires_at } = issued;
    let text = format!(
        "{token}\n\nThis token lets {sender} send{}. It is stored nowhere, so pass it on now.{more}",
        until(*expires_at)
    );
    output.show(issued, text);
}

fn show_change(name: &SenderName, change: &str, words: &str, output: Output) {
    let text = format!("{name} {words}. That takes effect within a minute.");
    output.show(&json!({"sender": name, "change": change}), text);
}

async fn list(
    forebay: &Forebay,
    name: Option<&SenderName>,
    output: Output,
) -> Result<CommandOutcome> {
    let list = forebay.queries().senders(name).await?;
    let SenderList { senders, problems } = &list;
    for problem in problems {
        warn(&format!("warning: {problem}"));
    }
    if let Some(name) = name {
        senders.first().with_context(|| format!("there is no sender `{name}`"))?;
    }
    let head = ["SENDER", "STATE", "DATASETS", "TOKENS", "LINKS", "LAST ARRIVAL", "SETTINGS"];
    let rows = Vec::from_iter([head.map(String::from)].into_iter().chain(senders.iter().map(row)));
    output.show(&list, table(&rows));
    Ok(CommandOutcome::done_if(problems.is_empty()))
}

fn row(sender: &SenderOverview) -> [String; 7] {
    let silent = if sender.silent { ", silent" } else { "" };
    let settings = sender.settings.iter().flatten().filter(|(name, _)| *name != "datasets");
    [
        sender.name.to_string(),
        format!("{}{silent}", sender.state.replace('_', " ")),
        Vec::from_iter(sender.datasets.iter().map(ToString::to_string)).join(","),
        sender.tokens.len().to_string(),
        sender.links.len().to_string(),
        sender.last_arrival.map_or("-".into(), |time| ago(&time.to_string())),
        Vec::from_iter(settings.map(|(name, value)| format!("{name}={value}"))).join(" "),
    ]
}
