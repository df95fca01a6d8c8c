//! Reads one word, and the commands that are substituted into it.

use super::{Parser, TooDeep};

#[derive(Clone, Debug, Default)]
pub struct Word(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    /// `{`, `,` or `}` outside quotes.
    Brace(char),
    Variable {
        name: String,
        quoted: bool,
    },
    /// What a substitution plainly prints.
    Output {
        text: String,
        quoted: bool,
    },
    /// What only running the line would tell.
    Unknown,
}

impl Word {
    /// Its fixed parts.
    pub fn text(&self) -> String {
        self.0.iter().fold(String::new(), |mut text, part| {
            match part {
                Part::Text(fixed) | Part::Output { text: fixed, .. } => text.push_str(fixed),
                Part::Brace(c) => text.push(*c),
                Part::Variable { .. } | Part::Unknown => {}
            }
            text
        })
    }

    fn push(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.0.push(Part::Text(c.into())),
        }
    }
}

pub fn starts_process_substitution(text: &str) -> bool {
    text.starts_with("<(") || text.starts_with(">(")
}

/// The length of a leading `((1 << 2))`, whose `<<` starts no here-document.
pub fn arithmetic_length(text: &str) -> Option<usize> {
    let inside = text.strip_prefix("((")?;
    let end = inside.find(['(', ')', '`'])?;
    inside[end..].starts_with("))").then_some(end + 4)
}

impl Parser<'_> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next()?;
        self.rest = chars.as_str();
        Some(c)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken.to_owned()
    }

    pub(super) fn word(&mut self) -> Result<Word, TooDeep> {
        let mut word = Word::default();
        loop {
            if self.eat("<(") || self.eat(">(") {
                self.nested(|parser| parser.list(true))?;
                word.0.push(Part::Unknown);
            } else if self.rest.starts_with(|c| !" \t\r\n;|&<>()".contains(c)) {
                self.unquoted(&mut word)?;
            } else {
                return Ok(word);
            }
        }
    }

    fn unquoted(&mut self, word: &mut Word) -> Result<(), TooDeep> {
        match self.next() {
            Some('\'') => {
                word.0.push(Part::Text(self.take_while(|c| c != '\'')));
                self.next();
            }
            Some('"') => self.quoted(word, Some('"'))?,
            Some('$') if self.eat("\"") => self.quoted(word, Some('"'))?,
            Some('$') if self.eat("'") => self.escaped(word),
            Some('$') => self.dollar(word, false)?,
            Some('`') => self.backquoted(word, false)?,
            Some('\\') => self.next().filter(|&c| c != '\n').into_iter().for_each(|c| word.push(c)),
            Some(c @ ('{' | ',' | '}')) => word.0.push(Part::Brace(c)),
            Some(c) => word.push(c),
            None => {}
        }
        Ok(())
    }

    /// The rest of the text, as the body of a here-document.
    pub(super) fn document(&mut self) -> Result<Word, TooDeep> {
        let mut word = Word::default();
        self.quoted(&mut word, None).map(|()| word)
    }

    fn quoted(&mut self, word: &mut Word, end: Option<char>) -> Result<(), TooDeep> {
        word.0.push(Part::Text(String::new()));
        while let Some(c) = self.next().filter(|&c| Some(c) != end) {
            match c {
                '$' => self.dollar(word, true)?,
                '`' => self.backquoted(word, true)?,
                '\\' if self.eat("\n") => {}
                '\\' if self.rest.starts_with(['$', '`', '"', '\\']) => {
                    word.push(self.next().unwrap_or(c));
                }
                _ => word.push(c),
            }
        }
        Ok(())
    }

    /// The inside of `$'…'`.
    fn escaped(&mut self, word: &mut Word) {
        while let Some(c) = self.next().filter(|&c| c != '\'') {
            let meant = match c {
                '\\' if self.eat("x") => self.code_point(16, 2),
                '\\' if self.eat("u") => self.code_point(16, 4),
                '\\' if self.eat("U") => self.code_point(16, 8),
                '\\' if self.eat("n") => Some('\n'),
                '\\' if self.eat("t") => Some('\t'),
                '\\' => self.code_point(8, 3).or_else(|| self.next()),
                _ => Some(c),
            };
            word.push(meant.unwrap_or(c));
        }
    }

    fn code_point(&mut self, radix: u32, most: usize) -> Option<char> {
        let length = self.rest.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let digits;
        (digits, self.rest) = self.rest.split_at(length);
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }

    fn dollar(&mut self, word: &mut Word, quoted: bool) -> Result<(), TooDeep> {
        if let Some(length) = arithmetic_length(self.rest) {
            self.rest = &self.rest[length..];
            word.0.push(Part::Unknown);
            return Ok(());
        }
        if self.eat("(") {
            let first = self.commands.len();
            self.nested(|parser| parser.list(true))?;
            word.0.push(self.output_from(first, quoted));
            return Ok(());
        }
        let braced = self.eat("{");
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        if !name.is_empty() {
            word.0.push(Part::Variable { name, quoted });
        } else if braced || ["@", "*", "?", "$", "!"].iter().any(|special| self.eat(special)) {
            word.0.push(Part::Unknown);
        } else {
            word.push('$');
        }
        if braced {
            // `${x:-$(…)}` runs a command too.
            self.nested(|parser| parser.quoted(&mut Word::default(), Some('}')))?;
        }
        Ok(())
    }

    fn backquoted(&mut self, word: &mut Word, quoted: bool) -> Result<(), TooDeep> {
        let mut inner = String::new();
        while let Some(c) = self.next().filter(|&c| c != '`') {
            let escapes = c == '\\' && self.rest.starts_with(['$', '`', '\\']);
            inner.extend(if escapes { self.next() } else { Some(c) });
        }
        let first = self.commands.len();
        let commands = self.nested(|parser| super::parse(&inner, parser.depth))?;
        self.commands.extend(commands);
        word.0.push(self.output_from(first, quoted));
        Ok(())
    }

    /// What a substitution prints, where that is plain to see, as in `$(which ssh)`.
    fn output_from(&self, first: usize, quoted: bool) -> Part {
        let [command] = &self.commands[first..] else { return Part::Unknown };
        let fixed = |word: &Word| word.0.iter().all(|part| matches!(part, Part::Text(_)));
        let texts: Vec<String> = command.words.iter().map(Word::text).collect();
        let printed = match texts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            _ if !command.words.iter().all(fixed) => return Part::Unknown,
            ["printf" | "which", name] | ["command" | "type", "-v" | "-p" | "-P", name] => {
                name.into()
            }
            ["echo", ref words @ ..] => words.join(" "),
            _ => return Part::Unknown,
        };
        Part::Output { text: printed, quoted }
    }
}
