//! A sender's first set-up: its key, the log host's key, and ship.toml.

use std::fs::{DirBuilder, File};
use std::io::{IsTerminal, Write, stderr, stdin};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

use leash_audit::Log;
use leash_cli::{Context, Error, Result, escape, print, to_json};
use leash_host::run;
use leash_ssh::authorized_keys::Entry;
use leash_ssh::{Destination, PublicKey};

use super::config::{Config, Ssh};
use crate::cli::InitArgs;
use crate::generations::folder_of;
use crate::name::Name;

const SHOW_FINGERPRINT: &str = "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub";

/// Keeps whatever is already there, so it can be repeated.
pub fn init(path: &Path, args: &InitArgs) -> Result<()> {
    let path = std::path::absolute(path)?;
    let ssh = settings(&path, &args.log_host)?;
    let host = ssh.destination.known_hosts_name();
    let step = |what: String, action: &dyn Fn() -> Result<()>| -> Result<()> {
        if !args.dry_run {
            action().context(format_args!("cannot {what}")).hint("run this with sudo")?;
        }
        print(format_args!("{} {}", if args.dry_run { "would" } else { "done:" }, escape(&what)));
        Ok(())
    };

    if !is_pinned(&ssh) {
        let key = confirmed_host_key(&ssh.destination, args.fingerprint.as_deref())?;
        let what = format!("pin the key of {host} in {}", ssh.known_hosts.display());
        step(what, &|| add_lines(&ssh.known_hosts, &format!("{host} {key}\n")))?;
    }
    if !ssh.key.exists() {
        step(format!("make the key {}", ssh.key.display()), &|| make_key(&ssh.key))?;
    }
    if !path.exists() {
        let log = std::path::absolute(&args.log)?;
        step(format!("write {}", path.display()), &|| {
            // So that there is a log to ship, and something in it to see arrive.
            let fields = serde_json::json!({ "destination": ssh.destination.to_string() });
            Log::open(&log, crate::TOOL)?.append("init", &fields)?;
            add_lines(&path, &config_text(&log, &ssh))
        })?;
    }
    if args.dry_run { Ok(()) } else { print_next_steps(&ssh.key) }
}

fn settings(path: &Path, destination: &Destination) -> Result<Ssh> {
    if !path.exists() {
        let folder = folder_of(path);
        let (key, known_hosts) = (folder.join("keys/ship"), folder.join("known_hosts"));
        return Ok(Ssh { destination: destination.clone(), key, known_hosts });
    }
    let ssh = Config::load(path)?.ssh;
    if ssh.destination != *destination {
        return Err(Error::new(format!("{} ships to {}", path.display(), ssh.destination))
            .hint("change `destination` there, and run this again"));
    }
    Ok(ssh)
}

fn is_pinned(ssh: &Ssh) -> bool {
    let mut search = Command::new("ssh-keygen");
    run(search.args(["-F", &ssh.destination.known_hosts_name(), "-f"]).arg(&ssh.known_hosts))
        .is_ok()
}

/// The key that the host shows, once the owner has vouched for its fingerprint.
fn confirmed_host_key(host: &Destination, fingerprint: Option<&str>) -> Result<PublicKey> {
    let name = host.known_hosts_name();
    let mut scan = Command::new("ssh-keyscan");
    scan.args(["-T", "10", "-p", &host.port.to_string(), "--", &host.host]).stdin(Stdio::null());
    let offered = run(&mut scan).map_err(|_| {
        Error::new(format!("no ssh server answers at {name}")).hint(
            "check the name and the port; behind a jump host, add its key to known_hosts yourself",
        )
    })?;
    let given = match fingerprint {
        Some(given) => given.to_owned(),
        None => ask_fingerprint(&name)?,
    };
    let keys = offered.lines().filter_map(|line| Entry::parse(line.as_bytes()));
    keys.map(|entry| entry.key)
        .find(|key| given.split_whitespace().any(|word| word == key.fingerprint()))
        .ok_or_else(|| {
            Error::new(format!("{name} has no key with the fingerprint {}", given.trim())).hint(
                format_args!("copy it again from `{SHOW_FINGERPRINT}` on the log host; if it is right, another machine is answering"),
            )
        })
}

fn ask_fingerprint(name: &str) -> Result<String> {
    if !stdin().is_terminal() {
        return Err(Error::new(format!("the key of {name} is not known yet")).hint(format_args!(
            "add --fingerprint SHA256:…, as `{SHOW_FINGERPRINT}` prints it on the log host"
        )));
    }
    write!(stderr(), "On {name}, run\n  {SHOW_FINGERPRINT}\nand paste what it prints: ")?;
    let mut line = String::new();
    stdin().read_line(&mut line)?;
    Ok(line)
}

fn make_key(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder_of(path))?;
    let mut keygen = Command::new("ssh-keygen");
    run(keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", crate::TOOL, "-f"]).arg(path)).map(drop)
}

fn add_lines(path: &Path, lines: &str) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder_of(path))?;
    let mut file = File::options().append(true).create(true).mode(0o644).open(path)?;
    if std::fs::read(path)?.last().is_some_and(|&byte| byte != b'\n') {
        file.write_all(b"\n")?;
    }
    Ok(file.write_all(lines.as_bytes())?)
}

fn config_text(log: &Path, ssh: &Ssh) -> String {
    let quoted = |path: &Path| to_json(&path.to_string_lossy());
    format!(
        "# See ship.toml(5). Add a [[source]] for each further log.\n\n\
         [[source]]\nname = \"operator.jsonl\"\npath = {}\n\n\
         [ssh]\ndestination = \"{}\"\nkey = {}\nknown_hosts = {}\n",
        quoted(log),
        ssh.destination,
        quoted(&ssh.key),
        quoted(&ssh.known_hosts),
    )
}

fn print_next_steps(key: &Path) -> Result<()> {
    let public = run(Command::new("ssh-keygen").args(["-y", "-P", "", "-f"]).arg(key))?;
    let entry =
        Entry::parse(public.as_bytes()).ok_or_else(|| Error::new("the key is unreadable"))?;
    let host = nix::unistd::gethostname()?.to_string_lossy().parse::<Name>();
    print(format_args!(
        "\nOn the log host, run:\n  echo '{}' | sudo log-shipper install-receiver --key /dev/stdin --name {}\n\
         Then, here:\n  sudo log-shipper ship && sudo systemctl enable --now log-shipper.timer",
        entry.key,
        host.as_ref().map_or("SENDER", Name::as_str),
    ));
    Ok(())
}
