//! Masks each sender's messages as one text, as the sender wrote them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::ops::Range;

use crate::{MASK, Rules, Transcript};

use super::entry::Entry;
use super::{lone_values, prefix};

const MAX_SENDERS: usize = 2048;
const MAX_NAME_BYTES: usize = 128;
/// A block may go on after so many other lines, since most logs mix a program's stdout and stderr.
const MAX_INTERRUPTIONS: usize = 4;

/// What a reading of a log does to each sender's messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Omissions {
    /// It leaves out the first ones.
    pub start: bool,
    /// It leaves out some between the others, or mixes them with another sender's.
    pub anywhere: bool,
}

/// Sees each line before it is masked, and may change what is hidden.
pub type Review<'a> = &'a mut dyn FnMut(&mut Line) -> io::Result<()>;

/// A line of a message.
pub struct Line<'a> {
    /// All of it, with any colours.
    pub(super) written: &'a [u8],
    /// What its sender has put before it, such as a time.
    pub(super) prefix: &'a [u8],
    pub(super) text: &'a [u8],
    pub(super) hidden: Vec<Range<usize>>,
    /// Whether it could be a value whose context is missing. It is then hidden whole.
    pub is_in_doubt: bool,
}

struct Sender<'a> {
    transcript: Transcript<'a>,
    /// Until it has sent an ordinary line, it may be in a block whose start was left out.
    is_in_doubt: bool,
    /// The same after a line that was not all text, and that no other reading shows either.
    has_lost_a_line: bool,
    is_in_traceback: bool,
    /// Whether its last line may be part of a block.
    may_go_on: bool,
    /// The transcript without the lines that may have interrupted that block, and how many more may.
    interrupted: Option<(Transcript<'a>, usize)>,
}

pub struct Senders<'a> {
    rules: &'a Rules,
    omits: Omissions,
    by_name: HashMap<Vec<u8>, Sender<'a>>,
}

impl<'a> Senders<'a> {
    pub fn new(rules: &'a Rules, omits: Omissions) -> Self {
        Self { rules, omits, by_name: HashMap::new() }
    }

    /// Also returns whether the entry has changed.
    pub fn mask(&mut self, mut entry: Entry, review: Review) -> io::Result<(Entry, bool)> {
        let (Some(text), Some(message)) = (entry.read_message(), &entry.message) else {
            return Ok((entry, false));
        };
        if self.by_name.len() > MAX_SENDERS {
            self.by_name.clear();
            self.omits.start = true;
        }
        // A script speaks through many processes, and a server's processes speak at once.
        let name = |range: &Range<usize>| entry.text[range.clone()].iter().take(MAX_NAME_BYTES);
        let mut names = vec![Vec::from_iter(name(&message.program).copied())];
        if !message.process.is_empty() {
            names.push(
                name(&message.program).chain(b" ").chain(name(&message.process)).copied().collect(),
            );
        }
        let mut shown = Vec::with_capacity(text.len());
        for (number, written) in text.split(|byte| *byte == b'\n').enumerate() {
            let plain = without_codes(written);
            let (prefix, text) = plain.split_at(prefix::length(&plain).unwrap_or(0));
            let mut line = Line { written, prefix, text, hidden: Vec::new(), is_in_doubt: false };
            self.read(&names, &mut line, number == 0);
            review(&mut line)?;
            // After a key's first line, the masker would also hide the other fields, and break the JSON.
            let opens_key = text.starts_with(b"-----BEGIN") && text.ends_with(b"PRIVATE KEY-----");
            if line.is_in_doubt
                || opens_key && message.is_json
                || lone_values::is_line_of_a_key(text.trim_ascii())
            {
                line.hide_whole();
            }
            shown.extend(&b"\n"[..number.min(1)]);
            match line.hidden.is_empty() {
                true => shown.extend(written),
                false => shown.extend(line.masked()),
            }
        }
        let has_changed = shown != text;
        if has_changed {
            entry.replace_message(&shown);
        }
        Ok((entry, has_changed))
    }

    /// Whether some sender's next line would be hidden, even if it read like an ordinary message.
    pub fn is_within_a_value(&self) -> bool {
        self.by_name.values().any(|it| !it.transcript.clone().add(b"and so on").is_empty())
    }

    fn read(&mut self, names: &[Vec<u8>], line: &mut Line, is_first: bool) {
        for name in names {
            let sender = self.by_name.entry(name.clone()).or_insert_with(|| Sender {
                transcript: Transcript::new(self.rules),
                is_in_doubt: self.omits.start,
                has_lost_a_line: false,
                is_in_traceback: false,
                may_go_on: false,
                interrupted: None,
            });
            sender.is_in_doubt |= is_first && self.omits.anywhere;
            sender.read(line, self.rules);
        }
    }
}

impl Sender<'_> {
    fn read(&mut self, line: &mut Line, rules: &Rules) {
        let Line { prefix, text, .. } = *line;
        let lacks_context = self.is_in_doubt || self.has_lost_a_line;
        let matters = lacks_context || self.may_go_on || self.interrupted.is_some();
        let could_be_value = matters && lone_values::could_be_one(prefix, text, rules);
        let is_inner = could_be_value || prefix.is_empty() && lone_values::is_indented(text);
        if !text.trim_ascii().is_empty() {
            self.is_in_traceback &= text.starts_with(b"  ");
            self.is_in_traceback |= lone_values::is_frame_of_python(text);
            let is_suspect = could_be_value && !self.is_in_traceback;
            line.is_in_doubt |= self.is_in_doubt && is_suspect;
            if self.has_lost_a_line && is_suspect {
                line.hide_whole();
            }
            self.is_in_doubt &= is_inner;
            self.has_lost_a_line = self.has_lost_a_line && is_inner || is_lost(text);
        }

        let opens = matches!(text.trim_ascii_end(), [.., b':' | b'|' | b'{' | b'[']);
        self.interrupted.take_if(|(_, left)| *left == 0 || opens && !is_inner);
        match &mut self.interrupted {
            Some((resumed, _)) if could_be_value => line.hide(resumed.add(text)),
            Some((_, left)) => *left -= 1,
            None if self.may_go_on && !is_inner && !opens => {
                self.interrupted = Some((self.transcript.clone(), MAX_INTERRUPTIONS));
            }
            None => {}
        }
        let hidden = self.transcript.add(text);
        self.may_go_on = opens || !hidden.is_empty();
        line.hide(hidden);
    }
}

/// Whether the line has made way for journalctl's note or for a mask, since it was not all text.
fn is_lost(line: &[u8]) -> bool {
    line.ends_with(b" blob data]") || line.ends_with(MASK.as_bytes())
}

impl Line<'_> {
    pub(super) fn hide_whole(&mut self) {
        let whole = self.text.len() - self.text.trim_ascii_start().len()..self.text.len();
        self.hidden.extend((!whole.is_empty()).then_some(whole));
    }

    /// In a piece of a line, what looks like a prefix is part of the message.
    pub(super) fn hide_with_prefix(&mut self) {
        self.prefix = b"";
        self.hidden.push(0..self.text.len());
    }

    fn hide(&mut self, parts: Vec<Range<usize>>) {
        self.hidden.retain(|it| !parts.contains(it));
        self.hidden.extend(parts);
    }

    fn masked(mut self) -> Vec<u8> {
        self.hidden.sort_by_key(|range| range.start);
        let (mut shown, mut done) = (Vec::from(self.prefix), None);
        for Range { start, end } in self.hidden {
            if done.is_none_or(|done| done < start) {
                shown.extend([&self.text[done.unwrap_or(0)..start], MASK.as_bytes()].concat());
            }
            done = done.max(Some(end));
        }
        [&shown, &self.text[done.unwrap_or(0)..]].concat()
    }
}

/// A terminal's codes, such as colours, would hide a prefix's end and a line's indentation.
fn without_codes(line: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(0x1b, line).is_none() {
        return line.into();
    }
    let mut parts = line.split(|byte| *byte == 0x1b);
    let mut plain = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let codes = part.iter().take_while(|byte| b"[;0123456789".contains(byte)).count();
        plain.extend(if codes > 0 { part.get(codes + 1..).unwrap_or_default() } else { part });
    }
    plain.into()
}
