//! The owner's rules: more key names, and patterns that run on each line.

use leash_cli::{Error, Result};
use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;

use crate::example::Example;
use crate::prefilter::Prefilter;

/// The `[mask]` table of a menu.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct OwnRules {
    /// A key whose name ends with one of these has a secret value.
    pub keys: Vec<String>,
    pub pattern: Vec<OwnPattern>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OwnPattern {
    /// Hides its first group that takes part in a match, or else the whole match.
    pub regex: String,
    #[serde(default)]
    pub masks: Vec<String>,
    #[serde(default)]
    pub keeps: Vec<String>,
}

impl OwnRules {
    /// Each key, with each of the usual ways to join its words.
    pub(crate) fn spellings(&self) -> Result<Vec<String>> {
        const JOINS: [char; 3] = ['_', '-', '.'];
        let mut spellings = Vec::new();
        for key in &self.keys {
            let letters = key.replace(JOINS, "");
            if letters.len() < 3 || key.len() > 64 || !letters.chars().all(char::is_alphanumeric) {
                return Err(Error::new(format!("mask.keys: `{key}` is not the name of a key"))
                    .hint(
                        "use 3 to 64 letters and digits, joined by _, - or . if need be; \
                     anything else needs a [[mask.pattern]]",
                    ));
            }
            spellings.push(key.clone());
            spellings.extend(["_", "-", ".", ""].map(|join| key.replace(JOINS, join)));
        }
        spellings.sort();
        spellings.dedup();
        Ok(spellings)
    }

    pub(crate) fn compile(&self) -> Result<Vec<Compiled>> {
        let compile = |OwnPattern { regex, .. }: &OwnPattern| {
            let invalid = |why: &str| Error::new(format!("mask.pattern: `{regex}`: {why}"));
            match RegexBuilder::new(regex).size_limit(64 << 10).build() {
                Err(error) => Err(invalid(&error.to_string()).hint(
                    "write a short regular expression, without look-around or backreferences",
                )),
                Ok(compiled) if compiled.is_match("") => {
                    Err(invalid("it matches empty text").hint("use + in place of *"))
                }
                Ok(compiled) => Ok(Compiled { regex: compiled, prefilter: Prefilter::new(regex) }),
            }
        };
        self.pattern.iter().map(compile).collect()
    }

    pub(crate) fn examples(&self) -> Vec<Example> {
        let examples = |own: &OwnPattern| Example::all(&own.regex, &own.masks, &own.keeps);
        self.pattern.iter().flat_map(examples).collect()
    }
}

pub struct Compiled {
    pub regex: Regex,
    pub prefilter: Prefilter,
}
