//! Judges ssh, and the programs that connect through it.

mod login;
pub mod options;
mod policy;
mod transfer;

pub(crate) use login::{Login, Logins};
use options::{Flag, Invocation, setting, user_and_host};
pub(crate) use transfer::remote_part;

use crate::rules::Host;
use crate::scan::UNKNOWN;
use crate::{Decision, Gate};

/// `None` if the program is no ssh client, or connects nowhere.
pub(crate) fn judge(gate: &Gate, program: &str, arguments: &[String]) -> Option<Decision> {
    match program {
        "ssh" | "slogin" => Some(judge_ssh(gate, &Invocation::parse(arguments))),
        "autossh" => Some(judge_ssh(gate, &Invocation::parse(&without_monitor(arguments)))),
        "scp" => transfer::scp(gate, arguments),
        "sftp" => transfer::sftp(gate, arguments),
        "rsync" => transfer::rsync(gate, arguments),
        "sshfs" | "sshuttle" | "mosh" | "dbclient" | "plink" | "pscp" => Some(Decision::block(
            "ssh-option",
            format_args!("{program} connects in ways that the gate cannot check; use ssh"),
        )),
        _ => None,
    }
}

pub(crate) fn judge_ssh(gate: &Gate, ssh: &Invocation) -> Decision {
    let only_reports = !ssh.flags.is_empty() && ssh.flags.iter().all(|f| "VQ".contains(f.letter));
    let destination = match ssh.destination {
        Some(destination) => judge_destination(gate, destination),
        None if only_reports => Decision::allow("ssh", "ssh only reports on itself"),
        None => Decision::ask("ssh-host", "ssh names no host"),
    };
    let (_, host) = user_and_host(ssh.destination.unwrap_or_default());
    let changes = ssh.flags.iter().copied().filter(|flag| !repeats_alias(gate, host, *flag));
    changes.map(policy::ssh_objection).fold(destination, Decision::and)
}

fn repeats_alias(gate: &Gate, alias: &str, flag: Flag) -> bool {
    let (keyword, value) = match flag.letter {
        'l' => ("user".into(), flag.value),
        'p' => ("port".into(), flag.value),
        'o' => setting(flag.value),
        _ => return false,
    };
    keyword == "user" && gate.logins.is_own_user(alias, value)
        || keyword == "port" && gate.logins.is_own_port(alias, value)
}

fn judge_destination(gate: &Gate, destination: &str) -> Decision {
    let (user, host) = user_and_host(destination);
    let known = match gate.rules.host(host) {
        Some(Host::Menu) => Decision::allow("ssh-host", format_args!("ro-menu decides on {host}")),
        Some(Host::Guard) => {
            Decision::allow("ssh-host", format_args!("the guard decides on {host}"))
        }
        Some(Host::Ask) => {
            Decision::ask("ssh-host", format_args!("nothing on {host} checks commands"))
        }
        None if host.contains(UNKNOWN) => Decision::ask("ssh-host", "the host is not written out"),
        None => {
            let hosts: Vec<&str> = gate.rules.hosts.keys().map(|alias| alias.0.as_str()).collect();
            let hosts = if hosts.is_empty() { "none".into() } else { hosts.join(", ") };
            let why = format_args!("{host} is not a listed host (listed: {hosts})");
            return Decision::block("ssh-host", why);
        }
    };
    let as_user = user.filter(|user| !gate.logins.is_own_user(host, user)).map(|user| {
        Decision::block(
            "ssh-user",
            format_args!("the alias sets the user; write {host} without {user}@"),
        )
    });
    let address = destination.strip_prefix("ssh://").unwrap_or(destination);
    let is_alias = address == user.map_or(host.into(), |user| format!("{user}@{host}"));
    known
        .and(as_user)
        .and((!is_alias).then(|| Decision::ask("ssh-host", "the host is not a plain alias")))
}

/// The files that `-E` has ssh write.
pub(crate) fn log_files(arguments: &[String]) -> Vec<&str> {
    let flags = Invocation::parse(arguments).flags.into_iter();
    flags.filter(|flag| flag.letter == 'E').map(|flag| flag.value).collect()
}

/// autossh's `-M` takes a port, where ssh's takes nothing.
fn without_monitor(arguments: &[String]) -> Vec<String> {
    let is_port = |index: usize| index > 0 && arguments[index - 1] == "-M";
    arguments
        .iter()
        .enumerate()
        .filter(|(index, _)| !is_port(*index))
        .map(|(_, w)| w.clone())
        .collect()
}
