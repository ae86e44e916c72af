//! The `forebay` command.

mod args;
mod check;
mod console;
mod credentials;
mod deployment;
mod dev;
mod diff;
mod doctor;
mod draft;
mod env_file;
mod explain;
mod init;
mod input_file;
mod input_folder;
mod inspect;
mod load;
mod opened_file;
mod output;
mod package;
mod private_folder;
mod questions;
mod repair;
mod row_errors;
mod rows;
mod send;
mod sender;
mod stack_version;
mod token;

use std::process::ExitCode;

use clap::Parser;
use forebay_core::{KeyError, RepairError, RepairKind};

use args::{Cli, Command, Override};
use output::{CommandOutcome, Output};
use repair::repair_of;

// A load makes dozens of small allocations for each row.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, json } = match Cli::try_parse() {
        Ok(cli) => cli,
        // The message quotes the arguments, which a script may have taken from a sender, so it is
        // printed with control characters escaped.
        Err(usage) if usage.use_stderr() => {
            output::warn(usage.to_string().trim_end());
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let output = Output { json };
    match run(command, output).await {
        Ok(CommandOutcome::Done) => ExitCode::SUCCESS,
        Ok(CommandOutcome::NeedsAttention) => ExitCode::from(3),
        Ok(CommandOutcome::Failed) => ExitCode::FAILURE,
        Err(error) => {
            output.error(&error);
            let is_usage = matches!(error.downcast_ref(), Some(KeyError::Wrong(_)))
                || matches!(error.downcast_ref(), Some(RepairError::WrongKey(_)));
            if is_usage { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

async fn run(command: Command, output: Output) -> anyhow::Result<CommandOutcome> {
    match command {
        Command::Load(args) => Box::pin(load::run(&args, output)).await,
        Command::Dev(args) => dev::run(args, output).await,
        Command::Init(args) => init::run(&args, output),
        Command::Check(args) => check::run(&args, output).await,
        Command::Package(args) => package::run(&args, output),
        Command::Doctor { token, target } => doctor::run(&target, token, output).await,
        Command::Token => Ok(token::run(output)),
        Command::Sender(command) => sender::run(command, output).await,
        Command::Send(args) => Box::pin(send::run(args, output)).await,
        Command::Diff(args) => diff::run(args, output).await,
        Command::Status { request_id, target, select } => {
            inspect::status(&target, request_id, (&select).into(), output).await
        }
        Command::Requests { target, select, status, limit } => {
            inspect::requests(&target, (&select).into(), status, limit as usize, output).await
        }
        Command::Console { target, port, read_only } => {
            console::run(&target, port, read_only, output).await
        }
        Command::Rows(args) => rows::run(&args, output).await,
        Command::Explain(args) => explain::run(&args, output).await,
        Command::Undo { request_id, confirmation } => {
            repair::undo(request_id, &confirmation, output).await
        }
        Command::Erase { request, confirmation } => {
            repair::erase(request, &confirmation, output).await
        }
        Command::Cancel { request, confirmation } => {
            repair::cancel(request, &confirmation, output).await
        }
        Command::Reset { key, scope, confirmation } => {
            repair::reset(&key, scope, &confirmation, output).await
        }
        Command::Process(change) => {
            repair::run(repair_of(RepairKind::Process, &change), &change, false, output).await
        }
        Command::Retry(change) => {
            repair::run(repair_of(RepairKind::Retry, &change), &change, false, output).await
        }
        Command::Redrive { change, allow, allow_deletes, age } => {
            let mut redrive = repair_of(RepairKind::Redrive, &change);
            redrive.options.force = age.force;
            redrive.options.allow_deletes = allow_deletes;
            for allowed in allow {
                match allowed {
                    Override::Check(check) => redrive.options.allowed.push(check),
                    Override::Deletes => redrive.options.allow_deletes = true,
                }
            }
            repair::run(redrive, &change, false, output).await
        }
        Command::Discard { change, yes } => {
            repair::run(repair_of(RepairKind::Discard, &change), &change, !yes, output).await
        }
        Command::Replay { change, recreate, age } => {
            let mut replay = repair_of(RepairKind::Replay, &change);
            replay.options.recreate = recreate;
            replay.options.force = age.force;
            repair::run(replay, &change, false, output).await
        }
        Command::Notify(change) => {
            repair::run(repair_of(RepairKind::Notify, &change), &change, false, output).await
        }
        Command::Pause(change) => repair::set_paused(true, &change, output).await,
        Command::Resume(change) => repair::set_paused(false, &change, output).await,
    }
}
