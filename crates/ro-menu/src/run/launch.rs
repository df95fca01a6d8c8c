//! Starts one command of a pipeline: as the account, or through the root step.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use leash_cli::{Error, Result, escape, status, to_json};
use leash_menu::{Action, Masking, Program, Redirects, Sink, Step};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::answer::Answer;
use super::pipes::Streams;
use super::{INCOMPLETE, Runner, omissions, secret_units, sudo};
use crate::mask::{Outputs, arguments, opens_files};
use crate::process::{self, Job};
use crate::root::request::Task;
use crate::search;

pub enum Launch {
    /// With what to say if the process fails, where its own errors are out of sight.
    /// A search of its output is a second process.
    Process { on_failure: Option<Error>, has_search: bool },
    /// The step is over without a process, with this status.
    Done(u8),
}

impl Runner<'_> {
    pub(super) fn launch(
        &self,
        step: &Step,
        streams: Streams,
        job: &mut Job,
        answer: &mut Answer,
    ) -> Result<Launch> {
        let (redirects, folder) = (step.command.redirects, &step.folder);
        // After a failed `cd`, nothing runs elsewhere than where its paths were checked.
        if let Err(why) = folder.join("").metadata()
            && !is_closed(folder)
        {
            let shown = escape(folder.as_os_str().as_encoded_bytes());
            let what = format!("cd: {shown} is not a folder that can be entered: {why}");
            streams.write_error(redirects, what);
            return Ok(Launch::Done(1));
        }
        match &step.action {
            Action::Run(program) => self.launch_program(step, program, streams, job, answer),
            Action::ChangeFolder => Ok(Launch::Done(0)),
            Action::Help(words) => {
                let mut help = self.help(words)?;
                streams.connect(&mut help, redirects)?.attach(&mut help);
                job.spawn(help)?;
                Ok(Launch::Process { on_failure: None, has_search: false })
            }
        }
    }

    fn launch_program(
        &self,
        step: &Step,
        program: &Program,
        streams: Streams,
        job: &mut Job,
        answer: &mut Answer,
    ) -> Result<Launch> {
        let (name, entry, mut redirects) = (&program.name, &program.entry, step.command.redirects);
        let Some(path) = leash_process::find_program(name) else {
            let hint: String = entry.if_missing.iter().map(|it| format!("\nhint: {it}")).collect();
            let what = format!("{name} is allowed, but not installed on this server{hint}");
            streams.write_error(redirects, what);
            return Ok(Launch::Done(status::NOT_INSTALLED));
        };
        let as_root = sudo::is_needed(self.menu, step, program, self.files);
        let expanded = as_root.then(|| sudo::expand(self.menu, step, program, self.key));
        let expanded = expanded.transpose()?.flatten();
        let program = expanded.as_ref().unwrap_or(program);
        if let Some(notice) =
            step.user.as_ref().and_then(|it| omissions::other_account(program, it, as_root))
        {
            answer.note("note", &notice);
        }
        if let Some(paths) = omissions::listed(&program.left_out) {
            answer.note("left out, as not to be shown", &Error::new(paths));
        }
        let on_failure =
            unseen_errors(program, streams.is_piped() && redirects.stderr == Sink::Output);
        if entry.hide_errors {
            redirects.stderr = Sink::Null;
        }
        let mut search = arguments::rewrite(program).1.map(|it| search_command(&it)).transpose()?;

        if as_root {
            // Only the root step knows whether the files that it counts or hashes had secrets.
            let is_unknown = entry.mask == Masking::Input && name != "cat" && opens_files(program);
            self.masks.report.masked.fetch_or(is_unknown, Ordering::SeqCst);
            // A search takes the step's place at its stdout.
            let (of_step, stdout) = match search {
                Some(_) => (Sink::Output, redirects.stdout),
                None => (redirects.stdout, Sink::Output),
            };
            let task = Task::Run(Redirects { stdout: of_step, ..redirects });
            let mut sudo = sudo::request(step, program, task, self.key)?;
            let mut outputs =
                streams.connect(&mut sudo, Redirects { stdout, stderr: Sink::Errors })?;
            search.iter_mut().try_for_each(|search| pipe_into(search, &mut outputs))?;
            outputs.stdout = outputs.stdout.map(|end| self.masks.watch(job, end)).transpose()?;
            outputs.attach(&mut sudo);
            job.spawn(sudo)?;
        } else {
            omissions::of(self.menu, program, &step.folder)
                .for_each(|omission| answer.note(INCOMPLETE, &omission));
            let mut command = process::command(&path, working_folder(program, &step.folder));
            let mut outputs = streams.connect(&mut command, redirects)?;
            search.iter_mut().try_for_each(|search| pipe_into(search, &mut outputs))?;
            let (rewritten, units) = secret_units::rewrite(program).unzip();
            if let Some(report) = units
                && let Some(end) = outputs.stdout.take()
            {
                (outputs.stdout, outputs.merged) =
                    (Some(self.filter_units(job, report, end)?), false);
            }
            self.masks.start(job, rewritten.as_ref().unwrap_or(program), command, outputs)?;
        }
        let has_search = search.map(|search| job.spawn(search)).transpose()?.is_some();
        Ok(Launch::Process { on_failure, has_search })
    }

    /// Returns a pipe, whose text a thread passes on to `end` without the settings of secret units.
    fn filter_units(
        &self,
        job: &Job,
        units: secret_units::Report,
        end: OwnedFd,
    ) -> Result<OwnedFd> {
        let ((reader, writer), running) = (io::pipe()?, job.keep_open()?);
        let (rules, report) = (self.menu.paths()?.clone(), Arc::clone(&self.masks.report));
        let stopped = Arc::clone(&job.stopped);
        process::spawn_thread(move || {
            let lines = BufReader::new(reader).split(b'\n');
            let lines = lines.map(|line| Ok(String::from_utf8_lossy(&line?).into_owned()));
            let cut = std::iter::from_fn(|| {
                stopped.load(Ordering::SeqCst).then(|| Err(ErrorKind::BrokenPipe.into()))
            });
            let output = BufWriter::new(report.watch(File::from(end)));
            let passed = units.filter(&rules, lines.chain(cut), output);
            report.note_failure(passed, "cannot pass the output on");
            drop(running);
        })?;
        Ok(writer.into())
    }

    /// `help` is `ro-menu describe`, so that it can stand in a pipeline like any other command.
    fn help(&self, words: &[String]) -> Result<Command> {
        let mut command = own_command()?;
        command.arg("--menu").arg(std::path::absolute(&self.files.menu)?);
        let style = words.iter().rfind(|word| matches!(word.as_str(), "--json" | "--markdown"));
        command.arg("describe").args(style).arg("--");
        command.args(words.iter().filter(|word| !word.starts_with("--")));
        Ok(command)
    }
}

fn own_command() -> io::Result<Command> {
    Ok(process::command(&std::env::current_exe()?, Path::new("/")))
}

fn search_command(search: &arguments::Search) -> io::Result<Command> {
    let mut command = own_command()?;
    command.arg("search").env(search::VARIABLE, to_json(search));
    Ok(command)
}

/// Puts a filter between a program and its stdout.
fn pipe_into(filter: &mut Command, outputs: &mut Outputs) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    let stdout = outputs.stdout.replace(writer.into());
    outputs.merged = false;
    Outputs { stdout, stderr: None, merged: false }.attach(filter.stdin(reader));
    Ok(())
}

fn is_closed(folder: &Path) -> bool {
    access(folder, Access::EXEC_OK) == Err(Errno::ACCESS)
}

/// Without a relative path a filter needs no folder, so it works in one that only root may enter.
fn working_folder<'f>(program: &Program, folder: &'f Path) -> &'f Path {
    let needs_folder = program.entry.mask != Masking::Input
        || program.paths.iter().any(|path| path.given.is_relative());
    if !needs_folder && is_closed(folder) { Path::new("/") } else { folder }
}

/// What to say if a program fails whose errors the caller will not see.
fn unseen_errors(Program { name, entry, .. }: &Program, errors_are_piped: bool) -> Option<Error> {
    if entry.hide_errors {
        let what =
            format!("{name} failed; its messages are not shown, since they can quote secrets");
        return Some(Error::new(what));
    }
    (errors_are_piped && entry.lists_files()).then(|| {
        Error::new(format!("{name} could not list everything, and its errors went into the pipe"))
            .hint("leave out 2>&1 to see them")
    })
}
