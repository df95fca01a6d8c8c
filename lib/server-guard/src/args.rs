use std::path::PathBuf;

use clap::{Args, Parser};
use leash_config::Span;
use leash_protocol::Name;
use leash_protocol::change::ChangeId;

pub const LEASE_FOLDER: &str = "/run/operator/lease";
pub const CHANGES_FOLDER: &str = "/var/lib/operator/changes";
/// Commands start here, and have it as HOME: the account's real home must stay root's.
pub const WORK_FOLDER: &str = "/var/lib/operator/work";

/// What is not given stays as it was installed.
#[derive(Debug, Default, Args)]
pub struct InstallArgs {
    /// The write key
    #[arg(long, value_name = "FILE.pub")]
    pub key: Option<PathBuf>,
    /// The key that opens and closes windows
    #[arg(long, value_name = "FILE.pub")]
    pub lease_key: Option<PathBuf>,
    /// The laptop's addresses or networks, with commas between them
    #[arg(long, value_name = "ADDR")]
    pub from: Option<String>,
    /// The key's name in prompts and in the log [default: from its file's name]
    #[arg(long, value_name = "NAME")]
    pub key_name: Option<Name>,
    /// Ask this program about each command; only exit 0 runs it
    #[arg(long, value_name = "PROGRAM")]
    pub approver: Option<PathBuf>,
    /// Run every command that comes inside a window
    #[arg(long, conflicts_with = "approver")]
    pub no_approval: bool,
    /// Let the write account use sudo, so that an approved command can do anything
    #[arg(long)]
    pub sudo: bool,
    /// Take that away again
    #[arg(long, conflicts_with = "sudo")]
    pub no_sudo: bool,
    /// The longest window that this server grants [default: 2h]
    #[arg(long, value_name = "DURATION")]
    pub max: Option<Span>,
    /// How long a command may run on after its window [default: 10m]
    #[arg(long, value_name = "DURATION")]
    pub grace: Option<Span>,
    /// The same, while it holds a package manager's lock [default: 365d]
    #[arg(long, value_name = "DURATION")]
    pub max_grace: Option<Span>,
    /// Record the first 64 KiB of each command's stdin, secrets and all
    #[arg(long)]
    pub log_stdin: bool,
    /// Stop doing so
    #[arg(long, conflicts_with = "log_stdin")]
    pub no_log_stdin: bool,
    /// Print the steps and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Parser)]
pub struct GuardArgs {
    /// Run commands as this account; the guard must be root
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    #[command(flatten)]
    pub policy: Policy,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Debug, Parser)]
pub struct LeaseArgs {
    /// The longest window that this server grants
    #[arg(long, value_name = "DURATION", default_value = "2h")]
    pub max: Span,
    #[command(flatten)]
    pub common: CommonArgs,
}

#[derive(Debug, Args)]
pub struct Policy {
    #[command(flatten)]
    pub approval: Approval,
    /// The write account may use sudo, so an approved command can do anything
    #[arg(long)]
    pub sudo: bool,
    /// How long a command may run on after its window
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    pub grace: Span,
    /// The same, while it holds a package manager's lock
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    pub max_grace: Span,
    /// Record the first 64 KiB of each command's stdin, secrets and all
    #[arg(long)]
    pub log_stdin: bool,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct Approval {
    /// Ask this program about each command; only exit 0 runs it
    #[arg(long, value_name = "PROGRAM")]
    pub approver: Option<PathBuf>,
    /// Run every command that comes inside a window
    #[arg(long)]
    pub no_approval: bool,
}

#[derive(Debug, Args)]
pub struct CommonArgs {
    /// The key's name in prompts and in the log
    #[arg(long, value_name = "NAME", default_value = "write")]
    pub key_name: Name,
    /// Ties the sudo rule to one key, so that a replaced key's open connections get nothing
    #[arg(long = "key-id", value_name = "ID")]
    pub key_id: Option<String>,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Debug, Args)]
pub struct Paths {
    /// The audit log
    #[arg(long, value_name = "FILE", default_value = leash_audit::DEFAULT_LOG)]
    pub log: PathBuf,
    /// Where the lease is kept
    #[arg(long, value_name = "DIR", default_value = LEASE_FOLDER)]
    pub state_dir: PathBuf,
    /// The kill switch's flag
    #[arg(long, value_name = "FILE", default_value = leash_config::DISABLED_FILE)]
    pub disabled_file: PathBuf,
    /// Where plans keep old files and uploads [default: /var/lib/operator/changes; without root, beside the log]
    #[arg(long, value_name = "DIR")]
    pub changes_dir: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct UndoArgs {
    /// The change, as `key-window changes` lists it
    pub id: ChangeId,
    /// Also put back files that were edited since, which are saved first, or whose mount is gone
    #[arg(long)]
    pub force: bool,
    /// Do not run the operator's after_undo; the kill switch implies this
    #[arg(long)]
    pub files_only: bool,
    /// Print the diff and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub paths: Paths,
}
