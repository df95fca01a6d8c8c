//! Answers one call of an agent's hook. Whatever goes wrong, the answer is block.

mod dialect;

use std::io::{Read, stdin};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pub use dialect::Agent;
use dialect::Request;
use leash_audit::{CommandFields, Log};
use leash_cli::{Context, Error, Result, print_error, print_json};
use serde::Serialize;

use crate::{Decision, Gate, TOOL, Verdict};

const MAX_INPUT_MIB: usize = 1;
/// Together these stay below OpenClaw's 15 s, the shortest wait of any agent.
const TIME_TO_DECIDE: Duration = Duration::from_secs(5);
const TIME_TO_RECORD: Duration = Duration::from_secs(6);
pub const BLOCKED: u8 = 2;

#[derive(Clone, Debug)]
pub struct Hook {
    pub agent: Agent,
    pub rules: PathBuf,
    pub log: PathBuf,
    /// Hermes runs a call that its shell hook wants to ask about, and tells it of no `cd`.
    pub can_ask: bool,
}

#[derive(Clone, Debug, Default)]
struct Subject {
    tool_name: Option<String>,
    session: Option<String>,
    command: String,
}

#[derive(Serialize)]
struct Record<'a> {
    #[serde(flatten)]
    decision: &'a Decision,
    #[serde(flatten)]
    command: CommandFields<'a>,
    agent: Agent,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<String>,
}

impl Hook {
    pub fn run(&self) -> ExitCode {
        let (hook, (tell, told)) = (self.clone(), mpsc::channel());
        let decided = within(TIME_TO_DECIDE, move || hook.decide(|subject| _ = tell.send(subject)));
        let subject: Subject = told.try_recv().unwrap_or_default();
        let decision = decided.unwrap_or_else(Decision::failure);

        let (hook, recorded) = (self.clone(), (subject.clone(), decision.clone()));
        let decision = match within(TIME_TO_RECORD, move || hook.record(recorded.0, &recorded.1)) {
            Ok(()) => decision,
            Err(error) => Decision::failure(error),
        };
        answer(self.agent, &decision, &subject.command)
    }

    /// `announce` gets the subject as soon as it is known, so that a failure is recorded with it.
    fn decide(&self, announce: impl FnOnce(Subject)) -> Result<Decision> {
        let request = Request::parse(&read_input()?)?;
        let session = request.session_id.as_deref().map(short);
        let (call, started_in) = request.into_call(self.agent)?;
        announce(Subject { tool_name: Some(short(&call.tool)), session, command: call.summary() });
        let gate = Gate::load(&self.rules, &self.log, &started_in)?;
        let decision = Gate { follows_cd: self.can_ask, ..gate }.judge_call(&call)?;
        if decision.verdict == Verdict::Ask && !self.can_ask {
            let why = format_args!(
                "this needs the owner's approval, and only the plugin can ask: {}",
                decision.reason
            );
            return Ok(Decision::block("cannot-ask", why));
        }
        Ok(decision)
    }

    fn record(
        &self,
        Subject { tool_name, session, command }: Subject,
        decision: &Decision,
    ) -> Result<()> {
        let command = match decision.verdict {
            Verdict::Block => CommandFields::cut(command.as_bytes()),
            _ => CommandFields::whole(command.as_bytes()),
        };
        let record = Record { decision, command, agent: self.agent, tool_name, session };
        Log::open(&self.log, TOOL)?.append("decision", &record).map(drop)
    }
}

/// Prints the decision in the agent's dialect.
pub fn answer(agent: Agent, decision: &Decision, command: &str) -> ExitCode {
    print_json(&agent.answer(decision, command));
    if decision.verdict != Verdict::Block {
        return ExitCode::SUCCESS;
    }
    print_error(dialect::message(decision));
    BLOCKED.into()
}

fn short(name: &str) -> String {
    name.chars().take(128).collect()
}

fn read_input() -> Result<Vec<u8>> {
    let (limit, mut input) = (MAX_INPUT_MIB << 20, Vec::new());
    stdin().take(limit as u64 + 1).read_to_end(&mut input).context("cannot read the tool call")?;
    if input.len() > limit {
        return Err(
            Error::new(format!("the tool call is over {MAX_INPUT_MIB} MiB")).hint("split it up")
        );
    }
    Ok(input)
}

/// Runs `work` on a thread, so that neither a panic nor a hang keeps us from answering.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (done, result) = mpsc::channel();
    std::thread::Builder::new().spawn(move || _ = done.send(work()))?;
    result.recv_timeout(limit).map_err(|error| match error {
        RecvTimeoutError::Timeout => Error::new(format!("the gate's deadline of {limit:?} passed")),
        RecvTimeoutError::Disconnected => Error::new("the gate crashed"),
    })?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_block() {
        let decided = within(TIME_TO_DECIDE, || -> Result<Decision> { panic!("a bug") });
        let decision = decided.unwrap_or_else(Decision::failure);
        assert_eq!(decision, Decision::block("fail-closed", "the gate crashed"));
    }
}
