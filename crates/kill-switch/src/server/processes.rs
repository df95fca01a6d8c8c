//! Processes on a server, and the evidence of whose they are.

use leash_cli::{Error, Result};

use super::{NO_ARGUMENTS, Server};
use crate::blame::{Evidence, Lineup};
use crate::login::Login;
use crate::process::{Pid, Process, Table};
use crate::socket::{self, Link};
use crate::sshd_config::{flag_values, under};

/// Some awks give up when a process ends while they read it.
const LISTING_TRIES: usize = 10;

impl Server<'_> {
    pub fn processes(&mut self) -> Result<Table> {
        for _ in 0..LISTING_TRIES {
            let reply = self.shell.call("processes", NO_ARGUMENTS)?;
            if reply.has("complete") {
                return Ok(Table::parse(&reply.text("processes")?));
            }
        }
        Err(Error::new("cannot list the processes").hint("the server needs /proc and awk"))
    }

    /// Ties connections to their sockets where we may look, and returns the sockets left over.
    pub fn trace(&mut self, lineup: &mut Lineup) -> Result<Vec<Link>> {
        let innermost = lineup.others.iter().filter_map(|suspect| suspect.connection.last());
        let pids: Vec<String> = innermost.map(|process| process.pid.to_string()).collect();
        if pids.is_empty() {
            return Ok(Vec::new());
        }
        let reply = self.shell.call("sockets", &pids)?;
        let mut sockets = socket::parse_table(&reply.text("tcp")?, self.me.link);
        let to_our_daemon = |link: &Link| self.me.ports.contains(&link.server_port);
        for ([pid], listing) in reply.all("descriptors") {
            let pid: Pid = pid.parse()?;
            let inodes: Vec<u64> = socket::inodes(&String::from_utf8_lossy(listing)).collect();
            let held = sockets.iter().filter(|(inode, _)| inodes.contains(inode));
            let held: Vec<Link> = held.map(|(_, link)| *link).collect();
            for suspect in lineup.others.iter_mut().filter(|s| s.pids().any(|own| own == pid)) {
                let client = held.iter().find(|link| to_our_daemon(link));
                let only = held.first().filter(|_| held.len() == 1);
                suspect.link = client.or(only).copied().or(suspect.link);
            }
        }
        sockets.retain(|(_, link)| to_our_daemon(link));
        let claimed = |link: &Link| lineup.everyone().any(|suspect| suspect.link == Some(*link));
        Ok(sockets.into_iter().map(|(_, link)| link).filter(|link| !claimed(link)).collect())
    }

    /// Fetches the log's lines about everyone in the lineup.
    pub fn evidence(&mut self, lineup: &Lineup, unclaimed: Vec<Link>) -> Result<Evidence> {
        let pids: Vec<String> = lineup.daemons().map(|pid| pid.to_string()).collect();
        let mut wanted: Vec<String> = pids.iter().map(|pid| format!("[{pid}]")).collect();
        for Link { client, .. } in lineup.everyone().filter_map(|suspect| suspect.link) {
            wanted.extend([format!(" port {} ", client.port()), format!(":{}", client.port())]);
        }
        let mut arguments = vec![wanted.join("\n"), String::new(), pids.join(" ")];
        if self.config.discover {
            let folder = format!("/proc/{}/cwd", self.me.daemon);
            arguments[1] = self.me.daemon.to_string();
            arguments
                .extend(flag_values(&self.me.daemon_title, 'E').map(|log| under(&folder, log)));
        }
        arguments.extend(self.config.sshd_log.iter().map(|log| log.0.clone()));
        let text = self.shell.call("logins", &arguments)?.text("logins")?;
        Ok(Evidence { logins: text.lines().filter_map(Login::parse).collect(), unclaimed })
    }

    /// Signals each process and, where it says so, its whole group.
    pub fn signal(&mut self, name: &str, targets: &[(Process, bool)]) -> Result<()> {
        let mut arguments = vec![name.to_owned()];
        for (process, with_group) in targets {
            let group = if *with_group { process.group.to_string() } else { String::new() };
            arguments.extend([process.pid.to_string(), process.start.to_string(), group]);
        }
        self.shell.call("signal", &arguments).map(drop)
    }
}
