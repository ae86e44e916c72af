//! The flags of `forebay load`.

use std::{num::NonZeroU32, path::PathBuf};

use clap::{Args, ValueEnum};
use forebay_core::{ErrorFileKind, SenderName, WarningCode};

use super::{
    body::{BodyArgs, LayoutArgs},
    values::{check_code, column_and_type, endpoint_url, error_file, name_and_value, table_name},
};

#[derive(Args)]
pub struct LoadArgs {
    #[command(flatten)]
    pub body: BodyArgs,
    /// The table, which must exist [default: the one that the settings name]
    #[arg(long, value_name = "NAME", value_parser = table_name)]
    pub table: Option<String>,
    /// Build a key that is no column, as in pk='PRODUCT#{sku}'
    #[arg(long = "key", value_name = "KEY=TEMPLATE", value_parser = name_and_value)]
    pub keys: Vec<(String, String)>,
    /// Store a column as a string, number, integer, boolean, timestamp, date, json, binary, string_set,
    /// number_set or binary_set
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_and_type)]
    pub types: Vec<(String, String)>,
    /// Answer a question about the file in advance. The question names its topic
    #[arg(long = "answer", value_name = "TOPIC=ANSWER", value_parser = name_and_value)]
    pub answers: Vec<(String, String)>,
    /// What happens to an item that exists [default: merge, or replace for DynamoDB's incremental export]
    #[arg(long)]
    pub write: Option<WriteArg>,
    /// Write only some items, and skip the other rows
    #[arg(long)]
    pub only: Option<OnlyArg>,
    /// Lift a check, such as leading_zeros. It can be given several times
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = check_code)]
    pub allow: Vec<WarningCode>,
    /// The most write units a second [default: half of the table's capacity, if it has one]
    #[arg(long, value_name = "N")]
    pub rate: Option<NonZeroU32>,
    /// Do not ask whether to write. It answers no question about the file
    #[arg(long, short)]
    pub yes: bool,
    /// Show what would be written, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Write the rejected rows to this .csv or .xlsx file [default: beside the input]
    #[arg(long, value_name = "FILE", value_parser = error_file)]
    pub errors: Option<(PathBuf, ErrorFileKind)>,
    #[command(flatten)]
    pub layout: LayoutArgs,
    /// Use these settings, and infer none
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["keys", "types", "answers", "write", "only", "save_config", "layout"]
    )]
    pub config: Option<PathBuf>,
    /// The sender whose rows these are [default: the dataset's only one]
    #[arg(long, requires = "config")]
    pub sender: Option<SenderName>,
    /// Also write the inferred settings to this file
    #[arg(long, value_name = "FILE")]
    pub save_config: Option<PathBuf>,
    /// Where unfinished loads are kept [default: ~/.local/state/forebay/loads]
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The AWS profile [default: as for the AWS CLI]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// The table's region [default: as for the AWS CLI]
    #[arg(long, value_name = "NAME")]
    pub region: Option<String>,
    /// DynamoDB's URL, such as that of DynamoDB Local
    #[arg(long, value_name = "URL", value_parser = endpoint_url)]
    pub endpoint_url: Option<String>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum WriteArg {
    /// Set the file's columns, and leave the item's other attributes alone
    Merge,
    /// Set only what each row has, and leave alone a member that it lacks
    Patch,
    /// Replace the whole item
    Replace,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum OnlyArg {
    /// Update the items that exist, and create none
    Existing,
    /// Create the items that are missing, and change none
    New,
}
