//! The blocking pass: looks through any line for what no setting can allow.

mod expand;
mod files;
mod programs;
mod wrappers;

use std::collections::HashSet;
use std::ffi::OsString;
use std::mem::{replace, swap};
use std::path::{Path, PathBuf};

pub use expand::UNKNOWN;
use expand::Variables;
pub use programs::variable_objection;
use wrappers::Inner;

use crate::paths::{Resolver, normalize};
use crate::places::Access;
use crate::script::{self, Command, MAX_DEPTH};
use crate::{Decision, Gate, Verdict, ssh};

/// In bytes looked at. A line of 1 MiB fits, and one that multiplies itself does not.
const BUDGET: usize = 8 << 20;
/// What a word costs besides its bytes, since it may be looked up on the disk.
const WORD_COST: usize = 128;
const MAX_PATH_BYTES: usize = 4096;

/// Words in front of a command that are not its name.
const KEYWORDS: &[&str] =
    &["if", "then", "elif", "else", "while", "until", "do", "!", "{", "coproc"];

pub fn objection(gate: &Gate, line: &str, folder: &Path) -> Option<Decision> {
    let mut scan = Scan {
        gate,
        folder: folder.to_owned(),
        last_folder: folder.to_owned(),
        resolver: Resolver::default(),
        variables: Variables::default(),
        seen: HashSet::new(),
        budget: BUDGET,
        depth: 0,
        doubt: None,
    };
    scan.variables.set("HOME", &["~".into()]);
    scan.variables.set("PWD", &[".".into()]);
    scan.variables.set("IFS", &[" ".into()]);
    for (folder, variable, _) in crate::places::AGENT_SETTINGS {
        scan.variables.set(variable, &[format!("~/{folder}")]);
    }
    scan.script(line).err().or(scan.doubt)
}

/// The first block ends the scan.
type Scanned<T = ()> = Result<T, Decision>;

struct Scan<'a> {
    gate: &'a Gate,
    folder: PathBuf,
    last_folder: PathBuf,
    resolver: Resolver,
    variables: Variables,
    /// The paths that have been judged.
    seen: HashSet<(OsString, Access)>,
    budget: usize,
    depth: usize,
    /// The first reason to ask.
    doubt: Option<Decision>,
}

fn too_complex() -> Decision {
    Decision::block("limit", "the line nests too deeply or expands too far to check; split it up")
}

impl Scan<'_> {
    fn note(&mut self, objection: Option<Decision>) -> Scanned {
        match objection {
            Some(block) if block.verdict == Verdict::Block => return Err(block),
            Some(ask) if ask.verdict == Verdict::Ask => _ = self.doubt.get_or_insert(ask),
            _ => {}
        }
        Ok(())
    }

    fn spend(&mut self, cost: usize) -> Scanned {
        self.budget = self.budget.checked_sub(cost).ok_or_else(too_complex)?;
        Ok(())
    }

    fn script(&mut self, text: &str) -> Scanned {
        self.spend(text.len())?;
        let (mut printed, mut found_agent) = (None, false);
        for command in script::parse(text, self.depth).map_err(|_| too_complex())? {
            let piped = printed.take().filter(|_| command.piped);
            let words = || {
                let redirects = command.reads.iter().chain(&command.writes).chain(&command.input);
                command.words.iter().chain(redirects)
            };
            self.note(words().flat_map(expand::names).find_map(programs::use_objection))?;
            // As in `kill $(pgrep ssh-agent)` and `pgrep ssh-agent | xargs kill`.
            let has =
                |wanted: &[&str]| command.words.iter().any(|word| wanted.contains(&&*word.text()));
            if found_agent && has(&["kill"]) {
                return Err(Decision::block("key-agent", "kill would stop the key agent"));
            }
            found_agent = has(&["pgrep", "pidof"]) && has(&["ssh-agent", "key-window"]);
            for round in 0..self.variables.rounds(words()) {
                printed = self.command(&command, round, piped.as_deref())?;
            }
        }
        Ok(())
    }

    fn expand(&mut self, words: &[script::Word], round: usize) -> Scanned<Vec<String>> {
        let fields = self.variables.expand(words, round).ok_or_else(too_complex)?;
        self.spend(fields.iter().map(|field| field.len() + WORD_COST).sum())?;
        Ok(fields)
    }

    /// Returns what the command prints, where that is plain to see.
    fn command(
        &mut self,
        command: &Command,
        round: usize,
        piped: Option<&str>,
    ) -> Scanned<Option<String>> {
        for (targets, access) in [(&command.reads, Access::Read), (&command.writes, Access::Write)]
        {
            self.expand(targets, round)?.iter().try_for_each(|path| self.path(path, access))?;
        }
        let document = self.expand(command.input.as_slice(), round)?.pop();
        let input = document.as_deref().or(piped);
        let words = self.expand(&command.words, round)?;
        self.run(&words, input)?;
        self.spend(piped.map_or(0, str::len))?;
        Ok(match words.split_first() {
            Some((name, rest)) if name == "echo" || name == "printf" => {
                let text = rest.iter().skip_while(|word| word.starts_with(['-', '%']));
                Some(text.cloned().collect::<Vec<_>>().join(" ").replace("\\n", "\n"))
            }
            Some((name, rest)) if name == "find" => Some(wrappers::found_file(rest)),
            Some((name, _)) if name == "cat" || name == "tee" => input.map(str::to_owned),
            _ => None,
        })
    }

    fn path(&mut self, path: &str, access: Access) -> Scanned {
        let path = self.gate.places.locate(path, &self.folder);
        if path.as_os_str().len() > MAX_PATH_BYTES
            || !self.seen.insert((path.clone().into(), access))
        {
            return Ok(());
        }
        self.spend(path.as_os_str().len())?;
        let real = self.resolver.resolve(&path);
        self.note(self.gate.places.objection(&path, &real, access))
    }

    fn run(&mut self, mut words: &[String], input: Option<&str>) -> Scanned {
        while let [first, rest @ ..] = words {
            if let Some((name, value)) = expand::assignment(first) {
                self.assign(name, value)?;
            } else if first == "function" {
                words = rest.get(1..).unwrap_or_default();
                continue;
            } else if !KEYWORDS.contains(&first.as_str()) {
                return self.program(first, rest, input);
            }
            words = rest;
        }
        Ok(())
    }

    fn assign(&mut self, name: &str, value: &str) -> Scanned {
        self.note(variable_objection(name))?;
        self.variables.set(name, &[value.to_owned()]);
        match name {
            "GIT_SSH_COMMAND" | "RSYNC_RSH" | "PROMPT_COMMAND" => {
                self.inner(Inner::Script(value.into()), None)
            }
            _ => Ok(()),
        }
    }

    fn program(&mut self, typed: &str, arguments: &[String], input: Option<&str>) -> Scanned {
        let name = programs::name_of(typed);
        self.note(programs::objection(name, arguments))?;
        self.note(self.gate.rules.objection(name, arguments))?;
        self.note(ssh::judge(self.gate, name, arguments))?;
        self.builtin(name, arguments)?;
        let inner = wrappers::inner(name, arguments, input);
        let own = wrappers::own_arguments(name, arguments);
        self.note(own.and_then(programs::mention_objection))?;
        for (path, access) in files::touched(name, own.unwrap_or(arguments)) {
            self.path(&path, access)?;
        }
        // Another process's `cd` does not move this shell.
        let outer = (!matches!(name, "eval" | "command" | "builtin")).then(|| self.folder.clone());
        inner.into_iter().try_for_each(|inner| self.inner(inner, input))?;
        if let Some(folder) = outer {
            self.folder = folder;
        }
        Ok(())
    }

    fn builtin(&mut self, name: &str, arguments: &[String]) -> Scanned {
        match (name, arguments) {
            ("cd", [back]) if back == "-" => swap(&mut self.folder, &mut self.last_folder),
            ("cd" | "pushd", _) => {
                let target = arguments.iter().find(|word| !word.starts_with('-'));
                let folder = self.gate.places.locate(target.map_or("~", |t| t), &self.folder);
                if folder.as_os_str().len() <= MAX_PATH_BYTES {
                    self.last_folder = replace(&mut self.folder, normalize(&folder));
                }
            }
            ("for" | "select", [variable, _, values @ ..]) => {
                self.note(variable_objection(variable))?;
                self.variables.set(variable, values);
            }
            ("export" | "declare" | "typeset" | "local" | "readonly" | "unset" | "read", _) => {
                self.note(programs::mention_objection(arguments))?;
                for word in arguments {
                    match expand::assignment(word) {
                        Some((name, value)) => self.assign(name, value)?,
                        None => self.note(variable_objection(word))?,
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn inner(&mut self, inner: Inner, input: Option<&str>) -> Scanned {
        if self.depth >= MAX_DEPTH {
            return Err(too_complex());
        }
        self.depth += 1;
        match inner {
            Inner::Script(text) => self.script(&text)?,
            Inner::Command(words) => {
                self.spend(words.iter().map(|word| word.len() + WORD_COST).sum())?;
                self.run(&words, input)?;
            }
        }
        self.depth -= 1;
        Ok(())
    }
}
