//! command-gate, as owners and agents call it.

mod hooks;
mod lines;
mod openssh;
mod plugins;
mod rules;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use operator_leash_tests::{Outcome, Run, audit_records, binary, scratch, write};
use serde_json::{Value, json};

const HOSTS: &str = "[hosts]\nnas-ro = \"menu\"\nvps-rw = \"guard\"\nrouter = \"ask\"\n";

/// A home with the rules, the log and the workspace `work` in it.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        Self::with_rules("")
    }

    fn with_rules(rules: &str) -> Self {
        let home = Self(scratch());
        fs::create_dir(home.path("work")).unwrap();
        write(home.path("gate.toml"), format!("{rules}\n{HOSTS}"));
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, content: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        write(self.path(name), content)
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.0.path()).env("PATH", std::env::var("PATH").unwrap());
        command.current_dir(self.path("work"));
        command
    }

    fn gate(&self, words: &[&str]) -> Command {
        let mut gate = self.command(binary("command-gate"));
        gate.arg("--rules").arg(self.path("gate.toml")).arg("--log").arg(self.path("gate.jsonl"));
        gate.args(words);
        gate
    }

    fn check(&self, line: &str) -> Outcome {
        self.gate(&["check", "--", line]).run()
    }

    #[track_caller]
    fn expect(&self, verdict: &str, lines: &[&str]) {
        for line in lines {
            let printed = self.check(line).stdout;
            assert_eq!(printed.split(' ').next(), Some(verdict), "{line}: {printed}");
        }
    }

    /// Claude Code's `permissionDecision`.
    fn decide(&self, tool: &str, input: Value) -> Value {
        let call = json!({ "tool_name": tool, "tool_input": input }).to_string();
        let answer = self.gate(&["hook", "claude-code"]).run_with(call).json();
        answer["hookSpecificOutput"]["permissionDecision"].clone()
    }

    fn records(&self) -> Vec<Value> {
        audit_records(&fs::read_to_string(self.path("gate.jsonl")).unwrap())
    }
}

fn shell_call(line: &str) -> String {
    json!({ "tool_name": "Bash", "tool_input": { "command": line }, "session_id": "s1" })
        .to_string()
}
