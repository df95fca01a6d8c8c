//! Asks the approver program about one command.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Seek};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use leash_audit::CommandFields;
use leash_cli::{Context, Error, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, User, geteuid, gethostname};
use serde::{Deserialize, Serialize};

use super::gate::Gate;
use super::input::{Input, memory_file};
use crate::clock::Moment;
use crate::protocol::{KeyName, Purpose};
use crate::server::lease::Lease;
use crate::server::{Stop, client_source};

/// How long a withdrawn approver has to update its message.
const TIME_TO_WITHDRAW: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 4096;

#[derive(Serialize)]
struct Request<'a> {
    server: String,
    key: &'a KeyName,
    account: String,
    sudo: bool,
    source: String,
    #[serde(flatten)]
    purpose: &'a Purpose,
    seconds_left: u64,
    #[serde(flatten)]
    command: CommandFields<'a>,
    stdin: Cow<'a, str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdin_hex: Option<String>,
    stdin_bytes: usize,
    stdin_sha256: String,
}

/// The request as JSON, ready to be the approver's stdin.
pub struct Question(File);

impl Question {
    pub fn new(gate: &Gate, lease: &Lease, input: &Input) -> Result<Self> {
        let account = match &gate.account {
            Some(user) => user.name.clone(),
            None => User::from_uid(geteuid())?.map(|user| user.name).unwrap_or_default(),
        };
        let stdin = String::from_utf8_lossy(input.bytes());
        let request = Request {
            server: gethostname()?.to_string_lossy().into_owned(),
            key: &gate.args.site.key_name,
            account,
            sudo: gate.args.policy.sudo,
            source: client_source().unwrap_or_default(),
            purpose: &lease.purpose,
            seconds_left: Moment::now()?.seconds_until(&lease.deadline),
            command: CommandFields::whole(gate.line),
            stdin_hex: matches!(stdin, Cow::Owned(_)).then(|| hex::encode(input.bytes())),
            stdin,
            stdin_bytes: input.bytes().len(),
            stdin_sha256: input.sha256(),
        };
        let mut writer = BufWriter::new(memory_file()?);
        serde_json::to_writer(&mut writer, &request)?;
        writer.rewind()?;
        Ok(Self(writer.into_inner()?))
    }
}

/// What the approver may print. It explains the exit status, and never overrules it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    answer: String,
    by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    #[serde(flatten)]
    reply: Reply,
    duration_ms: u128,
    #[serde(skip)]
    pub verdict: Result<(), Stop>,
}

pub fn ask(
    program: &Path,
    question: &Question,
    keep_waiting: impl Fn() -> Result<(), Stop>,
) -> Answer {
    let started = Instant::now();
    let (reply, verdict) = match consult(program, question, keep_waiting) {
        Ok((status, reply)) => judge(status, reply),
        Err(stop) => {
            let answer = if matches!(stop, Stop::Refused(_)) { "withdrawn" } else { "error" };
            (
                Reply { answer: answer.into(), by: None, detail: Some(stop.reason().into()) },
                Err(stop),
            )
        }
    };
    Answer { reply, duration_ms: started.elapsed().as_millis(), verdict }
}

fn consult(
    program: &Path,
    question: &Question,
    keep_waiting: impl Fn() -> Result<(), Stop>,
) -> Result<(ExitStatus, Reply), Stop> {
    let printed = memory_file()?;
    let mut approver = spawn(program, question, &printed)
        .context(format_args!("cannot run the approver {}", program.display()))?;
    let mut pause = Duration::from_millis(1);
    let status = loop {
        if let Some(status) = approver.try_wait().context("cannot wait for the approver")? {
            break status;
        }
        keep_waiting().inspect_err(|_| withdraw(&mut approver))?;
        sleep(pause);
        pause = (pause + pause / 4).min(super::TICK);
    };
    let mut reply = [0; MAX_REPLY_BYTES];
    let length = printed.read_at(&mut reply, 0).unwrap_or(0);
    Ok((status, serde_json::from_slice(&reply[..length]).unwrap_or_default()))
}

fn spawn(program: &Path, question: &Question, printed: &File) -> Result<Child> {
    let program = std::path::absolute(program)?;
    leash_config::check_trusted(&program)?;
    let mut command = Command::new(program);
    command.env_clear().envs([("PATH", leash_host::SYSTEM_PATH), ("LANG", "C.UTF-8")]);
    command.stdin(question.0.try_clone()?).stdout(printed.try_clone()?).stderr(Stdio::null());
    Ok(command.current_dir("/").process_group(0).spawn()?)
}

/// Each step fails only if the approver has already ended.
fn withdraw(approver: &mut Child) {
    let group = Pid::from_raw(approver.id().cast_signed());
    let _ = killpg(group, Signal::SIGTERM);
    let deadline = Instant::now() + TIME_TO_WITHDRAW;
    while matches!(approver.try_wait(), Ok(None)) && Instant::now() < deadline {
        sleep(Duration::from_millis(10));
    }
    let _ = killpg(group, Signal::SIGKILL);
    let _ = approver.kill();
    let _ = approver.wait();
}

fn judge(status: ExitStatus, reply: Reply) -> (Reply, Result<(), Stop>) {
    if status.success() {
        return (Reply { answer: "approved".into(), ..reply }, Ok(()));
    }
    let (answer, why, hint) = match (reply.answer.as_str(), status.code()) {
        ("denied", _) | ("", Some(1..=124)) => (
            "denied",
            "the owner denied this command",
            "do not send it again; ask the owner what to do",
        ),
        ("timeout", _) => {
            ("timeout", "the request timed out", "tell the owner, then send it again")
        }
        ("breaker", _) => (
            "breaker",
            "the owner has been asked too often",
            "wait, and put several steps in one command",
        ),
        ("withdrawn", _) => ("withdrawn", "the request was withdrawn", "ask the owner what to do"),
        _ => ("error", "the owner could not be asked", "tell the owner that the approver fails"),
    };
    let refusal = match &reply.detail {
        Some(detail) => Error::new(detail).within(why),
        None => Error::new(why),
    };
    (Reply { answer: answer.into(), ..reply }, Err(Stop::Refused(refusal.hint(hint))))
}
