//! The flags that choose a deployment.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct TargetArgs {
    /// A deployed CloudFormation stack
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
    /// The folder of a running `forebay dev` [default: .forebay]
    #[arg(long, value_name = "DIR", conflicts_with = "stack")]
    pub data: Option<PathBuf>,
}
