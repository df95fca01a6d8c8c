//! Runs the owner's patterns on each line of the masked text.

use std::io::{self, Write};
use std::mem::take;

use regex_lite::Regex;

use crate::MASK;
use crate::edits::{Edits, with_whole_masks};
use crate::own::Compiled;

/// The patterns need a whole line, so a longer one is hidden.
const MAX_LINE: usize = 1 << 20;
/// Each search may read the whole line, so after this many the rest of it is hidden.
const MAX_MATCHES: usize = 100;

/// Gathers lines for the patterns. Without any, text passes straight through.
pub struct Lines<'a> {
    patterns: &'a [Compiled],
    line: Vec<u8>,
    /// How much of a line that is too long was not kept.
    dropped: usize,
    /// Where the line starts in the output.
    offset: usize,
    pub count: u64,
    pub edits: Edits,
}

impl<'a> Lines<'a> {
    pub fn new(patterns: &'a [Compiled]) -> Self {
        Self {
            patterns,
            line: Vec::new(),
            dropped: 0,
            offset: 0,
            count: 0,
            edits: Edits::default(),
        }
    }

    pub fn write(&mut self, text: &[u8], writer: &mut impl Write) -> io::Result<()> {
        if self.patterns.is_empty() {
            return writer.write_all(text);
        }
        let mut shown = Vec::new();
        for piece in text.split_inclusive(|&byte| byte == b'\n') {
            let content = piece.strip_suffix(b"\n").unwrap_or(piece);
            let kept = content.len().min(MAX_LINE + 1 - self.line.len());
            self.line.extend(&content[..kept]);
            self.dropped = self.dropped.saturating_add(content.len() - kept);
            if content.len() < piece.len() {
                self.finish(&mut shown)?;
                shown.push(b'\n');
            }
        }
        writer.write_all(&shown)
    }

    /// Ends the line.
    pub fn finish(&mut self, writer: &mut impl Write) -> io::Result<()> {
        let mut line = take(&mut self.line);
        if line.len() > MAX_LINE {
            self.count += 1;
            self.edits.push(self.offset, line.len().saturating_add(take(&mut self.dropped)));
            self.offset = self.offset.wrapping_add(MASK.len() + 1);
            return writer.write_all(MASK.as_bytes());
        }
        let carriage_return = line.pop_if(|byte| *byte == b'\r');
        for Compiled { regex, prefilter } in self.patterns {
            if prefilter.may_match(&line) {
                line = self.replace(regex, &line);
            }
        }
        line.extend(carriage_return);
        self.offset = self.offset.wrapping_add(line.len() + 1);
        writer.write_all(&line)
    }

    fn replace(&mut self, pattern: &Regex, line: &[u8]) -> Vec<u8> {
        // One `?` for each byte that is not UTF-8 keeps the offsets.
        let mut text = String::new();
        for chunk in line.utf8_chunks() {
            text.extend([chunk.valid(), &"?".repeat(chunk.invalid().len())]);
        }
        let (mut shown, mut done) = (Vec::new(), 0);
        for (index, groups) in pattern.captures_iter(&text).take(MAX_MATCHES + 1).enumerate() {
            let found = groups.iter().skip(1).flatten().next().or(groups.get(0));
            let mut secret = found.map_or(0..0, |found| found.range());
            if index == MAX_MATCHES {
                secret.end = line.len();
            }
            secret = with_whole_masks(line, secret);
            secret.start = secret.start.max(done);
            if !secret.is_empty() && line[secret.clone()] != *MASK.as_bytes() {
                shown.extend(&line[done..secret.start]);
                self.edits.push(self.offset.wrapping_add(shown.len()), secret.len());
                shown.extend(MASK.as_bytes());
                done = secret.end;
                self.count += 1;
            }
        }
        shown.extend(&line[done..]);
        shown
    }
}
