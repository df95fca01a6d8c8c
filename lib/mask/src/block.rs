//! A part of the text in which a group of rules is tried at each byte: an environment or a table.

use crate::MASK;
use crate::log::prefix;
use crate::pattern::Pattern;
use crate::rule::{NEAR, Rule};
use crate::value::{ahead, next_indent};

/// A line that ends with one of these goes on, if it is within brackets.
const CONTINUED: &[u8] = b"\\[{,";

#[derive(Clone)]
pub struct Block {
    pub rules: &'static [Rule],
    extent: Extent,
}

#[derive(Clone)]
enum Extent {
    Nested { indent: usize, brackets: usize },
    Table { rows: &'static [Pattern], column: usize, cell: Cell },
}

impl Block {
    /// The block that a rule opens between `before` and `text`.
    pub fn new(
        opener: &Rule,
        rules: &'static [Rule],
        indent: usize,
        before: &[u8],
        text: &[u8],
    ) -> Self {
        if opener.continues.is_empty() {
            return Self { rules, extent: Extent::Nested { indent, brackets: 0 } };
        }
        let in_line = |byte: &&u8| **byte != b'\n';
        let header = before.iter().rev().take_while(in_line);
        let header = header.chain(ahead(text, NEAR).iter().take_while(in_line));
        let separator = b"|\t,".iter().find(|&mark| header.clone().any(|byte| byte == mark));
        let separator = *separator.unwrap_or(&b' ');
        let mut cell = Cell { separator, parenthesised: opener.parenthesised, number: 0 };
        (0..before.len()).for_each(|at| cell.advance(&before[..at], before[at]));
        Self { rules, extent: Extent::Table { rows: opener.continues, column: cell.number, cell } }
    }

    /// Follows the text by one byte. A block ends at its closing bracket, or with its last line.
    pub fn goes_on(&mut self, before: &[u8], text: &[u8]) -> bool {
        match (&mut self.extent, text[0]) {
            (Extent::Table { rows, cell, .. }, byte) => {
                cell.advance(before, byte);
                byte != b'\n' || rows.iter().any(|row| row.matches(ahead(text, NEAR)))
            }
            (Extent::Nested { brackets, .. }, b'[' | b'{') => {
                *brackets += 1;
                true
            }
            (Extent::Nested { brackets: brackets @ 1.., .. }, b']' | b'}') => {
                *brackets -= 1;
                *brackets > 0 || before.ends_with(&MASK.as_bytes()[..MASK.len() - 1])
            }
            (&mut Extent::Nested { indent, brackets }, b'\n') => {
                let last = before.iter().rev().take(2).find(|&&byte| byte != b'\r');
                let continued = if brackets > 0 { CONTINUED } else { b"\\" };
                let inside = |(next, first)| {
                    next > indent || first == b'#' || next == indent && first == b'-'
                };
                last.is_some_and(|last| continued.contains(last))
                    || next_indent(text).is_some_and(inside)
            }
            _ => true,
        }
    }

    /// Whether the text has reached the table's column of secrets.
    pub fn is_in_column(&self) -> bool {
        matches!(&self.extent, Extent::Table { column, cell, .. } if cell.number == *column)
    }
}

/// A place in a table's row.
#[derive(Clone)]
struct Cell {
    /// A space stands for two or more.
    separator: u8,
    /// Whether each row is in parentheses, as in SQL.
    parenthesised: bool,
    number: usize,
}

impl Cell {
    fn advance(&mut self, before: &[u8], byte: u8) {
        match (before, byte, self.separator) {
            (_, b'\n', _) => self.number = 0,
            ([.., b' ' | b',' | b'S' | b's'], b'(', b',') if self.parenthesised => self.number = 0,
            ([.., b'!'..=u8::MAX, b' '], b' ', b' ') => self.number += 1,
            _ => self.number += usize::from(byte == self.separator && byte != b' '),
        }
    }
}

/// Whether some whole line of the text surely ends any block that was open: one that is neither
/// indented, nor continues the line before, nor is a row or a single word such as a line of base64.
pub fn has_outer_line(text: &[u8]) -> bool {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    let lines = lines.filter(|line| line.ends_with(b"\n")).map(<[u8]>::trim_ascii_end);
    lines.clone().zip(lines.skip(1)).any(|(previous, line)| {
        previous.last().is_some_and(|last| !CONTINUED.contains(last))
            && line.first().is_some_and(|first| !b" \t\r-#|+".contains(first))
            && (line.starts_with(b"{\"") || line.contains(&b' ') && !could_be_row(line))
    })
}

/// The comma in a logger's time parts no cells, and nor do the spaces that pad a level.
fn could_be_row(line: &[u8]) -> bool {
    let message = &line[prefix::length(line).unwrap_or(0)..];
    let has_gap = message.starts_with(b" ") || first_gap(message).is_some();
    memchr::memchr2(b'|', b'\t', line).is_some()
        || message.starts_with(b"(")
        || message.contains(&b',')
        || has_gap && !only_pads_level(line)
}

/// Whether the line's one gap follows `INFO:`, or a time and a level. A row would have another between the two.
fn only_pads_level(line: &[u8]) -> bool {
    let line = match line {
        // syslog pads the day.
        [_, _, _, b' ', b' ', b'1'..=b'9', b' ', rest @ ..] => rest,
        _ => line,
    };
    let (before, after) = line.split_at(first_gap(line).unwrap_or(0));
    let mut words = before.rsplit(|byte| *byte == b' ');
    words.next().is_some_and(|it| prefix::is_level(it) && it.iter().any(u8::is_ascii_uppercase))
        && (before.ends_with(b":") || words.any(prefix::is_time))
        && first_gap(after.trim_ascii_start()).is_none()
}

fn first_gap(text: &[u8]) -> Option<usize> {
    text.windows(2).position(|it| it == b"  ")
}
