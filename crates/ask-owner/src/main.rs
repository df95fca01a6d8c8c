//! Asks the owner's phone whether a command may run. ask-owner(8) is the reference.

mod answer;
mod breaker;
mod channel;
mod cli;
mod config;
mod discord;
mod endpoint;
mod http;
mod ntfy;
mod patience;
mod privilege;
mod prompt;
mod request;
mod secret;
mod setup;
mod spell;
mod tell;
mod webhook;

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use leash_cli::{Error, parse_args, print_json};

use crate::answer::{Answer, Report};
use crate::cli::{Args, Command};
use crate::config::Config;
use crate::patience::Patience;
use crate::prompt::Prompt;
use crate::request::Request;

const TOOL: &str = "ask-owner";

fn main() -> ExitCode {
    let args: Args = parse_args(2);
    let done = match &args.command {
        None => return report(&approve(&args)),
        Some(Command::Tell { words }) => tell::tell(&args.config, words),
        Some(Command::Test) => setup::test(&args),
        Some(Command::Doctor { json }) => return setup::doctor(&args.config).report(*json),
        Some(Command::Install { dry_run }) => setup::install(*dry_run),
        Some(Command::Uninstall { dry_run }) => setup::uninstall(*dry_run),
    };
    done.map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
}

/// Load, read, record, leave root, ask.
fn approve(args: &Args) -> Answer {
    if stdin().is_terminal() {
        let error = Error::new("this reads a request from key-window guard on stdin");
        return Err(error.hint("to try a prompt, run `ask-owner test`").into());
    }
    let config = Config::load(&args.config)?;
    let channel = config.channel()?;
    let request = Request::read(stdin().lock())?;
    let wait = request.wait(config.timeout)?;
    let prompt = Prompt::new(&request, wait)?;
    let patience = Patience::until_withdrawn(wait)?;
    breaker::admit(&config, args.log.as_deref(), &request)?;
    channel.connect(privilege::leave_root()?)?.ask(&prompt, patience)
}

fn report(answer: &Answer) -> ExitCode {
    print_json(&Report::of(answer));
    match answer {
        Ok(_) => ExitCode::SUCCESS,
        Err(no) => fail(&no.clone().into_error()),
    }
}

fn fail(error: &Error) -> ExitCode {
    error.report(TOOL);
    ExitCode::FAILURE
}
