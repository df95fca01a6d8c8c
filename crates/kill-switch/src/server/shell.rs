//! One ssh connection with a shell at its far end, and a deadline.

use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::thread::spawn;
use std::time::{Duration, Instant};

use leash_cli::{Context, Error, Result};
use leash_config::Span;

use super::diary::Diary;
use super::frames::{Reply, quote};
use crate::config::{Config, ServerConfig};

/// How this run's shells appear among a server's processes. No earlier job can have guessed it.
pub static SHELL_TITLE: LazyLock<String> =
    LazyLock::new(|| format!("sh -s kill-switch-{:x}", RandomState::new().hash_one(())));

const MAX_REPLY_BYTES: u64 = 256 << 20;
/// ssh has written its diary before it passes on anything else, so this is never waited out.
const DIARY_WAIT: Duration = Duration::from_secs(2);

/// These override the owner's ssh_config, which gives everything else.
const SSH_OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ConnectTimeout=15",
    // A shared connection may be stale, and does not tell which key opened it.
    "ControlPath=none",
    "FingerprintHash=sha256",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveCountMax=3",
    "ServerAliveInterval=10",
];

pub struct Shell {
    ssh: Child,
    mark: String,
    requests: Sender<String>,
    replies: Receiver<Reply>,
    updates: Receiver<Diary>,
    timeout: Span,
    deadline: Instant,
    pub diary: Diary,
}

impl Shell {
    pub fn start(config: &Config, server: &ServerConfig) -> Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(Error::new)?;
        let mark = hex::encode(random);
        let mut ssh = (command(config, server).spawn())
            .context("cannot start ssh")
            .hint("install the OpenSSH client")?;
        let pipes = ssh.stdin.take().zip(ssh.stdout.take()).zip(ssh.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.ok_or_else(|| Error::new("ssh has no pipes"))?;

        // A thread for each pipe, so that no blocked read or write outlasts the deadline.
        let (requests, outbox) = channel::<String>();
        let (inbox, replies) = sync_channel(1);
        let (news, updates) = channel();
        let reader_mark = mark.clone();
        spawn(move || outbox.iter().try_for_each(|request| stdin.write_all(request.as_bytes())));
        spawn(move || read_replies(stdout, &reader_mark, &inbox));
        spawn(move || Diary::follow(stderr, &news));

        let (timeout, diary) = (config.timeout, Diary::default());
        let deadline = Instant::now() + timeout.0;
        let shell = Self { ssh, mark, requests, replies, updates, timeout, deadline, diary };
        shell.send(&format!("mark={}", shell.mark));
        Ok(shell)
    }

    /// The braces keep a request that is cut short from running at all.
    pub fn send(&self, script: &str) {
        // If ssh is gone, the next reply says why.
        let _ = self.requests.send(format!("{{\n{script}\n}} </dev/null 2>/dev/null\n"));
    }

    /// Calls one of the functions in the .sh files.
    pub fn call(&mut self, function: &str, arguments: &[impl AsRef<str>]) -> Result<Reply> {
        let words: Vec<String> = arguments.iter().map(|word| quote(word.as_ref())).collect();
        self.send(&format!("{function} {}\nput end; echo", words.join(" ")));
        let reply = self.replies.recv_timeout(self.deadline.duration_since(Instant::now()));
        if reply.is_err() {
            let _ = self.ssh.kill();
            while self.read_diary() {}
        }
        reply.map_err(|cause| self.explain(cause))
    }

    pub fn read_diary(&mut self) -> bool {
        self.updates.recv_timeout(DIARY_WAIT).map(|diary| self.diary = diary).is_ok()
    }

    pub fn renew_deadline(&mut self) {
        self.deadline = Instant::now() + self.timeout.0;
    }

    fn explain(&self, cause: RecvTimeoutError) -> Error {
        match (cause, &self.diary.complaints[..]) {
            (RecvTimeoutError::Timeout, _) => {
                Error::new(format!("no answer within {}", self.timeout))
            }
            (_, []) => Error::new("the connection closed"),
            (_, complaints) => Error::new(complaints.join(" ")),
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.ssh.kill();
        let _ = self.ssh.wait();
    }
}

fn command(config: &Config, server: &ServerConfig) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.args(["-v", "-T", "-a", "-x"]).args(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
    if let Some(file) = &config.ssh_config {
        ssh.arg("-F").arg(file);
    }
    // One pair of single quotes means the same to sh, fish and csh.
    let shell = format!("{} \"$SSH_CONNECTION\"", *SHELL_TITLE);
    let script = match server.sudo {
        Some(false) => format!("exec {shell}"),
        Some(true) => format!("test -O / || exec sudo -n {shell}; exec {shell}"),
        None => format!(
            "test -O / || {{ sudo -n sh -c : </dev/null 2>/dev/null && exec sudo -n {shell}; }}; \
             exec {shell}"
        ),
    };
    ssh.args(["--", &server.ssh, &format!("exec sh -c '{script}'")]);
    ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    ssh
}

fn read_replies(stdout: impl Read, mark: &str, replies: &SyncSender<Reply>) -> Option<()> {
    let (mut stdout, end) = (BufReader::new(stdout), format!("\n{mark} end\0\n"));
    loop {
        let (mut bytes, mut limited) = (Vec::new(), (&mut stdout).take(MAX_REPLY_BYTES));
        while !bytes.ends_with(end.as_bytes()) {
            limited.read_until(b'\n', &mut bytes).ok().filter(|&length| length > 0)?;
        }
        replies.send(Reply::parse(&bytes, mark)).ok()?;
    }
}
