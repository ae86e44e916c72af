//! `forebay dev`, which runs the API, both schedules and both stores in one process.

mod bus;
mod host_check;
mod reload;
mod schedule;

use std::{
    fs::{self, File},
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::extract::Request;
use forebay_console::{Console, ShownDeployment};
use forebay_core::{Environment, Escaping, Forebay, QUICK_TRIES, Settings, upload_link};
use forebay_local::{LocalStores, PersistentOptions, TrustedHosts, WriteFaults};
use jiff::SignedDuration;
use serde_json::json;
use tokio::net::TcpListener;

use crate::{
    args::{DEFAULT_SETTINGS, DevArgs},
    deployment::{EVENT_BUS, dataset_list, process_variables},
    env_file::{DEV_FOLDER, DEV_PROCESS, ENV_FILE, LOCK_FILE, export_lines, quote},
    init::EXAMPLE,
    output::{CommandOutcome, Output, warn},
    private_folder::create_private_folder,
};
use reload::{LoadedDeployment, ReloadingDeployment};

const DEFAULT_PORT: u16 = 8787;
const LINK_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

pub async fn run(args: DevArgs, output: Output) -> Result<CommandOutcome> {
    let _lock = lock_folder(&args.data)?;
    let path = settings_path(&args)?;
    let settings = Settings::load(&path)?;
    let listener = listen(args.port, DEFAULT_PORT).await?;
    let url = format!("http://{}", listener.local_addr()?);
    log_errors();

    let (stored_keys, arrivals) = tokio::sync::mpsc::unbounded_channel();
    let kept = PersistentOptions {
        landed: args.on_arrival.then_some(stored_keys),
        folder: &args.data,
        allowed_hosts: &args.allow_host,
        failing: (args.fail_writes > 0).then(|| WriteFaults::new(args.fail_writes, QUICK_TRIES)),
        tell: warn,
    };
    let stores = LocalStores::start(Some(kept), args.bind).await?;

    let mut exported = vec![
        ("FOREBAY_URL".into(), url.clone()),
        ("FOREBAY_CONFIG".into(), std::path::absolute(&path)?.display().to_string()),
        (DEV_FOLDER.into(), std::path::absolute(&args.data)?.display().to_string()),
        (DEV_PROCESS.into(), std::process::id().to_string()),
    ];
    exported.extend(stores.variables());
    if let Some(name) = args.event_bus.as_deref().filter(|name| !name.is_empty()) {
        exported.extend(bus::start(name, output).await?);
    }
    let mut variables = process_variables();
    variables.retain(|name, _| !["AWS_SESSION_TOKEN", EVENT_BUS].contains(&name.as_str()));
    let environment = Environment::from_variables(variables.into_iter().chain(exported.clone()))?;
    let aws = forebay_core::aws_config(|name| environment.variable(name)).await;

    let (settled_sender, settled) = tokio::sync::mpsc::unbounded_channel();
    let forebay = Forebay::new(settings, environment, aws).with_observer(move |step| {
        if step.done {
            // Sending fails only if the receiver is gone, and then nothing is left to print the
            // line.
            let _ = settled_sender.send(step.request_id);
        }
    });
    let deployment = Arc::new(ReloadingDeployment::new(path.clone(), forebay, stores)?);
    deployment.current().forebay.break_leases().await?;

    let env_file = args.data.join(ENV_FILE);
    let staged = args.data.join("env.new");
    fs::write(&staged, export_lines(&exported))
        .and_then(|()| fs::rename(&staged, &env_file))
        .context("cannot write the variables")?;
    let upload = first_upload_link(&url, &deployment.current()).await;
    output.show(
        &json!({"url": url, "console": format!("{url}/console"), "upload": upload, "env": env_file, "config": path}),
        welcome(&args, (&url, &upload), &path, &deployment.current()),
    );

    let for_api = deployment.clone();
    let hosts = TrustedHosts::new(args.allow_host.iter().cloned());
    let for_console = deployment.clone();
    let console = Console::new("forebay dev", move || {
        let current = for_console.current();
        let first_command = first_command(&url, &current);
        ShownDeployment { forebay: current.forebay, mistake: current.mistake, first_command }
    });
    let router = console.into_router().fallback(async move |request: Request| {
        host_check::answer(for_api.current(), &hosts, request).await
    });

    let schedules = async {
        let every = Duration::from_secs(args.interval);
        futures::join!(
            schedule::process(&deployment, every),
            schedule::on_arrival(&deployment, arrivals),
            schedule::retry(&deployment),
            schedule::print_settled(&deployment, settled, output)
        );
    };
    tokio::select! {
        stopped = tokio::spawn(axum::serve(listener, router).into_future()) => stopped??,
        () = schedules, if !args.no_schedule => {}
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(CommandOutcome::Done)
}

/// Locks the data folder. The operating system releases the lock however this process ends.
fn lock_folder(folder: &Path) -> Result<File> {
    // A folder that exists is made private only if an earlier server has used it, because it may
    // otherwise hold other things.
    let is_ours = !folder.exists() || folder.join("s3.sqlite").exists();
    let created = if is_ours { create_private_folder(folder) } else { Ok(()) };
    let lock = created.and_then(|()| File::create(folder.join(LOCK_FILE)));
    let lock = lock.with_context(|| {
        format!("cannot use {}; name another folder with --data", folder.display())
    })?;
    lock.try_lock().ok().with_context(|| {
        format!(
            "another `forebay dev` is using {}; stop it, or name another folder with --data",
            folder.display()
        )
    })?;
    // An earlier server's file would lead clients to its ports.
    let _ = fs::remove_file(folder.join(ENV_FILE));
    Ok(lock)
}

fn settings_path(args: &DevArgs) -> Result<PathBuf> {
    if let Some(path) = &args.config {
        return Ok(path.clone());
    }
    if Path::new(DEFAULT_SETTINGS).exists() {
        return Ok(DEFAULT_SETTINGS.into());
    }
    // The Lambda binaries and the other commands need the example as a file.
    let path = args.data.join("example.toml");
    if !path.exists() {
        fs::write(&path, EXAMPLE).context("cannot write the example settings")?;
    }
    Ok(path)
}

/// Listens on `port` of the loopback address. Without a `port`, it listens on `usual`, or on any
/// free port if that fails.
pub async fn listen(port: Option<u16>, default_port: u16) -> Result<TcpListener> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    match (bind(port.unwrap_or(default_port)).await, port) {
        (Err(_), None) => Ok(bind(0).await?),
        (bound, _) => bound.context("cannot listen on that port; choose another with --port"),
    }
}

fn log_errors() {
    use tracing_subscriber::{filter::Targets, fmt, prelude::*};
    let ours = Targets::new().with_target("forebay_core", tracing::Level::ERROR);
    tracing_subscriber::registry()
        .with(ours)
        .with(fmt::layer().with_target(false).with_writer(|| Escaping::text(std::io::stderr())))
        .init();
}

/// Returns a command that posts to the first dataset.
fn first_command(url: &str, current: &LoadedDeployment) -> String {
    let settings = current.forebay.settings();
    let dataset = settings.dataset_names().next().map(ToString::to_string).unwrap_or_default();
    let token =
        if current.takes_anonymous { "" } else { r#" -H "Authorization: Bearer $FOREBAY_TOKEN""# };
    let is_example = settings.text().replace("\r\n", "\n") == EXAMPLE.replace("\r\n", "\n");
    let body = if is_example {
        r#"-d '[{"deviceId":"a1","time":"2026-03-01T10:00:00Z","score":0.75}]'"#
    } else {
        "--data-binary @records.json"
    };
    format!("curl {url}/v1/datasets/{dataset}/requests{token} {body}")
}

/// Returns a link to the upload page of the first sender that has a token. Without one, the page either
/// needs no token, or says that it needs a link.
async fn first_upload_link(url: &str, current: &LoadedDeployment) -> String {
    let forebay = &current.forebay;
    let Some(sender) =
        forebay.settings().senders.iter().find(|sender| !sender.token_hashes.is_empty())
    else {
        return upload_link(url, None);
    };
    let issued = forebay.senders().link(&sender.name, LINK_LIFETIME).await;
    let issued =
        issued.inspect_err(|error| warn(&format!("warning: no link can be made: {error}")));
    upload_link(url, issued.ok().map(|issued| issued.token).as_deref())
}

fn welcome(
    args: &DevArgs,
    (url, upload): (&str, &str),
    path: &Path,
    current: &LoadedDeployment,
) -> String {
    let schedule = if args.no_schedule {
        "none; run `forebay process` and `forebay retry`".into()
    } else {
        let on_arrival = if args.on_arrival { "on arrival and " } else { "" };
        format!("process {on_arrival}every {} s, retry at 16:00 UTC", args.interval)
    };
    let faults = if args.fail_writes > 0 {
        format!("\n  faults    {}% of rows fail to write", args.fail_writes)
    } else {
        String::new()
    };
    format!(
        "Forebay is running at {url}\n  console   {url}/console\n  upload    {upload}\n  \
         settings  {} ({})\n  schedule  {schedule}{faults}\n  AWS CLI   source {}\n\nTry:\n  {}\n",
        path.display(),
        dataset_list(current.forebay.settings()),
        quote(&args.data.join(ENV_FILE).display().to_string()),
        first_command(url, current),
    )
}
