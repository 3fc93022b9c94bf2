//! The `svc` command: arguments in, text or JSON out. The work is done by the SDK in `svc_shared`.
//!
//! `args` parses the command line, `commands` calls the SDK, and `text` and `export` format the
//! results.

mod args;
mod commands;
mod demo;
mod export;
mod keyring;
mod logging;
mod outcome;
mod progress;
mod signals;
mod terminal;
mod text;

use std::process::ExitCode;

use clap::Parser;
use svc_shared::{Action, Error, ErrorKind, Result};

use crate::args::{Cli, Command};
use crate::outcome::{Format, Outcome};
use crate::signals::Signals;

/// Work on many owners at once can have more connections and files open than the 256 or 1,024 that
/// a shell allows by default.
const OPEN_FILES: u64 = 8192;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return explain_usage(&error),
    };
    terminal::honour_no_color();
    logging::start(cli.verbose);
    commands::config::use_file(cli.config_file);
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
        tracing::debug!(%error, "the limit on open files was not raised");
    }
    let format = if cli.json { Format::Json } else { Format::Text };
    let outcome =
        tokio::runtime::Runtime::new().map_err(outcome::cannot("start")).and_then(|runtime| {
            let outcome = runtime.block_on(run(cli.command, format));
            // After Ctrl+C, a thread may still be blocked on a prompt or a slow disk.
            runtime.shutdown_background();
            outcome
        });
    format.finish(outcome)
}

async fn run(command: Command, format: Format) -> Result<Outcome> {
    let signals = &mut Signals::listen()?;
    match command {
        Command::Drive(args) => commands::files::run(args, signals).await,
        Command::Site(args) => commands::files::run(args, signals).await,
        Command::Mail(args) => commands::mail::run(args, signals).await,
        Command::Find(args) => signals.or_stop(commands::browse::find_all(args, format)).await,
        Command::Backup(args) => commands::tenants::back_up_all(args, signals).await,
        Command::Verify(args) => commands::each_owner::verify(args, signals).await,
        Command::Drill(args) => commands::each_owner::drill(args, signals).await,
        Command::Prune(args) => commands::each_owner::prune(args, signals).await,
        Command::Rollback(args) => commands::each_owner::roll_back(args, signals).await,
        Command::Hold(args) => signals.or_stop(commands::holds::run(args)).await,
        Command::Acknowledge(args) => signals.or_stop(commands::holds::acknowledge(args)).await,
        Command::Tenant(command) => signals.or_stop(commands::tenants::run(command)).await,
        Command::ListUsers(args) => signals.or_stop(commands::directory::list_users(args)).await,
        Command::Replicate(args) => {
            commands::replica::run(args.into(), Action::Replicate, signals).await
        }
        Command::Rehydrate(args) => {
            commands::replica::run(args.into(), Action::Rehydrate, signals).await
        }
        Command::Report(args) => signals.or_stop(commands::health::report(args)).await,
        Command::Incidents(args) => signals.or_stop(commands::incidents::run(args)).await,
        Command::ListOwners(args) => signals.or_stop(commands::health::list_owners(args)).await,
        Command::Stats(args) => signals.or_stop(commands::upkeep::stats(args)).await,
        Command::StorageCheck(args) => {
            signals.or_stop(commands::protection::storage_check(args)).await
        }
        Command::Store(args) => signals.or_stop(commands::store::run(args)).await,
        Command::Keys(args) => commands::protection::keys(args, signals).await,
        Command::Delete(args) => commands::protection::purge(args, signals).await,
        Command::Audit(args) => signals.or_stop(commands::audit::run(args)).await,
        Command::Jobs(args) => signals.or_stop(commands::jobs::run(args)).await,
        Command::Run(args) => commands::job_file::run(args, signals).await,
        Command::Doctor(arguments) => commands::doctor::run(arguments, signals).await,
        Command::Config(args) => signals.or_stop(commands::config::run(args)).await,
        Command::Demo(args) if args.serve => {
            demo::serve(args.from.as_deref(), format, signals).await
        }
        Command::Demo(_) => signals.or_stop(demo::run()).await,
        Command::Completions { shell } => commands::completions::run(shell),
    }
}

/// Prints help, the version, or what is wrong with the arguments. clap's own exit code, 2, would
/// mean a partial run.
fn explain_usage(error: &clap::Error) -> ExitCode {
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        let rendered = error.to_string();
        return Format::Json.finish(Err(Error::new(
            ErrorKind::InvalidInput,
            rendered.trim_start_matches("error:").trim(),
        )));
    }
    // If this cannot be printed, neither can an error about it.
    let _ = error.print();
    if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
