//! `journalctl -g` and `pgrep -f`, done on the masked output of those programs.
//!
//! It is a process of its own in the pipeline, so that the line's limits hold for it.

use std::io::{self, BufRead, BufWriter, Write};

use leash_cli::{Context, Result};
use leash_mask::Prefilter;
use regex_lite::{Regex, RegexBuilder};

use crate::mask::arguments::Search;

/// Not an argument, which `pgrep -f` would find.
pub const VARIABLE: &str = "RO_MENU_SEARCH";

/// Filters stdin. Like those programs, it returns 1 if nothing matches.
pub fn run() -> Result<u8> {
    let search: Search = serde_json::from_str(&std::env::var(VARIABLE)?)?;
    let (regex, mut output) = (compile(&search)?, BufWriter::new(io::stdout().lock()));
    let lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
    let found = match &search {
        Search::Journal { pattern, format, limit, .. } => {
            let prefilter = Prefilter::new(pattern);
            let matches = journal_entries(lines, format)
                .filter(|it| prefilter.may_match(it) && regex.is_match(&message(it, format)));
            let print = |count, entry: Vec<u8>| output.write_all(&entry).map(|()| count + 1);
            matches.take(limit.unwrap_or(usize::MAX)).try_fold(0, print)
        }
        Search::Processes { flags, delimiter, .. } => {
            let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
            print_processes(lines, &regex, flags, delimiter.as_deref().unwrap_or("\n"), &mut output)
        }
    };
    // A write fails only when the reader has had enough.
    Ok(found
        .and_then(|count| output.flush().map(|()| count))
        .map_or(0, |count| u8::from(count == 0)))
}

pub fn compile(search: &Search) -> Result<Regex> {
    let (pattern, any_case) = match search {
        Search::Journal { pattern, case_sensitive, .. } => {
            (pattern.clone(), !case_sensitive.unwrap_or(pattern.contains(char::is_uppercase)))
        }
        Search::Processes { pattern, flags, .. } => {
            let exact = has(flags, ["-x", "--exact"]).then(|| format!("^(?:{pattern})$"));
            (exact.unwrap_or(pattern.clone()), has(flags, ["-i", "--ignore-case"]))
        }
    };
    let regex = RegexBuilder::new(&pattern).case_insensitive(any_case).size_limit(1 << 20).build();
    regex.context(format_args!("the pattern {pattern} cannot be used"))
}

fn has(flags: &[String], spellings: [&str; 2]) -> bool {
    flags.iter().any(|flag| spellings.contains(&flag.as_str()))
}

/// An entry goes on over indented lines, and over the catalog's text.
fn journal_entries(
    lines: impl Iterator<Item = Vec<u8>>,
    format: &str,
) -> impl Iterator<Item = Vec<u8>> {
    let goes_on = move |line: &Vec<u8>| {
        let starts = [" ", "\t", "}", "░"];
        format != "cat" && starts.iter().any(|start| line.starts_with(start.as_bytes()))
    };
    let mut lines =
        lines.filter(move |line| format == "cat" || !line.starts_with(b"-- ")).peekable();
    std::iter::from_fn(move || {
        let mut entry = lines.next()?;
        while let Some(line) = lines.next_if(goes_on) {
            entry.push(b'\n');
            entry.extend(line);
        }
        entry.push(b'\n');
        Some(entry)
    })
}

fn message(entry: &[u8], format: &str) -> String {
    let entry = String::from_utf8_lossy(entry);
    let entry = entry.split("\n░").next().unwrap_or_default().trim_end_matches('\n');
    let message = match format {
        "cat" => None,
        "verbose" => entry
            .split_once(" MESSAGE=")
            .and_then(|(_, rest)| rest.lines().next())
            .map(String::from),
        _ if format.starts_with("json") => serde_json::from_str::<serde_json::Value>(entry)
            .ok()
            .and_then(|fields| fields["MESSAGE"].as_str().map(String::from)),
        _ => entry.split_once(": ").map(|(_, message)| message.into()),
    };
    message.unwrap_or_else(|| entry.into())
}

/// Each line is an id and a command line.
fn print_processes(
    lines: impl Iterator<Item = String>,
    regex: &Regex,
    flags: &[String],
    delimiter: &str,
    output: &mut impl Write,
) -> io::Result<usize> {
    let shown = |line: String| {
        let (id, command) = line.split_once(' ').filter(|(_, command)| regex.is_match(command))?;
        Some(if has(flags, ["-a", "--list-full"]) {
            format!("{id} {command}")
        } else if has(flags, ["-l", "--list-name"]) {
            format!("{id} {}", command.split(' ').next()?.rsplit('/').next()?)
        } else {
            id.to_owned()
        })
    };
    let matches: Vec<String> = lines.filter_map(shown).collect();
    if has(flags, ["-c", "--count"]) {
        writeln!(output, "{}", matches.len())?;
    } else if !matches.is_empty() {
        writeln!(output, "{}", matches.join(delimiter))?;
    }
    Ok(matches.len())
}
