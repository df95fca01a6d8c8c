//! Starts one step of a pipeline.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use leash_cli::{Context, Result, escape, status};
use leash_host::{SYSTEM_PATH, find_program};
use leash_menu::{Action, Program, Redirects, Sink, Step};
use nix::unistd::{User, geteuid};

use super::Runner;
use super::group::Group;
use super::sandbox::confined;
use super::wiring::{Streams, Wiring};
use crate::cli::Places;
use crate::serve::{KEY_VARIABLE, LINE_VARIABLE};

impl Runner<'_> {
    /// Adds the step's process to the group, or returns its status if it is over without one.
    pub(super) fn launch(
        &self,
        step: &Step,
        streams: Streams,
        group: &mut Group,
        wiring: &mut Wiring,
    ) -> Result<Option<u8>> {
        let redirects = step.command.redirects;
        let folder = if let Action::Enter(folder) = &step.action { folder } else { &step.folder };
        // After a failed `cd`, nothing runs elsewhere than where its paths were checked.
        if !folder.is_dir() {
            let shown = escape(folder.as_os_str().as_encoded_bytes());
            streams.complain(redirects, format_args!("cd: {shown} is not a folder"));
            return Ok(Some(1));
        }
        let started = match &step.action {
            Action::Enter(_) => return Ok(Some(0)),
            Action::Help(words) => group.spawn(streams.attach(self.help(words)?, redirects)?),
            Action::Run(program) => match find_program(&program.name) {
                None => {
                    streams.complain(
                        redirects,
                        format_args!(
                            "{} is allowed, but not installed on this server",
                            program.name
                        ),
                    );
                    return Ok(Some(status::NOT_INSTALLED));
                }
                // The root step redirects for itself, so that nothing hides its refusal.
                Some(_) if program.root && self.has_sudo_rule() => {
                    group.spawn(streams.attach(self.through_sudo(step)?, Redirects::default())?)
                }
                Some(path) => {
                    report_left_out(program, wiring);
                    let mut redirects = redirects;
                    if program.hide_errors {
                        redirects.stderr = Sink::Null;
                        group.say_on_failure(format!(
                            "{} failed; its messages are not shown, since they can quote secrets",
                            program.name
                        ));
                    }
                    start(&path, program, streams.attach(fresh(&path, folder), redirects)?, group)?
                }
            },
        };
        Ok(started.err().map(|error| {
            wiring
                .tell(format_args!("cannot start {}: {error}", escape(&step.command.to_string())));
            status::BROKEN
        }))
    }

    /// The rule that `install` writes is for its account and its menu. Elsewhere, every entry runs as the caller.
    fn has_sudo_rule(&self) -> bool {
        self.places.menu == Places::default().menu
            && User::from_uid(geteuid())
                .is_ok_and(|user| user.is_some_and(|user| user.name == crate::ACCOUNT))
    }

    fn through_sudo(&self, step: &Step) -> Result<Command> {
        let sudo = find_program("sudo").ok_or_else(|| {
            leash_cli::Error::new("this entry needs root, and sudo is not installed")
        });
        let mut command = fresh(&sudo.hint("the admin can run `ro-menu doctor`")?, Path::new("/"));
        command.arg("-n").arg(own_path()?).arg("as-root");
        let line = match step.folder.to_string_lossy().as_ref() {
            "/" => step.command.to_string(),
            folder => format!("cd {} && {}", shell_words::quote(folder), step.command),
        };
        command.env(LINE_VARIABLE, line);
        command.envs(self.key.map(|key| (KEY_VARIABLE, key)));
        command
            .envs(env::var_os("SSH_CONNECTION").map(|connection| ("SSH_CONNECTION", connection)));
        Ok(command)
    }

    /// `help` is `ro-menu describe`, so that it can stand in a pipeline like any other command.
    fn help(&self, words: &[String]) -> Result<Command> {
        let mut command = fresh(&own_path()?, Path::new("/"));
        let mut menu = OsString::from("--menu=");
        menu.push(std::path::absolute(&self.places.menu)?);
        let style = words.iter().rfind(|word| matches!(word.as_str(), "--json" | "--markdown"));
        command
            .arg(menu)
            .arg("describe")
            .args(style)
            .arg("--")
            .args(words.iter().filter(|word| !word.starts_with("--")));
        Ok(command)
    }
}

fn own_path() -> Result<PathBuf> {
    env::current_exe().context("cannot find ro-menu's own path")
}

/// Nothing of the client's environment gets through: sshd passes LANG and LC_* with any value.
fn fresh(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_clear();
    command.envs([
        ("PATH", SYSTEM_PATH),
        ("HOME", "/"),
        ("LANG", "C.UTF-8"),
        ("TERM", "dumb"),
        ("PAGER", ""),
    ]);
    command
}

/// The outer error is a sandbox that could not be made; the inner one a program that did not start.
fn start(
    path: &Path,
    program: &Program,
    mut command: Command,
    group: &mut Group,
) -> Result<io::Result<()>> {
    // Programs name themselves by argv[0] in their messages, and some act on it.
    std::os::unix::process::CommandExt::arg0(&mut command, &program.name).args(&program.arguments);
    let scratch = program
        .scratch
        .then(|| group.scratch_folder())
        .transpose()
        .context("cannot make a temporary folder")?;
    command.envs(scratch.as_ref().map(|folder| ("TMPDIR", folder)));
    confined(path, program, scratch.as_deref(), || group.spawn(command))
        .context("cannot set up the sandbox")
}

fn report_left_out(program: &Program, wiring: &mut Wiring) {
    const NAMED: usize = 5;
    if program.left_out.is_empty() {
        return;
    }
    let mut names: Vec<String> =
        program.left_out.iter().take(NAMED).map(|path| path.display().to_string()).collect();
    names.extend(
        (program.left_out.len() > NAMED)
            .then(|| format!("{} more", program.left_out.len() - NAMED)),
    );
    wiring.tell(format_args!("left out, as not to be shown: {}", escape(&names.join(", "))));
}
