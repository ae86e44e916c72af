//! The flags that say how a file is read.

use std::{num::NonZeroU32, path::PathBuf};

use clap::{Args, ValueEnum};
use forebay_core::{Answers, DatasetName};

use super::values::{header, name_and_value};

/// The file to send, and the parameters, headers and format of its request.
#[derive(Args)]
pub struct BodyArgs {
    /// The file, a folder of parts, or - for standard input
    pub file: PathBuf,
    /// Needed if the settings have several
    #[arg(long)]
    pub dataset: Option<DatasetName>,
    /// A value for fields that come from `param`
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub params: Vec<(String, String)>,
    /// A value for fields that come from `header`
    #[arg(long = "header", value_name = "NAME: VALUE", value_parser = header)]
    pub headers: Vec<(http::HeaderName, String)>,
    /// [default: by the file's name, or else by its content]
    #[arg(long)]
    pub format: Option<FormatArg>,
    /// Such as cp949 or windows-1252 [default: the sender's setting, or else utf-8]
    #[arg(long)]
    pub charset: Option<String>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum FormatArg {
    Json,
    Jsonl,
    Csv,
    Xlsx,
    Parquet,
    Dynamodb,
}

/// Where the rows are in a file for which settings are inferred.
#[derive(Args)]
#[group(id = "layout")]
pub struct LayoutArgs {
    /// A workbook's sheet [default: the only one with a table]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The line or row of a table's header [default: told from the titles above it]
    #[arg(long, value_name = "NUMBER")]
    pub header_line: Option<NonZeroU32>,
    /// The names of the columns of a table that has no header, with commas between
    #[arg(long, value_name = "NAMES", conflicts_with = "header_line")]
    pub columns: Option<String>,
    /// A JSON Pointer to the array of records, or '' if the whole body is one record
    #[arg(long, value_name = "POINTER")]
    pub records: Option<String>,
}

impl LayoutArgs {
    pub fn answers(&self) -> Answers {
        let flags =
            [("sheet", &self.sheet), ("records", &self.records), ("columns", &self.columns)];
        let given =
            flags.into_iter().filter_map(|(topic, flag)| Some((topic.into(), flag.clone()?)));
        Answers { header_line: self.header_line, by_topic: given.collect() }
    }
}
