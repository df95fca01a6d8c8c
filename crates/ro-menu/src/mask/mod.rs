//! Masks text at its source, so that no filter and no search of the caller's ever sees a secret.
//!
//! A program reads its files from pipes that carry their masked text, and what it prints goes
//! through the masker on its way to the next command. Threads do both, and none of them is root.

mod ahead;
mod aliases;
pub mod arguments;
mod argv;
mod context;
mod cuts;
mod feed;
mod lines;
mod notes;
mod packed;
mod reader;
mod report;
mod secret_files;
mod tail;
mod wider_runs;
mod worker;

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use leash_cli::{Error, Result};
use leash_mask::{Rules, Source};
use leash_menu::policy::{Masking, Menu, Program, Subject};

use crate::process::{self, Job};
use context::Context;
use cuts::Cut;
pub use feed::opens_files;
use reader::Reader;
pub use report::Report;
use secret_files::SecretFiles;
use worker::{Worker, copy};

/// Where a program's output goes. `None` is /dev/null.
pub struct Outputs {
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
    /// Whether both lead to one place, and must keep their order.
    pub merged: bool,
}

impl Outputs {
    pub fn attach(self, command: &mut Command) {
        let stdio = |end: Option<OwnedFd>| end.map_or(Stdio::null(), Stdio::from);
        command.stdout(stdio(self.stdout)).stderr(stdio(self.stderr));
    }
}

/// Starts the programs of one line, or of one root step.
pub struct Masks<'a> {
    pub menu: &'a Menu,
    pub report: Arc<Report>,
    pub is_root_step: bool,
}

impl Masks<'_> {
    /// Starts `program` as `command`, which has its path, its folder and its input.
    pub fn start(
        &self,
        job: &mut Job,
        program: &Program,
        mut command: Command,
        outputs: Outputs,
    ) -> Result<()> {
        let mut arguments = arguments::rewrite(program).0;
        let opens_pipes = program.entry.mask != Masking::Output;
        let (feeds, aliases, inherited) = feed::substitute(&mut arguments, program, opens_pipes)?;
        command.args(arguments.iter().map(|argument| &argument.text));
        let source = (program.entry.mask != Masking::Input).then(|| source_of(program));
        if source.is_none() && feeds.is_empty() {
            outputs.attach(&mut command);
            return job.start(program, command);
        }

        let worker = Worker {
            rules: Arc::new(Rules::new(&self.menu.masks)?),
            report: Arc::clone(&self.report),
            gives_up_root: self.is_root_step,
        };
        let aliases = Arc::new(aliases);
        let cut = Cut::of(program);
        let read = |it| Context::read(job, program, &command, it, outputs.merged, &worker);
        let context = Reader::of(program).map(read).transpose()?.map(Arc::new);
        let secret_files = SecretFiles::new(self.menu, program)?;
        let relay = |end: OwnedFd| {
            let (worker, aliases, context) =
                (worker.clone(), Arc::clone(&aliases), context.clone());
            let (stopped, secret_files) = (Arc::clone(&job.stopped), secret_files.clone());
            relay(job, &self.report, move |input| {
                worker.lower_rights()?;
                let mut output = aliases.restore(File::from(end));
                match source {
                    None => copy(input, &mut output)?,
                    Some(source) => worker.mask(source, &mut output, |masker| {
                        let was_stopped = || stopped.load(Ordering::SeqCst);
                        worker.pass_output(
                            input,
                            was_stopped,
                            cut,
                            secret_files,
                            context.as_deref(),
                            masker,
                        )
                    })?,
                }
                output.finish()
            })
        };
        let stdout = outputs.stdout.map(relay).transpose()?;
        let stderr = match &stdout {
            Some(stdout) if outputs.merged => Some(stdout.try_clone()?),
            _ => outputs.stderr.map(relay).transpose()?,
        };
        Outputs { stdout, stderr, ..outputs }.attach(&mut command);
        job.start(program, command)?;
        drop(inherited);
        Ok(feed::start(feeds, worker)?)
    }

    /// For the root step's output, which is masked already: notes whether it holds a mask.
    pub fn watch(&self, job: &Job, end: OwnedFd) -> io::Result<OwnedFd> {
        let report = Arc::clone(&self.report);
        relay(job, &self.report, move |input| copy(input, &mut report.watch(File::from(end))))
    }
}

/// Makes a pipe that `work` reads on a thread, and returns its other end. The job waits for it.
fn relay(
    job: &Job,
    report: &Arc<Report>,
    work: impl FnOnce(io::PipeReader) -> io::Result<()> + Send + 'static,
) -> io::Result<OwnedFd> {
    let ((reader, writer), report) = (io::pipe()?, Arc::clone(report));
    let running: PipeWriter = job.keep_open()?;
    process::spawn_thread(move || {
        report.note_failure(work(reader), "cannot pass the output on");
        drop(running);
    })?;
    Ok(writer.into())
}

fn source_of(program: &Program) -> Source {
    let last = program.arguments.last().map_or(Path::new(&program.name), Path::new);
    let prints_it = ["env", "printenv", "show-environment"].iter().any(|it| last.ends_with(it));
    let shows_it = program.shows == Some(Subject::Environment);
    if shows_it || prints_it && program.paths.is_empty() {
        Source::Environment
    } else if argv::name_of(program) == "crontab" {
        Source::WithVariables
    } else {
        Source::Text
    }
}

/// An error of ro-menu's own, which can quote the menu.
pub fn in_error(error: Error) -> Error {
    let (masked, _) = Rules::built_in().mask(Source::Text, error.message.as_bytes());
    Error { message: String::from_utf8_lossy(&masked).into(), ..error }
}
