//! Decides whether a command may run: window, input, approval, window again, record.

use std::time::Duration;

use leash_cli::{Error, Result};
use nix::unistd::{User, geteuid};

use super::approver::{self, Question};
use super::caller::Caller;
use super::input::{self, Input};
use super::output::tell;
use super::records::Records;
use crate::TOOL;
use crate::cli::GuardArgs;
use crate::clock::Moment;
use crate::server::Stop;
use crate::server::lease::{Lease, Store};

/// How long a silent stdin is given to speak before the command starts without
/// it. Input that comes later costs the owner a second prompt, so that wait is longer.
const SILENCE: Duration = Duration::from_millis(250);
const SILENCE_BEFORE_ASKING: Duration = Duration::from_secs(2);

/// Proof that a command was admitted and recorded. Only `Gate::admit` makes one.
pub struct Permit {
    /// The `seq` of its record.
    pub run: u64,
    pub lease: Lease,
    pub input: Input,
    _sealed: (),
}

pub struct Gate<'a> {
    pub args: &'a GuardArgs,
    pub line: &'a [u8],
    pub account: Option<User>,
    pub store: Store,
    pub caller: Caller,
    pub records: Records<'a>,
}

impl<'a> Gate<'a> {
    pub fn new(args: &'a GuardArgs, line: &'a [u8]) -> Result<Self> {
        Ok(Self {
            args,
            line,
            account: args.account.as_deref().map(find_account).transpose()?,
            store: Store::new(&args.site),
            caller: Caller::find()?,
            records: Records::open(args, line)?,
        })
    }

    pub fn admit(&mut self) -> Result<Permit, Stop> {
        // sudo cannot tell sshd's call from a command's.
        if self.account.is_some() && !self.caller.is_outside_all_guards {
            return Err(Stop::refused("a command cannot call the guard", "send it over ssh"));
        }
        check_line(self.line)?;
        self.open_window()?;

        let asks = self.args.policy.approval.approver.is_some();
        let silence = if asks { SILENCE_BEFORE_ASKING } else { SILENCE };
        let mut input = self.take_input(silence, || false)?;
        self.approve(&input, || false)?;
        // The owner took time, and has not seen what came meanwhile.
        if asks && matches!(input, Input::Silent) {
            input = self.take_input(Duration::ZERO, || false)?;
            if !input.bytes().is_empty() {
                self.approve(&input, || false)?;
            }
        }

        let lease = self.still_wanted()?;
        let run = self.records.allow(&input)?;
        Ok(Permit { run, lease, input, _sealed: () })
    }

    /// Input that comes after its command has started passes the same gate as the command did.
    pub fn admit_late_input(&mut self, run: u64, ended: impl Fn() -> bool) -> Result<Input, Stop> {
        let input = self.take_input(Duration::ZERO, &ended)?;
        if !input.bytes().is_empty() {
            self.approve(&input, &ended)?;
            self.still_wanted()?;
            self.records.late_input(run, &input)?;
        }
        Ok(input)
    }

    fn open_window(&self) -> Result<Lease, Stop> {
        self.store.check_enabled()?;
        let lease = self.store.read()?;
        let now = Moment::now()?;
        lease.filter(|lease| now.seconds_until(&lease.deadline) > 0).ok_or_else(|| {
            let name = &self.args.site.key_name;
            Stop::refused(
                "the window is closed",
                format_args!("ask the owner for one, and say why: key-window open {name} 30"),
            )
        })
    }

    fn still_wanted(&self) -> Result<Lease, Stop> {
        self.caller.check_present()?;
        self.open_window()
    }

    /// Whether a wait for input or for an answer still has a point.
    fn keep_waiting(&self, ended: impl Fn() -> bool) -> Result<(), Stop> {
        if ended() {
            return Err(Stop::refused("the command ended without it", input::SEND_AT_ONCE));
        }
        self.still_wanted().map(drop)
    }

    fn take_input(&self, silence: Duration, ended: impl Fn() -> bool) -> Result<Input, Stop> {
        // Without an approver, the operator could as well run a command to use up the memory.
        let asks = self.args.policy.approval.approver.is_some();
        let turnstile = asks.then(|| self.args.site.state_dir.join(".large-input"));
        let input = input::take(silence, turnstile.as_deref(), || self.keep_waiting(&ended))?;
        // A dropped connection also ends stdin.
        self.caller.check_present()?;
        Ok(input)
    }

    fn approve(&mut self, input: &Input, ended: impl Fn() -> bool) -> Result<(), Stop> {
        let Some(program) = &self.args.policy.approval.approver else { return Ok(()) };
        let lease = self.open_window()?;
        let question = Question::new(self, &lease, input)?;
        let ask = self.records.ask(input)?;
        let subject = if input.bytes().is_empty() { "command" } else { "command and its input" };
        tell(format_args!("{TOOL}: waiting for the owner to approve this {subject}"));
        let answer = approver::ask(program, &question, || self.keep_waiting(&ended));
        self.records.answer(ask, &answer)?;
        answer.verdict
    }
}

fn find_account(name: &str) -> Result<User> {
    if !geteuid().is_root() {
        return Err(Error::new("--account needs root").hint("run `key-window install-guard`"));
    }
    User::from_name(name)?.ok_or_else(|| {
        Error::new(format!("the account {name} does not exist"))
            .hint("run `key-window install-guard` again")
    })
}

/// Refuses what needs a conversation, which the owner could not see whole beforehand.
fn check_line(line: &[u8]) -> Result<(), Stop> {
    if line.trim_ascii().is_empty() {
        return Err(Stop::refused(
            "there is no interactive shell here",
            "ssh HOST 'COMMAND', or for a script: ssh HOST sh -s < SCRIPT",
        ));
    }
    match leash_ssh::transfer_program(&String::from_utf8_lossy(line)) {
        None => Ok(()),
        Some(program) => Err(Stop::refused(
            format_args!("{program} does not work here"),
            "ssh HOST 'cat > FILE' < FILE, or for a folder: tar -c FOLDER | ssh HOST 'tar -x -C PLACE'",
        )),
    }
}
