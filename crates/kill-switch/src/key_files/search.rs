//! Finding every file on a server in which a key may be authorised.

use std::collections::{BTreeMap, BTreeSet};

use leash_cli::{Error, Result};
use leash_ssh::authorized_keys::Entry;

use crate::accounts::{Accounts, any_key_file};
use crate::config::KeySource;
use crate::keys::Keys;
use crate::report::Report;
use crate::server::{KeyFile, NO_ARGUMENTS, Server};
use crate::sshd_config::{Settings, own_config};

const DROPBEAR_FILE: &str = "/etc/dropbear/authorized_keys";

#[derive(Debug, Default)]
pub struct Search {
    pub accounts: Accounts,
    /// Paths or patterns, and the accounts that each is known to open.
    patterns: BTreeMap<String, BTreeSet<u32>>,
}

/// A key file, and the accounts that it opens.
#[derive(Debug)]
pub struct FoundFile {
    pub file: KeyFile,
    pub uids: BTreeSet<u32>,
    /// The config names it in `files`.
    pub listed: bool,
    /// It opens only accounts whose lines with a forced command stay.
    exempt: bool,
}

impl FoundFile {
    /// The name of the operator's key on this line, unless the line is to stay.
    pub fn operator_key<'a>(&self, entry: &Entry, keys: &'a Keys) -> Option<&'a str> {
        keys.name_of(&entry.key).filter(|_| !(self.exempt && entry.option("command").is_some()))
    }
}

impl Search {
    pub fn new(server: &mut Server, report: &mut Report) -> Result<Self> {
        let mut search =
            if server.config.discover { Self::discover(server, report)? } else { Self::default() };
        for file in &server.config.files {
            search.patterns.entry(file.0.clone()).or_default();
        }
        Ok(search)
    }

    fn discover(server: &mut Server, report: &mut Report) -> Result<Self> {
        let reply = server.shell.call("accounts", &[server.shell.uid.to_string()])?;
        let accounts = Accounts::parse(&reply.text("accounts")?);
        if accounts.0.is_empty() {
            report.problem(Error::new("cannot list the accounts"));
        }
        let Settings { key_files, mut sources, .. } = read_settings(server, report)?;
        let mut patterns = BTreeMap::from([(DROPBEAR_FILE.into(), BTreeSet::from([0]))]);
        if reply.has("directories") {
            sources.extend(server.shell.is_root.then_some(KeySource::DirectoryAccounts));
            for wildcard in key_files.iter().filter_map(|file| any_key_file(file)) {
                patterns.entry(wildcard).or_default();
            }
        }
        for pattern in &key_files {
            for account in &accounts.0 {
                patterns.entry(account.key_file(pattern)).or_default().insert(account.uid);
            }
        }
        for source in sources.into_iter().filter(|s| !server.config.vouch_for.contains(s)) {
            report.problem(cannot_search(source));
        }
        Ok(Self { accounts, patterns })
    }

    /// Reads the files as they are now, each once however many names it has.
    pub fn read(&self, server: &mut Server, report: &mut Report) -> Result<Vec<FoundFile>> {
        let mut result = server.read(&Vec::from_iter(self.patterns.keys()))?;
        self.report_hidden(&result.hidden, server, report);
        report.problems_from(result.oversized);
        for file in &server.config.files {
            let mut seen = result.files.iter().map(|(pattern, _)| pattern).chain(&result.hidden);
            if !seen.any(|pattern| *pattern == file.0) {
                report.note(format!("{}, which `files` lists, was not found", file.0));
            }
        }
        let exempt_uids = self.accounts.exempt_uids();
        let mut by_path: BTreeMap<String, FoundFile> = BTreeMap::new();
        // A file's accounts are guessed only if no account's own pattern has led to it.
        let known_uids =
            |pattern: &String| self.patterns.get(pattern).filter(|uids| !uids.is_empty());
        result.files.sort_by_key(|(pattern, _)| known_uids(pattern).is_none());
        for (pattern, file) in result.files {
            let (known, listed) = (known_uids(&pattern), server.config.lists(&pattern));
            let uids = known.cloned().unwrap_or_else(|| [file.owner.uid, server.shell.uid].into());
            let exempt = uids.is_subset(&exempt_uids);
            match by_path.get_mut(&file.path) {
                None => {
                    by_path.insert(file.path.clone(), FoundFile { file, uids, listed, exempt });
                }
                Some(found) if known.is_some() || listed => {
                    found.listed |= listed;
                    found.file.via_foreign_link &= file.via_foreign_link;
                    found.exempt &= exempt;
                    found.uids.extend(uids);
                }
                Some(_) => {}
            }
        }
        Ok(by_path.into_values().collect())
    }

    /// Other people's files are only named if our account cannot become root. Any other gap fails.
    fn report_hidden(&self, hidden: &[String], server: &Server, report: &mut Report) {
        let (mut closed, operator_uids) = (BTreeSet::<u32>::new(), self.accounts.operator_uids());
        for (pattern, uids) in hidden.iter().filter_map(|path| self.patterns.get_key_value(path)) {
            let ours = uids.contains(&server.shell.uid) || !uids.is_disjoint(&operator_uids);
            if server.shell.is_root || server.config.lists(pattern) || ours {
                let hint = match server.shell.is_root {
                    true => "look at it by hand, and remove any link into /proc",
                    false => "log in as an account that can, or that may use sudo",
                };
                report.problem(Error::new(format!("cannot read {pattern}")).hint(hint));
            } else {
                closed.extend(uids);
            }
        }
        let closed = self.accounts.0.iter().filter(|account| closed.contains(&account.uid));
        report.unread_accounts = closed.map(|account| account.name.clone()).collect();
        // An account that may use sudo is expected to answer for the whole server.
        if !report.unread_accounts.is_empty() {
            report.problems_from(server.sudo_error());
        }
    }
}

/// The settings of every daemon that runs as root or that systemd may start, and of our own.
/// Another user's daemon must not tell root which files to read.
fn read_settings(server: &mut Server, report: &mut Report) -> Result<Settings> {
    let mut settings = Settings::default();
    settings.add_daemon(&server.me.daemon_title, &format!("/proc/{}/cwd", server.me.daemon));
    // If this fails, the keys must still go. The search for sessions reports it.
    let daemons = server.processes_matching("sshd|dropbear").unwrap_or_default();
    for listener in daemons.all().filter(|p| p.is_listener()) {
        if listener.uid == 0 {
            settings.add_daemon(&listener.title, &format!("/proc/{}/cwd", listener.pid));
        } else if let Some(config) = own_config(&listener.title)
            && Some(config) != own_config(&server.me.daemon_title)
        {
            report.note(format!("the sshd that runs with {config} needs a [[server]] of its own"));
        }
    }
    let reply = server.shell.call("other_daemons", NO_ARGUMENTS)?;
    reply.text("commands")?.lines().for_each(|command| settings.add_daemon(command, "/"));
    settings.sources.extend(reply.has("tailscale").then_some(KeySource::TailscaleSSH));

    let mut asked = BTreeSet::new();
    while !settings.includes.is_empty() {
        let paths = settings.includes.drain(..).filter(|path| asked.insert(path.clone()));
        let reply = server.shell.call("each sshd_settings", &Vec::from_iter(paths))?;
        for ([], text) in reply.all("settings") {
            settings.read(&String::from_utf8_lossy(text));
        }
        for ([path], _) in reply.all("hidden") {
            let message = format!("cannot read {path}, which may name more key files");
            if server.shell.is_root {
                report.problem(Error::new(message))
            } else {
                report.note(message)
            }
        }
    }
    server.me.ports.append(&mut settings.ports);
    Ok(settings)
}

fn cannot_search(source: KeySource) -> Error {
    let message = match source {
        KeySource::DirectoryAccounts => {
            "the directory service in nsswitch.conf may have accounts that were not searched".into()
        }
        KeySource::TailscaleSSH => "Tailscale SSH lets clients in without any key file".into(),
        _ => format!("cannot see which keys sshd's {source:?} lets in"),
    };
    Error::new(message).hint(format_args!(
        "if the operator cannot get in that way, set vouch_for = [\"{source:?}\"] for this server"
    ))
}
