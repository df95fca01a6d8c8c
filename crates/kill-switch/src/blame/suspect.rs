//! Everything on a server that came in over ssh and is not our own session.

use std::collections::{BTreeMap, BTreeSet};

use crate::process::{Connection, Pid, Process, Table};
use crate::server::{Me, SHELL_TITLE};
use crate::socket::Link;
use crate::sshd_config::own_config;

/// A connection, or the jobs that one has left behind.
#[derive(Debug)]
pub struct Suspect<'a> {
    /// Empty once the connection has closed.
    pub connection: Vec<&'a Process>,
    /// What the connection started, and what has since left its tree.
    pub jobs: Vec<&'a Process>,
    pub uid: Option<u32>,
    pub link: Option<Link>,
    pub door: Door,
    /// Our own, for another entry in the config that has led to this machine too.
    pub sibling: bool,
}

/// The daemon that let a suspect in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Door {
    Ours,
    /// Another one that reads the same key files, or ours before a restart.
    Alike,
    /// One with a config of its own.
    Unrelated,
}

pub struct Lineup<'a> {
    pub ours: Suspect<'a>,
    pub others: Vec<Suspect<'a>>,
}

impl<'a> Lineup<'a> {
    /// `None` if we cannot find even our own connection.
    pub fn of(table: &'a Table, me: &Me) -> Option<Self> {
        let suspect = |connection| Suspect::connected(connection, me);
        let mut others: Vec<Suspect> = table.connections().into_iter().map(suspect).collect();
        let serves = |process: &Process| {
            others.iter().position(|other| other.connection.iter().any(|p| p.pid == process.pid))
        };
        let at = table.lineage(me.pid).find_map(serves)?;
        let ours = Suspect { link: me.link, ..others.remove(at) };
        Some(Self { ours, others })
    }

    /// Adds the jobs that have left their connection's tree, by the `SSH_CONNECTION` they kept.
    pub fn add_strays(&mut self, table: &'a Table, me: &Me) {
        let tops = self.everyone().filter_map(|suspect| Some(suspect.connection.first()?.pid));
        let mut attached = table.family(tops.collect(), &BTreeSet::new());
        attached.extend(table.lineage(me.pid).map(|process| process.pid));
        let mut strays: BTreeMap<Link, Vec<&Process>> = BTreeMap::new();
        for process in table.all().filter(|p| !attached.contains(&p.pid) && !p.is_root_daemon()) {
            process.link.into_iter().for_each(|link| strays.entry(link).or_default().push(process));
        }
        for (link, jobs) in strays.into_iter().filter(|(link, _)| Some(*link) != self.ours.link) {
            match self.others.iter_mut().find(|other| other.link == Some(link)) {
                Some(parent) => parent.jobs.extend(jobs),
                // A container has logins of its own.
                None if jobs.iter().all(|job| job.contained) => {}
                None => self.others.push(Suspect::left_behind(link, jobs, me)),
            }
        }
    }

    pub fn everyone(&self) -> impl Iterator<Item = &Suspect<'a>> {
        self.others.iter().chain([&self.ours])
    }

    /// The processes that serve everyone's connections.
    pub fn daemons(&self) -> impl Iterator<Item = Pid> {
        self.everyone().flat_map(|suspect| &suspect.connection).map(|process| process.pid)
    }

    /// What is not ended, whatever it descends from: our own ancestors, and others' connections.
    /// Anyone can take a daemon's name, so only root's count.
    pub fn fence(&self, table: &Table, guilty: &[Pid]) -> BTreeSet<Pid> {
        let connections = self.others.iter().map(|other| &other.connection);
        let genuine = connections.filter(|own| own.first().is_some_and(|top| top.is_root_daemon()));
        let innocent = genuine.flatten().copied().filter(|process| !guilty.contains(&process.pid));
        let ours = self.ours.pids().flat_map(|pid| table.lineage(pid));
        innocent.chain(ours).map(|process| process.pid).collect()
    }
}

impl<'a> Suspect<'a> {
    fn connected(connection: Connection<'a>, me: &Me) -> Self {
        let Connection { processes, commands, uid, listener } = connection;
        let config = listener.and_then(|listener| own_config(&listener.title));
        let door = if listener.is_some_and(|listener| listener.pid == me.daemon) {
            Door::Ours
        } else if listener.is_none() || config == own_config(&me.daemon_title) {
            Door::Alike
        } else {
            Door::Unrelated
        };
        let link = commands.iter().find_map(|command| command.link);
        let sibling = commands.iter().any(|command| command.title.contains(&*SHELL_TITLE));
        Self { connection: processes, jobs: commands, uid, link, door, sibling }
    }

    fn left_behind(link: Link, jobs: Vec<&'a Process>, me: &Me) -> Self {
        let door = if me.ports.contains(&link.server_port) { Door::Ours } else { Door::Unrelated };
        let uid = jobs.first().map(|job| job.sudo_uid.unwrap_or(job.uid));
        Self { connection: Vec::new(), jobs, uid, link: Some(link), door, sibling: false }
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.connection.iter().chain(&self.jobs).map(|process| process.pid)
    }

    pub fn has_terminal(&self) -> bool {
        self.connection.iter().any(|process| process.title.contains("@pts/"))
    }

    /// sshd starts a login shell only for a key without a forced command.
    pub fn has_login_shell(&self) -> bool {
        let Some(last) = self.connection.last() else { return false };
        self.jobs.iter().any(|job| job.parent == last.pid && job.title.starts_with('-'))
    }

    pub fn describe(&self) -> String {
        let from = self.link.map(|link| format!(" from {}", link.client.ip())).unwrap_or_default();
        let process = self.jobs.first().or(self.connection.last());
        process.map_or_else(String::new, |p| format!("pid {}{from} ({:.40})", p.pid, p.title))
    }
}
