//! Rewrites the few harmless forms that a shell has and ro-menu lacks into plain words.
//!
//! Only quotes and comments are followed here. That is enough because the strict lexer
//! reads the result, and refuses all else that could change where a shell's words end.

use leash_cli::{Error, Result};

/// Stands for `<`. The next word is the file.
pub const FROM_FILE: &str = "\u{e000}";
/// Stands for `<<<` and `<<`. The next word is only text.
pub const FROM_TEXT: &str = "\u{e001}";
/// Stands for `$?`.
pub const STATUS: &str = "\u{e002}";

/// What may stand in front of a command without changing what it can do.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "time ", "LC_ALL=C ", "LC_ALL=C.UTF-8 ", "LANG=C ", "LANG=C.UTF-8 ", "TZ=UTC ", "NO_COLOR=1 ",
    "PAGER=cat ", "GIT_PAGER=cat ",
];

pub fn lower(line: &str) -> Result<String> {
    let is_odd = |c: char| c.is_control() && c != '\n' && c != '\t';
    if line.contains(is_odd) || [FROM_FILE, FROM_TEXT, STATUS].iter().any(|m| line.contains(m)) {
        return Err(Error::new("a control character"));
    }
    let mut lowering = Lowering { rest: line, out: String::new(), at: At::Command, document: None };
    while !lowering.rest.is_empty() {
        lowering.unquoted()?;
    }
    match lowering.document {
        Some(_) => Err(unending()),
        None => Ok(lowering.out),
    }
}

/// What the next character would start.
#[derive(Clone, Copy, PartialEq)]
enum At {
    Command,
    Word,
    Nothing,
}

struct Lowering<'a> {
    rest: &'a str,
    out: String,
    at: At,
    /// The here-document that starts on the next line.
    document: Option<Document<'a>>,
}

struct Document<'a> {
    delimiter: &'a str,
    quoted: bool,
    indented: bool,
}

impl Lowering<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn copy(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        self.out.push(c);
        Some(c)
    }

    fn unquoted(&mut self) -> Result<()> {
        if self.eat("\\\n") {
            self.out.push_str("\\\n");
        } else if self.at != At::Nothing && self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        } else if self.at == At::Command
            && let Some(length) = self.prefix_length()
        {
            self.rest = &self.rest[length..];
        } else if self.at == At::Word && self.eat("<") {
            self.input()?;
        } else {
            self.character()?;
        }
        Ok(())
    }

    /// The length of a prefix, if a plainly spelled program follows it.
    fn prefix_length(&self) -> Option<usize> {
        let prefix = PREFIXES.iter().find(|prefix| self.rest.starts_with(**prefix))?;
        let mut words = self.rest[prefix.len()..].split([' ', '\t', '\n', ';', '|', '&']);
        let program = words.next().unwrap_or_default();
        let is_plain = program.chars().all(|c| c.is_ascii_alphanumeric() || "/_-=.".contains(c));
        // Whether the shell itself moves would depend on the shell.
        (is_plain && !["", "cd"].contains(&program)).then_some(prefix.len())
    }

    fn character(&mut self) -> Result<()> {
        let before = std::mem::replace(&mut self.at, At::Nothing);
        match self.copy() {
            Some(' ' | '\t') if before == At::Command => self.at = At::Command,
            Some(' ' | '\t' | '>') => self.at = At::Word,
            Some(';' | '|' | '&') => self.at = At::Command,
            Some('\n') => {
                self.at = At::Command;
                self.skip_document()?;
            }
            Some('\\') => _ = self.copy(),
            Some('\'') => while self.copy().is_some_and(|c| c != '\'') {},
            Some('"') => self.double_quoted()?,
            Some('$') => self.dollar()?,
            Some('=') if before != At::Nothing && self.ahead().starts_with(starts_program) => {
                return Err(Error::new("zsh takes =NAME for a program's path"));
            }
            _ => {}
        }
        Ok(())
    }

    fn double_quoted(&mut self) -> Result<()> {
        loop {
            match self.copy() {
                Some('"') | None => return Ok(()),
                Some('\\') => _ = self.copy(),
                Some('$') => self.dollar()?,
                Some(_) => {}
            }
        }
    }

    fn ahead(&self) -> &str {
        self.rest.trim_start_matches("\\\n")
    }

    /// After a `$`, which has been copied.
    fn dollar(&mut self) -> Result<()> {
        if self.ahead().starts_with(['=', '~', '^', '+']) {
            return Err(Error::new("zsh takes $=, $~, $^ and $+ for variables"));
        }
        if self.eat("?") {
            self.out.pop();
            self.out.push_str(STATUS);
            if self.ahead().starts_with('[') {
                return Err(Error::new("zsh takes $?[ for a subscript"));
            }
        }
        Ok(())
    }

    /// After a `<`.
    fn input(&mut self) -> Result<()> {
        let marker = if self.eat("<<") {
            FROM_TEXT
        } else if self.eat("<") {
            return self.start_document();
        } else {
            FROM_FILE
        };
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        // This also rules out `<>`, `<&` and zsh's `<1-9>`.
        if !self.rest.starts_with(|c: char| c.is_alphabetic() || "/._'\"".contains(c)) {
            return Err(Error::new("this form of <"));
        }
        self.out.extend([" ", marker, " "]);
        Ok(())
    }

    fn start_document(&mut self) -> Result<()> {
        let indented = self.eat("-");
        let word = self.rest.trim_start_matches([' ', '\t']);
        let (word, rest) = word.split_at(word.find([' ', '\t', '\n']).unwrap_or(word.len()));
        let inside = |quote| word.strip_prefix(quote)?.strip_suffix(quote);
        let delimiter = inside('\'').or_else(|| inside('"')).unwrap_or(word);
        let is_plain = delimiter.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || delimiter.is_empty() || self.document.is_some() {
            return Err(Error::new("this form of <<"));
        }
        self.document = Some(Document { delimiter, quoted: delimiter != word, indented });
        self.rest = rest;
        self.out.extend([" ", FROM_TEXT, " document "]);
        Ok(())
    }

    fn skip_document(&mut self) -> Result<()> {
        let Some(Document { delimiter, quoted, indented }) = self.document.take() else {
            return Ok(());
        };
        while !self.rest.is_empty() {
            let line;
            (line, self.rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            if line.trim_start_matches(|c| indented && c == '\t') == delimiter {
                return Ok(());
            }
            if !quoted && line.contains(['$', '`', '\\']) {
                return Err(Error::new("a here-document that the shell expands; write <<'END'"));
            }
        }
        Err(unending())
    }
}

fn starts_program(c: char) -> bool {
    !"= \t\n".contains(c)
}

fn unending() -> Error {
    Error::new("a here-document with no end")
}
