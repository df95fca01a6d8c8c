//! The pinned host keys.

use std::path::Path;
use std::process::{Command, Stdio};

use leash_cli::{Context, Error, Result};
use leash_ssh::authorized_keys::Entry;
use leash_ssh::{Destination, PublicKey};

/// The lines for a host, hashed or not.
pub fn lines_for(destination: &Destination, known_hosts: &Path) -> Result<Vec<String>> {
    let mut find = Command::new("ssh-keygen");
    find.args(["-F", &destination.known_hosts_name(), "-f"]).arg(known_hosts);
    let found = find.stdin(Stdio::null()).output().context("cannot run ssh-keygen")?.stdout;
    let found = String::from_utf8_lossy(&found);
    Ok(found.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect())
}

pub fn key_of(line: &str) -> Option<PublicKey> {
    Entry::parse(line.as_bytes()).map(|entry| entry.key)
}

/// The keys that a server presents now, the best first. Nothing vouches for them.
pub fn scan(destination: &Destination) -> Result<Vec<PublicKey>> {
    let mut keyscan = Command::new("ssh-keyscan");
    keyscan.args([
        "-t",
        "ed25519,ecdsa,rsa",
        "-p",
        &destination.port.to_string(),
        "--",
        &destination.host,
    ]);
    let found = keyscan.stdin(Stdio::null()).output().context("cannot run ssh-keyscan")?.stdout;
    let mut keys: Vec<PublicKey> =
        String::from_utf8_lossy(&found).lines().filter_map(key_of).collect();
    if keys.is_empty() {
        return Err(Error::new(format!("no sshd answers at {}", destination.known_hosts_name()))
            .hint("check the name and the port; behind a jump host, add its line to known_hosts yourself"));
    }
    keys.sort_by_key(|key| (key.algorithm() != "ssh-ed25519", key.algorithm() == "ssh-rsa"));
    Ok(keys)
}
