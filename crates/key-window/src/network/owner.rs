//! The owner's commands, which ask `network serve`.

use leash_cli::{Error, Result, Tone, paint, print, print_error, print_json};
use leash_config::Span;

use super::control::{Request, State, ask};
use super::plan::Plan;
use super::{firewall, proxy};
use crate::TOOL;
use crate::cli::ApplyArgs;
use crate::keys::Config;
use crate::laptop::{describe_end, who};

const LONGEST_TRIAL: Span = Span::seconds(3600);

pub fn apply(args: &ApplyArgs) -> Result<()> {
    let plan = Config::load(&args.config.path).and_then(|config| Plan::of(&config));
    if args.dry_run {
        let plan = plan?;
        let (rules, squid) = (firewall::render(&plan), proxy::render(&plan.proxy));
        print(format_args!("# nftables\n{rules}\n# Squid\n{}", squid.trim_end()));
        return Ok(());
    }
    let applied = plan.and_then(|plan| {
        ask(&Request::Apply { plan, seconds: trial_seconds(args.undo_after)?, who: who() })
    });
    // An earlier trial ends too, so that `confirm` cannot keep rules that the owner meant to replace.
    if let Err(error) = &applied
        && ask(&Request::Undo { who: who(), reason: error.message.clone() }).is_ok()
    {
        print_error(format_args!("{TOOL}: the confirmed rules hold, and no undo is pending"));
    }
    applied.map(|state| show(&state))
}

fn trial_seconds(length: Span) -> Result<u64> {
    if (Span::seconds(1)..=LONGEST_TRIAL).contains(&length) {
        return Ok(length.0.as_secs());
    }
    Err(Error::new(format!("a trial cannot last {length}"))
        .hint(format_args!("give --undo-after from 1s to {LONGEST_TRIAL}")))
}

pub fn confirm() -> Result<()> {
    ask(&Request::Confirm { who: who() }).map(|state| show(&state))
}

pub fn undo() -> Result<()> {
    ask(&Request::Undo { who: who(), reason: "by hand".into() }).map(|state| show(&state))
}

pub fn status(json: bool) -> Result<()> {
    ask(&Request::Status).map(|state| if json { print_json(&state) } else { show(&state) })
}

/// For `doctor`.
pub fn check(config: &Config) -> Result<()> {
    let state = ask(&Request::Status)?;
    if state.plan != Plan::of(config)? {
        return Err(Error::new("the network's rules differ from keys.toml, or a server has moved")
            .hint("run `key-window network apply`, and write the operator's ssh_config again"));
    }
    match state.seconds_left {
        Some(_) => {
            Err(Error::new("the network's rules are on trial").hint("key-window network confirm"))
        }
        None => Ok(()),
    }
}

fn show(State { plan, seconds_left }: &State) {
    plan.servers.iter().for_each(|server| print(format_args!("ssh    {server}")));
    plan.proxy.domains.iter().for_each(|domain| print(format_args!("proxy  {domain}")));
    for domain in &plan.proxy.private_domains {
        print(format_args!("proxy  {domain}, also at a private address"));
    }
    print(match seconds_left {
        Some(left) => format!(
            "{} until {}; to keep these rules: key-window network confirm",
            paint(Tone::Warning, "on trial"),
            describe_end(*left)
        ),
        None if *plan == Plan::default() => "the container reaches nothing".to_owned(),
        None => format!("these rules are {}", paint(Tone::Good, "confirmed")),
    });
}
