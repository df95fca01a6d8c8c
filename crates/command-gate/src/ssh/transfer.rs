//! scp, sftp and rsync. They move local files too, so the best that they get is ask.

use super::options::{Flag, Invocation, SCP_VALUED, SFTP_VALUED, getopt};
use super::{judge_destination, policy};
use crate::{Decision, Gate};

const RSYNC_VALUED: &str = "BefMT@";
/// Those of rsync's long options whose separate value may hold a colon.
#[rustfmt::skip]
const RSYNC_VALUED_LONG: &[&str] = &[
    "--rsh", "--chown", "--chmod", "--usermap", "--groupmap", "--exclude", "--include", "--filter",
    "--out-format", "--log-file-format", "--rsync-path", "--suffix", "--stop-at", "--address",
    "--copy-as", "--backup-dir", "--link-dest", "--log-file",
];

/// The `[user@]host` or URI of an operand that is not a local path.
pub fn remote_part(operand: &str) -> Option<&str> {
    if ["scp://", "sftp://", "rsync://"].iter().any(|scheme| operand.starts_with(scheme)) {
        return Some(operand);
    }
    let end = operand.find("]:").map(|bracket| bracket + 1).or_else(|| operand.find(':'))?;
    Some(&operand[..end]).filter(|host| !host.is_empty() && !host.contains('/'))
}

pub fn scp(gate: &Gate, arguments: &[String]) -> Option<Decision> {
    let (flags, operands) = flags_anywhere(arguments, SCP_VALUED);
    judge(
        gate,
        operands.into_iter().filter_map(remote_part),
        flags.into_iter().filter_map(policy::transfer_objection),
    )
}

pub fn sftp(gate: &Gate, arguments: &[String]) -> Option<Decision> {
    let (flags, operands) = flags_anywhere(arguments, SFTP_VALUED);
    let host = operands.first().map(|operand| remote_part(operand).unwrap_or(operand));
    judge(gate, host.into_iter(), flags.into_iter().filter_map(policy::transfer_objection))
}

pub fn rsync(gate: &Gate, arguments: &[String]) -> Option<Decision> {
    let (mut rest, mut remotes, mut shells) = (arguments, Vec::new(), Vec::new());
    while let Some(word) = rest.split_off_first() {
        let mut next = || rest.split_off_first().map_or("", String::as_str);
        if word.starts_with("--") {
            let (name, value) = match word.split_once('=') {
                None if RSYNC_VALUED_LONG.contains(&word.as_str()) => (word.as_str(), next()),
                attached => attached.unwrap_or_default(),
            };
            shells.extend((name == "--rsh").then_some(value));
        } else if !word.starts_with('-') {
            remotes.extend(remote_part(word));
        } else if let Some(at) = word.find(|c| RSYNC_VALUED.contains(c)) {
            let value = Some(&word[at + 1..]).filter(|v| !v.is_empty()).unwrap_or_else(next);
            shells.extend(word[at..].starts_with('e').then_some(value.trim_start_matches('=')));
        }
    }
    judge(gate, remotes.into_iter(), shells.into_iter().filter_map(remote_shell))
}

/// rsync's `-e` may name ssh and harmless options, and nothing else.
fn remote_shell(command: &str) -> Option<Decision> {
    let words = shell_words::split(command).unwrap_or_default();
    let is_ssh = |program: &str| matches!(program, "ssh" | "/usr/bin/ssh" | "/bin/ssh");
    match words.split_first().map(|(program, rest)| (program, Invocation::parse(rest))) {
        Some((program, ssh)) if is_ssh(program) && ssh.destination.is_none() => {
            Decision::strictest(ssh.flags.into_iter().filter_map(policy::ssh_objection))
        }
        _ if command.starts_with(crate::scan::UNKNOWN) => None,
        _ => Some(policy::local_program("rsync's -e")),
    }
}

/// Whether options may follow operands depends on the getopt that OpenSSH was built with.
fn flags_anywhere<'a>(mut words: &'a [String], valued: &str) -> (Vec<Flag<'a>>, Vec<&'a str>) {
    let (mut flags, mut operands) = (Vec::new(), Vec::new());
    while !words.is_empty() {
        let more;
        (more, words, _) = getopt(words, valued);
        flags.extend(more);
        operands.extend(words.split_off_first().map(String::as_str));
    }
    (flags, operands)
}

fn judge<'a>(
    gate: &Gate,
    remotes: impl Iterator<Item = &'a str>,
    objections: impl Iterator<Item = Decision>,
) -> Option<Decision> {
    let copies = |remote| {
        Decision::ask("transfer", format_args!("this copies files to or from {remote}"))
            .and(judge_destination(gate, remote))
    };
    Decision::strictest(remotes.map(copies).chain(objections))
}
