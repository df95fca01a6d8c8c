//! Every file on a server in which a key may be authorised.

use std::collections::{BTreeMap, BTreeSet};

use leash_cli::{Error, Result};
use leash_ssh::authorized_keys::Entry;

use crate::keys::Keys;
use crate::report::Report;
use crate::server::{KeyFile, NO_ARGUMENTS, Server};
use crate::sshd_config::{Settings, under};

/// All that runs under these accounts is the operator's.
const OPERATOR_ACCOUNTS: [&str; 3] = ["operator-ro", "operator-rw", "operator-lease"];
/// These carry evidence and questions to the owner, and stay.
const SPARED_ACCOUNTS: [&str; 2] = ["operator-log", "operator-ask"];
const DROPBEAR_FILE: &str = "/etc/dropbear/authorized_keys";

#[derive(Debug)]
struct Account {
    name: String,
    uid: u32,
    home: String,
}

impl Account {
    fn parse(line: &str) -> Option<Self> {
        let [name, _, uid, _, _, home, ..] = line.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { name: name.into(), uid: uid.parse().ok()?, home: under("/", home) })
    }

    fn expand(&self, pattern: &str) -> String {
        let uid = self.uid.to_string();
        let tokens = |part: &str| {
            part.replace("%U", &uid).replace("%u", &self.name).replace("%h", &self.home)
        };
        under(&self.home, &pattern.split("%%").map(tokens).collect::<Vec<_>>().join("%"))
    }
}

#[derive(Debug, Default)]
pub struct Places {
    accounts: Vec<Account>,
    /// Paths or patterns, and the accounts that each is known to open.
    patterns: BTreeMap<String, BTreeSet<u32>>,
}

/// A key file, and the accounts that it opens.
#[derive(Debug)]
pub struct Place {
    pub file: KeyFile,
    pub uids: BTreeSet<u32>,
    /// The config names it in `files`.
    pub listed: bool,
    spared: bool,
}

impl Place {
    /// The name of the operator's key on this line, unless the line is to stay.
    pub fn operator_key<'a>(&self, entry: &Entry, keys: &'a Keys) -> Option<&'a str> {
        keys.name_of(&entry.key).filter(|_| !(self.spared && entry.option("command").is_some()))
    }
}

impl Places {
    pub fn discover(server: &mut Server, report: &mut Report) -> Result<Self> {
        let mut places = Self::default();
        if server.config.discover {
            let passwd = server.shell.call("accounts", NO_ARGUMENTS)?.text("accounts")?;
            places.accounts.extend(passwd.lines().filter_map(Account::parse));
            if places.accounts.is_empty() {
                report.problem(Error::new("cannot list the accounts"));
            }
            for pattern in read_settings(server, report)?.key_files {
                for account in &places.accounts {
                    places
                        .patterns
                        .entry(account.expand(&pattern))
                        .or_default()
                        .insert(account.uid);
                }
            }
            places.patterns.entry(DROPBEAR_FILE.into()).or_default().insert(0);
        }
        for file in &server.config.files {
            places.patterns.entry(file.0.clone()).or_default();
        }
        Ok(places)
    }

    pub fn operator_uids(&self) -> BTreeSet<u32> {
        self.uids_of(&OPERATOR_ACCOUNTS)
    }

    pub fn spared_uids(&self) -> BTreeSet<u32> {
        self.uids_of(&SPARED_ACCOUNTS)
    }

    pub fn uids_of(&self, names: &[&str]) -> BTreeSet<u32> {
        let named = self.accounts.iter().filter(|account| names.contains(&account.name.as_str()));
        named.map(|account| account.uid).filter(|&uid| uid != 0).collect()
    }

    /// Reads the files as they are now, each once however many names it has.
    pub fn read(&self, server: &mut Server, report: &mut Report) -> Result<Vec<Place>> {
        let found = server.read(&Vec::from_iter(self.patterns.keys()))?;
        self.report_hidden(&found.hidden, server, report);
        found.oversized.into_iter().for_each(|error| report.problem(error));
        for file in &server.config.files {
            let mut seen = found.files.iter().map(|(pattern, _)| pattern).chain(&found.hidden);
            if !seen.any(|pattern| *pattern == file.0) {
                report.note(format!("{}, which `files` lists, was not found", file.0));
            }
        }
        let spared_uids = self.spared_uids();
        let mut places: BTreeMap<String, Place> = BTreeMap::new();
        for (pattern, file) in found.files {
            let uids = self.patterns.get(&pattern).filter(|uids| !uids.is_empty()).cloned();
            let uids = uids.unwrap_or_else(|| [file.owner.uid, server.me.uid].into());
            let spared = uids.is_subset(&spared_uids);
            let listed = server.config.lists(&pattern);
            if let Some(place) = places.get_mut(&file.path) {
                place.listed |= listed;
                place.file.steered &= file.steered;
                place.spared &= spared;
                place.uids.extend(uids);
            } else {
                places.insert(file.path.clone(), Place { file, uids, listed, spared });
            }
        }
        Ok(places.into_values().collect())
    }

    /// An ordinary login cannot read other people's files, and says so. Any other gap is a failure.
    fn report_hidden(&self, hidden: &[String], server: &Server, report: &mut Report) {
        let (mut closed, operator_uids) = (BTreeSet::<u32>::new(), self.operator_uids());
        for (pattern, uids) in hidden.iter().filter_map(|path| self.patterns.get_key_value(path)) {
            let ours = uids.contains(&server.me.uid) || !uids.is_disjoint(&operator_uids);
            if server.me.root || server.config.lists(pattern) || ours {
                report.problem(Error::new(format!("cannot read {pattern}")).hint(
                    "log in as an account that can, or that may use sudo without a password",
                ));
            } else {
                closed.extend(uids);
            }
        }
        let closed = self.accounts.iter().filter(|account| closed.contains(&account.uid));
        report.unread_accounts = closed.map(|account| account.name.clone()).collect();
    }
}

fn read_settings(server: &mut Server, report: &mut Report) -> Result<Settings> {
    let mut settings = Settings::of_daemon(&server.me.daemon_title);
    let (mut asked, folder) = (BTreeSet::new(), format!("/proc/{}/cwd", server.me.daemon));
    loop {
        let paths = settings.includes.drain(..).map(|path| under(&folder, &path));
        let paths: Vec<String> = paths.filter(|path| asked.insert(path.clone())).collect();
        if paths.is_empty() {
            break;
        }
        let reply = server.shell.call("each sshd_settings", &paths)?;
        for ([], text) in reply.all("settings") {
            settings.read(&String::from_utf8_lossy(text));
        }
        for ([path], _) in reply.all("hidden") {
            report.note(format!("cannot read {path}, which may name more key files"));
        }
    }
    server.me.ports.append(&mut settings.ports);
    for source in settings.sources.iter().filter(|found| !server.config.vouch_for.contains(found)) {
        report.problem(
            Error::new(format!("cannot see which keys sshd's {source:?} lets in")).hint(
                format_args!(
                    "if none is the operator's, set vouch_for = [\"{source:?}\"] for this server"
                ),
            ),
        );
    }
    Ok(settings)
}
