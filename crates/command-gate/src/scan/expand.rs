//! Turns words into the arguments that they most likely become.

use std::collections::HashMap;

use crate::script::{Part, Word};

/// Stands in an argument for text that cannot be known.
pub const UNKNOWN: char = '…';
/// How many values of a loop's variable, or of a pair of braces, are followed.
pub const MAX_CHOICES: usize = 64;
/// Bounds what one command's variables and braces may grow to.
const MAX_BYTES: usize = 2 << 20;

/// What the line has assigned so far. A loop's variable has several values.
#[derive(Debug, Default)]
pub struct Variables(HashMap<String, Vec<String>>);

impl Variables {
    pub fn set(&mut self, name: &str, values: &[String]) {
        self.0.insert(name.to_owned(), values.iter().take(MAX_CHOICES).cloned().collect());
    }

    /// How many rounds of `expand` it takes to see each value.
    pub fn rounds<'a>(&self, words: impl Iterator<Item = &'a Word>) -> usize {
        words.flat_map(names).filter_map(|name| self.0.get(name)).map(Vec::len).fold(1, usize::max)
    }

    /// `None` if the result is too large.
    pub fn expand<'a>(
        &self,
        words: impl IntoIterator<Item = &'a Word>,
        round: usize,
    ) -> Option<Vec<String>> {
        let (mut fields, mut room) = (Vec::new(), MAX_BYTES);
        for word in words {
            for parts in choices(&word.0) {
                self.split(&parts, round, &mut fields, &mut room)?;
            }
        }
        Some(fields)
    }

    fn split(
        &self,
        parts: &[&Part],
        round: usize,
        fields: &mut Vec<String>,
        room: &mut usize,
    ) -> Option<()> {
        let assigns = matches!(parts, [Part::Text(text), ..] if assignment(text).is_some());
        let (mut field, mut buffer) = (None::<String>, [0; 4]);
        for part in parts {
            let (text, splits): (&str, _) = match part {
                Part::Text(text) => (text, false),
                Part::Output { text, quoted } => (text, !quoted && !assigns),
                Part::Brace(c) => (c.encode_utf8(&mut buffer), false),
                Part::Unknown => (UNKNOWN.encode_utf8(&mut buffer), false),
                Part::Variable { name, quoted } => match self.value(name, round) {
                    Some(value) => (value, !quoted && !assigns),
                    None => (UNKNOWN.encode_utf8(&mut buffer), false),
                },
            };
            *room = room.checked_sub(text.len() + 1)?;
            for (index, piece) in text.split(|c: char| splits && c.is_whitespace()).enumerate() {
                if index > 0 {
                    fields.extend(field.take());
                }
                if !splits || !piece.is_empty() {
                    field.get_or_insert_default().push_str(piece);
                }
            }
        }
        fields.extend(field);
        Some(())
    }

    fn value(&self, name: &str, round: usize) -> Option<&str> {
        let values = self.0.get(name)?;
        values.get(round).or(values.last()).map(String::as_str)
    }
}

pub fn names(word: &Word) -> impl Iterator<Item = &str> {
    word.0.iter().filter_map(|part| match part {
        Part::Variable { name, .. } => Some(name.as_str()),
        _ => None,
    })
}

/// The name and the value of `NAME=value`.
pub fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let name = name.trim_end_matches('+');
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (plain && !name.is_empty()).then_some((name, value))
}

/// Expands the first `{a,b}`.
fn choices(parts: &[Part]) -> impl Iterator<Item = Vec<&Part>> {
    let find = |c| parts.iter().position(|part| *part == Part::Brace(c));
    let (before, inside, after) = match (find('{'), find(','), find('}')) {
        (Some(open), Some(comma), Some(close)) if open < comma && comma < close => {
            (&parts[..open], &parts[open + 1..close], &parts[close + 1..])
        }
        _ => (parts, &parts[..0], &parts[..0]),
    };
    let inside = inside.split(|part| *part == Part::Brace(',')).take(MAX_CHOICES);
    inside.map(move |choice| before.iter().chain(choice).chain(after).collect())
}
