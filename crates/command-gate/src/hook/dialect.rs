//! What each agent sends to its hook, and what it takes for an answer.

use std::path::PathBuf;

use clap::ValueEnum;
use leash_cli::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::tools::Call;
use crate::{Decision, TOOL, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Agent {
    ClaudeCode,
    Hermes,
    Openclaw,
}

#[derive(Deserialize)]
pub struct Request {
    #[serde(alias = "toolName")]
    tool_name: String,
    #[serde(alias = "params")]
    tool_input: Map<String, Value>,
    cwd: Option<PathBuf>,
    /// Where the agent was started. Our plugins send it, since `cwd` follows each `cd`.
    workspace: Option<PathBuf>,
    pub session_id: Option<String>,
}

impl Request {
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).context("the hook's input is not a tool call")
    }

    /// The call, and the folder that the agent was started in.
    pub fn into_call(self, agent: Agent) -> Result<(Call, PathBuf)> {
        let cwd = self.cwd.filter(|cwd| !cwd.as_os_str().is_empty()).unwrap_or_else(|| ".".into());
        let folder = std::path::absolute(cwd)?;
        let project = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|_| agent == Agent::ClaudeCode);
        let started_in =
            project.map(PathBuf::from).or(self.workspace).unwrap_or_else(|| folder.clone());
        if !started_in.is_absolute() {
            return Err(Error::new("the agent's folder is not an absolute path"));
        }
        Ok((Call { tool: self.tool_name, input: self.tool_input, folder }, started_in))
    }
}

pub fn message(decision: &Decision) -> String {
    format!("{TOOL}: {decision}")
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Hermes => "hermes",
            Self::Openclaw => "openclaw",
        }
    }

    pub fn answer(self, decision: &Decision, command: &str) -> Value {
        let message = message(decision);
        match (self, decision.verdict) {
            (Self::ClaudeCode, verdict) => json!({ "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": if verdict == Verdict::Block { "deny".into() } else { verdict.to_string() },
                "permissionDecisionReason": message,
            }}),
            (Self::Hermes | Self::Openclaw, Verdict::Allow) => json!({}),
            (Self::Hermes, Verdict::Ask) => {
                json!({ "action": "approve", "message": prompt(command, decision, 300) })
            }
            (Self::Hermes, Verdict::Block) => json!({ "action": "block", "message": message }),
            (Self::Openclaw, Verdict::Ask) => json!({ "requireApproval": {
                "title": format!("{TOOL}: allow this once?"),
                "description": prompt(command, decision, 512),
                "allowedDecisions": ["allow-once", "deny"],
            }}),
            (Self::Openclaw, Verdict::Block) => json!({ "block": true, "blockReason": message }),
        }
    }
}

/// These agents show the owner only our text, and only `limit` characters of
/// it. So the command comes first, and a cut one says so before anything else.
fn prompt(command: &str, decision: &Decision, limit: usize) -> String {
    // Chat services would take a backquote for markup, and hide or restyle what follows.
    let command = leash_cli::escape(command).replace('`', "\\x60");
    let length = command.encode_utf16().count();
    let warning = match length + 2 > limit {
        true => format!("ONLY THE START OF {length} CHARACTERS IS SHOWN: "),
        false => String::new(),
    };
    let mut room = limit;
    let fits = |c: &char| room.checked_sub(c.len_utf16()).map(|left| room = left).is_some();
    format!("{warning}`{command}`\n{}", decision.reason).chars().take_while(fits).collect()
}
