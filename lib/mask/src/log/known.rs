//! What one reading of a log has shown, for another that picks from the same log.

use std::cell::LazyCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::LazyLock;

use super::entry::PIECE_BYTES;
use super::lone_values;
use super::senders::Line;
use crate::{Rules, Source};

/// Bounds the memory that a whole log takes.
const MAX_LINES: usize = 200_000;
const MAX_ENDING_BYTES: usize = 1024;

/// What the wider reading has found in one line of a message.
pub struct Note {
    hash: u64,
    /// If it is so long that it has several pieces, the hash of each ending that the last could have.
    endings: Vec<u64>,
    /// Empty unless earlier lines hide something that the line alone does not.
    secrets: Vec<Range<usize>>,
    could_be_value: bool,
    had_context: bool,
}

impl Note {
    pub fn of(line: &Line, rules: &Rules) -> Self {
        let alone = LazyCell::new(|| rules.hidden(Source::Text, line.text));
        let is_hidden_alone = |part: &Range<usize>| {
            alone.iter().any(|it| it.start <= part.start && part.end <= it.end)
        };
        let needs_context = !line.hidden.iter().all(is_hidden_alone);
        let longest = if line.written.len() >= PIECE_BYTES { MAX_ENDING_BYTES } else { 0 };
        let lengths = (1..=longest).filter(|length| ending_length(*length) == *length);
        Self {
            hash: hash(line.text),
            endings: lengths.map(|length| hash_of_ending(line.written, length)).collect(),
            secrets: if needs_context { line.hidden.clone() } else { Vec::new() },
            could_be_value: lone_values::could_be_one(line.prefix, line.text, rules),
            had_context: !line.is_in_doubt,
        }
    }
}

/// By the hash of each line.
#[derive(Default)]
pub struct Known {
    secrets: HashMap<u64, Vec<Range<usize>>>,
    /// Of lines that could be a value, with whether the reading surely had their context.
    values: HashMap<u64, bool>,
    /// How many more times a line was noted than claimed.
    unclaimed: HashMap<u64, usize>,
    endings: HashSet<u64>,
    /// Whether the reading turned out to leave nothing out.
    pub is_whole_log: bool,
    /// Whether the reading has ended, and had all that the other can pick from the log as it was then.
    pub covers_other: bool,
    pub ends_within_a_value: bool,
}

impl Known {
    pub fn add(&mut self, note: Note) -> io::Result<()> {
        if !note.secrets.is_empty() {
            if self.secrets.len() == MAX_LINES {
                return Err(ErrorKind::OutOfMemory.into());
            }
            let hidden = self.secrets.entry(note.hash).or_default();
            hidden.retain(|it| !note.secrets.contains(it));
            hidden.extend(note.secrets);
        }
        if note.could_be_value && self.values.len() < MAX_LINES {
            *self.values.entry(note.hash).or_default() |= note.had_context;
        }
        if self.unclaimed.len() < MAX_LINES || !note.endings.is_empty() {
            *self.unclaimed.entry(note.hash).or_default() += 1;
        }
        self.endings.extend(note.endings);
        Ok(())
    }

    /// Whether the wider reading has got as far as this line, if both began at the log's start.
    pub fn claim(&mut self, line: &Line) -> bool {
        match self.unclaimed.entry(hash(line.text)) {
            Entry::Vacant(_) => return false,
            Entry::Occupied(count) if *count.get() == 1 => drop(count.remove_entry()),
            Entry::Occupied(count) => *count.into_mut() -= 1,
        }
        true
    }

    /// Adds what is known to be secret in the line, and lifts the doubt if its context is known.
    pub fn inform(&self, line: &mut Line) {
        let hash = hash(line.text);
        // A line that the wider reading did not have is made of pieces of others, or was logged since.
        let is_new = || self.covers_other && !self.unclaimed.contains_key(&hash);
        if self.could_be_piece(line.written) && is_new() {
            line.hide_with_prefix();
        } else if self.ends_within_a_value && is_new() {
            line.hide_whole();
        }
        line.hidden.extend(self.secrets.get(&hash).into_iter().flatten().cloned());
        line.is_in_doubt &= !self.values.get(&hash).is_some_and(|it| *it || self.is_whole_log);
    }

    fn could_be_piece(&self, line: &[u8]) -> bool {
        let ending = || hash_of_ending(line, ending_length(line.len()));
        line.len() >= PIECE_BYTES || !self.endings.is_empty() && self.endings.contains(&ending())
    }
}

/// How much of a last piece is compared. Its length is not known, so this rounds down to one of 36.
fn ending_length(piece: usize) -> usize {
    let length = piece.min(MAX_ENDING_BYTES);
    let step = 1 << length.max(4).ilog2() >> 2;
    length / step * step
}

fn hash_of_ending(text: &[u8], length: usize) -> u64 {
    hash(&text[text.len() - length..])
}

fn hash(text: &[u8]) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(text)
}
