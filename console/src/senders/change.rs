//! Carries out what the forms about senders ask for.

use forebay_core::{
    IssuedToken, SenderError, SenderName, SenderSettings, duration, set_sender_setting, upload_link,
};
use http::StatusCode;
use jiff::SignedDuration;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{list, one};
use crate::{
    context::PageContext,
    error::PageResult,
    form_values::FormValues,
    widgets::{formatted, note, utc_time},
};

pub async fn add(context: PageContext) -> PageResult {
    context.check_may_change()?;
    let values = &context.values;
    let adding = async {
        let name = values.get("name").unwrap_or_default().trim().parse::<SenderName>();
        let name = name.map_err(|error| refused(&error.to_string()))?;
        let (settings, expires) = (settings_in(values, "")?, time_in(values, "expires")?);
        context.forebay.senders().add(&name, settings, expires, values.get("reuse").is_some()).await
    };
    match adding.await {
        Ok(issued) => {
            one::page(&context, &issued.sender, secret("token", &issued.token, &issued)).await
        }
        Err(SenderError::Refused(why)) => with_status_400(list::page(&context, Some(&why)).await),
        Err(SenderError::Store(error)) => Err(error.into()),
    }
}

pub async fn change(context: PageContext) -> PageResult {
    context.check_may_change()?;
    let name = one::name_in(&context)?;
    match carry_out(&context, &name).await {
        Ok(outcome) => one::page(&context, &name, outcome).await,
        Err(SenderError::Refused(why)) => {
            let outcome =
                note("bad", html! { strong { "Nothing was changed: " } (formatted(&why)) });
            with_status_400(one::page(&context, &name, outcome).await)
        }
        Err(SenderError::Store(error)) => Err(error.into()),
    }
}

async fn carry_out(context: &PageContext, name: &SenderName) -> Result<Markup, SenderError> {
    let (values, senders) = (&context.values, context.forebay.senders());
    let needed = |field| time_in(values, field)?.ok_or_else(|| refused("give a time, such as 24h"));
    match values.get("action").unwrap_or_default() {
        "link" => {
            let api = context
                .forebay
                .url()
                .ok_or_else(|| refused("the API's address is not known; set FOREBAY_URL"))?;
            let issued = senders.link(name, needed("link_expires")?).await?;
            return Ok(secret("link", &upload_link(api, Some(&issued.token)), &issued));
        }
        "rotate" => {
            let issued =
                senders.rotate(name, needed("overlap")?, time_in(values, "expires")?).await?;
            return Ok(secret("token", &issued.token, &issued));
        }
        "update" => senders.update(name, &edits_in(values)?).await?,
        "pause" => senders.set_paused(name, true).await?,
        "resume" => senders.set_paused(name, false).await?,
        "revoke_links" => senders.revoke_links(name).await?,
        "revoke" if values.get("sure").is_some() => senders.revoke(name).await?,
        _ => return Err(refused("to revoke a sender, tick the box beside the button")),
    }
    Ok(note("good", html! { strong { "Done. " } "It takes effect within a minute." }))
}

fn refused(why: &str) -> SenderError {
    SenderError::Refused(why.into())
}

fn with_status_400(page: PageResult) -> PageResult {
    let mut response = page?;
    *response.status_mut() = StatusCode::BAD_REQUEST;
    Ok(response)
}

fn time_in(values: &FormValues, field: &str) -> Result<Option<SignedDuration>, SenderError> {
    let parse = |text: &str| {
        duration(text.trim()).ok_or_else(|| refused("write a time like 30m, 24h or 7d"))
    };
    values.get(field).map(parse).transpose()
}

/// Reads the fields whose names start with `prefix`.
fn settings_in(values: &FormValues, prefix: &str) -> Result<SenderSettings, SenderError> {
    let datasets = json!(Vec::from_iter(values.all(&format!("{prefix}dataset"))));
    let mut settings = SenderSettings::from_iter([("datasets".into(), datasets)]);
    let lines = values.get(&format!("{prefix}settings")).unwrap_or_default().lines();
    for line in lines.filter(|line| !line.trim().is_empty()) {
        let (name, value) =
            line.split_once('=').ok_or_else(|| refused("write each setting as `NAME=VALUE`"))?;
        set_sender_setting(&mut settings, name, value);
    }
    Ok(settings)
}

/// Returns only what was edited, so that the form undoes no change that someone else has made since.
fn edits_in(values: &FormValues) -> Result<SenderSettings, SenderError> {
    Ok(difference(&settings_in(values, "old_")?, &settings_in(values, "")?))
}

/// Returns the JSON merge patch that turns `old` into `new`.
fn difference(old: &SenderSettings, new: &SenderSettings) -> SenderSettings {
    let edit = |name: &String| match (old.get(name), new.get(name)) {
        (before, after) if before == after => None,
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            Some(difference(before, after).into())
        }
        (_, after) => Some(after.cloned().unwrap_or_default()),
    };
    old.keys().chain(new.keys()).filter_map(|name| Some((name.clone(), edit(name)?))).collect()
}

fn secret(what: &str, text: &str, issued: &IssuedToken) -> Markup {
    let content = html! {
        div.stacked {
            p {
                strong { "Copy this " (what) " now. " } "It is stored nowhere"
                @if let Some(time) = issued.expires_at { ", and works until " (utc_time(&time.to_string())) }
                "."
            }
            p.mono.command #secret { (text) }
        }
    };
    note("good", content)
}
