//! Finds the simple commands in any shell text, however it is nested or broken.
//!
//! This reader is generous and inexact, so nothing is ever allowed on its word.

mod word;

use std::mem::take;

pub use word::{Part, Word};

pub const MAX_DEPTH: usize = 32;
const BLANKS: [char; 3] = [' ', '\t', '\r'];

#[derive(Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// The targets of its redirects.
    pub reads: Vec<Word>,
    pub writes: Vec<Word>,
    /// A here-document or a here-string.
    pub input: Option<Word>,
    /// Whether it reads what the command before it prints.
    pub piped: bool,
}

#[derive(Debug)]
pub struct TooDeep;

/// The commands, each after those that are substituted into it.
pub fn parse(text: &str, depth: usize) -> Result<Vec<Command>, TooDeep> {
    let mut parser = Parser { rest: text, depth, commands: Vec::new(), documents: Vec::new() };
    parser.list(false)?;
    Ok(parser.commands)
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
    commands: Vec<Command>,
    /// The here-documents that start on the next line.
    documents: Vec<Document>,
}

struct Document {
    delimiter: String,
    quoted: bool,
    /// Whether tabs may stand before the delimiter.
    indented: bool,
    /// The index of its command, once that has ended.
    reader: Option<usize>,
}

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, TooDeep>,
    ) -> Result<T, TooDeep> {
        if self.depth >= MAX_DEPTH {
            return Err(TooDeep);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads to the end of the text or, in a substitution, to its `)`.
    fn list(&mut self, in_substitution: bool) -> Result<(), TooDeep> {
        let (mut command, mut open) = (Command::default(), 0_usize);
        loop {
            self.rest = self.rest.trim_start_matches(BLANKS);
            if self.rest.is_empty() || in_substitution && open == 0 && self.eat(")") {
                self.end(&mut command);
                return Ok(());
            } else if self.rest.starts_with('#') {
                self.rest = self.rest.trim_start_matches(|c| c != '\n');
            } else if self.eat("\n") {
                self.end(&mut command);
                self.read_documents()?;
            } else if self.eat("\\\n") || self.redirect(&mut command)? {
            } else if self.eat("||") || self.eat(";") || self.eat("&") {
                self.end(&mut command);
            } else if self.eat("|&") || self.eat("|") {
                self.end(&mut command);
                command.piped = true;
            } else if let Some(length) = word::arithmetic_length(self.rest)
                && self.rest[..length].contains("<<")
            {
                self.rest = &self.rest[length..];
            } else if self.eat("(") {
                self.end(&mut command);
                open += 1;
            } else if self.eat(")") {
                if open == 0 {
                    // It was a pattern of `case`.
                    command.words.clear();
                }
                self.end(&mut command);
                open = open.saturating_sub(1);
            } else {
                command.words.push(self.word()?);
            }
        }
    }

    fn end(&mut self, command: &mut Command) {
        let Command { words, reads, writes, input, .. } = &command;
        if words.is_empty() && reads.is_empty() && writes.is_empty() && input.is_none() {
            return;
        }
        let unclaimed = self.documents.iter_mut().rev().take_while(|d| d.reader.is_none());
        unclaimed.for_each(|document| document.reader = Some(self.commands.len()));
        self.commands.push(take(command));
    }

    fn redirect(&mut self, command: &mut Command) -> Result<bool, TooDeep> {
        const OPERATORS: [&str; 12] =
            ["<<<", "<<-", "<<", "<>", "<&", "<", "&>>", "&>", ">>", ">|", ">&", ">"];
        let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
        let Some(operator) = operator.filter(|_| !word::starts_process_substitution(rest)) else {
            return Ok(false);
        };
        self.rest = rest[operator.len()..].trim_start_matches(BLANKS);
        let start = self.rest;
        let target = self.word()?;
        match operator {
            "<<<" => command.input = Some(target),
            "<<" | "<<-" => self.documents.push(Document {
                delimiter: target.text(),
                quoted: start[..start.len() - self.rest.len()].contains(['\'', '"', '\\']),
                indented: operator == "<<-",
                reader: None,
            }),
            "<&" | ">&" if target.text().bytes().all(|b| b.is_ascii_digit() || b == b'-') => {}
            "<" | "<&" => command.reads.push(target),
            _ => command.writes.push(target),
        }
        Ok(true)
    }

    fn read_documents(&mut self) -> Result<(), TooDeep> {
        for document in take(&mut self.documents) {
            let mut lines = self.rest.split_inclusive('\n');
            let inside = lines.by_ref().take_while(|line| {
                let line = line.trim_start_matches(|c| document.indented && c == '\t');
                line.trim_end_matches(['\r', '\n']) != document.delimiter
            });
            let (body, after) = self.rest.split_at(inside.map(str::len).sum());
            let input = if document.quoted {
                Word(vec![Part::Text(body.to_owned())])
            } else {
                self.rest = body;
                self.document()?
            };
            self.rest = after.split_once('\n').map_or("", |(_, rest)| rest);
            if let Some(command) = document.reader.and_then(|index| self.commands.get_mut(index)) {
                command.input = Some(input);
            }
        }
        Ok(())
    }
}
