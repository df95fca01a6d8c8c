//! Records each prompt before it is sent, and stops a flood that would wear the owner down.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leash_audit::{Admission, CommandFields, DEFAULT_LOG, Limits, Log};
use leash_cli::{Context, Error, Result};
use leash_config::Span;
use nix::unistd::geteuid;
use serde::Serialize;

use crate::TOOL;
use crate::answer::No;
use crate::config::Config;
use crate::request::Request;

#[derive(Serialize)]
struct Prompted<'a> {
    key: Option<&'a str>,
    #[serde(flatten)]
    command: CommandFields<'a>,
    channel: Option<&'a str>,
}

pub fn admit(config: &Config, log: Option<&Path>, request: &Request) -> Result<(), No> {
    let path = log.map(Path::to_owned).or_else(|| config.log()).map_or_else(default_log, Ok)?;
    let record = Prompted {
        key: request.about.key.as_deref(),
        command: CommandFields::cut(&request.command),
        channel: config.channel_name(),
    };
    let count = config.prompts_per_hour.get();
    // The count bounds the bytes too, since a record holds only the start of a command.
    let limits = Limits { count, period: Duration::from_secs(3600), daily_bytes: u64::MAX };
    match Log::open(&path, TOOL)?.append_metered(limits, "prompt", &record)? {
        Admission::Recorded { .. } => Ok(()),
        Admission::TooFast { retry_in } | Admission::OverBudget { retry_in } => {
            let wait = Span(retry_in);
            let error = format!("the breaker tripped at {count} prompts an hour, for {wait} more");
            Err(No::Breaker(Error::new(error).hint("the limit is prompts_per_hour in ask.toml")))
        }
    }
}

/// The system's log for root. Another account gets a private one, in its home if it owns one.
fn default_log() -> Result<PathBuf> {
    let uid = geteuid();
    if uid.is_root() {
        return Ok(DEFAULT_LOG.into());
    }
    let is_own = |home: &PathBuf| home.metadata().is_ok_and(|found| found.uid() == uid.as_raw());
    if let Some(home) = env::home_dir().filter(is_own) {
        return Ok(home.join(".local/state/operator/operator.jsonl"));
    }
    let folder = PathBuf::from(format!("/var/tmp/{TOOL}-{uid}"));
    // If another account made it first, the check says so.
    let _ = nix::unistd::mkdir(&folder, nix::sys::stat::Mode::S_IRWXU);
    leash_config::check_trusted(&folder).context("cannot keep an audit log")?;
    Ok(folder.join("operator.jsonl"))
}
