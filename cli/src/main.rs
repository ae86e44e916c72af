//! The `forebay` command.

mod args;
mod console;
mod credentials;
mod deployment;
mod dev;
mod diff;
mod doctor;
mod explain;
mod init;
mod inspect;
mod operate;
mod output;
mod rows;
mod send;
mod setup;
mod source;
mod undo;

use std::process::ExitCode;

use clap::Parser;
use forebay_core::KeyError;

use args::{Allowance, Cli, Command};
use operate::Operation;
use output::{Ending, Output};

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, json } = match Cli::try_parse() {
        Ok(cli) => cli,
        // It quotes the arguments, which a script may have from a sender.
        Err(usage) if usage.use_stderr() => {
            output::warn(usage.to_string().trim_end());
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let output = Output { json };
    match run(command, output).await {
        Ok(Ending::Done) => ExitCode::SUCCESS,
        Ok(Ending::NeedsAttention) => ExitCode::from(3),
        Err(error) => {
            output.error(&error);
            let is_usage = matches!(error.downcast_ref(), Some(KeyError::Wrong(_)));
            if is_usage { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

async fn run(command: Command, output: Output) -> anyhow::Result<Ending> {
    match command {
        Command::Dev(args) => dev::run(args, output).await,
        Command::Init(args) => init::run(&args, output),
        Command::Check { config, stack } => setup::check(&config, stack.as_deref(), output).await,
        Command::Doctor { token, target } => doctor::run(&target, token, output).await,
        Command::Token => Ok(setup::token(output)),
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
        Command::Erase { request, consent } => undo::erase(request, &consent, output).await,
        Command::Cancel { request, consent } => undo::cancel(request, &consent, output).await,
        Command::Reset { key, scope, consent } => undo::reset(&key, scope, &consent, output).await,
        Command::Process(change) => operate::run(Operation::Process, &change, output).await,
        Command::Retry(change) => operate::run(Operation::Retry, &change, output).await,
        Command::Redrive { change, mut allow, allow_deletes, age } => {
            allow.extend(allow_deletes.then_some(Allowance::Deletes));
            operate::run(Operation::Redrive { allow: &allow, force: age.force }, &change, output)
                .await
        }
        Command::Discard { change, yes } => {
            operate::run(Operation::Discard { confirmed: yes }, &change, output).await
        }
        Command::Replay { change, recreate, age } => {
            operate::run(Operation::Replay { recreate, force: age.force }, &change, output).await
        }
        Command::Pause(change) => operate::set_paused(true, &change, output).await,
        Command::Resume(change) => operate::set_paused(false, &change, output).await,
    }
}
