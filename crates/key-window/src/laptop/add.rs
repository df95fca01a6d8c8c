//! `add`: a new key, its server's pin, and its entry in keys.toml.

use std::io::{Write, stderr, stdin};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use leash_cli::{Context, Error, Result, escape, print};
use leash_ssh::PublicKey;

use super::agent::Agent;
use super::key_file::{KeyFile, public_path};
use super::keys::{Config, Key};
use super::remote::own_address;
use super::{known_hosts, reload};
use crate::cli::AddArgs;
use crate::protocol::WRITE_ACCOUNT;
use crate::{TOOL, files};

pub fn run(args: &AddArgs) -> Result<ExitCode> {
    let path = std::path::absolute(&args.config.path)?;
    let text = with_entry(&path, args)?;
    let config = Config::parse(&text, &path)?;
    let key = config.key(&args.name)?;
    let pin = choose_pin(args, &config.known_hosts)?;

    let step = |what: String, action: &dyn Fn() -> Result<()>| -> Result<()> {
        if !args.dry_run {
            action().context(format_args!("cannot {what}"))?;
        }
        print(format_args!("{} {}", if args.dry_run { "would" } else { "done:" }, escape(&what)));
        Ok(())
    };
    // A lease key has no passphrase, because `close` never asks for anything.
    let lease = key.lease().map(|lease| (&lease.file, false));
    for (file, passphrase) in [(&key.file, args.passphrase)].into_iter().chain(lease) {
        if !file.exists() {
            step(format!("make the key {}", file.display()), &|| make_key(file, passphrase))?;
        }
    }
    if let Some(host_key) = pin {
        let line = format!("{} {host_key}\n", args.destination.known_hosts_name());
        let what = format!("pin {} in {}", host_key.fingerprint(), config.known_hosts.display());
        step(what, &|| save(&config.known_hosts, &(existing_text(&config.known_hosts)? + &line)))?;
    }
    step(format!("add {} to {}", args.name, path.display()), &|| save(&path, &text))?;
    if args.dry_run {
        return Ok(ExitCode::SUCCESS);
    }

    if config.network.is_some() {
        print("note: the container reaches this server only after `key-window network apply`");
    }
    print(server_instructions(args, key)?);
    if Agent::in_folder(&config.state_dir).connect()?.is_some() {
        reload::apply(&config)?.iter().for_each(|problem| problem.report(TOOL));
    }
    Ok(ExitCode::SUCCESS)
}

/// A file's text, ending in a newline; empty if the file is not there.
fn existing_text(path: &Path) -> Result<String> {
    let text = if path.exists() { leash_config::read_trusted(path)? } else { String::new() };
    Ok(if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" })
}

/// The entry is appended, so the owner's comments and order stay.
fn with_entry(path: &Path, args: &AddArgs) -> Result<String> {
    let AddArgs { name, destination, .. } = args;
    let old = existing_text(path)?;
    if Config::parse(&old, path)?.keys.contains_key(name) {
        return Err(Error::new(format!("{} already has a key named {name}", path.display()))
            .hint("choose another name, or remove its entry first"));
    }
    let table =
        if name.to_string().contains('.') { format!("\"{name}\"") } else { name.to_string() };
    let gap = if old.is_empty() { "" } else { "\n" };
    let mut text = format!(
        "{old}{gap}[keys.{table}]\nfile = \"keys/operator-{name}\"\ndestination = \"{destination}\"\n"
    );
    if args.always {
        text += "always = true\n";
    }
    if args.no_guard {
        text += "guard = false\n";
    }
    if !args.always && !args.no_guard {
        if destination.user != WRITE_ACCOUNT {
            return Err(Error::new(format!("a guarded key logs in as {WRITE_ACCOUNT}")).hint(
                format_args!(
                    "use {WRITE_ACCOUNT}@{}, or --always for a read key",
                    destination.known_hosts_name()
                ),
            ));
        }
        text += &format!("lease_key = \"keys/lease-{name}\"\n");
    }
    Ok(text)
}

/// The host key to pin, once the owner has vouched for it; `None` if one is pinned already.
fn choose_pin(args: &AddArgs, pins: &Path) -> Result<Option<PublicKey>> {
    let host = args.destination.known_hosts_name();
    let pinned = known_hosts::lines_for(&args.destination, pins)?;
    let mut keys = match &pinned[..] {
        [] => known_hosts::scan(&args.destination)?,
        lines => lines.iter().filter_map(|line| known_hosts::key_of(line)).collect(),
    };
    if let Some(expected) = &args.fingerprint {
        keys.retain(|key| key.fingerprint() == expected.trim());
        if keys.is_empty() {
            return Err(Error::new(format!(
                "{host} has no host key with the fingerprint {expected}"
            ))
            .hint("find out why before you trust this server"));
        }
    }
    let Some(key) = keys.into_iter().next().filter(|_| pinned.is_empty()) else { return Ok(None) };
    print(format_args!("{host} has the host key {} ({})", key.fingerprint(), key.algorithm()));
    if args.fingerprint.is_none() && !args.dry_run {
        confirm()?;
    }
    Ok(Some(key))
}

fn confirm() -> Result<()> {
    let question = "On the server, `ssh-keyscan localhost | ssh-keygen -lf -` shows the true one. Do they match? [yes/no] ";
    stderr().write_all(question.as_bytes())?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    if matches!(answer.trim().to_lowercase().as_str(), "yes" | "y") {
        return Ok(());
    }
    Err(Error::new("the host key was not confirmed, and nothing was changed")
        .hint("answer yes, or pass --fingerprint SHA256:…"))
}

fn make_key(file: &Path, ask_for_passphrase: bool) -> Result<()> {
    files::trusted_folder(file.parent().unwrap_or(file), 0o700)?;
    let mut keygen = Command::new("ssh-keygen");
    keygen
        .args(["-q", "-t", "ed25519", "-C"])
        .arg(file.file_name().unwrap_or_default())
        .arg("-f")
        .arg(file);
    if !ask_for_passphrase {
        keygen.args(["-N", ""]);
    }
    if keygen.status()?.success() { Ok(()) } else { Err(Error::new("ssh-keygen failed")) }
}

/// Keeps a file's mode, and writes through a link to it.
fn save(path: &Path, text: &str) -> Result<()> {
    let path: PathBuf = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    files::trusted_folder(path.parent().unwrap_or(&path), 0o755)?;
    let mode = path.metadata().map_or(0o644, |found| found.permissions().mode());
    files::replace(&path, text.as_bytes(), mode)?;
    Ok(std::fs::File::open(&path)?.sync_all()?)
}

fn server_instructions(args: &AddArgs, key: &Key) -> Result<String> {
    let (name, destination) = (&args.name, &key.destination);
    let from = own_address(destination).unwrap_or_else(|| "LAPTOP_ADDRESS".into());
    if args.no_guard {
        let public = KeyFile::read(&key.file)?.public;
        return Ok(format!(
            "\nAdd this line to the authorized_keys of {destination} (for Dropbear, without from=):\n  \
             restrict,from=\"{from}\" {public} operator-{name}"
        ));
    }
    let copy = |file: &Path| -> Result<(String, String)> {
        let public_file =
            public_path(Path::new(file.file_name().unwrap_or_default())).display().to_string();
        let comment = public_file.trim_end_matches(".pub");
        Ok((
            format!("  echo '{} {comment}' > {public_file}\n", KeyFile::read(file)?.public),
            public_file,
        ))
    };
    let (copy_key, key_file) = copy(&key.file)?;
    let install = match key.lease().map(|lease| copy(&lease.file)).transpose()? {
        Some((copy_lease, lease_file)) => format!(
            "{copy_lease}  sudo key-window install-guard --key {key_file} --lease-key {lease_file} --from {from} --approver ask-owner"
        ),
        None => format!("  sudo ro-menu install --key {key_file} --from {from}"),
    };
    Ok(format!("\nNow run this on {}:\n{copy_key}{install}", destination.host))
}
