//! Calls a server's lease command, and names the cause when ssh cannot get there.

use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use leash_cli::{Context, Error, Result, print_error, status};
use leash_ssh::{Destination, pinned_ssh};
use serde::{Deserialize, Serialize};

use super::bounded;
use super::keys::{Config, Key};
use crate::TOOL;
use crate::protocol::{Reply, Request, VERSION};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    destination: String,
    lease_key: PathBuf,
    known_hosts: PathBuf,
}

#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// False if the request certainly changed nothing on the server.
    pub may_have_acted: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, may_have_acted: false }
    }
}

impl Remote {
    pub fn of(config: &Config, key: &Key) -> Option<Self> {
        key.lease().map(|lease| Self {
            destination: lease.destination.to_string(),
            lease_key: lease.file.clone(),
            known_hosts: config.known_hosts.clone(),
        })
    }

    pub fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let destination: Destination = self.destination.parse().map_err(Error::new)?;
        leash_config::check_trusted(&self.known_hosts)?;
        std::fs::metadata(&self.lease_key)
            .context(format_args!("cannot read {}", self.lease_key.display()))?;
        let mut ssh = pinned_ssh(&destination, &self.lease_key, &self.known_hosts);
        let output = bounded::output(ssh.arg(request.to_string()), &destination.host)
            .map_err(|error| Failure { error, may_have_acted: true })?;

        // A login script may have printed something first.
        let printed = String::from_utf8_lossy(&output.stdout);
        match printed.lines().rev().find_map(|line| serde_json::from_str::<Reply>(line).ok()) {
            Some(reply) if reply.version == VERSION && output.status.success() => {
                let said = String::from_utf8_lossy(&output.stderr);
                for warning in said.lines().filter(|line| line.starts_with(TOOL)) {
                    print_error(format_args!(
                        "{}: {}",
                        destination.host,
                        leash_cli::escape(warning)
                    ));
                }
                Ok(reply)
            }
            _ => Err(explain(&output, &destination, &self.known_hosts)),
        }
    }
}

fn explain(output: &Output, destination: &Destination, known_hosts: &Path) -> Failure {
    let said = String::from_utf8_lossy(&output.stderr);
    let labelled = |label: &str| said.lines().find_map(|line| line.strip_prefix(label));
    let host = &destination.host;
    let code = output.status.code();
    if code == Some(255)
        && let Some(error) = login_problem(&said, destination, known_hosts)
    {
        return error.into();
    }
    let error = match labelled("key-window: refused: ").or(labelled("key-window: error: ")) {
        Some(why) => {
            Error { message: format!("{host}: {why}"), hint: labelled("hint: ").map(str::to_owned) }
        }
        None => Error::new(format!("{host} gave no answer about its lease: {}", last_line(&said)))
            .hint("check that `key-window install-guard` has been run there, with this lease key"),
    };
    Failure { error, may_have_acted: code != Some(status::REFUSED.into()) }
}

pub fn last_line(said: &str) -> &str {
    let mut lines =
        said.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("debug"));
    lines.next_back().unwrap_or("it said nothing")
}

/// Why ssh did not log in, if its stderr shows that it did not.
pub fn login_problem(said: &str, destination: &Destination, known_hosts: &Path) -> Option<Error> {
    let (host, pins) = (destination.known_hosts_name(), known_hosts.display());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let scan = format!("ssh-keyscan -p {} {} >> {pins}", destination.port, destination.host);
    let (what, hint) = if says(&["IDENTIFICATION HAS CHANGED"]) {
        (
            format!("the host key of {host} has changed"),
            format!("find out why first; then: ssh-keygen -R '{host}' -f {pins}; {scan}"),
        )
    } else if says(&["Host key verification failed"]) {
        (
            format!("the host key of {host} is unknown"),
            format!("{scan}, and compare the fingerprint"),
        )
    } else if says(&["UNPROTECTED PRIVATE KEY"]) {
        (format!("others can read the key for {destination}"), "chmod 600 its file".to_owned())
    } else if says(&["Permission denied ("]) {
        let address = own_address(destination).unwrap_or_else(|| "another address".into());
        (
            format!("{destination} does not accept the key, or not from {address}"),
            format!(
                "if this laptop's address has changed, from= no longer matches: install again there with --from {address}"
            ),
        )
    } else if says(&[
        "ssh: connect to host",
        "Could not resolve",
        "kex_exchange",
        "banner exchange",
    ]) {
        (
            format!("cannot reach {host}: {}", last_line(said)),
            "check the network, and that sshd runs there".to_owned(),
        )
    } else {
        return None;
    };
    Some(Error::new(what).hint(hint))
}

/// The address from which this machine reaches a server, unless NAT lies between. Nothing is sent.
pub fn own_address(server: &Destination) -> Option<String> {
    ["0.0.0.0:0", "[::]:0"].into_iter().find_map(|any| {
        let socket = UdpSocket::bind(any).ok()?;
        socket.connect((server.host.as_str(), server.port)).ok()?;
        Some(socket.local_addr().ok()?.ip().to_string())
    })
}

/// ssh's account of a login attempt, in detail. It offers no key, so it cannot get in.
pub fn knock(destination: &Destination, known_hosts: &Path) -> Result<String> {
    let pinned = pinned_ssh(destination, Path::new("none"), known_hosts);
    let mut ssh = Command::new("ssh");
    ssh.args(["-vv", "-o", "PreferredAuthentications=none"]).args(pinned.get_args());
    let output = bounded::output(&mut ssh, &destination.host)?;
    Ok(String::from_utf8_lossy(&output.stderr).into_owned())
}
