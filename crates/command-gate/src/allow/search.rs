//! Commands that read whole folders.

use std::path::Path;

use leash_menu::Word;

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
