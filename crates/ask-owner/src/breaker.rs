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

const EVENT: &str = "prompt";

#[derive(Serialize)]
struct Prompted<'a> {
    key: Option<&'a str>,
    #[serde(flatten)]
    command: CommandFields<'a>,
    channel: Option<&'a str>,
}

pub fn admit(config: &Config, log: Option<&Path>, request: &Request) -> Result<(), No> {
    let path = log.map(Path::to_owned).or_else(|| config.log()).map_or_else(default_log, Ok)?;
    let mut log = Log::open(&path, TOOL)?;
    let record = Prompted {
        key: request.about.key.as_deref(),
        command: CommandFields::cut(&request.command),
        channel: config.channel_name(),
    };
    let allowed = config.prompts_per_hour.get();
    let hourly = |count| Limits { count, period: Duration::from_secs(3600), daily_bytes: u64::MAX };

    // The meter looks back only so far, and the operator can push the audit log
    // along with long commands. So the count that decides is in a file of its own.
    let counted =
        Log::open(&count_file(&path), TOOL)?.append_metered(hourly(allowed), EVENT, &())?;
    let (Admission::TooFast { retry_in } | Admission::OverBudget { retry_in }) = counted else {
        let _ = log.append_metered(hourly(u32::MAX), EVENT, &record)?;
        return Ok(());
    };
    // With no room left, this writes one `breaker` record for the whole flood.
    let _ = log.append_metered(hourly(0), EVENT, &record)?;
    Err(No::Breaker(
        Error::new(format!(
            "the breaker has tripped at {allowed} prompts an hour; the next can go in {}",
            Span(retry_in)
        ))
        .hint("put several steps into one command, or raise prompts_per_hour in ask.toml"),
    ))
}

/// Hidden, so that a pattern for the log and its rotated copies does not match it.
fn count_file(log: &Path) -> PathBuf {
    log.with_file_name(format!(".{}.prompts", log.file_name().unwrap_or_default().display()))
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
