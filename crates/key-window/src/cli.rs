use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use leash_config::Span;

use crate::protocol::KeyName;

/// Short SSH write windows that really end
#[derive(Debug, Parser)]
#[command(name = crate::TOOL, version)]
pub struct Cli {
    #[command(subcommand)]
    pub action: Action,
}

#[derive(Debug, Subcommand)]
pub enum Action {
    /// On a server: set up the write account, its guard and its lease
    InstallGuard(InstallArgs),
    /// On a server: remove what install-guard set up, and keep the log
    UninstallGuard {
        /// Print the steps and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// The write key's forced command
    Guard(GuardArgs),
    /// The lease key's forced command
    Lease(LeaseArgs),
}

#[derive(Debug, Args)]
pub struct InstallArgs {
    /// The write key
    #[arg(long, value_name = "FILE.pub")]
    pub key: PathBuf,
    /// The key that opens and closes windows
    #[arg(long, value_name = "FILE.pub")]
    pub lease_key: PathBuf,
    /// The laptop's addresses or networks, with commas between them
    #[arg(long, value_name = "ADDR")]
    pub from: String,
    /// The key's name in prompts and in the log [default: from its file's name]
    #[arg(long, value_name = "NAME")]
    pub key_name: Option<KeyName>,
    #[command(flatten)]
    pub policy: Policy,
    #[command(flatten)]
    pub limit: Limit,
    /// Print the steps and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct GuardArgs {
    /// Run commands as this account; the guard must be root
    #[arg(long, value_name = "NAME")]
    pub account: Option<String>,
    #[command(flatten)]
    pub policy: Policy,
    #[command(flatten)]
    pub site: Site,
}

#[derive(Debug, Args)]
pub struct LeaseArgs {
    #[command(flatten)]
    pub limit: Limit,
    #[command(flatten)]
    pub site: Site,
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
    #[arg(long, value_name = "DURATION", default_value = "1h")]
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
pub struct Limit {
    /// The longest window that this server grants
    #[arg(long, value_name = "DURATION", default_value = "2h")]
    pub max: Span,
}

#[derive(Debug, Args)]
pub struct Site {
    /// The key's name in prompts and in the log
    #[arg(long, value_name = "NAME", default_value = "write")]
    pub key_name: KeyName,
    /// The audit log
    #[arg(long, value_name = "FILE", default_value = leash_audit::DEFAULT_LOG)]
    pub log: PathBuf,
    /// Where the lease is kept
    #[arg(long, value_name = "DIR", default_value = crate::server::LEASE_FOLDER)]
    pub state_dir: PathBuf,
    /// The kill switch's flag
    #[arg(long, value_name = "FILE", default_value = leash_config::DISABLED_FILE)]
    pub disabled_file: PathBuf,
}
