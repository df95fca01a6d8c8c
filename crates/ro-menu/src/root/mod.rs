//! `ro-menu as-root`: load, check one argv, record, run. It believes nothing of its caller.
//!
//! All that runs as root is here, in `process`, `mask`, `files`, `mounts`, `names` and `record`, and in
//! `leash_menu::policy`. A test keeps those from using anything else of the two crates.

pub mod request;
mod trusted_files;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io, thread};

use leash_audit::Log;
use leash_cli::{Context, Error, Result, print_error, print_json, status};
use leash_menu::policy::{
    FileKind, Masking, Menu, Program, Redirects, Refusal, RefusalKind, Right, Sandbox, Sink,
    Subject,
};
use leash_protocol::record::{Command, Event};
use signal_hook::consts::signal::*;

use crate::files::Files;
use crate::mask::{Masks, Outputs};
use crate::mounts;
use crate::names::{ACCOUNT, TOOL};
use crate::process::account::Account;
use crate::process::{self, Deadline, Ending, Job};
use crate::record::{Caller, report_refusal};
use request::{KEY_VARIABLE, OsText, REQUEST_VARIABLE, RootRequest, Task};

/// How long after its time limit the root step ends, whatever it is waiting for.
const LAST_RESORT: Duration = Duration::from_secs(2);

enum Allowed {
    Run(Box<Program>, Redirects),
    List(PathBuf),
}

pub fn serve() -> Result<u8> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Error::new("as-root is for sudo to run").hint("send the command itself"));
    }
    // sudo passes the account's signals on, and none may leave a command running unwatched.
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGALRM] {
        signal_hook::flag::register(signal, Default::default())?;
    }
    let files = Files::default();
    let mut log = Log::open(&files.log, TOOL)?;
    let menu = files.load_menu(Menu::parse)?;
    let request: RootRequest = serde_json::from_str(&env::var(REQUEST_VARIABLE)?)
        .context("as-root takes one argv from ro-menu, and no command line")?;
    let argv: Vec<OsString> = request.argv.iter().map(OsText::get).collect();
    let folder: PathBuf = request.folder.get();

    let verdict = files.check_enabled().and_then(|()| check(&menu, &argv, &folder, &request));
    let caller = Caller::new(env::var(KEY_VARIABLE).ok(), recorded_line(&argv, &folder, &request));
    log.append(Event::Command, &Command { root: true, ..caller.verdict(verdict.as_ref().err()) })?;
    caller.write_to_syslog(verdict.as_ref().err());
    match verdict {
        Err(refusal) => Ok(report_refusal(&refusal)),
        Ok(Allowed::Run(program, redirects)) => run(&menu, &files, &program, &folder, redirects),
        Ok(Allowed::List(listed)) => {
            let children = FileKind::list(&listed)?;
            print_json(&children.map(|(name, kind)| (OsText::new(name), kind)).collect::<Vec<_>>());
            Ok(0)
        }
    }
}

fn check(
    menu: &Menu,
    argv: &[OsString],
    folder: &Path,
    request: &RootRequest,
) -> Result<Allowed, Refusal> {
    let not_for_root = |program: &Program| {
        let message = format!("{} is not an entry that runs as root", program.name);
        Err(RefusalKind::NotInMenu.because(message, "send the command itself"))
    };
    let redirects = match &request.task {
        Task::Run(redirects) => *redirects,
        Task::List(listed) => {
            let listed: PathBuf = listed.get();
            if menu.check_for_root(&listed).is_none() {
                let program = menu.check_argv(argv, folder)?;
                // The menu may give root only some files of the folder, which a glob must find.
                let mut given = program.paths.iter().map(|path| folder.join(&path.given));
                let holds_files_for_root = given
                    .any(|it| it.parent() == Some(&listed) && menu.check_for_root(&it).is_some());
                let may_list = program.root || program.entry.root_if_closed || holds_files_for_root;
                if !may_list || program.paths.is_empty() {
                    return not_for_root(&program);
                }
            }
            return menu.check_listable(&listed).map(|()| Allowed::List(listed));
        }
    };
    let mut program = menu.check_argv(argv, folder)?;
    let is_hidden = program.shows == Some(Subject::Processes) && mounts::hidepid().is_some();
    if program.entry.any_user && request.user.is_some() {
        program.user.clone_from(&request.user);
    } else if !(program.root || program.entry.root_if_closed || is_hidden) {
        if !has_files_for_root(menu, &program, folder)? {
            return not_for_root(&program);
        }
        // Root only opens the files. The program gets their masked text, and no more rights.
        // The account could look into a program of its own, and may not see all of a certificate's file.
        let has_certificate = program.paths.iter().any(|path| path.right == Right::Certificate);
        program.user = Some(if has_certificate { "nobody" } else { ACCOUNT }.into());
    }
    if program.entry.obeys_files {
        trusted_files::check(menu, &program, folder)?;
    }
    Ok(Allowed::Run(program.into(), redirects))
}

/// Whether the menu lets root open some of a program's files, and the account may read the rest.
fn has_files_for_root(menu: &Menu, program: &Program, folder: &Path) -> Result<bool> {
    let (for_root, others): (Vec<_>, Vec<_>) = program.paths.iter().partition(|path| {
        path.right == Right::Certificate
            || menu.check_for_root(&folder.join(&path.given)) == path.opens
    });
    let others: Vec<&Path> = others.iter().filter_map(|path| path.opens.as_deref()).collect();
    Ok(program.entry.mask != Masking::Output
        && for_root.iter().any(|path| path.opens.is_some())
        && Account::find(ACCOUNT)?.may_read(&others))
}

/// The request as the shell command that would do the same.
fn recorded_line(argv: &[OsString], folder: &Path, request: &RootRequest) -> Vec<u8> {
    let quoted = |path: &Path| shell_words::quote(&path.to_string_lossy()).into_owned();
    let sudo = request.user.iter().flat_map(|user| ["sudo", "-u", user]).map(Into::into);
    let command = shell_words::join(sudo.chain(argv.iter().map(|word| word.to_string_lossy())));
    Vec::from(match &request.task {
        Task::List(listed) => format!("ls -A {} # for {command}", quoted(&listed.get::<PathBuf>())),
        Task::Run(_) if folder == Path::new("/") => command,
        Task::Run(_) => format!("cd {} && {command}", quoted(folder)),
    })
}

fn run(
    menu: &Menu,
    files: &Files,
    program: &Program,
    folder: &Path,
    redirects: Redirects,
) -> Result<u8> {
    let Some(path) = leash_process::find_program(&program.name) else {
        return Ok(status::NOT_INSTALLED);
    };
    leash_config::check_owned_by_root(&path)?;
    if program.shows == Some(Subject::Processes)
        && let Some(group) = mounts::hidepid().and_then(|hidepid| hidepid.exempt)
    {
        nix::unistd::setgroups(&[group])?;
    }
    let end = |sink| match sink {
        Sink::Output => io::stdout().as_fd().try_clone_to_owned().map(Some),
        Sink::Errors => io::stderr().as_fd().try_clone_to_owned().map(Some),
        Sink::Null => Ok(None),
    };
    let errors = if program.entry.hide_errors { Sink::Null } else { redirects.stderr };
    let merged = errors == redirects.stdout;
    let outputs = Outputs { stdout: end(redirects.stdout)?, stderr: end(errors)?, merged };
    let masks = Masks { menu, report: Default::default(), is_root_step: true };
    // Behind a closed folder, the program would report a missing file as one that it may not read.
    let opened = program.paths.iter().flat_map(|path| &path.opens).filter(|_| !program.root);
    for missing in opened.filter(|file| !file.exists()) {
        print_error(
            Error::new(format!("{} does not exist", missing.display())).render(TOOL, "note"),
        );
    }
    let mut job = Job::new(menu, &files.log)?;
    // Many programs look for settings or code in their folder, and the caller chose this one.
    let folder = if program.uses_folder() { folder } else { Path::new("/") };
    env::set_current_dir(folder).context(format_args!("cannot enter {}", folder.display()))?;
    let limit = program.entry.timeout.unwrap_or(menu.settings.timeout).0;
    let deadline = Deadline::after(limit);
    if program.sandbox == Sandbox::DiscardWrites {
        exit_after(limit + LAST_RESORT)?;
    }
    masks.start(&mut job, program, process::command_here(&path), outputs)?;
    // Not stdout, which also closes when a `head` has had enough.
    let ending = job.wait(deadline, io::stderr().as_fd(), &[], || Ok(()))?;
    masks.report.failures().iter().for_each(|it| print_error(it.render(TOOL, "incomplete")));
    Ok(match ending {
        Ending::Exited(statuses) => statuses[0].max((masks.report.failure_count() > 0).into()),
        Ending::OverLimit(limit) => {
            print_error(limit.render(TOOL, "stopped"));
            status::TIMED_OUT
        }
        Ending::CallerGone => status::HUNG_UP,
    })
}

/// Copying the filesystems touches each mount, and waits for ever on a share that is down.
fn exit_after(limit: Duration) -> io::Result<()> {
    process::spawn_thread(move || {
        thread::sleep(limit);
        std::process::exit(status::TIMED_OUT.into());
    })
    .map(drop)
}
