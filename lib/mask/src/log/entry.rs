//! Divides a log into entries, and finds the sender and the message of each.

use std::io;
use std::mem::take;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::{Finder, find};

use super::{byte_arrays, prefix};

/// What is longer is divided.
const MAX_ENTRY_BYTES: usize = 4 << 20;
/// Docker and containerd store a longer line in pieces of this size, and count each as a message.
/// A piece can come back longer, with three bytes for each that was not UTF-8.
pub(super) const PIECE_BYTES: usize = 16 << 10;
const TIME_BYTES: usize = "2027-01-31T12:00:00.123456789Z ".len();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// `TIME HOST SENDER: MESSAGE`
    Short,
    /// The same, a prefix and a message, or a line of a container's log file, among any other lines.
    File,
    Verbose,
    Json,
    /// The message, perhaps after a container's name and a time.
    Bare {
        has_names: bool,
        has_times: bool,
    },
}

/// Gathers the lines of each entry.
pub struct Entries {
    format: Format,
    text: Vec<u8>,
}

impl Entries {
    pub fn new(format: Format) -> Self {
        Self { format, text: Vec::new() }
    }

    pub fn add(
        &mut self,
        lines: &[u8],
        mut pass: impl FnMut(Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        for line in lines.split_inclusive(|byte| *byte == b'\n') {
            let goes_on = match self.format {
                _ if !self.text.ends_with(b"\n") => true,
                Format::Short | Format::Verbose => line[0] == b' ',
                Format::Json => b"\t}".contains(&line[0]),
                Format::Bare { .. } | Format::File => false,
            };
            if !goes_on || self.text.len() >= MAX_ENTRY_BYTES {
                self.finish(&mut pass)?;
            }
            self.text.extend(line);
            // The next line may be long in coming.
            if matches!(self.format, Format::Bare { .. }) && line.ends_with(b"\n") {
                self.finish(&mut pass)?;
            }
        }
        Ok(())
    }

    /// Ends the entry.
    pub fn finish(&mut self, pass: impl FnOnce(Entry) -> io::Result<()>) -> io::Result<()> {
        match take(&mut self.text) {
            text if text.is_empty() => Ok(()),
            text if self.format == Format::Json => {
                pass(Entry::new(byte_arrays::to_strings(&text)?, self.format))
            }
            text => pass(Entry::new(text, self.format).without_inner_times(self.format)),
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub text: Vec<u8>,
    pub(super) message: Option<Message>,
}

/// Its ranges are in the entry's text.
#[derive(Clone, Default)]
pub(super) struct Message {
    range: Range<usize>,
    /// Empty if the format names none, as is `process`.
    pub program: Range<usize>,
    pub process: Range<usize>,
    pub is_json: bool,
    /// How far its further lines are indented.
    column: usize,
}

impl Entry {
    pub(super) fn new(text: Vec<u8>, format: Format) -> Self {
        let lines = text.strip_suffix(b"\n").unwrap_or(&text);
        let message = match format {
            Format::Short => in_short(lines),
            Format::Verbose => in_verbose(lines),
            Format::Json => in_json(lines),
            Format::Bare { has_names, has_times } => Some(in_bare(lines, has_names, has_times)),
            Format::File => in_file(lines),
        };
        Self { text, message }
    }

    /// Docker puts the time before each piece of a line, even in the middle of a secret.
    fn without_inner_times(mut self, format: Format) -> Self {
        if let (Format::Bare { has_times: true, .. }, Some(message)) = (format, &mut self.message) {
            let start = message.range.start;
            let mut piece = start;
            while let Some(at) = time_after_piece(&self.text, start, piece) {
                self.text.drain(at..at + TIME_BYTES);
                message.range.end -= TIME_BYTES;
                piece = at;
            }
        }
        self
    }

    /// As its sender wrote it.
    pub(super) fn read_message(&self) -> Option<Vec<u8>> {
        let Message { range, is_json, column, .. } = self.message.as_ref()?;
        let text = &self.text[range.clone()];
        if *is_json {
            let quoted = format!("\"{}\"", String::from_utf8_lossy(text));
            return Some(
                serde_json::from_str(&quoted).map_or_else(|_| text.into(), String::into_bytes),
            );
        }
        let lines = text.split(|byte| *byte == b'\n').enumerate();
        Some(Vec::from_iter(lines.map(|(at, line)| &line[at.min(1) * column..])).join(&b'\n'))
    }

    pub(super) fn replace_message(&mut self, text: &[u8]) {
        let Some(Message { range, is_json, column, .. }) = &mut self.message else { return };
        let spelled = if *is_json {
            let quoted = leash_cli::to_json(&String::from_utf8_lossy(text));
            quoted.as_bytes()[1..quoted.len() - 1].into()
        } else {
            let line_break = [&b"\n"[..], &b" ".repeat(*column)].concat();
            Vec::from_iter(text.split(|byte| *byte == b'\n')).join(&*line_break)
        };
        let replaced = range.clone();
        range.end = range.start + spelled.len();
        self.text.splice(replaced, spelled);
    }
}

/// Where Docker's time follows the piece that starts at `piece`, in the message that starts at `start`.
fn time_after_piece(text: &[u8], start: usize, piece: usize) -> Option<usize> {
    let end = piece + PIECE_BYTES;
    if time_at(text, end).is_some() {
        return Some(end);
    }
    // After a longer piece, it is known by being the line's own.
    let rest = text.get(end..)?;
    let own = time_at(text, start.checked_sub(TIME_BYTES)?)?;
    Some(end + find(rest, own)?)
}

fn time_at(text: &[u8], at: usize) -> Option<&[u8]> {
    text.get(at..at + TIME_BYTES).filter(|it| matches!(it, [b'2', _, _, _, b'-', .., b'Z', b' ']))
}

fn after(text: &[u8], mark: &str) -> Option<usize> {
    Some(find(text, mark.as_bytes())? + mark.len())
}

fn line_end(text: &[u8], start: usize) -> usize {
    memchr::memchr(b'\n', &text[start..]).map_or(text.len(), |at| start + at)
}

/// A message that goes on over the lines that are indented to its `column`.
fn indented(text: &[u8], start: usize, column: usize) -> Message {
    let is_indented =
        |at| text.get(at..at + column).is_some_and(|it| it.iter().all(|byte| *byte == b' '));
    let mut end = line_end(text, start);
    while is_indented(end + 1) {
        end = line_end(text, end + 1);
    }
    Message { range: start..end, column, ..Message::default() }
}

fn in_short(text: &[u8]) -> Option<Message> {
    let start = after(&text[..line_end(text, 0)], ": ").filter(|_| !text.starts_with(b" "))?;
    let sender = memchr::memrchr(b' ', &text[..start - 1])?;
    let id = memchr::memchr(b'[', &text[sender..start]).map_or(start - 2, |at| sender + at);
    Some(Message { program: sender..id, process: id..start - 2, ..indented(text, start, start) })
}

fn in_verbose(text: &[u8]) -> Option<Message> {
    const MESSAGE: &str = "\n    MESSAGE=";
    let message = indented(text, after(text, MESSAGE)?, MESSAGE.len() - 1);
    Some(with_sender(message, |name| {
        after(text, &format!("\n    {name}=")).map(|at| at..line_end(text, at))
    }))
}

fn in_json(text: &[u8]) -> Option<Message> {
    let field = |name: &str| {
        let rest = text[after(text, &format!("\"{name}\""))?..].trim_ascii_start();
        let value = rest.strip_prefix(b":")?.trim_ascii_start().strip_prefix(b"\"")?;
        let mut is_escaped = false;
        let length = value.iter().position(|byte| {
            let is_end = *byte == b'"' && !is_escaped;
            is_escaped = *byte == b'\\' && !is_escaped;
            is_end
        })?;
        Some(text.len() - value.len()..text.len() - value.len() + length)
    };
    Some(with_sender(
        Message { range: field("MESSAGE")?, is_json: true, ..Message::default() },
        field,
    ))
}

fn with_sender(message: Message, field: impl Fn(&str) -> Option<Range<usize>>) -> Message {
    let program = field("SYSLOG_IDENTIFIER").or_else(|| field("_COMM")).unwrap_or_default();
    Message { program, process: field("_PID").unwrap_or_default(), ..message }
}

/// Swarm puts the time before the name, and the others after it.
fn in_bare(line: &[u8], has_names: bool, has_times: bool) -> Message {
    let after_time = |at: usize| match line[at..] {
        [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..] if has_times => {
            Some(at + after(&line[at..], " ")?)
        }
        _ => None,
    };
    // Compose starts each line by erasing the terminal's.
    let first = if line.starts_with(b"\x1b[2K") { 4 } else { 0 };
    let name = after_time(first).unwrap_or(first);
    let rest = &line[name..];
    let is_name = |end: &usize| !rest[..end - 2].trim_ascii_end().contains(&b' ');
    let in_brackets = || after(rest, "] ").filter(|_| rest.starts_with(b"[pod/"));
    let length = has_names.then(|| after(rest, " | ").filter(is_name).or_else(in_brackets));
    let end = name + length.flatten().unwrap_or(0);
    let start = after_time(end).filter(|_| name == first).unwrap_or(end);
    // Compose pads each name to the longest that it has printed so far.
    let program = name..name + after(&line[name..end], " ").unwrap_or(0);
    Message { range: start..line.len(), program, ..Message::default() }
}

fn in_file(line: &[u8]) -> Option<Message> {
    if let Some(range) = container_message(line) {
        let stream = range.end..(range.end + STREAM.len() + "stdout".len()).min(line.len());
        Some(Message { range, program: stream, is_json: true, ..Message::default() })
    } else if let Some(stream) = cri_stream(line) {
        Some(Message { range: stream.end..line.len(), program: stream, ..Message::default() })
    } else if is_syslog(line) {
        in_short(line)
    } else {
        prefix::length(line).map(|_| Message { range: 0..line.len(), ..Message::default() })
    }
}

/// Follows the message in a line of a container's json-file.
const STREAM: &[u8] = br#"\n","stream":""#;

/// In a line of a container's json-file.
#[inline]
pub fn container_message(line: &[u8]) -> Option<Range<usize>> {
    const START: &[u8] = br#"{"log":""#;
    static END: LazyLock<Finder> = LazyLock::new(|| Finder::new(STREAM));
    Some(START.len()..START.len() + END.find(line.strip_prefix(START)?)?)
}

/// In `TIME stdout F MESSAGE`, as Kubernetes and Podman write their files.
fn cri_stream(line: &[u8]) -> Option<Range<usize>> {
    let start = after(line, " ")?;
    let is_stream =
        ["stdout F ", "stderr F "].iter().any(|it| line[start..].starts_with(it.as_bytes()));
    is_stream.then_some(start..start + "stdout F ".len())
}

/// `TIME HOST SENDER: `, where the time is `2027-01-31T…` or `Jan 31 12:…`.
fn is_syslog(line: &[u8]) -> bool {
    let rest = match line {
        [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', rest @ ..]
        | [b'A'..=b'Z', _, _, b' ', _, b'0'..=b'9', b' ', _, _, b':', rest @ ..] => rest,
        _ => return false,
    };
    let mut words = rest.split(|byte| *byte == b' ').skip(1);
    words.next().is_some_and(|host| !host.is_empty() && !prefix::is_label(host))
        && words.next().is_some_and(|sender| sender.ends_with(b":"))
}
