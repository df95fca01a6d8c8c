//! Runs ssh to the log host, under a deadline, and explains its failures.

use std::io::{self, Read};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use leash_cli::{Context, Error, Result};

use super::config::{Config, Source};
use super::link::Link;
use super::locate::Listing;
use crate::protocol::{MAX_FRAME_BYTES, REMOTE_COMMAND};

const MAX_COMPLAINT_BYTES: u64 = 4096;

/// Gives `talk` a link to the receiver. Past the deadline the process ends,
/// since a dead disk can block it as well as a dead peer.
pub fn connected<T>(
    config: &Config,
    peek: bool,
    talk: impl FnOnce(Link) -> Result<T>,
) -> Result<T> {
    let ssh = &config.ssh;
    std::fs::File::open(&ssh.key)
        .context(format_args!("cannot read the key {}", ssh.key.display()))
        .hint("run this as the key's owner; `log-shipper init LOG_HOST` makes a key")?;
    leash_config::check_trusted(&ssh.known_hosts)
        .hint("`log-shipper init LOG_HOST` pins the log host's key")?;
    let mut child = leash_ssh::pinned_ssh(&ssh.destination, &ssh.key, &ssh.known_hosts)
        .arg(REMOTE_COMMAND)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run ssh")
        .hint("install OpenSSH's client")?;
    let (Some(requests), Some(replies), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Error::new("ssh has no pipes"));
    };
    // Only for speed: a whole frame then fits into the pipe.
    let _ = rustix::pipe::fcntl_setpipe_size(&requests, MAX_FRAME_BYTES);
    let complaint = collect(stderr);
    let child = Arc::new(Mutex::new(child));
    let _watchdog = watch(config, Arc::clone(&child));

    let present = |source: &&Source| Listing::of(source).is_ok_and(|found| !found.files.is_empty());
    let offers = config.sources.iter().filter(present).map(|source| source.name.clone()).collect();
    let outcome = Link::new(requests, replies, peek, offers).and_then(talk).map_err(|error| {
        let said = complaint.recv_timeout(Duration::from_secs(2)).unwrap_or_default();
        explain(error, &said, config).within(&ssh.destination)
    });
    end(&child);
    outcome
}

fn end(ssh: &Mutex<Child>) {
    if let Ok(mut ssh) = ssh.lock() {
        let _ = ssh.kill();
        let _ = ssh.wait();
    }
}

/// The watch is over when the result is dropped.
fn watch(config: &Config, ssh: Arc<Mutex<Child>>) -> mpsc::Sender<()> {
    let (alive, done) = mpsc::channel();
    let deadline = config.deadline;
    let late = Error::new(format!("{}: not done within {deadline}", config.ssh.destination))
        .hint("the next run carries on; for a large backlog, raise `deadline` in ship.toml");
    thread::spawn(move || {
        if done.recv_timeout(deadline.0) == Err(RecvTimeoutError::Timeout) {
            // With the lock held, the main thread cannot go on to report a lost connection.
            let mut held = ssh.lock();
            late.report(crate::TOOL);
            let _ = held.as_mut().map(|ssh| ssh.kill());
            std::process::exit(1);
        }
    });
    alive
}

fn collect(mut stderr: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, complaint) = mpsc::channel();
    thread::spawn(move || {
        let mut said = Vec::new();
        let _ = (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut said);
        let _ = io::copy(&mut stderr, &mut io::sink());
        sender.send(String::from_utf8_lossy(&said).into_owned())
    });
    complaint
}

fn explain(error: Error, said: &str, config: &Config) -> Error {
    let (said, remote_hint) = said.split_once("\nhint: ").unwrap_or((said, ""));
    let lines: Vec<&str> =
        said.lines().map(|line| line.trim_matches(['@', ' '])).filter(|l| !l.is_empty()).collect();
    let hint = if !remote_hint.is_empty() {
        remote_hint.trim().to_owned()
    } else if said.contains("Host key verification failed") {
        format!(
            "compare the log host's key with {}; `log-shipper init LOG_HOST` pins one that is missing",
            config.ssh.known_hosts.display()
        )
    } else if said.contains("Permission denied (") || lines.is_empty() {
        format!(
            "check that `log-shipper install-receiver` on the log host was given {}.pub",
            config.ssh.key.display()
        )
    } else {
        "nothing is lost: the next run carries on".to_owned()
    };
    if lines.is_empty() { error.hint(hint) } else { Error::new(lines.join("; ")).hint(hint) }
}
