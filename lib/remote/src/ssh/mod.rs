//! Running ssh with the owner's own settings. No other file starts it.

mod connection;
mod log;
mod proxy;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use leash_cli::{Error, Result};
use leash_config::Span;
use leash_process::output_within;

pub use connection::Connection;
use connection::LOG_DELAY;
pub use log::FailureKind;
use log::Stage;

/// These override the owner's ssh_config, which gives everything else.
const OPTIONS: [&str; 7] = [
    "ClearAllForwardings=yes",
    "ControlMaster=no",
    "FingerprintHash=sha256",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveCountMax=3",
    "ServerAliveInterval=10",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// A new connection, without prompts.
    Batch,
    /// The owner's ControlMaster connection. It may be stale, and ssh does not name its key.
    Shared,
    /// A new connection, for which ssh may prompt on the terminal.
    Terminal,
    /// The same, with `SSH_ASKPASS`.
    Askpass,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { kind: FailureKind::Unreachable, error }
    }
}

/// What the owner's ssh_config makes of a destination.
#[derive(Clone, Debug)]
pub struct Settings {
    pub host: String,
    pub port: u16,
    /// The hosts of `ProxyJump`, each as `[user@]host[:port]`.
    pub jumps: Vec<String>,
    proxy_command: Option<String>,
}

pub struct Client {
    config_file: Option<PathBuf>,
    pub timeout: Span,
    settings: Mutex<BTreeMap<String, Settings>>,
    may_have_jump_hosts: OnceLock<bool>,
    /// A lock for each jump host, which holds the failure if logging in to it has failed.
    jump_hosts: Mutex<BTreeMap<String, Arc<Mutex<Option<Failure>>>>>,
}

impl Client {
    pub fn new(config_file: Option<PathBuf>, timeout: Span) -> Self {
        allow_many_pipes();
        Self {
            config_file,
            timeout,
            settings: Mutex::default(),
            may_have_jump_hosts: OnceLock::new(),
            jump_hosts: Mutex::default(),
        }
    }

    /// Runs `command`, each of whose replies ends with `terminator`, a line.
    ///
    /// Logins to one jump host take turns, so as to stay under its `MaxStartups`. Once one has
    /// failed, the rest are not tried, as they would earn a penalty or a ban.
    pub(crate) fn connect(
        &self,
        destination: &str,
        method: Method,
        command: &str,
        terminator: &str,
    ) -> Result<Connection, Failure> {
        let start = || {
            let mut ssh = self.login(destination, method);
            Connection::spawn(ssh.arg(command), method, terminator, self.timeout)
        };
        let jump_host = (method == Method::Batch).then(|| self.jump_host(destination)).flatten();
        let Some(jump_host) = jump_host else { return start() };
        let mut earlier = jump_host.lock().unwrap_or_else(PoisonError::into_inner);
        earlier.clone().map_or(Ok(()), Err)?;
        let mut connection = start()?;
        // A proxy that is not verbose, or that uses a shared connection, logs none of this.
        if !connection.reaches(Stage::Connecting, LOG_DELAY / 4)
            || connection.reaches(Stage::Authenticated, self.timeout.0)
        {
            return Ok(connection);
        }
        let failure = connection.failure(RecvTimeoutError::Disconnected);
        if !matches!(failure.kind, FailureKind::Dropped | FailureKind::Throttled) {
            *earlier = Some(failure.clone());
        }
        Err(failure)
    }

    pub(crate) fn has_shared_connection(&self, destination: &str) -> bool {
        self.query(&["-O", "check", "--", destination]).is_some()
    }

    pub fn settings(&self, destination: &str) -> Option<Settings> {
        let known = || self.settings.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known().get(destination).cloned();
        let settings = earlier.or_else(|| self.read_settings(destination))?;
        known().insert(destination.into(), settings.clone());
        Some(settings)
    }

    fn read_settings(&self, destination: &str) -> Option<Settings> {
        let printed = String::from_utf8(self.query(&["-G", "--", destination])?.stdout).ok()?;
        let value =
            |name| printed.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let jumps = value("proxyjump").into_iter().flat_map(|hops| hops.split(','));
        Some(Settings {
            host: value("hostname")?.into(),
            port: value("port")?.parse().ok()?,
            jumps: jumps.map(str::to_owned).collect(),
            proxy_command: value("proxycommand").map(str::to_owned),
        })
    }

    /// `None` too if its name is made from the server's, so that each server has its own.
    fn jump_host(&self, destination: &str) -> Option<Arc<Mutex<Option<Failure>>>> {
        self.may_have_jump_hosts.get_or_init(|| !self.is_direct(destination)).then_some(())?;
        let Settings { jumps, proxy_command, .. } = self.settings(destination)?;
        let forwarder =
            proxy_command.filter(|it| proxy::jump_host_of(it).is_some_and(proxy::is_shared));
        let first_hop = jumps.into_iter().next().filter(|it| proxy::is_shared(it)).or(forwarder)?;
        let mut known = self.jump_hosts.lock().unwrap_or_else(PoisonError::into_inner);
        Some(known.entry(first_hop).or_default().clone())
    }

    /// Whether ssh_config surely names no jump host at all, which spares an `ssh -G` for each server.
    fn is_direct(&self, any_destination: &str) -> bool {
        let Some(output) = self.query(&["-v", "-G", "--", any_destination]) else { return false };
        let may_name_one = |line: &str| {
            let includes_by_host = line.starts_with("include") && line.contains('%');
            includes_by_host || proxy::may_name_jump_host(line)
        };
        leash_ssh::config_lacks(&output.stderr, "Reading configuration data ", may_name_one)
    }

    /// The output of an ssh that makes no connection, if it succeeds in time.
    fn query(&self, arguments: &[&str]) -> Option<Output> {
        let output = output_within(self.ssh().args(arguments), Span(LOG_DELAY)).ok()?;
        output.status.success().then_some(output)
    }

    fn ssh(&self) -> Command {
        let mut ssh = Command::new("ssh");
        if let Some(file) = &self.config_file {
            ssh.arg("-F").arg(file);
        }
        ssh
    }

    fn login(&self, destination: &str, method: Method) -> Command {
        let by_method: &[&str] = match method {
            Method::Batch => &["BatchMode=yes", "ControlPath=none", "ConnectTimeout=15"],
            Method::Shared => &["BatchMode=yes", "ConnectTimeout=15"],
            // ConnectTimeout would run on while a jump host prompts.
            Method::Terminal | Method::Askpass => &["BatchMode=no", "ControlPath=none"],
        };
        let mut ssh = self.ssh();
        if method == Method::Askpass {
            ssh.env("SSH_ASKPASS_REQUIRE", "force");
        }
        ssh.args(OPTIONS.iter().chain(by_method).flat_map(|option| ["-o", option]));
        ssh.args(["-v", "-T", "-a", "-x", "--", destination]);
        ssh
    }
}

/// Each server takes three pipes, and macOS starts with room for 256.
fn allow_many_pipes() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(u64::MAX).min(10_240);
        let current = current.map(|current| current.max(wanted));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}

pub fn check_destination(text: &str) -> Result<()> {
    let blank = |c: char| c.is_whitespace() || c.is_control();
    if text.is_empty() || text.starts_with('-') || text.contains(blank) {
        return Err(Error::new(format!("{text:?} is not an ssh destination"))
            .hint("give an alias, user@host or ssh://user@host:port; options go in ssh_config"));
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_jump_host_is_found_wherever_ssh_config_names_it() {
        let folder = tempfile::tempdir().unwrap();
        let [config, included] = ["config", "in cluded"].map(|name| folder.path().join(name));
        std::fs::write(&included, "ProxyJump gate\n").unwrap();
        let include = format!("Include \"{}\"", included.display());
        let client = |text: &str| {
            std::fs::write(&config, text).unwrap();
            Client::new(Some(config.clone()), Span::seconds(10))
        };
        assert!(client("# ProxyJump gate\nHost far\n Port 2222").is_direct("near"));
        let systemds = "Host unix/*\n ProxyCommand /usr/lib/systemd/systemd-ssh-proxy %h %p";
        assert!(client(systemds).is_direct("near"));
        assert!(!client("Include /nowhere/%n").is_direct("near"));
        assert!(client("ProxyCommand cloudflared access ssh").jump_host("far").is_none());
        for own in [
            "ProxyJump gate.%n",
            "ProxyJump %h:2222",
            "ProxyCommand ssh -W %h:%p gate-%h",
            "ProxyCommand ssh -v -W 192.0.2.1:22 %h",
        ] {
            assert!(client(own).jump_host("far").is_none(), "{own}");
        }
        for text in [
            "Host far\n ProxyJump %n@gate",
            "Host far\n ProxyCommand ssh -o ControlPath=cm-%h -W %h.lan:%p gate",
            "Host far\n ProxyCommand ssh gate nc %h.lan %p",
            "Host far\n ProxyCommand=ssh gate nc %h %p",
            "Host far\n ProxyCommand my-ssh -W %h:%p gate",
            "Host far\n ProxyCommand ssh -W[%h]:22 gate",
            "Host far\n ProxyCommand ssh -W%h:%p gate",
            "Host far\n PROXYJUMP=gate",
            "Host far\n ProxyCommand ssh -q -W %h:%p gate",
            "Host far\n ProxyCommand ssh -qW %h:%p gate",
            "Host far\n ProxyCommand /usr/bin/ssh gate nc %h %p",
            "Host far\n ProxyCommand exec ssh gate nc %h %p",
            "Host far\n ProxyCommand sshpass -f secret ssh -qW %h:%p gate",
            &format!("Host far\n {include}"),
            &format!("Match exec \"test %n = far\"\n {include}"),
            &format!("Host far\n HostName far.lan\nMatch final host *.lan\n {include}"),
            &format!(
                "Host far\n HostName 192.0.2.9\n CanonicalizeHostname always\nHost 192.*\n {include}"
            ),
        ] {
            let client = client(text);
            assert!(client.jump_host("near").is_none(), "{text}");
            assert!(client.jump_host("far").is_some(), "{text}");
        }
    }
}
