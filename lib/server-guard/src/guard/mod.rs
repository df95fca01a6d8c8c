//! `key-window guard`: runs one command for the operator, inside a window.
//!
//! sshd reports a command's status when the process that it started exits, yet what the command
//! detached needs watching until the window ends. So the guard is two processes: the parent,
//! which only waits for a status, and the supervisor.

pub(crate) mod account;
pub(crate) mod admission;
pub(crate) mod approver;
pub(crate) mod caller;
pub(crate) mod detached;
pub(crate) mod grace;
pub(crate) mod input;
pub(crate) mod limits;
pub(crate) mod output;
mod pending_stdin;
mod pipelines;
mod question;
mod records;
mod relay;
pub(crate) mod spawn;
mod stdin_use;
mod supervisor;

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;

use leash_audit::Log;
use leash_cli::{Context, Failure, Result, status};
use leash_host::login_shell;
use leash_process::tree;
use leash_protocol::lease::TOOL;
use nix::sys::prctl;

use crate::args::{GuardArgs, WORK_FOLDER};
use crate::lease_file::LeaseFile;
use crate::plans::{self, Verb};
use account::{become_account, find_user};
use admission::Admission;
use limits::LoginLimits;
use output::tell_operator;
use records::Records;
use supervisor::Supervisor;

pub fn run(args: &GuardArgs) -> u8 {
    if login_shell::is_probe() {
        return login_shell::answer_probe(TOOL, probe(args));
    }
    let start = || -> Result<u8> {
        let limits = if args.account.is_some() { limits::lift()? } else { LoginLimits::default() };
        let (status_in, status_out) = std::io::pipe()?;
        prctl::set_child_subreaper(true)?;
        if leash_process::fork()?.is_none() {
            return supervise(args, limits, status_out).map(|()| 0);
        }
        drop(status_out);
        Ok(wait_for_status(args, status_in))
    };
    start().context("cannot start the guard").unwrap_or_else(|error| {
        tell_operator(error.render(TOOL, "error"));
        status::BROKEN
    })
}

/// Tries what a real command needs, with `true` for the command.
fn probe(args: &GuardArgs) -> Result<()> {
    Log::open(&args.common.paths.log, TOOL)?.lock()?;
    LeaseFile::new(&args.common.paths).read()?;
    let mut command = leash_process::system_command("true");
    if let Some(user) = find_user(args.account.as_deref())? {
        limits::lift()?;
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).current_dir(WORK_FOLDER);
    }
    leash_process::run(&mut command).map(drop)
}

fn wait_for_status(args: &GuardArgs, mut status_in: PipeReader) -> u8 {
    let mut status = [0];
    if status_in.read_exact(&mut status).is_ok() {
        return status[0];
    }
    // The supervisor has died, and its command must not run on unwatched.
    tree::kill_descendants();
    tell_operator(format_args!("{TOOL}: error: the guard was killed, and its command with it"));
    if Verb::parse(&leash_ssh::requested_line()).is_some() {
        plans::settle_once(&args.common.paths);
    }
    status::BROKEN
}

fn supervise(args: &GuardArgs, limits: LoginLimits, mut status_out: PipeWriter) -> Result<()> {
    caller::become_supervisor()?;
    output::never_block()?;
    let line = leash_ssh::requested_line();

    let mut report = |status: u8| {
        // sshd waits for our streams to close. If the parent is gone, nobody is left to tell.
        let _ = output::close_streams();
        let _ = status_out.write_all(&[status]);
    };
    let serve = || -> Result<(), Failure> {
        let mut admission = Admission::new(args, &line, limits)?;
        if let Some(verb) = Verb::parse(&line) {
            return plans::serve(verb?, admission, &mut report);
        }
        let (permit, input) = admission.admit()?;
        let mut supervisor = Supervisor::start(admission, permit, input)?;
        report(supervisor.wait_for_command());
        supervisor.wait_for_detached();
        Ok(())
    };
    if let Err(failure) = serve() {
        report(refuse(args, &line, &failure));
    }
    Ok(())
}

fn refuse(args: &GuardArgs, line: &[u8], failure: &Failure) -> u8 {
    // The refusal stands whether or not it can be recorded.
    let _ = Records::open(args, line).and_then(|mut records| records.refuse(failure));
    tell_operator(failure.render(TOOL));
    // Answering SFTP means reading the client's packets, which root need not do.
    if find_user(args.account.as_deref())
        .and_then(|account| become_account(account.as_ref()))
        .is_ok()
    {
        leash_ssh::explain_to_sftp_client(line, &failure.render(TOOL));
    }
    failure.status()
}
