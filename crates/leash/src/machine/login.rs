//! Logging in to machines and becoming root there, with prompts for one machine at a time.

use std::sync::{Barrier, LazyLock, Mutex, MutexGuard, PoisonError, RwLock};

use leash_cli::{Error, Result, escape};
use leash_config::Span;
use leash_remote::prompt::{self, Passwords, Turn};
use leash_remote::{Client, Method, NO_ARGUMENTS, Program, Settings, Shell, THIS_MACHINE, connect};

use super::facts::Facts;
use super::shell::Machine;
use crate::cli::TOOL;

const TIMEOUT: Span = Span::seconds(60);

static PROGRAM: LazyLock<Program> = LazyLock::new(|| {
    let functions = concat!(
        include_str!("shell.sh"),
        include_str!("survey.sh"),
        include_str!("software.sh"),
        include_str!("../laptop/laptop.sh"),
        include_str!("../server/server.sh"),
        include_str!("../server/jump.sh"),
    );
    Program::new(TOOL, functions)
});

pub struct Logins {
    client: Client,
    dry_run: bool,
    /// It goes to another machine only when the owner says so.
    last_password: Mutex<String>,
    passwords: Mutex<Passwords>,
}

impl Logins {
    pub fn new(dry_run: bool) -> Self {
        let client = Client::new(None, TIMEOUT);
        Self { client, dry_run, last_password: Mutex::default(), passwords: Mutex::default() }
    }

    /// The owner's answers so far.
    pub fn passwords(&self) -> MutexGuard<'_, Passwords> {
        self.passwords.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn settings(&self, ssh: &str) -> Option<Settings> {
        self.client.settings(ssh)
    }

    pub fn open(&self, ssh: &str) -> Result<Machine> {
        self.open_all(&[ssh]).remove(0)
    }

    /// The laptop may be the PC itself.
    pub fn open_laptop(&self, ssh: &str) -> Result<Machine> {
        if ssh != THIS_MACHINE {
            return self.open(ssh);
        }
        let shell = Shell::start_here(&self.client, &PROGRAM).map_err(|failure| failure.error)?;
        self.become_root(ssh, shell, &mut Turn::new(&RwLock::default()))
    }

    /// What the survey finds on this PC without root. On Windows, there is no shell to ask.
    pub fn own_facts(&self) -> Option<Facts> {
        let mut shell = Shell::start_here(&self.client, &PROGRAM).ok()?;
        shell
            .call("put facts; survey", NO_ARGUMENTS)
            .and_then(|it| it.text("facts"))
            .ok()
            .map(Facts)
    }

    /// All at once. Those that need a prompt come last.
    pub fn open_all(&self, hosts: &[&str]) -> Vec<Result<Machine>> {
        let (prompt_queue, all_queued) = (RwLock::default(), Barrier::new(hosts.len()));
        let open = &|ssh| {
            let mut turn = Turn::new(&prompt_queue);
            all_queued.wait();
            let shell = connect(&self.client, ssh, &PROGRAM, TIMEOUT.0, &mut turn);
            self.become_root(ssh, shell.map_err(|failure| failure.error)?, &mut turn)
        };
        std::thread::scope(|scope| {
            let logins: Vec<_> = hosts.iter().map(|&ssh| scope.spawn(move || open(ssh))).collect();
            let crashed = |_| Err(Error::new("leash crashed"));
            logins.into_iter().map(|login| login.join().unwrap_or_else(crashed)).collect()
        })
    }

    fn become_root(&self, ssh: &str, mut shell: Shell, turn: &mut Turn) -> Result<Machine> {
        let mut given = None;
        let needs_password = shell.require_root(turn, || {
            let known = self.passwords().get(ssh).cloned();
            let password = known.map_or_else(|| self.ask_password(ssh), Ok);
            given = Some(password.clone().unwrap_or_default());
            password
        });
        if let Some(given) = given {
            // A wrong one is not tried again, which would bring the account nearer to a lock.
            self.passwords().insert(ssh.into(), if shell.is_root { given } else { String::new() });
        }
        let needs_password = needs_password?;
        let mut machine = Machine::new(ssh, shell, self.dry_run)?;
        machine.needed_password = needs_password;
        Ok(machine)
    }

    fn ask_password(&self, ssh: &str) -> Result<String> {
        let mut last = self.last_password.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_empty() || prompt::method() != Some(Method::Terminal) {
            *last = prompt::sudo_password(ssh)?;
            return Ok(last.clone());
        }
        let question = format!("Your sudo password on {} (Enter for the last one): ", escape(ssh));
        let typed = prompt::secret(&question)?;
        if !typed.is_empty() {
            *last = typed;
        }
        Ok(last.clone())
    }
}
