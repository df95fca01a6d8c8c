//! What a path may stand for.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
pub use leash_config::normalize;

/// An absolute path as a shell would take it, with wildcards. Case is ignored, as on macOS.
pub struct Typed<'a>(Vec<Name<'a>>);

struct Name<'a> {
    text: &'a OsStr,
    pattern: Option<Pattern>,
}

impl<'a> Typed<'a> {
    pub fn new(path: &'a Path) -> Self {
        let name = |text: &'a OsStr| {
            let wild = text.to_str().filter(|text| text.contains(['*', '?', '[']));
            Name { text, pattern: wild.and_then(|text| Pattern::new(text).ok()) }
        };
        Self(path.iter().map(name).collect())
    }

    /// Whether it is `top` or below it. A relative `top` counts in any folder.
    pub fn is_within(&self, top: &Path) -> bool {
        let top = top.as_os_str().as_encoded_bytes();
        let names = || top.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let starts_at = |start: usize| {
            let mut typed = self.0.iter().skip(start);
            names().all(|name| typed.next().is_some_and(|typed| typed.may_be(name)))
        };
        if top.starts_with(b"/") { starts_at(1) } else { (1..self.0.len()).any(starts_at) }
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.0.iter().zip(path).all(|(typed, name)| typed.may_be(name.as_encoded_bytes()))
    }
}

impl Name<'_> {
    fn may_be(&self, name: &[u8]) -> bool {
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let matches =
            |pattern: &Pattern| pattern.matches_with(&String::from_utf8_lossy(name), options);
        self.text.as_encoded_bytes().eq_ignore_ascii_case(name)
            || self.pattern.as_ref().is_some_and(matches)
    }
}

/// Follows links as the kernel would, also one whose target a write would create.
/// A loop of links leads nowhere, so its spelling is all there is to judge.
pub fn resolve(path: &Path) -> PathBuf {
    leash_config::follow_links(path, |_, _| Ok(())).unwrap_or_else(|_| normalize(path))
}
