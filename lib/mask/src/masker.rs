//! The stream: holds back what the rules may still need to see, and writes the rest.

use std::io::{self, Write};
use std::ops::Range;

use crate::block::has_outer_line;
use crate::edits::Edits;
use crate::own_patterns::Lines;
use crate::scanner::{MARGIN, PADDING, Scanner};
use crate::{MASK, Rules, Source};

/// How much input is taken in at a time.
const CHUNK: usize = 64 << 10;

/// Masks what is written to it. The last few kilobytes come out only with [`Masker::finish`].
pub struct Masker<'a, W: Write> {
    scanner: Scanner<'a>,
    lines: Lines<'a>,
    writer: W,
    input: Vec<u8>,
    /// How much of the input that is left is only context.
    context: u64,
    /// How much of the scanner's text is not to be written.
    unwanted: usize,
    /// The context has not yet shown that no secret began before it.
    may_be_in_secret: bool,
}

impl<'a, W: Write> Masker<'a, W> {
    pub fn new(rules: &'a Rules, source: Source, writer: W) -> Self {
        let (scanner, lines) = (Scanner::new(rules, source), Lines::new(&rules.patterns));
        Self {
            scanner,
            lines,
            writer,
            input: Vec::new(),
            context: 0,
            unwanted: 1,
            may_be_in_secret: false,
        }
    }

    /// For input from the middle of a text. Its first `bytes`, which must end with a line, inform
    /// the rules, and are neither written nor counted.
    ///
    /// If the context may all lie within a secret, a table or an environment that began earlier,
    /// the output is a single mask. Read the text from its start then.
    pub fn with_context(self, bytes: u64) -> Self {
        Self { context: bytes, may_be_in_secret: bytes > 0, ..self }
    }

    /// Writes the rest. Returns the writer, and how many values were masked.
    pub fn finish(mut self) -> io::Result<(W, u64)> {
        let end = self.input.len();
        self.input.extend_from_slice(PADDING);
        self.scan(end, PADDING.len());
        self.scanner.finish(PADDING);
        self.release(0)?;
        if self.may_be_in_secret {
            self.lines.write(MASK.as_bytes(), &mut self.writer)?;
            self.scanner.count = 1;
        }
        self.lines.finish(&mut self.writer)?;
        self.writer.flush()?;
        Ok((self.writer, self.scanner.count + self.lines.count))
    }

    fn scan(&mut self, end: usize, padding: usize) {
        let mut done = 0;
        if self.context > 0 {
            // The rules misjudge the first lines, since they cannot look back from them.
            let has_history = self.scanner.shown.len() >= MARGIN / 2;
            done = self.scanner.scan(&self.input, self.context.min(end as u64) as usize, padding);
            if self.may_be_in_secret && has_history && self.scanner.source == Source::Text {
                self.may_be_in_secret = !has_outer_line(&self.input[..done]);
            }
            self.context = self.context.saturating_sub(done as u64);
            // A value that runs on into the wanted text keeps its mask.
            let runs_on = self.context == 0 && self.scanner.hiding.is_some();
            self.unwanted = self.scanner.shown.len() - usize::from(runs_on) * MASK.len();
            self.scanner.count = runs_on.into();
        }
        if done < end {
            done += self.scanner.scan(&self.input[done..], end - done, padding);
        }
        self.input.drain(..done.min(self.input.len()));
    }

    /// Writes all but the last `keep` bytes of the masked text.
    fn release(&mut self, keep: usize) -> io::Result<()> {
        let shown = &mut self.scanner.shown;
        let end = shown.len().saturating_sub(keep);
        if !self.may_be_in_secret {
            self.lines.write(&shown[self.unwanted.min(end)..end], &mut self.writer)?;
        }
        shown.drain(..end);
        self.unwanted = self.unwanted.saturating_sub(end);
        Ok(())
    }
}

impl<W: Write> Write for Masker<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK);
        self.input.extend_from_slice(&bytes[..taken]);
        if self.input.len() >= 2 * MARGIN {
            self.scan(self.input.len() - MARGIN, 0);
            self.release(MARGIN)?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl Rules {
    /// Masks a whole text. Also returns how many values were masked.
    pub fn mask(&self, source: Source, text: &[u8]) -> (Vec<u8>, u64) {
        let mut masker = Masker::new(self, source, Vec::new());
        masker.write_all(text).and_then(|()| masker.finish()).expect("a Vec takes any write")
    }

    /// The ranges of the text that [`Rules::mask`] replaces, in order. None overlaps another.
    pub fn hidden(&self, source: Source, text: &[u8]) -> Vec<Range<usize>> {
        let (mut scanner, mut lines) = (Scanner::new(self, source), Lines::new(&self.patterns));
        scanner.edits = Edits::recorded();
        scanner.scan(&[text, PADDING].concat(), text.len(), PADDING.len());
        scanner.finish(PADDING);
        lines.edits = scanner.edits;
        let written = lines.write(&scanner.shown[1..], &mut io::sink());
        written.and_then(|()| lines.finish(&mut io::sink())).expect("a sink takes any write");
        // The last value may have run into the padding.
        lines.edits.in_input().into_iter().map(|it| it.start..it.end.min(text.len())).collect()
    }
}
