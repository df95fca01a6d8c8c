//! A caller who picks from a log could leave out the message that marks a secret. So the program
//! runs once more without that choice, and what is secret there is hidden in the answer.

use std::io::{self, ErrorKind};
use std::mem::take;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use leash_cli::Result;
use leash_mask::log::{Known, Layout, Line, Note, Omissions};
use leash_menu::policy::Program;

use super::notes::{Reading, take_notes};
use super::reader::Reader;
use super::wider_runs::{self, LOOK_BACK, Run};
use super::worker::Worker;
use crate::process::{self, Job};

/// How many chunks of notes the wider runs may be ahead of the answer.
const CHUNKS_AHEAD: usize = 16;

pub struct Context {
    pub layout: Layout,
    pub omits: Omissions,
    /// `None` if the caller has left nothing out.
    learned: Option<Mutex<Learned>>,
}

impl Context {
    /// Starts the wider runs of `program`, which is about to start as `command`.
    pub fn read(
        job: &mut Job,
        program: &Program,
        command: &Command,
        reader: Reader,
        is_merged: bool,
        worker: &Worker,
    ) -> Result<Self> {
        let (runs, omits) = wider_runs::of(program, reader, is_merged);
        let (layout, format) = (reader.layout(program), reader.wider_format(program));
        let Some(last) = runs.last() else { return Ok(Self { layout, omits, learned: None }) };
        // The others may print several logs, one after the other.
        let limit = if reader == Reader::Journalctl { 2 * LOOK_BACK } else { usize::MAX };
        // A container logs on both streams, and each is a text of its own.
        let (mut outputs, mut errors) = (Vec::new(), Vec::new());
        for Run { arguments, omits, .. } in &runs {
            let folder = command.get_current_dir().unwrap_or(Path::new("/"));
            let mut wider = process::command(command.get_program().as_ref(), folder);
            wider.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
            let (output, error) = (io::pipe()?, io::pipe()?);
            wider.args(arguments).stdin(Stdio::null()).stdout(output.1).stderr(error.1);
            job.start_context_run(program, wider)?;
            outputs.push((output.0, *omits));
            errors.push((error.0, *omits));
        }
        let (sender, notes) = sync_channel(CHUNKS_AHEAD);
        let readers = [outputs, errors].into_iter().map(|pipes| {
            let (worker, sender) = (worker.clone(), sender.clone());
            process::spawn_thread(move || {
                worker.lower_rights()?;
                take_notes(pipes, format, limit, &worker.rules, &sender)
            })
        });
        let learned = Learned {
            known: Known::default(),
            notes,
            readers: readers.collect::<io::Result<_>>()?,
            stopped: Arc::clone(&job.stopped),
            reads_to_end: !last.ends_early,
            // The journal's filters reach further back than any run, unless one keeps them.
            reaches_answer: reader != Reader::Journalctl
                || !omits.anywhere
                || runs.iter().any(|run| run.omits.is_some_and(|it| it.anywhere)),
            failure: None,
        };
        Ok(Self { layout, omits, learned: Some(Mutex::new(learned)) })
    }

    /// Waits for the wider runs: until they have got to this line if they start where the answer does,
    /// and otherwise until they end.
    pub fn inform(&self, line: &mut Line) -> io::Result<()> {
        let Some(learned) = &self.learned else { return Ok(()) };
        let mut learned = learned.lock().unwrap_or_else(PoisonError::into_inner);
        while learned.is_reading() && (self.omits.start || !learned.known.claim(line)) {
            learned.failure = learned.receive().err().map(|error| error.kind());
        }
        learned.known.inform(line);
        // With only a part of the context, nothing may be shown.
        learned.failure.map_or(Ok(()), |why| Err(why.into()))
    }
}

struct Learned {
    known: Known,
    notes: Receiver<Vec<Note>>,
    /// Empty once they have ended.
    readers: Vec<JoinHandle<io::Result<Vec<Reading>>>>,
    stopped: Arc<AtomicBool>,
    reads_to_end: bool,
    reaches_answer: bool,
    failure: Option<ErrorKind>,
}

impl Learned {
    fn is_reading(&self) -> bool {
        !self.readers.is_empty() && self.failure.is_none()
    }

    fn receive(&mut self) -> io::Result<()> {
        if let Ok(notes) = self.notes.recv() {
            return notes.into_iter().try_for_each(|note| self.known.add(note));
        }
        let join = |reader: JoinHandle<_>| reader.join().unwrap_or(Err(ErrorKind::Other.into()));
        let readings = take(&mut self.readers).into_iter().map(join);
        let readings =
            Vec::from_iter(readings.collect::<io::Result<Vec<_>>>()?.into_iter().flatten());
        let entries: usize = readings.iter().map(|it| it.entries).sum();
        // Not all that the program counts as a line is printed as one.
        self.known.is_whole_log = self.reads_to_end && entries < LOOK_BACK / 2;
        self.known.covers_other = self.reaches_answer && !readings.iter().any(|it| it.is_cut_short);
        self.known.ends_within_a_value = readings.iter().any(|it| it.is_within_a_value);
        if self.stopped.load(Ordering::SeqCst) { Err(ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }
}
