//! Commands that read whole folders.

use std::fs;
use std::path::{Path, PathBuf};

use leash_cli::{Error, Result};
use leash_menu::Word;

/// Each name below a searched folder is checked, which must not outlast the deadline.
const MAX_NAMES: usize = 10_000;

fn is_flag(word: &Word) -> bool {
    word.text.starts_with('-')
}

fn is_recursive(words: &[Word]) -> bool {
    let recurses = |word: &Word| match word.text.strip_prefix("--") {
        Some(long) => long.ends_with("recursive"),
        None => is_flag(word) && word.text.contains(['r', 'R']),
    };
    match super::system_program(&words[0]) {
        "rg" => !words.iter().any(|word| word.text == "--files"),
        "grep" | "egrep" | "fgrep" => words.iter().any(recurses),
        _ => false,
    }
}

/// Spells out what is searched when no path is named: the current folder or, by `rg`, a pipe.
pub fn with_implied_path(words: &[Word], folder: &Path, piped: bool) -> Vec<Word> {
    let names_path = |word: &Word| word.glob.is_some() || folder.join(&word.text).exists();
    let mut after_pattern = words[1..].iter().filter(|word| !is_flag(word)).skip(1);
    let implied = if piped && words[0].text == "rg" { "/dev/null" } else { "." };
    let is_implied = is_recursive(words) && !after_pattern.any(names_path);
    words.iter().cloned().chain(is_implied.then(|| Word::literal(implied))).collect()
}

pub fn check_size(words: &[Word], folder: &Path) -> Result<()> {
    if !is_recursive(words) && super::system_program(&words[0]) != "diff" {
        return Ok(());
    }
    let operands = words[1..].iter().filter(|word| !is_flag(word) && !word.text.is_empty());
    let mut ahead: Vec<PathBuf> = operands.flat_map(|word| tops(word, folder)).collect();
    let mut count = 0;
    while let Some(folder) = ahead.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            count += 1;
            if count > MAX_NAMES {
                let why =
                    format!("it searches over {MAX_NAMES} files, too many to check for secrets");
                return Err(Error::new(why));
            }
            ahead.extend(entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| entry.path()));
        }
    }
    Ok(())
}

/// The folders below which a word's files lie. A glob is followed for one level only.
fn tops(word: &Word, folder: &Path) -> Vec<PathBuf> {
    let Some(glob) = &word.glob else { return vec![folder.join(&word.text)] };
    let fixed = glob.split('/').take_while(|part| !part.contains(['*', '?', '['])).count();
    let start: String = glob.split_inclusive('/').take(fixed + 1).collect();
    let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(start);
    glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect()
}
