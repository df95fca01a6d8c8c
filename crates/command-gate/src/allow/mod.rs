//! The strict pass: the only way to an allow.

mod as_typed;
mod git;
mod lower;
mod reads;
mod search;

use std::path::{Path, PathBuf};

use leash_menu::{Command, Condition, Word};
use lower::{FROM_FILE, FROM_TEXT, STATUS};
pub use reads::{included_menus, judge_read, workspace_programs};

use crate::paths::{normalize, resolve};
use crate::ssh::options::Invocation;
use crate::{Decision, Gate, Verdict, ssh};

const MAX_FOLDERS: usize = 16;
const SYSTEM_PATH: [&str; 3] = ["/usr/bin/", "/bin/", "/usr/local/bin/"];

pub fn judge(gate: &Gate, line: &str, folder: &Path) -> Decision {
    let pipelines = match lower::lower(line).and_then(|line| leash_menu::lex(&line)) {
        Ok(pipelines) => pipelines,
        Err(refusal) => {
            // The rest of the message is about ro-menu.
            let what = refusal.message.split(" is not supported").next().unwrap_or_default();
            return unproven(gate, "syntax", format!("the gate cannot see through this: {what}"));
        }
    };
    let mut folders = Folders { now: vec![folder.to_owned()], ever: vec![folder.to_owned()] };
    let mut decisions = Vec::new();
    for pipeline in pipelines {
        if pipeline.condition != Condition::IfSucceeded {
            folders.now.clone_from(&folders.ever);
        }
        for (index, Command { words, .. }) in pipeline.commands.iter().enumerate() {
            decisions.push(match &words[..] {
                [cd, target] if cd.text == "cd" && pipeline.commands.len() == 1 => {
                    folders.enter(gate, target, pipeline.condition)
                }
                _ => judge_with_input(gate, words, &folders.now, index > 0),
            });
        }
    }
    // That a server decides says more than that a filter only reads.
    decisions.sort_by_key(|decision| decision.rule == "read");
    Decision::strictest(decisions)
        .unwrap_or_else(|| unproven(gate, "syntax", "the line is empty".into()))
}

/// What is not understood is never allowed, however lax the defaults.
fn unproven(gate: &Gate, rule: &'static str, reason: String) -> Decision {
    Decision::new(gate.rules.defaults.other.max(Verdict::Ask), rule, reason)
}

/// Where the shell may be, given that a `cd` can fail or be skipped.
struct Folders {
    /// If all has succeeded since the last `;` or `||`.
    now: Vec<PathBuf>,
    ever: Vec<PathBuf>,
}

impl Folders {
    fn enter(&mut self, gate: &Gate, target: &Word, condition: Condition) -> Decision {
        let paths = self.now.iter().map(|folder| folder.join(&target.text));
        // The shell drops `..` from the name first, and then tries it as it stands.
        let mut entered: Vec<PathBuf> =
            paths.flat_map(|p| [resolve(&normalize(&p)), resolve(&p)]).collect();
        entered.dedup();
        let searches = std::env::var_os("CDPATH").is_some() && !target.text.starts_with(['/', '.']);
        let is_plain = target.glob.is_none()
            && !target.text.starts_with(['-', '+'])
            && !target.text.contains(STATUS)
            && !searches;
        // /proc/self is another process to the shell than to us.
        let is_stable =
            entered.iter().all(|folder| !folder.starts_with("/proc") && gate.may_enter(folder))
                && !normalize(Path::new(&target.text))
                    .iter()
                    .any(|name| name == "proc" || name == "dev");
        if !is_plain || !is_stable || self.ever.len() + entered.len() > MAX_FOLDERS {
            return unproven(
                gate,
                "syntax",
                format!("cannot tell where cd {} leads", target.source),
            );
        }
        self.ever.extend(entered.iter().cloned());
        self.now = if condition == Condition::IfFailed { self.ever.clone() } else { entered };
        Decision::new(gate.rules.defaults.read, "read", "every command only reads")
    }
}

/// Only ssh and cat may have their input redirected: to others it can matter what it is.
fn judge_with_input(gate: &Gate, words: &[Word], folders: &[PathBuf], piped: bool) -> Decision {
    let words = without_wrappers(words);
    let program = system_program(&words[0]);
    if program != "echo" && words.iter().any(|word| word.text.contains(STATUS)) {
        return unproven(gate, "syntax", "only echo may be given $?".into());
    }
    let Some(at) = words.iter().position(|word| [FROM_FILE, FROM_TEXT].contains(&&*word.text))
    else {
        return judge_command(gate, words, folders, piped);
    };
    let (command, [marker, source]) = (&words[..at], &words[at..]) else {
        return unproven(gate, "syntax", "a redirect of input must follow the arguments".into());
    };
    if !["ssh", "cat"].contains(&program) || source.glob.is_some() {
        return unproven(gate, "syntax", "the gate cannot see through this redirect".into());
    }
    let reads = folders.iter().filter(|_| marker.text == FROM_FILE).map(|folder| {
        let file = folder.join(&source.text);
        judge_read(gate, &["cat", &file.to_string_lossy()].map(Word::literal), folder)
    });
    reads.fold(judge_command(gate, command, folders, piped), Decision::and)
}

fn judge_command(gate: &Gate, words: &[Word], folders: &[PathBuf], piped: bool) -> Decision {
    let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
    if words[0].glob.is_some() {
        return unproven(gate, "syntax", format!("{} is a pattern, not a program", texts[0]));
    }
    if system_program(&words[0]) == "ssh" {
        return judge_ssh(gate, &words[1..]);
    }
    if let Some(allowance) = gate.rules.allowance(&texts) {
        return allowance;
    }
    let decisions = folders
        .iter()
        .map(|folder| judge_read(gate, &search::with_implied_path(words, folder, piped), folder));
    Decision::strictest(decisions).unwrap_or_else(|| unproven(gate, "syntax", "no folder".into()))
}

fn judge_ssh(gate: &Gate, words: &[Word]) -> Decision {
    let arguments: Vec<String> = words.iter().map(|word| word.text.clone()).collect();
    let ssh = Invocation::parse(&arguments);
    // Up to the command's first word, a file's name could become an option.
    let local = words.len() - ssh.command.len();
    match words.iter().take(local + 1).find(|word| word.glob.is_some()) {
        Some(word) => {
            unproven(gate, "syntax", format!("{} may expand to ssh options", word.source))
        }
        None => ssh::judge_ssh(gate, &ssh),
    }
}

/// The word without a system folder in front. `./ssh` is not ssh.
fn system_program(word: &Word) -> &str {
    SYSTEM_PATH.iter().find_map(|folder| word.text.strip_prefix(folder)).unwrap_or(&word.text)
}

/// Drops wrappers that change nothing but a command's time or priority. Never empty.
fn without_wrappers(mut words: &[Word]) -> &[Word] {
    loop {
        let rest = &words[1..];
        let own = match system_program(&words[0]) {
            "timeout" => timeout_arguments(rest),
            "nice" if rest.len() > 2 && rest[0].text == "-n" && is_number(&rest[1].text) => Some(2),
            "stdbuf" => {
                Some(rest.iter().take_while(|w| ["-oL", "-eL", "-o0"].contains(&&*w.text)).count())
            }
            "nice" | "command" | "env" => Some(0),
            _ => None,
        };
        match own.and_then(|own| rest.get(own..)) {
            Some(inner @ [first, ..])
                if !first.text.starts_with('-') && !first.text.contains('=') =>
            {
                words = inner
            }
            _ => return words,
        }
    }
}

fn timeout_arguments(words: &[Word]) -> Option<usize> {
    let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    let mut count = 0;
    loop {
        let text = words.get(count)?.text.as_str();
        let attached =
            ["--signal=", "--kill-after=", "-s", "-k"].iter().find_map(|f| text.strip_prefix(f));
        count += match text {
            "--foreground" | "--preserve-status" | "-v" | "--verbose" => 1,
            "-s" | "-k" | "--signal" | "--kill-after" if is_plain(&words.get(count + 1)?.text) => 2,
            _ if attached.is_some_and(|value| !value.is_empty() && is_plain(value)) => 1,
            _ => {
                return is_number(text.trim_end_matches(['s', 'm', 'h', 'd'])).then_some(count + 1);
            }
        };
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}
