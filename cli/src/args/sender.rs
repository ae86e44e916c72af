//! The commands under `forebay sender`.

use clap::{Args, Subcommand};
use forebay_core::{DatasetName, SenderName, SenderSettings, duration, set_sender_setting};
use jiff::SignedDuration;
use serde_json::json;

use super::{target::TargetArgs, values::name_and_value};

#[derive(Subcommand)]
pub enum SenderCommand {
    /// Add a sender, and show its token once
    #[command(
        after_help = "Example: forebay sender add north-shop --dataset products --set expect_every=26h"
    )]
    Add {
        #[command(flatten)]
        sender: NamedSender,
        #[command(flatten)]
        settings: SettingsArgs,
        /// The token stops working after this time, such as 90d [default: never]
        #[arg(long, value_name = "TIME", value_parser = time_span)]
        expires: Option<SignedDuration>,
        /// Take a name that was used before, with that sender's items and receipts
        #[arg(long)]
        reuse_name: bool,
    },
    /// Change an added sender's settings
    #[command(
        after_help = "Example: forebay sender update north-shop --set max_writes_per_second=50"
    )]
    Update {
        #[command(flatten)]
        sender: NamedSender,
        #[command(flatten)]
        settings: SettingsArgs,
    },
    /// Give a sender a new token, and let its old ones run out
    #[command(after_help = "Example: forebay sender rotate north-shop --overlap 0s")]
    Rotate {
        #[command(flatten)]
        sender: NamedSender,
        /// The old tokens work for this long. Use 0s for one that has leaked
        #[arg(long, value_name = "TIME", value_parser = time_span, default_value = "24h")]
        overlap: SignedDuration,
        /// The new token stops working after this time [default: never]
        #[arg(long, value_name = "TIME", value_parser = time_span)]
        expires: Option<SignedDuration>,
    },
    /// End a sender's tokens and links. Its items, and the requests that it has sent, stay
    #[command(after_help = "Example: forebay sender revoke north-shop")]
    Revoke {
        #[command(flatten)]
        sender: NamedSender,
        /// End only its links to the upload page
        #[arg(long)]
        links: bool,
    },
    /// Stop writing a sender's rows. Its requests are still accepted
    #[command(after_help = "Example: forebay sender pause north-shop")]
    Pause(NamedSender),
    /// Write a paused sender's rows again
    #[command(after_help = "Example: forebay sender resume north-shop")]
    Resume(NamedSender),
    /// List the senders, those in the settings file included
    #[command(after_help = "Example: forebay sender list --json")]
    List {
        /// Show only this sender
        name: Option<SenderName>,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Make a link to a sender's upload page
    #[command(after_help = "Example: forebay sender link north-shop --expires 1h")]
    Link {
        #[command(flatten)]
        sender: NamedSender,
        /// The link stops working after this time
        #[arg(long, value_name = "TIME", value_parser = time_span, default_value = "7d")]
        expires: SignedDuration,
        /// The API's address, if senders reach it under a domain of your own
        #[arg(long, value_name = "URL", value_parser = super::values::endpoint_url)]
        url: Option<String>,
    },
}

#[derive(Args)]
pub struct NamedSender {
    /// The sender's name
    pub name: SenderName,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct SettingsArgs {
    /// A dataset that the sender may use. Give all of them, with commas or several times
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    dataset: Vec<DatasetName>,
    /// A setting of a sender, such as max_writes_per_second=50. An empty value removes it
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    set: Vec<(String, String)>,
}

impl SettingsArgs {
    pub fn changes(&self) -> SenderSettings {
        let mut changes = SenderSettings::new();
        if !self.dataset.is_empty() {
            changes.insert("datasets".into(), json!(self.dataset));
        }
        for (name, value) in &self.set {
            set_sender_setting(&mut changes, name, value);
        }
        changes
    }
}

fn time_span(text: &str) -> Result<SignedDuration, &'static str> {
    duration(text).filter(|time| !time.is_negative()).ok_or("write it like 30m, 24h or 7d")
}
