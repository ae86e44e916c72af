//! The flags of `forebay check` and `forebay package`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use forebay_core::DatasetName;

pub const DEFAULT_SETTINGS: &str = "config/forebay.toml";

#[derive(Args)]
pub struct CheckArgs {
    /// The settings
    #[arg(long, value_name = "FILE", env = "FOREBAY_CONFIG", default_value = DEFAULT_SETTINGS)]
    pub config: PathBuf,
    /// A deployed CloudFormation stack
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// Accept the breaking changes to these datasets, with commas between
    #[arg(long, value_name = "DATASET", value_delimiter = ',', requires = "stack")]
    pub accept: Vec<DatasetName>,
}

#[derive(Args)]
pub struct PackageArgs {
    /// The folder to write
    #[arg(value_name = "DIR", default_value = "deploy")]
    pub folder: PathBuf,
    /// The settings
    #[arg(long, value_name = "FILE", env = "FOREBAY_CONFIG", default_value = DEFAULT_SETTINGS)]
    pub config: PathBuf,
    /// Also write a Terraform module or a CDK stack around the template
    #[arg(long = "for", value_name = "TOOL")]
    pub wrappers: Vec<Wrapper>,
    /// The functions' architecture
    #[arg(long, default_value = "x86_64")]
    pub architecture: Architecture,
    /// A functions.zip from scripts/release [default: the one inside this command]
    #[arg(long, value_name = "FILE")]
    pub functions: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Wrapper {
    Terraform,
    Cdk,
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
pub enum Architecture {
    #[value(name = "x86_64")]
    #[strum(serialize = "x86_64")]
    X86_64,
    #[strum(serialize = "arm64")]
    Arm64,
}
