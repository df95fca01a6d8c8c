//! Getting started: `install`, `doctor` and `test`.

use std::path::Path;
use std::time::Duration;

use leash_cli::{Error, Findings, Result, print};
use leash_config::Span;
use leash_host::Setup;
use nix::unistd::geteuid;

use crate::answer::No;
use crate::breaker;
use crate::channel::Channel;
use crate::cli::Args;
use crate::config::Config;
use crate::patience::Patience;
use crate::privilege::{ACCOUNT, leave_root, network_account};
use crate::prompt::Prompt;
use crate::request::{About, Request};

const EXAMINATION: Duration = Duration::from_secs(30);
const TRIAL: Duration = Duration::from_secs(5 * 60);

pub fn install(dry_run: bool) -> Result<()> {
    let mut setup = Setup::new(dry_run)?;
    setup.account(ACCOUNT)?;
    setup.config_folder()?;
    setup.audit_log()?;
    setup.finish();
    print("next: write /etc/operator/ask.toml (man 5 ask.toml), and run `sudo ask-owner test`");
    Ok(())
}

pub fn uninstall(dry_run: bool) -> Result<()> {
    let mut setup = Setup::new(dry_run)?;
    setup.remove_account(ACCOUNT)?;
    setup.finish();
    Ok(())
}

pub fn doctor(path: &Path) -> Findings {
    let mut findings = Findings::default();
    if let Some(config) = findings.check(format!("{} is sound", path.display()), Config::load(path))
    {
        examine(&config, &mut findings);
    }
    findings
}

/// Leaves root on the way, and returns the channel for prompts if it could be set up.
fn examine(config: &Config, findings: &mut Findings) -> Option<Box<dyn Channel>> {
    match config.webhook() {
        Ok(None) => {}
        Ok(Some(_)) => {
            findings.ok("notices go to the webhook; `ask-owner tell hello` tries it");
            config.channel_name()?;
        }
        Err(problem) => findings.problem(problem),
    }
    let destination = findings.check("prompts have a channel", config.channel())?;
    if geteuid().is_root() && network_account().is_ok_and(|account| account.name != ACCOUNT) {
        findings.note(
            Error::new("the network is reached as nobody, whom other programs may share")
                .hint("sudo ask-owner install"),
        );
    }
    let connected = leave_root().and_then(|proof| destination.connect(proof));
    let channel = findings.check("the network is reached without root", connected)?;
    channel.examine(findings, Patience::at_most(EXAMINATION));
    Some(channel)
}

pub fn test(args: &Args) -> Result<()> {
    let config = Config::load(&args.config)?;
    let request = Request {
        command: b"# A test from ask-owner. Nothing runs, whatever you answer.".into(),
        about: About { reason: Some("ask-owner test".into()), ..About::default() },
        ..Request::default()
    };
    // Only a prompt that can be sent belongs in the log.
    config.channel()?;
    breaker::admit(&config, args.log.as_deref(), &request).map_err(No::into_error)?;
    let wait = config.timeout.0.min(TRIAL);
    let patience = Patience::until_withdrawn(wait)?;

    let mut findings = Findings::default();
    let channel = examine(&config, &mut findings);
    findings.report(false);
    let Some(channel) = channel.filter(|_| findings.healthy()) else {
        return Err(Error::new("no prompt was sent").hint("fix the above, and run this again"));
    };
    print(format_args!("Sending a prompt. Approve it on your phone within {}.", Span(wait)));
    match channel.ask(&Prompt::new(&request, wait)?, patience) {
        Ok(yes) => print(format_args!("Approved by {}. ask-owner works.", yes.by)),
        Err(no @ No::Denied { .. }) => {
            return Err(no.into_error().hint("denying works; run this again to try approving"));
        }
        Err(no @ No::Timeout) => {
            return Err(no.into_error().hint(
                "if no prompt came: on Discord, check that owner is your id, and look under \
                 Message Requests; on ntfy, subscribe to the topic as a user who may read it",
            ));
        }
        Err(no) => return Err(no.into_error()),
    }
    Ok(())
}
