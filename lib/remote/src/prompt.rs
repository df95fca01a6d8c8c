//! Prompting the owner, for one server at a time, after the servers that need no prompt.

use std::collections::BTreeMap;
use std::env;
use std::io::{IsTerminal, Write, pipe, read_to_string, stderr, stdin};
use std::process::Command;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use leash_cli::{Context, Error, Result, escape};

use crate::ssh::Method;

/// Set by `hand_over`: stdin then has passwords, and the value says whether there is a terminal.
const HANDED_OVER: &str = "LEASH_PASSWORDS_ON_STDIN";

/// Sudo passwords by machine. An empty one stands for one that failed, or was not given.
pub type Passwords = BTreeMap<String, String>;

fn has_terminal() -> bool {
    stdin().is_terminal()
        || stderr().is_terminal()
        || env::var_os(HANDED_OVER).is_some_and(|value| value == "terminal")
}

/// How ssh can prompt here, if at all.
pub fn method() -> Option<Method> {
    let terminal = has_terminal();
    let askpass = env::var_os("SSH_ASKPASS").is_some_and(|program| !program.is_empty())
        && match env::var("SSH_ASKPASS_REQUIRE").as_deref() {
            Ok("force" | "prefer") => true,
            Ok("never") => false,
            _ => !terminal,
        };
    if askpass { Some(Method::Askpass) } else { terminal.then_some(Method::Terminal) }
}

/// Lets another of our tools prompt as this one can, but not for these passwords again.
/// They go through a pipe, since ssh and all that it starts would inherit an environment.
pub fn hand_over(passwords: &Passwords, tool: &mut Command) -> Result<()> {
    let lines = passwords.iter().map(|(server, password)| format!("{server} {password}\n"));
    let (text, (reader, mut writer)) = (String::from_iter(lines), pipe()?);
    tool.stdin(reader).env(HANDED_OVER, if has_terminal() { "terminal" } else { "no-terminal" });
    leash_process::in_background(move || writer.write_all(text.as_bytes())).map(drop)
}

pub fn sudo_password(server: &str) -> Result<String> {
    static HANDED: LazyLock<Option<String>> =
        LazyLock::new(|| env::var_os(HANDED_OVER).and_then(|_| read_to_string(stdin()).ok()));
    let mut lines = HANDED.iter().flat_map(|text| text.lines());
    match lines.find_map(|line| line.strip_prefix(server)?.strip_prefix(' ')) {
        Some(password) => Ok(password.into()),
        None => secret(&format!("Your sudo password on {}: ", escape(server))),
    }
}

/// Asks for something that must not show as it is typed.
pub fn secret(prompt: &str) -> Result<String> {
    if method() != Some(Method::Askpass) {
        return rpassword::prompt_password(prompt).context("cannot read the password");
    }
    let mut askpass = Command::new(env::var_os("SSH_ASKPASS").unwrap_or_default());
    let answer = askpass.arg(prompt).output().context("cannot run SSH_ASKPASS")?;
    if !answer.status.success() {
        return Err(Error::new("SSH_ASKPASS gave no password"));
    }
    Ok(String::from_utf8(answer.stdout)?.lines().next().unwrap_or_default().into())
}

/// One server's place in the queue for prompts. Each server holds the lock for reading while it
/// works unattended, so the write lock that a prompt takes comes only after all of those.
pub struct Turn<'a> {
    queue: &'a RwLock<()>,
    unattended: Option<RwLockReadGuard<'a, ()>>,
    prompting: Option<RwLockWriteGuard<'a, ()>>,
}

impl<'a> Turn<'a> {
    pub fn new(queue: &'a RwLock<()>) -> Self {
        let unattended = Some(queue.read().unwrap_or_else(PoisonError::into_inner));
        Self { queue, unattended, prompting: None }
    }

    /// Lets other servers prompt while this one waits for something else.
    pub fn release(&mut self) {
        self.unattended = None;
    }

    pub fn wait_to_prompt(&mut self) {
        self.release();
        let lock = || self.queue.write().unwrap_or_else(PoisonError::into_inner);
        self.prompting.get_or_insert_with(lock);
    }
}
