//! The owner's rules file. gate.toml(5) describes it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use glob::Pattern;
use leash_cli::{Context, Result};
use serde::Deserialize;

use crate::{Decision, Verdict};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Rules {
    pub(crate) workspace: Option<Vec<AbsolutePath>>,
    pub(crate) readable: Vec<AbsolutePath>,
    pub(crate) secret: Vec<AbsolutePath>,
    pub(crate) protected: Vec<AbsolutePath>,
    pub(crate) hosts: BTreeMap<Alias, Host>,
    pub(crate) defaults: Defaults,
    #[serde(rename = "rule")]
    pub(crate) own: Vec<Rule>,
    #[serde(rename = "case")]
    pub(crate) cases: Vec<Case>,
}

/// Who decides about a command that is sent to a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Host {
    #[serde(alias = "Menu", alias = "MENU")]
    Menu,
    #[serde(alias = "Guard", alias = "GUARD")]
    Guard,
    #[serde(alias = "Ask", alias = "ASK")]
    Ask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Defaults {
    pub read: Verdict,
    pub write: Verdict,
    pub other: Verdict,
}

impl Default for Defaults {
    fn default() -> Self {
        Self { read: Verdict::Allow, write: Verdict::Allow, other: Verdict::Ask }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub line: String,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct AbsolutePath(pub PathBuf);

impl TryFrom<PathBuf> for AbsolutePath {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        let shown = path.display().to_string();
        if !path.is_absolute() || shown.contains(['*', '?']) {
            return Err(format!("{shown:?} must be an absolute path, without wildcards"));
        }
        Ok(Self(path))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Alias(pub String);

impl TryFrom<String> for Alias {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let plain = name.chars().all(|c| c.is_alphanumeric() || "._-:".contains(c));
        if !plain || name.is_empty() || name.starts_with('-') {
            return Err(format!("{name:?} is not an ssh alias; give one name, without a user"));
        }
        Ok(Self(name))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenRule")]
pub struct Rule {
    pub subject: Subject,
    pub verdict: Verdict,
    pub reason: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// Never empty.
    Command(Vec<Pattern>),
    Tool(Pattern),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    command: Option<String>,
    tool: Option<String>,
    verdict: Verdict,
    reason: Option<String>,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(written: WrittenRule) -> Result<Self, String> {
        let pattern = |text: &str| {
            Pattern::new(text).map_err(|error| format!("{text:?} is not a pattern: {}", error.msg))
        };
        let subject = match (&written.command, &written.tool) {
            (Some(command), None) if !command.trim().is_empty() => {
                Subject::Command(command.split_whitespace().map(pattern).collect::<Result<_, _>>()?)
            }
            (None, Some(tool)) => Subject::Tool(pattern(tool.trim())?),
            _ => return Err("a rule needs either `command` or `tool`".into()),
        };
        Ok(Self { subject, verdict: written.verdict, reason: written.reason })
    }
}

impl Rule {
    pub fn spelling(&self) -> String {
        match &self.subject {
            Subject::Command(words) => {
                words.iter().map(Pattern::as_str).collect::<Vec<_>>().join(" ")
            }
            Subject::Tool(name) => name.to_string(),
        }
    }

    fn decision(&self) -> Decision {
        let unexplained = || format!("the owner has a rule for `{}`", self.spelling());
        Decision::new(self.verdict, "owner-rule", self.reason.clone().unwrap_or_else(unexplained))
    }
}

impl Rules {
    pub fn load(path: &Path) -> Result<Self> {
        leash_config::load(path).hint("write the rules file; gate.toml(5) has an example")
    }

    pub(crate) fn host(&self, alias: &str) -> Option<Host> {
        self.hosts.get(&Alias(alias.to_owned())).copied()
    }

    /// An allow rule must match the command's first words exactly.
    pub(crate) fn allowance(&self, words: &[&str]) -> Option<Decision> {
        let starts = |patterns: &[Pattern]| {
            patterns.len() <= words.len() && patterns.iter().zip(words).all(|(p, w)| p.matches(w))
        };
        self.matching(|rule| match &rule.subject {
            Subject::Command(patterns) => rule.verdict == Verdict::Allow && starts(patterns),
            Subject::Tool(_) => false,
        })
    }

    /// An ask or block rule matches its words in any order, so that `git -C x push` is `git push`.
    pub(crate) fn objection(&self, program: &str, arguments: &[String]) -> Option<Decision> {
        let holds = |patterns: &[Pattern]| {
            let name = patterns[0].as_str().rsplit('/').next().unwrap_or_default();
            Pattern::new(name).is_ok_and(|name| name.matches(program))
                && patterns[1..].iter().all(|p| arguments.iter().any(|word| p.matches(word)))
        };
        self.matching(|rule| match &rule.subject {
            Subject::Command(patterns) => rule.verdict > Verdict::Allow && holds(patterns),
            Subject::Tool(_) => false,
        })
    }

    pub(crate) fn for_tool(&self, name: &str) -> Option<Decision> {
        self.matching(|rule| matches!(&rule.subject, Subject::Tool(tool) if tool.matches(name)))
    }

    fn matching(&self, applies: impl Fn(&&Rule) -> bool) -> Option<Decision> {
        Decision::strictest(self.own.iter().filter(applies).map(Rule::decision))
    }
}
