//! The commands and their flags. Clap shows the doc comments in this folder as help.

mod body;
mod deploy;
mod load;
mod select;
mod sender;
mod target;
mod values;

use std::{net::IpAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand};
use forebay_core::{DatasetName, ErrorFileKind, RequestId, RowState, SenderName, Status};
use jiff::Timestamp;

pub use body::{BodyArgs, FormatArg, LayoutArgs};
pub use deploy::{Architecture, CheckArgs, DEFAULT_SETTINGS, PackageArgs, Wrapper};
pub use load::{LoadArgs, OnlyArg, WriteArg};
pub use select::{Select, SelectDataset, SelectKey, SelectRows};
pub use sender::{NamedSender, SenderCommand};
pub use target::TargetArgs;
pub use values::Override;
use values::{error_file, host_name, override_code, point_in_time};

/// Gets outside data into DynamoDB without losing a row or flooding the table.
#[derive(Parser)]
#[command(
    name = "forebay",
    version,
    after_help = "\
Commands find their deployment by --stack, else by FOREBAY_* variables, else a running \
`forebay dev`.

Exit status: 0 done; 1 failed; 2 wrong usage; 3 ran, but left work undone, or for load, send, retry and redrive, left rows set aside, or for process, held or stopped a request, \
or for doctor, found a fault."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Put a JSON, JSON lines, CSV, XLSX or Parquet file into an existing table, with nothing deployed
    #[command(after_help = "Example: forebay load products.xlsx --table Products")]
    Load(Box<LoadArgs>),
    /// Run everything on this machine, with an embedded S3 and DynamoDB
    #[command(after_help = "Example: forebay dev --fail-writes 20")]
    Dev(DevArgs),
    /// Write a settings file to start from, or one that fits a sample of your data
    #[command(after_help = "Example: forebay init --from products.xlsx")]
    Init(InitArgs),
    /// Check the settings, and with --stack, say what deploying them would do to stored data
    #[command(after_help = "Example: forebay check --stack forebay")]
    Check(CheckArgs),
    /// Write the template, the functions and the settings to a folder, ready to deploy
    #[command(after_help = "Example: forebay package deploy/ --for terraform")]
    Package(PackageArgs),
    /// Try a deployment's API, permissions, schedules and alarms, and change nothing
    #[command(after_help = "Example: forebay doctor --stack forebay")]
    Doctor {
        /// A sender's bearer token, with which bodies are tried too
        #[arg(long, env = "FOREBAY_TOKEN", hide_env_values = true)]
        token: Option<String>,
        #[command(flatten)]
        target: TargetArgs,
    },
    /// Make a token for a sender, and its hash for the settings
    #[command(after_help = "Example: forebay token --json | jq -r .sha256")]
    Token,
    /// Add, change and revoke senders without a deployment, and make links to their upload pages
    #[command(subcommand, after_help = "Example: forebay sender add north-shop --dataset products")]
    Sender(SenderCommand),
    /// Send a file, a ZIP archive or a folder of parts, of up to 1 GiB
    #[command(
        after_help = "Example: forebay send prices.csv --dataset prices --param shop=north --wait"
    )]
    Send(SendArgs),
    /// Show what a file would add, change and remove if it were sent as a snapshot
    #[command(after_help = "Example: forebay diff prices.csv --dataset products --sender acme")]
    Diff(DiffArgs),
    /// Show each dataset's state, backlog and set-aside rows and the recent refusals, or one
    /// request's receipt
    #[command(after_help = "Example: forebay status --stack forebay")]
    Status {
        /// Show this request's receipt
        request_id: Option<RequestId>,
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        select: SelectRows,
    },
    /// Serve the web console for a deployment, on this machine only
    #[command(after_help = "Example: forebay console --stack forebay --read-only")]
    Console {
        #[command(flatten)]
        target: TargetArgs,
        /// Its port, or 0 for any [default: 8788 if it is free]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
        /// Leave out repairs and sending
        #[arg(long)]
        read_only: bool,
    },
    /// List requests, newest first
    #[command(after_help = "Example: forebay requests --since 2h --status completed_with_errors")]
    Requests {
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        select: SelectRows,
        /// pending, unconfirmed, processing, retrying, completed, completed_with_errors or failed
        #[arg(long)]
        status: Option<Status>,
        /// The most requests to list
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Show a request's rows with their errors, whichever sender it is from
    #[command(after_help = "Example: forebay rows REQUEST_ID --output errors.xlsx")]
    Rows(RowsArgs),
    /// Show one key's item, and the request, sender and line that made it
    #[command(after_help = "Example: forebay explain --dataset prices sku=A1 --history")]
    Explain(ExplainArgs),
    /// Write pending requests now, as the scheduled run does
    #[command(after_help = "Example: forebay process --dataset readings")]
    Process(ChangeArgs<Select>),
    /// Try failed rows again now, as the daily run does
    #[command(after_help = "Example: forebay retry --code throttled")]
    Retry(ChangeArgs<SelectRows>),
    /// Map rejected rows again with the current settings, and update their receipts
    #[command(
        after_help = "Example: forebay redrive --dataset readings --code wrong_type --dry-run"
    )]
    Redrive {
        #[command(flatten)]
        change: ChangeArgs<SelectRows>,
        /// Lift a check for this request, such as missing_column. It can be given several times
        #[arg(
            long,
            value_name = "CODE",
            requires = "request",
            value_delimiter = ',',
            value_parser = override_code
        )]
        allow: Vec<Override>,
        /// Let this held snapshot through, however many items it removes
        #[arg(long, requires = "request")]
        allow_deletes: bool,
        #[command(flatten)]
        age: AgeArgs,
    },
    /// Delete rejected rows for good, after asking
    #[command(after_help = "Example: forebay discard --dataset readings --code missing_field")]
    Discard {
        #[command(flatten)]
        change: ChangeArgs<SelectRows>,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
    /// Send archived requests through again, to repair wrong values without touching newer rows
    #[command(after_help = "Example: forebay replay --dataset readings --since 2026-03-01")]
    Replay {
        #[command(flatten)]
        change: ChangeArgs<Select>,
        /// Also write items that the table's owner has deleted or replaced since
        #[arg(long)]
        recreate: bool,
        #[command(flatten)]
        age: AgeArgs,
    },
    /// Take a request back, and restore what it has changed, after asking
    #[command(after_help = "Example: forebay undo REQUEST_ID --dry-run")]
    Undo {
        /// The request that should never have been sent
        request_id: RequestId,
        #[command(flatten)]
        confirmation: ConfirmArgs,
    },
    /// Stop a request, and leave it out of redrives and replays, after asking
    #[command(after_help = "Example: forebay cancel --request REQUEST_ID")]
    Cancel {
        /// The request
        #[arg(long, value_name = "REQUEST_ID")]
        request: RequestId,
        #[command(flatten)]
        confirmation: ConfirmArgs,
    },
    /// Delete every copy of a request's records for good, after asking. Its items stay
    #[command(after_help = "Example: forebay erase --request REQUEST_ID")]
    Erase {
        /// The request
        #[arg(long, value_name = "REQUEST_ID")]
        request: RequestId,
        #[command(flatten)]
        confirmation: ConfirmArgs,
    },
    /// Let the next row of a key win whatever its version, after asking
    #[command(after_help = "Example: forebay reset --dataset prices sku=A1")]
    Reset {
        #[command(flatten)]
        key: SelectKey,
        /// Every key of a snapshot's scope, and its watermark. Give the fields of its partition
        #[arg(long)]
        scope: bool,
        #[command(flatten)]
        confirmation: ConfirmArgs,
    },
    /// Queue the notifications that were given up, for the next run to send
    #[command(after_help = "Example: forebay notify --dataset readings")]
    Notify(ChangeArgs<SelectDataset>),
    /// Hold writes. Requests are still accepted
    #[command(after_help = "Example: forebay pause --dataset readings")]
    Pause(ChangeArgs<SelectDataset>),
    /// Let writes go on after a pause
    #[command(after_help = "Example: forebay resume --dataset readings")]
    Resume(ChangeArgs<SelectDataset>),
}

#[derive(Args)]
pub struct DevArgs {
    /// The settings [default: config/forebay.toml, or else a built-in example]
    #[arg(long, value_name = "FILE", env = "FOREBAY_CONFIG")]
    pub config: Option<PathBuf>,
    /// Where the stores keep their data
    #[arg(long, value_name = "DIR", default_value = ".forebay")]
    pub data: PathBuf,
    /// The API's port, or 0 for any [default: 8787 if it is free]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Run process and retry only when told
    #[arg(long)]
    pub no_schedule: bool,
    /// Seconds between process runs
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 2,
        value_parser = clap::value_parser!(u64).range(1..=86_400)
    )]
    pub interval: u64,
    /// Also write each request as it lands, as the template's ProcessOnArrival does
    #[arg(long, conflicts_with = "no_schedule")]
    pub on_arrival: bool,
    /// Print the events that a stack with this EventBusName would put
    #[arg(long, value_name = "NAME")]
    pub event_bus: Option<String>,
    /// Fail this share of rows' writes, to rehearse a bad day. 100 is an outage
    #[arg(
        long,
        value_name = "PERCENT",
        default_value_t = 0,
        value_parser = clap::value_parser!(u8).range(0..=100)
    )]
    pub fail_writes: u8,
    /// Where the two stores listen, such as Docker's bridge. Whoever reaches it can change them
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// Also answer to this host name, and to its pages. It can be given several times
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    pub allow_host: Vec<String>,
}

#[derive(Args)]
#[command(mut_group("layout", |layout| layout.requires("from")))]
pub struct InitArgs {
    /// Where to write it
    #[arg(long, value_name = "FILE", default_value = DEFAULT_SETTINGS)]
    pub config: PathBuf,
    /// Say what would be written, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// A sample to fit the settings to, or - for standard input
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// The dataset's name [default: by the sample's name]
    #[arg(long, requires = "from")]
    pub dataset: Option<DatasetName>,
    /// [default: by the sample's name, or else by its content]
    #[arg(long, requires = "from")]
    pub format: Option<FormatArg>,
    /// Such as cp949 or windows-1252 [default: utf-8]
    #[arg(long, requires = "from")]
    pub charset: Option<String>,
    #[command(flatten)]
    pub layout: LayoutArgs,
}

#[derive(Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub body: BodyArgs,
    /// Who would send it [default: the only one who may]
    #[arg(long)]
    pub sender: Option<SenderName>,
    /// The most keys to list of each kind
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: usize,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct AgeArgs {
    /// Also take rows that are older than `remember_deletes`, which can bring deleted items
    /// back
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub struct SendArgs {
    #[command(flatten)]
    pub body: BodyArgs,
    /// The API's URL. With it, no AWS credentials are needed
    #[arg(long, conflicts_with = "stack")]
    pub url: Option<String>,
    /// The sender's bearer token
    #[arg(long, env = "FOREBAY_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// The file is all that its scope holds: remove the items that it lacks
    #[arg(
        long,
        value_name = "BOOL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true"
    )]
    pub snapshot: Option<bool>,
    /// The number of rows in the file, without its header. With any other, it is stopped
    #[arg(long, value_name = "N")]
    pub rows: Option<u32>,
    /// Makes repeating this command safe for 24 hours [default: a new key]
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
    /// Wait until every row is written or set aside, and show the receipt
    #[arg(long)]
    pub wait: bool,
    /// Write the rows that are set aside to this .csv or .xlsx file, to be corrected and sent
    #[arg(long, value_name = "FILE", requires = "wait", value_parser = error_file)]
    pub errors: Option<(PathBuf, ErrorFileKind)>,
    /// Show what the file would give, and store nothing
    #[arg(long, conflicts_with_all = ["wait", "errors"])]
    pub dry_run: bool,
    /// The settings for a dry run with no server [default: config/forebay.toml, if none is found]
    #[arg(long, value_name = "FILE", requires = "dry_run", conflicts_with_all = ["url", "stack", "data"])]
    pub config: Option<PathBuf>,
    /// Who would send it, for a dry run with no server [default: the dataset's only sender]
    #[arg(long, requires = "dry_run", conflicts_with_all = ["url", "stack", "data"])]
    pub sender: Option<SenderName>,
    #[command(flatten)]
    pub target: TargetArgs,
}

/// The flags of a command that changes things.
#[derive(Args)]
pub struct ChangeArgs<S: Args> {
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub select: S,
    /// Count what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct RowsArgs {
    pub request_id: RequestId,
    /// Such as written or superseded, with commas between
    #[arg(long, value_delimiter = ',', default_value = "rejected,retrying")]
    pub state: Vec<RowState>,
    /// The most rows to show
    #[arg(
        long,
        default_value_t = 100,
        value_parser = clap::value_parser!(u32).range(1..),
        conflicts_with = "output"
    )]
    pub limit: u32,
    /// Write all that are kept to this .csv or .xlsx file instead, as the sender's error file
    #[arg(long, value_name = "FILE", value_parser = error_file)]
    pub output: Option<(PathBuf, ErrorFileKind)>,
    #[command(flatten)]
    pub target: TargetArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    pub key: SelectKey,
    /// Also every stored row with that key, and why it won or lost. It reads the dataset's whole
    /// archive
    #[arg(long)]
    pub history: bool,
    /// Read only requests since a time, a date in UTC, or a while ago, such as 2h or 7d
    #[arg(long, value_name = "WHEN", value_parser = point_in_time, requires = "history")]
    pub since: Option<Timestamp>,
    #[command(flatten)]
    pub target: TargetArgs,
}

/// The flags of a command that asks for confirmation.
#[derive(Args)]
pub struct ConfirmArgs {
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub target: TargetArgs,
}
