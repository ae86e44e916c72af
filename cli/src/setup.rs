//! The commands that come before a deployment: `init`, `check` and `token`.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, bail};
use forebay_core::Settings;
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    args::Target,
    deployment::{Deployment, dataset_list},
    output::{Ending, Output},
};

pub const EXAMPLE: &str = include_str!("example.toml");

pub fn init(path: &Path, dry_run: bool, output: Output) -> Result<Ending> {
    let name = path.display();
    if path.exists() {
        bail!("{name} exists already; edit it, or name another file with --config");
    }
    if !dry_run {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::File::create_new(path)?.write_all(EXAMPLE.as_bytes()))
            .with_context(|| format!("cannot write {name}"))?;
    }
    let text = if dry_run {
        format!("Would write {name}.")
    } else {
        format!("Wrote {name}. Edit it, and try it with `forebay dev`.")
    };
    output.show(&json!({"path": name.to_string(), "dryRun": dry_run}), text);
    Ok(Ending::Done)
}

pub async fn check(path: &Path, stack: Option<&str>, output: Output) -> Result<Ending> {
    let settings = Settings::load(path)?;
    let datasets: Vec<_> = settings.dataset_names().cloned().collect();
    let mut text = format!("{} is valid. Datasets: {}.", path.display(), dataset_list(&settings));
    if let Some(stack) = stack {
        let deployment =
            Deployment::find(&Target { stack: Some(stack.into()), data: None }, "").await?;
        let checked = deployment.connect(settings).await?.check_tables().await.into_iter();
        let problems: Vec<_> = checked
            .filter_map(|(name, result)| {
                Some(format!("\n  {name}: {:#}", anyhow::Error::from(result.err()?)))
            })
            .collect();
        if !problems.is_empty() {
            bail!("the settings do not fit the tables of {stack}:{}", problems.concat());
        }
        text += " Their keys match their tables.";
    }
    output.show(
        &json!({"valid": true, "datasets": datasets, "tablesChecked": stack.is_some()}),
        text,
    );
    Ok(Ending::Done)
}

pub fn token(output: Output) -> Ending {
    // Two random UUIDs: 244 bits from the operating system.
    let token = format!("fb_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    let hash = hex::encode(Sha256::digest(&token));
    let text = format!(
        "token:  {token}\nsha256: {hash}\n\nGive the token to the sender: it is stored nowhere. The hash goes in the sender's\n`token_sha256`, or to `sam deploy --guided`."
    );
    output.show(&json!({"token": token, "sha256": hash}), text);
    Ending::Done
}
