//! The laptop's side: the agent that holds the keys, and the owner's commands.

pub mod add;
mod agent;
mod bounded;
pub mod close;
pub mod doctor;
pub mod filter;
mod key_file;
pub mod keys;
mod ledger;
pub mod open;
pub mod reload;
mod remote;
pub mod serve;
pub mod ssh_config;
pub mod status;

use std::path::Path;
use std::time::Duration;

use jiff::Zoned;
use leash_audit::Log;
use leash_cli::{Error, Result};
use leash_config::Span;
use nix::unistd::{User, getuid};
use serde_json::json;

use crate::TOOL;
use crate::protocol::Purpose;

/// The person at the keyboard, seen through sudo.
pub fn who() -> String {
    let own = || User::from_uid(getuid()).ok().flatten().map(|user| user.name);
    let behind_sudo = std::env::var("SUDO_USER").ok().filter(|_| getuid().is_root());
    behind_sudo.or_else(own).unwrap_or_else(|| format!("uid {}", getuid()))
}

/// What the owner's commands put in the audit log.
struct Event<'a> {
    name: &'static str,
    key: &'a str,
    purpose: &'a Purpose,
    seconds: u64,
}

impl Event<'_> {
    fn record(&self, log: &Path) -> Result<()> {
        let Self { name, key, purpose: Purpose { who, reason }, seconds } = self;
        let mut log = Log::open(log, TOOL)?;
        log.append(name, &json!({"key": key, "who": who, "reason": reason, "seconds": seconds}))?;
        log.sync()
    }
}

/// Hands the error back: the refusal stands whether or not it can be recorded.
fn record_refusal(log: &Path, key: &str, error: Error) -> Error {
    let purpose = Purpose { who: who(), reason: error.message.clone() };
    let _ = Event { name: "refuse", key, purpose: &purpose, seconds: 0 }.record(log);
    error
}

/// `14:35:07 CET (30m left)`, in local time, and with the date unless it is today's.
pub fn describe_end(seconds_left: u64) -> String {
    let now = Zoned::now();
    let end = now.saturating_add(Duration::from_secs(seconds_left));
    let format = if end.date() == now.date() { "%H:%M:%S %Z" } else { "%F %H:%M:%S %Z" };
    format!("{} ({} left)", end.strftime(format), Span::seconds(seconds_left))
}

/// Runs `work` on all items at once, so that a dead server delays no other.
fn in_parallel<Item: Sync, Out: Send>(
    items: &[Item],
    work: impl Fn(&Item) -> Out + Sync,
) -> Vec<Out> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| work(item))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|out| out.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}
