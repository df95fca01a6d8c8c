//! Finds where a hidden value ends, a byte at a time, so that it may have any length.

use crate::rule::{FAR, NEAR, Rule, Start};

#[derive(Clone)]
pub struct Value {
    pub rule: &'static Rule,
    pub quote: Option<Quote>,
    /// The column of the value's key.
    pub column: usize,
}

impl Value {
    /// How many more bytes surely belong to the value. None where it ends.
    pub fn step(&self, text: &[u8]) -> Option<usize> {
        if let Some(quote) = self.quote {
            let spans = self.rule.starts == Start::Multiline || quote.opens_lines;
            let ends = text[0] == 0 || !spans && line_break(text).is_some();
            return if ends { None } else { quote.step(text) };
        }
        if let Some(length) = line_break(text) {
            let far = ahead(text, FAR);
            let deeper = || next_indent(far).is_some_and(|(indent, _)| indent > self.column);
            if self.rule.indented && deeper()
                || self.rule.continues.iter().any(|pattern| pattern.matches(far))
            {
                return Some(length);
            }
        }
        if self.rule.until?.matches(ahead(text, NEAR)) {
            return None;
        }
        Some(match text {
            [b'\\', b' ' | b'\\', ..] => 2,
            [b'\\', rest @ ..] if self.rule.starts == Start::Multiline => {
                1 + line_break(rest).unwrap_or(0)
            }
            _ => 1,
        })
    }
}

#[derive(Clone, Copy)]
pub struct Quote {
    mark: u8,
    /// 1 inside a JSON string, 3 inside a string inside that, and so on.
    backslashes: usize,
    /// 3 for `"""`, and otherwise 1.
    count: usize,
    /// Three quotes that end their line, which a stranger can hardly put in a log.
    opens_lines: bool,
}

impl Quote {
    /// The quote that the text starts with.
    pub fn opening(text: &[u8]) -> Option<Self> {
        let backslashes = run(text.iter().take(15), b"\\");
        let mark = *text.get(backslashes).filter(|mark| b"\"'`".contains(mark))?;
        let triple = mark != b'`' && text.starts_with(&[mark; 3]);
        let opens_lines = triple && line_break(&text[3..]).is_some();
        Some(Self { mark, backslashes, count: if triple { 3 } else { 1 }, opens_lines })
    }

    /// The last quote in the text.
    pub fn last(text: &[u8]) -> Option<Self> {
        let at = text.iter().rposition(|byte| b"\"'".contains(byte))?;
        Self::opening(&text[at - run(text[..at].iter().rev(), b"\\")..=at])
    }

    pub fn len(self) -> usize {
        self.backslashes + self.count
    }

    fn step(self, text: &[u8]) -> Option<usize> {
        let escaped_backslash = 2 * self.backslashes + 2;
        let backslashes = run(text.iter().take(escaped_backslash), b"\\");
        let rest = &text[backslashes..];
        if backslashes == escaped_backslash
            || run(rest.iter().take(self.count), &[self.mark]) < self.count
        {
            return Some(backslashes.max(1));
        }
        if backslashes != self.backslashes {
            // With fewer, it closes the string that this one stands in.
            return (backslashes > self.backslashes).then_some(backslashes + 1);
        }
        // The ways in which SQL, YAML and shells put a quote inside quotes.
        let inner = [&br#"'\''"#[..], br#"'"'"'"#, &[self.mark; 2]];
        match inner.iter().find(|inner| self.count == 1 && text.starts_with(inner)) {
            Some(inner) => Some(inner.len()),
            None => text.get(self.len())?.is_ascii_alphanumeric().then_some(self.len()),
        }
    }
}

/// The indentation and the first byte of the next line that is not blank. A line that is too far
/// away to see counts as indented.
pub fn next_indent(text: &[u8]) -> Option<(usize, u8)> {
    let blank = run(text.iter().take(NEAR), b" \t\r\n");
    let indent = if blank == NEAR { usize::MAX } else { run(text[..blank].iter().rev(), b" \t") };
    Some((indent, *text.get(blank)?))
}

pub fn ahead(text: &[u8], reach: usize) -> &[u8] {
    &text[..text.len().min(reach)]
}

/// How many of the first bytes are in the set.
pub fn run<'a>(text: impl Iterator<Item = &'a u8>, set: &[u8]) -> usize {
    text.take_while(|byte| set.contains(byte)).count()
}

fn line_break(text: &[u8]) -> Option<usize> {
    match text {
        [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        _ => None,
    }
}
