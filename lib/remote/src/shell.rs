//! A POSIX shell on a machine, which has the caller's functions and those of the .sh files.

use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::sync::Arc;

use leash_cli::{Error, Result};

use crate::frames::{Reply, quote};
use crate::prompt::{self, Turn};
use crate::ssh::{Client, Connection, Failure, FailureKind, Method};

pub const NO_ARGUMENTS: &[&str] = &[];

/// As the name of the laptop, this stands for the PC itself, which is reached without ssh.
pub const THIS_MACHINE: &str = "localhost";

/// What a tool runs on other machines.
pub struct Program {
    pub(crate) tool: &'static str,
    /// How this run's shells appear among a server's processes. No earlier job can have guessed it.
    pub title: String,
    /// All that a shell needs in order to answer, and to become root.
    basics: String,
    functions: String,
}

impl Program {
    pub fn new(tool: &'static str, functions: &str) -> Self {
        let title = format!("sh -s {tool}-{:x}", RandomState::new().hash_one(()));
        // A checkout on Windows may have given the scripts CRLF.
        let basics = concat!(include_str!("frames.sh"), include_str!("sudo.sh")).replace('\r', "");
        Self { tool, title, basics, functions: functions.replace('\r', "") }
    }
}

pub struct Shell {
    pub connection: Connection,
    /// The account that we logged in to, before any sudo.
    pub uid: u32,
    /// `SSH_CONNECTION` of that login.
    pub ssh_connection: String,
    pub is_root: bool,
    /// Starts each frame of a reply.
    mark: String,
    /// The functions that the shell lacks, which go with the next request.
    unsent: String,
    destination: String,
    program: &'static Program,
}

#[derive(Clone, Debug)]
pub struct SudoFailure {
    pub kind: SudoFailureKind,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SudoFailureKind {
    NeedsPassword,
    /// There is no sudo, or no rule for this account.
    NotAllowed,
    Other,
}

impl Shell {
    pub fn start(
        client: &Client,
        destination: &str,
        method: Method,
        program: &'static Program,
    ) -> Result<Self, Failure> {
        let command = format!("exec {}", program.title);
        let connect = |end: &str| client.connect(destination, method, &command, end);
        Self::over(connect, destination, program).map_err(|Failure { kind, error }| {
            let must_work = format!("`ssh {destination} true` must work");
            let hint = match kind {
                FailureKind::NoShell => "the login must be able to run `sh`".into(),
                FailureKind::NeedsPrompt => must_work + "; if it prompts, run this on a terminal",
                _ => must_work,
            };
            Failure { kind, error: error.hint(hint) }
        })
    }

    /// A shell on this machine, without ssh.
    pub fn start_here(client: &Client, program: &'static Program) -> Result<Self, Failure> {
        let mut sh = Command::new("sh");
        sh.args(["-c", &format!("exec {}", program.title)]);
        let spawn = |end: &str| Connection::spawn(&mut sh, Method::Batch, end, client.timeout);
        Self::over(spawn, THIS_MACHINE, program)
    }

    fn over(
        connect: impl FnOnce(&str) -> Result<Connection, Failure>,
        destination: &str,
        program: &'static Program,
    ) -> Result<Self, Failure> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(Error::new)?;
        let mark = hex::encode(random);
        let connection = connect(&format!("\n{mark} end\0\n"))?;
        let (destination, ssh_connection) = (destination.into(), String::new());
        let unsent = format!("mark={mark}\n{}", program.basics);
        let mut shell = Self {
            connection,
            uid: 0,
            ssh_connection,
            is_root: false,
            mark,
            unsent,
            destination,
            program,
        };
        let reply = shell.run(r#"put login "$(id -u)" "${SSH_CONNECTION:-}""#)?;
        let identify = |([uid, connection], _): ([String; 2], _)| Ok((uid.parse()?, connection));
        (shell.uid, shell.ssh_connection) = (reply.one("login").and_then(identify))
            .map_err(|error| Failure { kind: FailureKind::NoShell, error })?;
        (shell.is_root, shell.unsent) = (shell.uid == 0, program.functions.clone());
        Ok(shell)
    }

    /// Goes on as root, with the password from `ask` if sudo wants one. Returns whether it did.
    pub fn require_root(
        &mut self,
        turn: &mut Turn,
        ask: impl FnOnce() -> Result<String>,
    ) -> Result<bool> {
        let mut failure = self.become_root("")?;
        let needs_password =
            failure.as_ref().is_some_and(|it| it.kind == SudoFailureKind::NeedsPassword);
        if needs_password && prompt::method().is_some() {
            turn.wait_to_prompt();
            let password = ask()?;
            self.connection.renew_deadline();
            failure = self.become_root(&password)?;
        }
        let refused =
            |it: SudoFailure| it.error.hint("make `sudo sh` work there, or log in as root");
        failure.map(refused).map_or(Ok(needs_password), Err)
    }

    /// Goes on as root if sudo allows it, and otherwise says why not. An empty password is none.
    pub fn become_root(&mut self, password: &str) -> Result<Option<SudoFailure>> {
        if self.is_root {
            return Ok(None);
        }
        // Not through `run`, since root's shell needs stdin.
        let call = format!("become_root {} {}", quote(password), quote(&self.program.title));
        let reply = self.exchange(format!("{{ {call} 2>/dev/null; end_reply; }}\n"));
        let reply = reply.map_err(|failure| failure.error)?;
        if !reply.has("sudo") {
            let Program { basics, functions, .. } = self.program;
            self.unsent = format!("mark={}\n{basics}{functions}", self.mark);
            self.is_root = true;
            return Ok(None);
        }
        let ([state], output) = reply.one("sudo")?;
        let kind = match state.as_str() {
            "needs-password" => SudoFailureKind::NeedsPassword,
            "not-allowed" => SudoFailureKind::NotAllowed,
            _ => SudoFailureKind::Other,
        };
        let output = String::from_utf8_lossy(output);
        let cause = output.lines().last().unwrap_or("sudo did not run the command as root");
        let mut error = Error::new(cause).within("cannot become root");
        if kind == SudoFailureKind::NeedsPassword {
            error =
                error.hint("run this on a terminal or with SSH_ASKPASS, and give your password");
        }
        Ok(Some(SudoFailure { kind, error }))
    }

    pub fn call(&mut self, function: &str, arguments: &[impl AsRef<str>]) -> Result<Reply> {
        // The arguments stay out of it, since one of them may be a token.
        tracing::debug!("{}: calling {function}", self.destination);
        let words: Vec<String> = arguments.iter().map(|word| quote(word.as_ref())).collect();
        self.run(&format!("{function} {}", words.join(" "))).map_err(|failure| failure.error)
    }

    /// Writes a file there. The bytes go out only once the shell has stopped reading its script,
    /// and the shell exits if the write fails, so that none of them can be taken for a command.
    pub fn upload(&mut self, path: &str, content: Arc<[u8]>) -> Result<()> {
        tracing::debug!("{}: uploading {path}", self.destination);
        let copy = format!("head -c {} >{} || exit", content.len(), quote(path));
        let unsent = std::mem::take(&mut self.unsent);
        let request = format!("{{ {unsent}end_reply; {copy}; end_reply; }}\n");
        for bytes in [request.into_bytes().into(), content] {
            self.connection.send(bytes);
            self.connection.receive().map_err(|failure| failure.error)?;
        }
        Ok(())
    }

    /// The braces keep a request that is cut short from running at all.
    fn run(&mut self, script: &str) -> Result<Reply, Failure> {
        let unsent = std::mem::take(&mut self.unsent);
        self.exchange(format!("{{\n{unsent}{script}\nend_reply\n}} </dev/null 2>/dev/null\n"))
    }

    fn exchange(&mut self, request: String) -> Result<Reply, Failure> {
        self.connection.send(request.into_bytes());
        Ok(Reply::parse(&self.connection.receive()?, &self.mark))
    }
}
