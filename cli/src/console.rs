//! `forebay console`, which serves the web console with the operator's own credentials.

use anyhow::Result;
use forebay_console::{Console, ShownDeployment};
use forebay_core::Selection;
use serde_json::json;

use crate::{
    args::TargetArgs,
    deployment::TargetDeployment,
    dev::listen,
    output::{CommandOutcome, Output, warn},
};

const DEFAULT_PORT: u16 = 8788;

pub async fn run(
    target: &TargetArgs,
    port: Option<u16>,
    mut read_only: bool,
    output: Output,
) -> Result<CommandOutcome> {
    let deployment = TargetDeployment::find(target, "FOREBAY_BUCKET").await?;
    let forebay = deployment.select(&Selection::default()).await?;
    if !read_only && let Err(mismatch) = deployment.version.check_repairable() {
        warn(&format!("The console is read-only, because {mismatch}."));
        read_only = true;
    }
    let listener = listen(port, DEFAULT_PORT).await?;
    let address = listener.local_addr()?;
    let name = target.stack.as_deref().unwrap_or("this machine's deployment");
    let dataset =
        forebay.settings().dataset_names().next().map(ToString::to_string).unwrap_or_default();
    let stack = target.stack.as_ref().map(|name| format!(" --stack {name}")).unwrap_or_default();
    let first_command = format!("forebay send FILE --dataset {dataset}{stack} --wait");
    let mut console = Console::new(name, move || ShownDeployment {
        forebay: forebay.clone(),
        mistake: None,
        first_command: first_command.clone(),
    });
    console.read_only = read_only;
    let url = console.lock(address.port());
    let text = format!(
        "Open {url}\nIt admits the first browser that does, and no other. If yours cannot find that \
         host, use 127.0.0.1 in its place. Ctrl-C ends it."
    );
    output.show(&json!({"url": url}), text);
    tokio::select! {
        stopped = axum::serve(listener, console.into_router()).into_future() => stopped?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(CommandOutcome::Done)
}
