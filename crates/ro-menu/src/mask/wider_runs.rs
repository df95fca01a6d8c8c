//! Makes the command lines that read a log without the caller's choice of start and of messages.

use std::ffi::OsString;

use leash_mask::log::Omissions;
use leash_menu::policy::Program;

use super::arguments::rewrite;
use super::argv::{Argument, Arguments, name_of};
use super::reader::Reader;

/// How many messages before the start are read.
pub const LOOK_BACK: usize = 1000;
/// These print a container's errors on their own stderr.
const KEEP_STREAMS_APART: [&str; 3] = ["docker", "podman", "crictl"];
/// A match on one of these fields picks whole senders.
const SENDERS_FIELDS: [&str; 4] = ["_SYSTEMD_", "SYSLOG_IDENTIFIER=", "CONTAINER_", "IMAGE_NAME="];

pub struct Run {
    pub arguments: Vec<OsString>,
    /// `None` if it starts the log, or goes on from the last run.
    pub omits: Option<Omissions>,
    pub ends_early: bool,
}

/// `is_merged` is whether the caller's stdout and stderr are one stream.
pub fn of(program: &Program, reader: Reader, is_merged: bool) -> (Vec<Run>, Omissions) {
    let mut arguments = Arguments(rewrite(program).0);
    let (mut runs, mut omits) = (Vec::new(), Omissions::default());
    let run = |arguments: &Arguments, lines, time| Run::new(reader, arguments, lines, time);
    match reader {
        Reader::Journalctl => return of_journalctl(arguments),
        Reader::Status => {
            let lines = arguments.take(&["-n", "--lines"], true).pop();
            runs.push(run(&arguments, widen(lines.as_deref().unwrap_or("10")), None));
            omits.start = true;
        }
        Reader::Dmesg => {
            let filters = ["--since", "-l", "--level", "-f", "--facility"];
            omits.anywhere = !arguments.take(&filters, true).is_empty();
            omits.start = omits.anywhere;
            runs.extend(omits.start.then(|| run(&arguments, None, None)));
        }
        Reader::Containers => {
            let since = arguments.take(&["--since", "--since-time"], true).pop();
            let lines = arguments.take(&["--tail"], true).pop();
            omits.start = since.is_some() || lines.as_ref().is_some_and(|it| it != "all");
            let mixes = is_merged && KEEP_STREAMS_APART.contains(&name_of(program));
            omits.anywhere = mixes | !arguments.take(&["--no-log-prefix"], false).is_empty();
            let lines = lines.as_deref().and_then(widen);
            runs.extend((omits.start || omits.anywhere).then(|| run(&arguments, lines, None)));
        }
    }
    (runs, omits)
}

fn of_journalctl(mut arguments: Arguments) -> (Vec<Run>, Omissions) {
    let run = |it: &Arguments, lines, time| Run::new(Reader::Journalctl, it, lines, time);
    // `--no-tail` would overrule the number of lines.
    arguments.take(&["--no-tail"], false);
    arguments.take(&["-r", "--reverse"], false);
    let has_cursor = !arguments.take(&["-c", "--cursor", "--after-cursor"], true).is_empty();
    let until = arguments.take(&["-U", "--until"], true).pop().map(|it| format!("--until={it}"));
    let since = arguments.take(&["-S", "--since"], true).pop();
    let lines = arguments.take_journal_lines().as_deref().and_then(widen);
    let filtered = arguments.clone();
    let anywhere = take_journal_filters(&mut arguments);

    let mut runs = Vec::new();
    if anywhere && lines.is_some() {
        // A filter keeps the lines of one value together, however old they are, and the start may part them.
        let omits = Some(Omissions { start: true, anywhere });
        runs.push(Run { omits, ..run(&filtered, lines, until.clone()) });
    }
    if let Some(since) = since {
        runs.push(run(&arguments, Some(LOOK_BACK), Some(format!("--until={since}"))));
        runs.push(run(&arguments, None, Some(format!("--since={since}"))));
    }
    // With a filter, the answer can reach back any distance, and the newest messages matter most.
    let needs_newest = anywhere && lines.is_none_or(|it| it > 2 * LOOK_BACK);
    for lines in lines.into_iter().chain(needs_newest.then_some(LOOK_BACK)) {
        runs.push(run(&arguments, Some(lines), until.clone()));
    }
    let start = !runs.is_empty() || has_cursor;
    (runs, Omissions { start, anywhere })
}

impl Run {
    /// It starts so many `lines` from the end. `time` is a flag that says where it starts or ends.
    fn new(
        reader: Reader,
        arguments: &Arguments,
        lines: Option<usize>,
        time: Option<String>,
    ) -> Self {
        let ends_early = time.is_some() || !arguments.clone().take(&["--until"], true).is_empty();
        let lines_flag = if reader == Reader::Containers { "--tail" } else { "--lines" };
        let flags = lines.map(|lines| format!("{lines_flag}={lines}")).into_iter().chain(time);
        let mut words = Vec::from_iter(arguments.0.iter().map(|it| it.text.clone()));
        // Some programs take no flag after an argument, and some none before their subcommand.
        let logs = words.iter().position(|it| it == "logs" && reader == Reader::Containers);
        let at = logs.map_or(0, |at| at + 1);
        words.splice(at..at, flags.map(OsString::from));
        let omits = lines.map(|_| Omissions { start: true, anywhere: false });
        Self { arguments: words, omits, ends_early }
    }
}

/// The number of lines with the context before them. `None` unless they count from the end.
fn widen(lines: &str) -> Option<usize> {
    let count = lines.parse::<usize>().ok().filter(|_| !lines.starts_with('+'))?;
    Some(count.saturating_add(LOOK_BACK))
}

/// Removes what picks among a sender's messages. Returns whether there was any.
fn take_journal_filters(arguments: &mut Arguments) -> bool {
    let count = arguments.0.len();
    arguments.take(&["-p", "--priority", "--facility"], true);
    let picks = |it: &Argument| {
        let text = it.text.to_string_lossy();
        let is_match = !text.starts_with('-') && text.contains('=');
        is_match.then(|| !SENDERS_FIELDS.iter().any(|field| text.starts_with(field)))
    };
    if arguments.0.iter().any(|it| picks(it) == Some(true)) {
        // An alternative that has lost all its matches stands for the whole journal.
        let has_alternatives = arguments.has(&["+"]);
        arguments
            .0
            .retain(|it| it.text != "+" && picks(it).is_none_or(|it| !it && !has_alternatives));
    }
    arguments.0.len() < count
}
