//! Judges a tool call by the tool's name and the paths in its input.

use std::path::PathBuf;

use leash_cli::{Error, Result};
use leash_menu::Word;
use serde_json::{Map, Value};

use crate::paths::resolve;
use crate::places::Access;
use crate::{Decision, Gate, Verdict, allow, scan};

#[rustfmt::skip]
const PATH_KEYS: &[&str] = &[
    "file_path", "path", "notebook_path", "filePath", "file", "filename", "paths", "source",
    "destination", "target", "script",
];
/// Text that a shell may come to read.
const COMMAND_KEYS: &[&str] = &["command", "cmd", "data", "text", "literal"];

#[derive(Debug)]
pub struct Call {
    pub tool: String,
    pub input: Map<String, Value>,
    /// Where relative paths start.
    pub folder: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Shell,
    Write,
    Read,
    Search,
    List,
    /// Touches nothing outside the conversation.
    Inert,
    Other,
}

impl Call {
    fn text(&self, key: &str) -> Option<&str> {
        self.input.get(key)?.as_str()
    }

    fn kind(&self) -> Kind {
        match self.tool.as_str() {
            "Bash" | "terminal" | "exec" | "bash" => Kind::Shell,
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" | "write_file" | "patch" | "write"
            | "edit" | "apply_patch" => Kind::Write,
            "Read" | "NotebookRead" | "read_file" | "read" => Kind::Read,
            "search_files" if self.text("target") == Some("files") => Kind::List,
            "Grep" | "search_files" => Kind::Search,
            "Glob" | "LS" => Kind::List,
            "process" if matches!(self.text("action"), Some("list" | "poll" | "log" | "wait")) => {
                Kind::Inert
            }
            "TodoWrite" | "TaskCreate" | "TaskUpdate" | "TaskList" | "TaskGet" | "TaskOutput"
            | "BashOutput" | "ToolSearch" | "todo" | "clarify" | "skills_list" => Kind::Inert,
            _ => Kind::Other,
        }
    }

    fn paths(&self) -> Vec<&str> {
        let is_path = |key: &&&str| self.kind() == Kind::Other || **key != "target";
        let values = PATH_KEYS.iter().filter(is_path).filter_map(|key| self.input.get(*key));
        let named = values
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), |list| list));
        let patches = ["patch", "input"].into_iter().filter_map(|key| self.text(key));
        named.filter_map(Value::as_str).chain(patches.flat_map(patched_paths)).collect()
    }

    /// The line of a shell tool; of another, its name and what it acts on.
    pub fn summary(&self) -> String {
        match (self.kind(), self.text("command")) {
            (Kind::Shell, Some(line)) => line.to_owned(),
            (Kind::Shell | Kind::Other | Kind::Inert, _) => {
                format!("{} {}", self.tool, leash_cli::to_json(&self.input))
            }
            _ => format!("{} {}", self.tool, self.paths().join(" ")),
        }
    }
}

/// The files in headers such as `*** Update File: PATH` and `*** Move File: OLD -> NEW`.
fn patched_paths(patch: &str) -> impl Iterator<Item = &str> {
    let headers = patch
        .split(['\n', '\r'])
        .filter_map(|line| line.trim_start().strip_prefix("***")?.split_once(':'));
    headers.flat_map(|(_, paths)| {
        let moved = paths.contains("->").then(|| paths.split("->")).into_iter().flatten();
        moved.chain([paths]).map(str::trim)
    })
}

impl Gate {
    pub fn judge_call(&self, call: &Call) -> Result<Decision> {
        let defaults = self.rules.defaults;
        let own = self.rules.for_tool(&call.tool);
        let usual = match call.kind() {
            Kind::Shell => return Ok(self.judge_shell(call)?.and(own)),
            Kind::Write => self.judge_write(call)?,
            Kind::Read => self.judge_look(call, &["cat"]),
            Kind::Search => self.judge_look(call, &["grep", "-r", "pattern"]),
            Kind::List => self.judge_look(call, &["ls"]),
            Kind::Inert => {
                Decision::new(defaults.read, "read", format_args!("{} changes nothing", call.tool))
            }
            Kind::Other => Decision::new(
                defaults.other,
                "other",
                format_args!("the gate cannot tell what {} does", call.tool),
            ),
        };
        Ok(own.unwrap_or(usual).and(self.objection(call)))
    }

    fn judge_shell(&self, call: &Call) -> Result<Decision> {
        let line = call
            .text("command")
            .ok_or_else(|| Error::new(format!("{} has no command", call.tool)))?;
        let folder = call.text("workdir").map_or(call.folder.clone(), |dir| self.locate(call, dir));
        let variables =
            call.input.get("env").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let variables = variables.map(|name| {
            Decision::ask("syntax", format_args!("the call sets {name}"))
                .and(scan::variable_objection(name))
        });
        let is_set = |key: &str| {
            call.input.get(key).is_some_and(|value| *value != false && !value.is_null())
        };
        let escapes = ["elevated", "dangerouslyDisableSandbox", "node"].into_iter().any(is_set)
            || call.text("host") == Some("node");
        let escapes =
            escapes.then(|| Decision::ask("other", "the call would leave the agent's sandbox"));
        let odd_folder = call
            .text("workdir")
            .filter(|dir| !is_plain(dir) || !self.may_enter(&folder))
            .map(odd_path);
        Ok(self
            .judge_line(line, &folder)
            .and(odd_folder)
            .and(Decision::strictest(variables))
            .and(escapes))
    }

    fn judge_write(&self, call: &Call) -> Result<Decision> {
        let judge = |path: &str| match self.places.is_workspace_file(&self.locate(call, path))
            && is_plain(path)
        {
            true => Decision::new(
                self.rules.defaults.write,
                "write",
                format_args!("{path} is in the workspace"),
            ),
            false => Decision::new(
                self.rules.defaults.other,
                "other",
                format_args!("{path} is not an ordinary file of the workspace"),
            ),
        };
        Decision::strictest(call.paths().into_iter().map(judge))
            .ok_or_else(|| Error::new(format!("{} names no file", call.tool)))
    }

    /// A tool that looks at files gets the verdict of the command that does the same.
    fn judge_look(&self, call: &Call, command: &[&str]) -> Decision {
        let mut paths = call.paths();
        let pattern = call.text("pattern").filter(|_| call.kind() == Kind::List);
        paths.extend(pattern.filter(|text| text.starts_with(['/', '~'])).map(fixed_start));
        if let Some(odd) = paths.iter().find(|path| !is_plain(path)) {
            return odd_path(odd);
        }
        paths.extend(paths.is_empty().then_some("."));
        let paths =
            paths.iter().map(|path| Word::literal(&self.locate(call, path).to_string_lossy()));
        let words: Vec<Word> = command.iter().copied().map(Word::literal).chain(paths).collect();
        allow::judge_read(self, &words, &call.folder)
    }

    /// What no rule about the tool can lift.
    fn objection(&self, call: &Call) -> Option<Decision> {
        if call.tool == "gateway"
            && matches!(call.text("action"), Some("config.apply" | "config.patch"))
        {
            return Some(Decision::block(
                "protected-path",
                "this would change the agent's settings",
            ));
        }
        let name = call.tool.rsplit("__").next().unwrap_or_default().to_lowercase();
        let access = match call.kind() {
            Kind::List | Kind::Inert => return None,
            Kind::Read | Kind::Search => Access::Read,
            _ if ["read", "get", "list", "search"].iter().any(|verb| name.starts_with(verb)) => {
                Access::Unknown
            }
            _ => Access::Replace,
        };
        let paths = call
            .paths()
            .into_iter()
            .map(|path| self.locate(call, path.trim().trim_start_matches('@')));
        let on_paths =
            paths.filter_map(|path| self.places.objection(&path, &resolve(&path), access));
        let is_typed = |key: &&&str| {
            call.kind() == Kind::Other && (call.tool == "process" || key.starts_with('c'))
        };
        let typed = COMMAND_KEYS.iter().filter(is_typed).filter_map(|key| call.text(key));
        let on_text = typed.filter_map(|text| scan::objection(self, text, &call.folder));
        Decision::strictest(on_paths.chain(on_text)).filter(|found| found.verdict > Verdict::Allow)
    }

    fn locate(&self, call: &Call, path: &str) -> PathBuf {
        self.places.locate(path, &call.folder)
    }
}

/// The folder in which a pattern starts to match.
fn fixed_start(pattern: &str) -> &str {
    let fixed = pattern.split(['*', '?', '[', '{']).next().unwrap_or(pattern);
    fixed.trim_end_matches(|c| c != '/')
}

fn odd_path(path: &str) -> Decision {
    Decision::ask("syntax", format_args!("cannot tell where {path} leads"))
}

/// Agents differ on whether they trim a path, or expand `~user`, `$NAME`, `@` and `file:`.
fn is_plain(path: &str) -> bool {
    let other_home = path.starts_with('~') && !path.starts_with("~/");
    path == path.trim()
        && !other_home
        && !path.starts_with(['$', '@'])
        && !path.starts_with("file:")
        && !path.contains('\0')
}
