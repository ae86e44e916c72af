//! `forebay package`, which writes a folder that SAM, Terraform or CDK can deploy without a build.

mod artifact;
mod cdk;
mod folder;
mod functions;
mod grants;
mod interface;
mod partners;
mod template;
mod terraform;

use std::path::Path;

use anyhow::{Result, bail};
use clap::ValueEnum;
use forebay_core::Settings;
use regex_lite::Regex;
use serde_json::json;

use crate::{
    args::{PackageArgs, Wrapper},
    check::check_tokens,
    env_file::quote,
    output::{CommandOutcome, Output},
    stack_version::OWN_VERSION,
};
use artifact::Artifact;
use folder::{Folder, TextFile};
use functions::Functions;
use interface::Interface;

const TEMPLATE_FILE: &str = "template.yaml";

pub fn run(args: &PackageArgs, output: Output) -> Result<CommandOutcome> {
    let settings = Settings::load(&args.config)?;
    check_tokens(&args.config, &settings)?;
    check_for_secrets(&args.config, &settings)?;

    let mut functions = Functions::open(args.functions.as_deref())?;
    let mut template = functions.template()?;
    let mut artifacts = functions.artifacts(args.architecture)?;
    artifacts.push(Artifact::of_settings(&settings)?);
    template.use_artifacts(&artifacts, args.architecture);
    grants::add(&mut template, &settings)?;

    let folder = Folder(&args.folder);
    let interface = Interface::of(&template)?;
    let mut files = vec![TextFile::new(TEMPLATE_FILE, "#", &template.to_yaml()?)];
    // A wrapper names the artifacts, so one from an earlier run must follow them.
    let wrappers = Vec::from_iter(Wrapper::value_variants().iter().copied().filter(|wrapper| {
        args.wrappers.contains(wrapper) || folder.has_written(file_of(*wrapper))
    }));
    for &wrapper in &wrappers {
        files.push(match wrapper {
            Wrapper::Terraform => {
                TextFile::new(file_of(wrapper), "#", &terraform::module(&interface, &artifacts))
            }
            Wrapper::Cdk => {
                TextFile::new(file_of(wrapper), "//", &cdk::stack(&interface, &artifacts))
            }
        });
    }
    folder.write(&files, &artifacts)?;

    let names = files.iter().map(|file| file.name).chain(artifacts.iter().map(|file| &*file.path));
    let result = json!({
        "path": args.folder.display().to_string(),
        "version": OWN_VERSION,
        "architecture": args.architecture.to_string(),
        "files": Vec::from_iter(names),
    });
    output.show(&result, next_steps(args, &wrappers));
    Ok(CommandOutcome::Done)
}

fn file_of(wrapper: Wrapper) -> &'static str {
    match wrapper {
        Wrapper::Terraform => "main.tf",
        Wrapper::Cdk => "forebay.ts",
    }
}

/// The settings are deployed with their comments, where a token is easily pasted beside its hash.
fn check_for_secrets(path: &Path, settings: &Settings) -> Result<()> {
    let secret = Regex::new(r"\b(fb_[0-9a-f]{64}|whsec_[A-Za-z0-9+/]{24})")?;
    let Some(index) = settings.text().lines().position(|line| secret.is_match(line)) else {
        return Ok(());
    };
    bail!(
        "{}:{}: this line has a token or a signing secret, which would be deployed in plain text; take \
         it out, and replace it if the file has been shared",
        path.display(),
        index + 1
    )
}

fn next_steps(args: &PackageArgs, wrappers: &[Wrapper]) -> String {
    let path = |name: &str| quote(&args.folder.join(name).display().to_string());
    let step = |wrapper: &Wrapper| match wrapper {
        Wrapper::Terraform => {
            format!("Use the folder of {} as a module's `source`.", path(file_of(*wrapper)))
        }
        Wrapper::Cdk => {
            format!("Add the `ForebayStack` of {} to your app.", path(file_of(*wrapper)))
        }
    };
    let steps = match wrappers {
        [] => format!("Deploy it with:\n  sam deploy --guided --template {}", path(TEMPLATE_FILE)),
        _ => Vec::from_iter(wrappers.iter().map(step)).join(" "),
    };
    format!(
        "Wrote Forebay {OWN_VERSION} for {} to {}. {steps}",
        args.architecture,
        args.folder.display()
    )
}
