//! The fragments of HTML that both pages about senders use.

use forebay_core::{SenderName, SenderOverview};
use maud::{Markup, html};

use crate::{
    form_values::FormValues,
    urls::SENDERS,
    widgets::{ago, badge},
};

pub fn url_of(name: &SenderName) -> String {
    format!("{SENDERS}/{name}")
}

pub fn state(sender: &SenderOverview) -> Markup {
    let tone = match sender.state {
        "active" => "good",
        "paused" => "warn",
        "name_taken" => "bad",
        _ => "plain",
    };
    html! { (badge(tone, sender.state)) @if sender.silent { " " (badge("warn", "silent")) } }
}

pub fn last_arrival(sender: &SenderOverview) -> Markup {
    html! {
        @match sender.last_arrival {
            Some(time) => (ago(&time.to_string())),
            None => span.quiet { "not recorded" },
        }
    }
}

/// Renders the fields for a sender's datasets and its other settings.
pub fn settings_fields<'a>(
    values: &FormValues,
    datasets: impl Iterator<Item = &'a forebay_core::DatasetName>,
) -> Markup {
    html! {
        div.fields role="group" aria-label="Datasets" {
            @for name in datasets {
                label.check {
                    input type="checkbox" name="dataset" value=(name)
                        checked[values.all("dataset").any(|chosen| chosen == name.as_str())];
                    (name)
                }
            }
        }
        label {
            span { "Settings, one a line, such as max_writes_per_second=50 or expect_every=26h" }
            textarea name="settings" rows="3" spellcheck="false" {
                "\n" (values.get("settings").unwrap_or_default())
            }
        }
    }
}
