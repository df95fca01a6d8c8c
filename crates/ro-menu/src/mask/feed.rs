//! Gives a program the masked text of its files, each through a pipe. That takes no disk space.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Duration;

use leash_mask::log::LogFile;
use leash_mask::{LONGEST_BARE_SECRET, MASK, Source, is_bare_secret};
use leash_menu::policy::Program;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::FdFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::ahead::run_ahead;
use super::aliases::Aliases;
use super::argv::{Argument, name_of};
use super::packed;
use super::tail::Tail;
use super::worker::{Worker, pass_file};
use crate::process;

/// A program may leave a file half read, or read several at once. So the next one waits only this long.
const HEAD_START: Duration = Duration::from_millis(2);
/// From this size on, reading, masking and passing on each get a thread.
const LARGE_FILE: u64 = 16 << 20;

pub struct Feed {
    given: PathBuf,
    real: PathBuf,
    pipe: PipeWriter,
    tail: Option<Tail>,
    expects_compressed: bool,
}

/// Puts a pipe in place of each file. The program inherits the ends that come last.
///
/// What is missing, closed or a folder stays, so that the program reports it in its own words.
/// The sandbox lets it read none of those.
pub fn substitute(
    arguments: &mut [Argument],
    program: &Program,
    wanted: bool,
) -> io::Result<(Vec<Feed>, Aliases, Vec<PipeReader>)> {
    let (mut feeds, mut aliases, mut inherited) = (Vec::new(), Aliases::default(), Vec::new());
    if arguments.len() > 100 {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    }
    let tail = Tail::of(program);
    let expects_compressed = ["zcat", "zgrep", "zstdcat"]
        .iter()
        .any(|name| program.words[0].as_bytes().ends_with(name.as_bytes()));
    let fixed = fixed_files(program);
    for Argument { text, path } in arguments.iter_mut().filter(|_| wanted) {
        let named = path.and_then(|it| Some((&it.given, it.opens.as_ref()?)));
        let fixed =
            fixed.iter().find(|(given, _)| given == text).map(|(given, real)| (given, real));
        let Some((given, real)) = named.or(fixed) else { continue };
        if real.is_file() && rustix::fs::access(real, Access::READ_OK).is_ok() {
            let (reader, pipe) = io::pipe()?;
            rustix::io::fcntl_setfd(&reader, FdFlags::empty())?;
            if program.user.is_some() {
                // Root's pipe, which another account opens again by its name.
                rustix::fs::fchmod(&reader, Mode::RUSR | Mode::ROTH)?;
            }
            let flag = &text.as_bytes()[..text.len() - given.as_os_str().len()];
            let alias = aliases.add(reader.as_raw_fd(), given);
            *text = [OsStr::from_bytes(flag), alias.as_ref()].into_iter().collect();
            feeds.push(Feed {
                given: given.clone(),
                real: real.clone(),
                pipe,
                tail,
                expects_compressed,
            });
            inherited.push(reader);
        }
    }
    Ok((feeds, aliases, inherited))
}

pub fn opens_files(program: &Program) -> bool {
    program.paths.iter().any(|path| path.opens.is_some()) || !fixed_files(program).is_empty()
}

/// The files in an entry's `run`, where that is a filter which the caller can steer.
fn fixed_files(program: &Program) -> Vec<(PathBuf, PathBuf)> {
    const TAKE_A_SCRIPT: [&str; 7] = ["grep", "egrep", "fgrep", "zgrep", "sed", "awk", "jq"];
    const OTHERS: [&str; 6] = ["head", "tail", "cut", "sort", "uniq", "wc"];
    let (name, run) = (name_of(program), program.entry.run.as_deref().unwrap_or_default());
    let is_filter = TAKE_A_SCRIPT.contains(&name) || OTHERS.contains(&name);
    if !is_filter || program.arguments.len() < run.len() {
        return Vec::new();
    }
    let has_script_flag =
        program.argv().iter().any(|it| ["-e", "-f"].iter().any(|flag| it.starts_with(flag)));
    let takes_script = TAKE_A_SCRIPT.contains(&name);
    let is_operand = |pair: &&[String]| {
        !(pair[1].starts_with('-') || takes_script && ["-e", "-f"].contains(&&*pair[0]))
    };
    let operands = run.windows(2).filter(is_operand).map(|pair| PathBuf::from(&pair[1]));
    let files =
        operands.skip(usize::from(takes_script && !has_script_flag)).filter(|it| it.is_absolute());
    files.filter_map(|file| Some((file.clone(), file.canonicalize().ok()?))).collect()
}

/// Nothing waits for these threads, which may be stuck on a dead disk. They end when their reader does.
pub fn start(feeds: Vec<Feed>, worker: Worker) -> io::Result<()> {
    if feeds.is_empty() {
        return Ok(());
    }
    process::spawn_thread(move || {
        for feed in feeds.into_iter().take_while(Feed::has_reader) {
            let (running, ended) = mpsc::channel::<()>();
            let (own, what) = (worker.clone(), format!("cannot read {}", feed.given.display()));
            let started = process::spawn_thread(move || {
                let sent = feed
                    .send(&own)
                    .or_else(|why| if feed.has_reader() { Err(why) } else { Ok(()) });
                own.report.note_failure(sent, what);
                drop(running);
            });
            worker
                .report
                .note_failure(started.map(drop), "cannot read so many large files at once");
            let _ = ended.recv_timeout(HEAD_START);
        }
    })
    .map(drop)
}

impl Feed {
    fn has_reader(&self) -> bool {
        poll(&mut [PollFd::new(&self.pipe, PollFlags::empty())], Some(&Timespec::default()))
            == Ok(0)
    }

    fn send(&self, worker: &Worker) -> io::Result<()> {
        // The path had no links when it was checked, and was no named pipe.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file =
            File::from(openat2(CWD, &self.real, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
        worker.lower_rights()?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        // Files in /proc have no size, and some answer only one read.
        let mut start = vec![0; metadata.len().min(LONGEST_BARE_SECRET as u64) as usize];
        let length = if start.is_empty() { 0 } else { file.read_at(&mut start, 0)? };
        start.truncate(length);
        let is_open = Mode::from_raw_mode(metadata.mode()).contains(Mode::ROTH);
        if !is_open && length as u64 == metadata.len() && is_bare_secret(&start) {
            return writeln!(worker.report.watch(&self.pipe), "{MASK}");
        }
        let source = if is_open { Source::of_path } else { Source::of_closed_path }(&self.real);

        if let Some(decoder) = packed::decoder(&self.real, &start) {
            worker.report.decompressed.fetch_or(!self.expects_compressed, Ordering::SeqCst);
            return worker.mask(source, &self.pipe, |text| {
                packed::decode(decoder, file, |input, has_failed| {
                    pass_file(LogFile::from_start(&worker.rules), input, has_failed, text)
                })
            });
        }
        let end =
            self.tail.map(|tail| tail.masked_end(&file, metadata.len(), &worker.rules, source));
        let read = |text: &mut dyn Write| {
            pass_file(LogFile::from_start(&worker.rules), &file, || false, text)
        };
        match end.transpose()?.flatten() {
            Some(end) => worker.report.watch(&self.pipe).write_all(&end),
            None if metadata.len() < LARGE_FILE => worker.mask(source, &self.pipe, read),
            None => run_ahead(&self.pipe, |masked| {
                worker.mask(source, masked, |text| run_ahead(text, read))
            }),
        }
    }
}
