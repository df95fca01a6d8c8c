//! Applies the built-in rules.
//!
//! A rule sees a fixed number of bytes on either side, so the result cannot depend on how the input
//! was cut. Backwards it sees the masked text, so the result cannot depend on an earlier secret.

use std::mem::take;
use std::ops::Range;

use crate::block::Block;
use crate::edits::{Edits, with_whole_masks};
use crate::index::{OVERREAD, may_end_prefix};
use crate::pattern::Pattern;
use crate::rule::{FAR, NEAR, Rule, Start, built_in};
use crate::value::{Quote, Value, ahead, run};
use crate::{MASK, Rules, Source};

/// No decision looks further than this, in either direction.
pub const MARGIN: usize = 4 * FAR;
/// Follows the input, so that its last line is like any other.
pub const PADDING: &[u8] = &[b'\n'; OVERREAD];

#[derive(Clone)]
pub struct Scanner<'a> {
    pub rules: &'a Rules,
    pub source: Source,
    /// The masked text. It starts with a newline, so that the first line is like any other.
    pub shown: Vec<u8>,
    pub count: u64,
    pub hiding: Option<Value>,
    /// Their places leave out that first newline, and hold while nothing is taken from `shown`.
    pub edits: Edits,
    block: Option<Block>,
}

impl<'a> Scanner<'a> {
    pub fn new(rules: &'a Rules, source: Source) -> Self {
        let (shown, edits) = (vec![b'\n'], Edits::default());
        Self { rules, source, shown, count: 0, hiding: None, edits, block: None }
    }

    /// Masks the text up to `end` or a little further, and returns how far. After `end` comes
    /// `MARGIN` more text, or else the input's last byte and `padding` newlines.
    pub fn scan(&mut self, text: &[u8], end: usize, padding: usize) -> usize {
        let mut at = 0;
        while at < end {
            if self.is_between_rules() {
                let plain = self.rules.index.skip(&text[at..], end - at);
                self.shown.extend_from_slice(&text[at..at + plain]);
                at += plain;
                if at == end {
                    break;
                }
            }
            at += self.step(&text[at..], text.len() - padding - at);
        }
        at
    }

    /// Takes the edits, with those that the `rest` of a text with [`PADDING`] would add if the input ended there.
    pub fn edits_up_to(&mut self, text: &[u8], rest: Range<usize>) -> Edits {
        let edits = take(&mut self.edits);
        // With no edits, the text before the line break is also the masked text.
        let is_plain = edits.is_empty() && self.is_between_rules();
        if is_plain && text[rest.clone()] == *b"\n" && !self.rules.index.may_apply(text, rest.start)
        {
            return edits;
        }
        let mut trial = Self { edits, ..self.clone() };
        trial.scan(&text[rest.start..], rest.len(), PADDING.len());
        trial.edits
    }

    /// Tries the rules for the end of a line, for a text whose last line has no newline.
    pub fn finish(&mut self, padding: &[u8]) {
        if self.hiding.is_none() {
            self.rules
                .index
                .starting(padding)
                .find_map(|(rule, word)| self.apply(rule, padding, word, 0));
        }
    }

    /// Keeps only the last bytes of the masked text.
    pub fn forget_all_but(&mut self, bytes: usize) {
        self.shown.drain(..self.shown.len().saturating_sub(bytes));
        self.shown.shrink_to(MARGIN);
    }

    /// Whether only a word of the index can start a secret.
    fn is_between_rules(&self) -> bool {
        self.hiding.is_none() && self.block.is_none() && self.source == Source::Text
    }

    /// Shows or hides the next few bytes, of which `left` are not padding, and returns how many.
    fn step(&mut self, text: &[u8], left: usize) -> usize {
        if let Some(value) = &self.hiding {
            if let Some(length) = value.step(text) {
                self.edits.lengthen_last(length);
                return length;
            }
            self.hiding = None;
        }
        self.block.take_if(|block| !block.goes_on(&self.shown, text));
        let group = match self.source {
            Source::Environment => &built_in::ENVIRONMENT[..],
            Source::WithVariables if self.block.is_none() => &built_in::WITH_VARIABLES,
            _ => self.block.as_ref().map_or(&[][..], |block| block.rules),
        };
        let prefixed = if may_end_prefix(text) { &built_in::PREFIXED[..] } else { &[] };
        let index = &self.rules.index;
        (group.iter().find_map(|rule| self.apply(rule, text, 0, left)))
            .or_else(|| {
                index.starting(text).find_map(|(rule, word)| self.apply(rule, text, word, left))
            })
            .or_else(|| prefixed.iter().find_map(|rule| self.apply(rule, text, 1, left)))
            .unwrap_or_else(|| {
                self.shown.push(text[0]);
                1
            })
    }

    /// Tries a rule whose word is `text[..word]`. If it holds, returns how many bytes it showed.
    fn apply(
        &mut self,
        rule: &'static Rule,
        text: &[u8],
        word: usize,
        left: usize,
    ) -> Option<usize> {
        let reach = if rule.far { FAR } else { NEAR };
        let (before, after) = (self.behind(reach), ahead(&text[word..], reach));
        if rule.in_column && !self.block.as_ref().is_some_and(Block::is_in_column)
            || rule.before.is_some_and(|pattern| !pattern.matches(before.iter().rev()))
        {
            return None;
        }
        let mut start = word + rule.after.map_or(Some(0), |pattern| pattern.longest(after))?;
        if rule.not_before.is_some_and(|pattern| pattern.matches(before.iter().rev()))
            || rule.not_after.is_some_and(|pattern| pattern.matches(after))
        {
            return None;
        }
        if rule.behind.is_some() {
            return self.hide_behind(rule, text);
        }
        // A pattern that ends with a bracket may have taken the first byte of a mask.
        start -= usize::from(start > word && is_mask(&text[start - 1..]));
        let mut quote = None;
        if rule.starts == Start::Enclosed {
            quote = Quote::last(&text[..start]).or_else(|| Quote::last(before));
        } else if rule.until.is_some() && matches!(rule.starts, Start::Value | Start::Multiline) {
            quote = Quote::opening(&text[start..]);
        }
        let opening = quote.filter(|_| rule.starts != Start::Enclosed).map_or(0, Quote::len);
        let is_masked = rule.until.is_some() && is_mask(&text[start + opening..]);
        let seen = ahead(&text[start..], reach);
        let fits = |value: &Pattern| value.may_match(seen, reach);
        if !(is_masked || rule.value.is_empty() || rule.value.iter().any(fits))
            || rule.unless.iter().any(|unless| unless.matches(seen))
        {
            return None;
        }
        if let Some(group) = rule.then {
            return group.iter().find_map(|rule| self.apply(rule, text, start, left));
        }
        start = if rule.starts == Start::Word { 0 } else { start + opening };
        if start + usize::from(rule.until.is_some()) > left {
            return None;
        }
        if let Some(rules) = rule.opens.filter(|_| !rule.weak || self.block.is_none()) {
            self.block = Some(Block::new(rule, rules, self.column(), before, text));
        }
        if rule.weak && rule.until.is_none() && rule.after.is_none() {
            // Another rule's word may start within this one.
            start = 1;
        }
        if rule.until.is_none() || is_masked {
            start += if is_masked && rule.starts != Start::Word { MASK.len() } else { 0 };
            self.shown.extend_from_slice(&text[..start]);
            return (start > 0).then_some(start);
        }
        let value = Value { rule, quote, column: self.column() };
        // An empty value stays empty.
        let first = value.step(&text[start..])?;
        self.shown.extend_from_slice(&text[..start]);
        self.edits.push(self.shown.len() - 1, first);
        self.shown.extend_from_slice(MASK.as_bytes());
        self.count += 1;
        self.hiding = Some(value);
        Some(start + first)
    }

    /// Hides a secret that only the word after it gives away.
    fn hide_behind(&mut self, rule: &'static Rule, text: &[u8]) -> Option<usize> {
        let [lead, secret, gap] = rule.behind?;
        let before = self.behind(FAR);
        let end = before.len() - gap.longest(before.iter().rev().take(NEAR))?;
        let start = end - secret.longest(before[..end].iter().rev().take(NEAR))?;
        if !lead.matches(before[..start].iter().rev().take(NEAR))
            || rule
                .unless
                .iter()
                .any(|unless| unless.matches(before[start..].iter().chain(&text[..1])))
        {
            return None;
        }
        let Range { start, end } = with_whole_masks(before, start..end);
        if before[start..end].ends_with(MASK.as_bytes()) {
            return None;
        }
        let (offset, gap) = (self.shown.len() - before.len(), before.len() - end);
        self.edits.push(offset + start - 1, end - start);
        self.shown.splice(offset + start..offset + end, MASK.bytes());
        self.count += 1;
        let value = Value { rule, quote: None, column: 0 };
        let first = rule.until.and_then(|_| value.step(text))?;
        self.edits.push(offset + start - 1, MASK.len() + gap + first);
        self.shown.truncate(offset + start + MASK.len());
        self.hiding = Some(value);
        Some(first)
    }

    fn behind(&self, reach: usize) -> &[u8] {
        &self.shown[self.shown.len().saturating_sub(reach)..]
    }

    /// The indentation of this line, which includes the dash of a YAML list.
    fn column(&self) -> usize {
        let before = self.behind(NEAR);
        let line = memchr::memrchr(b'\n', before).map(|at| &before[at + 1..]);
        let line = line.map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
        line.map_or(NEAR, |line| run(line.iter(), b" \t-"))
    }
}

fn is_mask(text: &[u8]) -> bool {
    let rest = text.strip_prefix(MASK.as_bytes());
    rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
}
