//! Splits any shell line into pipelines, roughly and without ever failing.
//!
//! The lexer of `lib/menu` cannot serve, since it refuses the very redirections that matter here.
//! command-gate's parser is exact, but several times this size, and this runs as root.

use std::mem::take;

/// Each stands before those that it starts with.
const OPERATORS: [&str; 22] = [
    "<<<", "<<-", "<<", "<&", "<", "2>>", "2>&", "2>", ">>", ">&", ">|", ">", "&>>", "&>", "||",
    "|&", "|", ";", "&", "\n", "(", ")",
];
const WORD_ENDS: [char; 10] = [' ', '\t', '\n', ';', '&', '|', '<', '>', '(', ')'];
const GROUP_STARTS: [&str; 6] = ["{", "if", "case", "for", "while", "until"];
const GROUP_ENDS: [&str; 4] = ["}", "fi", "esac", "done"];

#[derive(Default)]
pub struct Command {
    /// Without their quotes. Nothing is expanded.
    pub words: Vec<String>,
    /// A redirection feeds it, or a pipe feeds a group that it is in.
    pub has_own_input: bool,
    /// A redirection of its output empties a file.
    pub empties_file: bool,
}

/// None of them is empty. What stands in parentheses counts as a pipeline of its own.
pub fn pipelines(mut rest: &str) -> Vec<Vec<Command>> {
    let (mut pipelines, mut pipeline, mut command) = (Vec::new(), Vec::new(), Command::default());
    let mut document_ends = Vec::new();
    // How many groups are open, from the outermost that a pipe feeds.
    let mut piped_groups: usize = 0;
    while let Some(first) = skip_blanks(&mut rest) {
        let operator = OPERATORS.into_iter().find(|it| rest.starts_with(it));
        rest = &rest[operator.map_or(0, str::len)..];
        let is_piped = piped_groups > 0 || !pipeline.is_empty();
        let keyword = operator.or_else(|| keyword(&command, rest)).unwrap_or_default();
        if keyword == "(" || GROUP_STARTS.contains(&keyword) {
            piped_groups += usize::from(is_piped);
        } else if keyword == ")" || GROUP_ENDS.contains(&keyword) {
            piped_groups = piped_groups.saturating_sub(1);
        }
        command.has_own_input |= piped_groups > 0 && operator.is_none();
        match operator {
            None if first == '#' => rest = rest.trim_start_matches(|c| c != '\n'),
            None if rest.starts_with("1>") => rest = &rest[1..],
            None => command.words.push(word(&mut rest)),
            Some("|" | "|&") => pipeline.push(take(&mut command)),
            // As after a `|`, the command is still to come.
            Some("\n" | "(") if command.words.is_empty() && !command.empties_file => {}
            Some("||" | ";" | "&" | "\n" | "(" | ")") => {
                pipeline.push(take(&mut command));
                pipelines.push(take(&mut pipeline));
            }
            Some(redirection) => {
                skip_blanks(&mut rest);
                let target = word(&mut rest);
                command.has_own_input |= first == '<';
                match redirection {
                    ">" | ">|" | "&>" => command.empties_file |= is_file(&target),
                    "<<" | "<<-" => document_ends.push(target),
                    _ => {}
                }
            }
        }
        if first == '\n' {
            document_ends.drain(..).for_each(|end| skip_document(&mut rest, &end));
        }
    }
    pipeline.push(command);
    pipelines.push(pipeline);
    pipelines
}

/// The next word, if it stands where the shell takes it for a keyword.
fn keyword<'a>(command: &Command, rest: &'a str) -> Option<&'a str> {
    let is_first =
        command.words.last().is_none_or(|it| ["{", "then", "else", "do"].contains(&it.as_str()));
    rest.split(WORD_ENDS).next().filter(|_| is_first)
}

pub fn is_file(target: &str) -> bool {
    !target.is_empty() && !target.starts_with("/dev/")
}

/// Returns the character that follows them.
fn skip_blanks(rest: &mut &str) -> Option<char> {
    while let Some(after) = rest.strip_prefix([' ', '\t']).or(rest.strip_prefix("\\\n")) {
        *rest = after;
    }
    rest.chars().next()
}

fn skip_document(rest: &mut &str, end: &str) {
    for line in rest.split_inclusive('\n') {
        *rest = &rest[line.len()..];
        if line.trim() == end {
            break;
        }
    }
}

fn word(rest: &mut &str) -> String {
    let (mut word, mut quote, mut characters) = (String::new(), None, rest.chars());
    while let Some(c) = characters.next() {
        match (quote, c) {
            (None, _) if WORD_ENDS.contains(&c) => break,
            (None, '\'' | '"') => quote = Some(c),
            (None | Some('"'), '\\') => word.extend(characters.next().filter(|&c| c != '\n')),
            _ if quote == Some(c) => quote = None,
            _ => word.push(c),
        }
        *rest = characters.as_str();
    }
    word
}
