//! The pipes between the commands, and from them to the caller.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::time::Instant;

use leash_cli::print_error;
use leash_menu::{Redirects, Sink};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::answer::{Answer, Stream};
use crate::TOOL;

pub struct Wiring {
    /// What the last command of a pipeline writes to.
    output: OwnedFd,
    errors: OwnedFd,
    /// The other ends of those two; none if they are the caller's own streams.
    collected: Vec<(Stream, PipeReader)>,
    answer: Answer,
}

/// One command's three streams, before its redirects.
pub struct Streams {
    input: Option<PipeReader>,
    output: OwnedFd,
    errors: OwnedFd,
}

pub enum Woken {
    Ready,
    Deadline,
    CallerGone,
}

impl Wiring {
    pub fn collecting(answer: Answer) -> io::Result<Self> {
        let mut collected = Vec::new();
        let mut pipe = |stream| -> io::Result<OwnedFd> {
            let (reader, writer) = io::pipe()?;
            collected.push((stream, reader));
            Ok(writer.into())
        };
        Ok(Self { output: pipe(Stream::Output)?, errors: pipe(Stream::Errors)?, collected, answer })
    }

    pub fn direct() -> io::Result<Self> {
        let (output, errors) = (
            io::stdout().as_fd().try_clone_to_owned()?,
            io::stderr().as_fd().try_clone_to_owned()?,
        );
        Ok(Self { output, errors, collected: Vec::new(), answer: Answer::new(0) })
    }

    /// Takes `input` for this command, and leaves there what the next one reads.
    pub fn streams(&self, input: &mut Option<PipeReader>, last: bool) -> io::Result<Streams> {
        let (next, output) = if last {
            (None, self.output.try_clone()?)
        } else {
            let (reader, writer) = io::pipe()?;
            (Some(reader), writer.into())
        };
        Ok(Streams {
            input: std::mem::replace(input, next),
            output,
            errors: self.errors.try_clone()?,
        })
    }

    /// Says something in ro-menu's own name, which no redirect or cut hides.
    pub fn tell(&mut self, message: impl Display) {
        let message = format!("{TOOL}: {message}");
        if self.collected.is_empty() {
            print_error(message)
        } else {
            self.answer.add_notice(message)
        }
    }

    /// Collects output until `awaited` is readable.
    pub fn pump_until(&mut self, awaited: &OwnedFd, deadline: Instant) -> io::Result<Woken> {
        // Without a terminal, sshd sends no signal when the client leaves; it only closes these.
        // The root step watches stderr, since its stdout also closes when a `head` has had enough.
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let caller = if self.collected.is_empty() { stderr.as_fd() } else { stdout.as_fd() };
        loop {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(Woken::Deadline);
            };
            let mut watched =
                vec![PollFd::new(awaited, PollFlags::IN), PollFd::new(&caller, PollFlags::empty())];
            watched.extend(self.collected.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)));
            let timeout = Timespec::try_from(left).map_err(io::Error::other)?;
            rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout)))?;
            match [0, 1].map(|index| !watched[index].revents().is_empty()) {
                [true, _] => return Ok(Woken::Ready),
                [_, true] => return Ok(Woken::CallerGone),
                _ => self.drain()?,
            }
        }
    }

    /// Takes what the pipes hold now and no more, so that a flood cannot keep us here.
    pub fn drain(&mut self) -> io::Result<()> {
        for (stream, pipe) in &mut self.collected {
            let mut bytes = vec![0; rustix::io::ioctl_fionread(&pipe)? as usize];
            pipe.read_exact(&mut bytes)?;
            self.answer.add(*stream, bytes);
        }
        Ok(())
    }

    pub fn into_answer(mut self) -> Answer {
        // What a timed-out command had written is still worth having.
        let _ = self.drain();
        self.answer
    }
}

impl Streams {
    pub fn attach(self, mut command: Command, redirects: Redirects) -> io::Result<Command> {
        let stdio = |sink| Ok::<_, io::Error>(self.open(sink)?.map_or(Stdio::null(), Stdio::from));
        command.stdout(stdio(redirects.stdout)?).stderr(stdio(redirects.stderr)?);
        // Never the client's stdin.
        command.stdin(self.input.map_or(Stdio::null(), Stdio::from));
        Ok(command)
    }

    /// Writes an error where the command's own would have gone. It is dropped if
    /// an earlier command has filled that pipe, since only we would ever empty it.
    pub fn complain(self, redirects: Redirects, message: impl Display) {
        let has_room = |sink: &File| {
            poll(&mut [PollFd::new(sink, PollFlags::OUT)], Some(&Timespec::default())) == Ok(1)
        };
        if let Some(mut sink) = self.open(redirects.stderr).ok().flatten().filter(has_room) {
            let _ = sink.write_all(format!("{TOOL}: {message}\n").as_bytes());
        }
    }

    fn open(&self, sink: Sink) -> io::Result<Option<File>> {
        let end = match sink {
            Sink::Output => &self.output,
            Sink::Errors => &self.errors,
            Sink::Null => return Ok(None),
        };
        Ok(Some(end.try_clone()?.into()))
    }
}
