//! Masks a text whose lines come one at a time, such as one sender's messages in a log.

use std::ops::Range;

use crate::edits::Edits;
use crate::rule::{FAR, NEAR};
use crate::scanner::{PADDING, Scanner};
use crate::{MASK, Rules, Source};

/// So much of the end is scanned again with each line, since that line can change its meaning.
const UNSETTLED_BYTES: usize = 2 * NEAR;

#[derive(Clone)]
pub struct Transcript<'a> {
    /// Stands at the start of `unsettled`.
    scanner: Scanner<'a>,
    unsettled: Vec<u8>,
}

impl<'a> Transcript<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { scanner: Scanner::new(rules, Source::Text), unsettled: Vec::new() }
    }

    /// Adds a line without its newline, and returns its secret parts. They may overlap.
    pub fn add(&mut self, line: &[u8]) -> Vec<Range<usize>> {
        let text = [&self.unsettled, line, b"\n", PADDING].concat();
        let end = text.len() - PADDING.len();
        let (rules, scanner) = (self.scanner.rules, &mut self.scanner);

        let mut start = scanner.shown.len() - 1;
        scanner.edits = Edits::recorded();
        if scanner.hiding.is_some() {
            start -= MASK.len();
            scanner.edits.push(start, 0);
        }
        start += self.unsettled.len();

        // Most often only the last line break has to wait.
        let may_go_on = !is_complete(line) && rules.index.has_word(&text, end);
        let waiting = if may_go_on { UNSETTLED_BYTES } else { 1 };
        let done = scanner.scan(&text, end.saturating_sub(waiting), PADDING.len()).min(end);
        let edits = scanner.edits_up_to(&text, done..end);
        scanner.forget_all_but(FAR);
        text[done..end].clone_into(&mut self.unsettled);

        let indentation = line.len() - line.trim_ascii_start().len();
        let in_line = |at: usize| at.saturating_sub(start).clamp(indentation, line.len());
        let hidden = edits.in_input().into_iter().map(|it| in_line(it.start)..in_line(it.end));
        let mut hidden: Vec<_> = hidden.filter(|it| !it.is_empty()).collect();
        if !rules.patterns.is_empty() {
            hidden.extend(rules.hidden(Source::Text, line));
        }
        hidden
    }
}

/// A JSON object or a sentence, and no header of a table or start of a value.
fn is_complete(line: &[u8]) -> bool {
    match line {
        [b'{', b'"', .., b'}'] => true,
        [b'!'..=b';' | b'A'..=b'z', .., b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b'"' | b'.'] => {
            let parts_cells =
                |it: &[u8]| matches!(it, [b'|' | b'\t', _] | [b',', b'"' | b'A'..=b'z'] | b"  ");
            memchr::memchr_iter(b' ', line).count() >= 4 && !line.windows(2).any(parts_cells)
        }
        _ => false,
    }
}
