//! Finding and ending the operator's connections and jobs.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use leash_cli::{Error, Result};

use crate::blame::{Case, Door, Evidence, Lineup, Suspect, Verdict};
use crate::process::{Pid, Process, Table};
use crate::report::Report;
use crate::server::Server;
use crate::sshd_config::own_config;

/// From TERM to KILL.
const GRACE: Duration = Duration::from_secs(1);
/// A guard ends its own job within two seconds, and then writes its record.
const GRACE_FOR_GUARDS: Duration = Duration::from_secs(4);
/// How long to go on after that, killing or waiting for a doubtful connection to show itself.
const PATIENCE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(25);

/// One look at the server's processes.
#[derive(Debug, Default)]
pub struct Sighting {
    /// The operator's, and whether each one's whole group is.
    targets: Vec<(Process, bool)>,
    /// Those of them that are connections, by their outermost process.
    connections: BTreeSet<Pid>,
    /// The rest of them.
    jobs: BTreeSet<Pid>,
    unknown: Vec<String>,
}

impl Sighting {
    pub fn is_empty(&self) -> bool {
        self.targets.is_empty()
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub fn count(&self, report: &mut Report) {
        (report.connections, report.processes) = (self.connections.len(), self.jobs.len());
    }

    pub fn report_unknown(&self, report: &mut Report) {
        if self.unknown.is_empty() {
            return;
        }
        let (list, server) = (abridge(&self.unknown), &report.server);
        let hint = format!(
            "no readable log names the key. To end it even if it is yours, run `kill-switch \
             engage --end-unknown {server}`; to tell next time, use sudo, `sshd_log` or `from=`"
        );
        report.problem(Error::new(format!("cannot tell whose this is: {list}")).hint(hint));
    }
}

pub struct Sweep<'a> {
    case: Case<'a>,
    end_unknown: bool,
    /// Pid and start time of all that was the operator's, as an orphan no longer shows it.
    condemned: BTreeSet<(Pid, u64)>,
    audit_sessions: BTreeSet<u32>,
}

impl<'a> Sweep<'a> {
    pub fn new(case: Case<'a>, end_unknown: bool) -> Self {
        Self { case, end_unknown, condemned: BTreeSet::new(), audit_sessions: BTreeSet::new() }
    }

    /// Ends what is the operator's, and looks again until nothing is left.
    pub fn run(&mut self, server: &mut Server, report: &mut Report) -> Result<()> {
        let mut seen = self.look(server, report)?;
        report.connections += seen.connections.len();
        report.processes += seen.jobs.len();
        if !seen.is_empty() {
            server.signal("TERM", &seen.targets)?;
        }
        let guarded = !self.case.places.operator_uids().is_empty();
        let (started, grace) = (Instant::now(), if guarded { GRACE_FOR_GUARDS } else { GRACE });
        let mut overdue_rounds = 0;
        while !(seen.is_empty() && seen.unknown.is_empty()) && overdue_rounds < 2 {
            sleep(PAUSE.max(started.elapsed() / 4).min(GRACE / 4));
            if started.elapsed() > grace && !seen.is_empty() {
                server.signal("KILL", &seen.targets)?;
            }
            overdue_rounds += u32::from(started.elapsed() > grace + PATIENCE);
            seen = self.look(server, report)?;
        }
        if !seen.is_empty() {
            let name =
                |(process, _): &(Process, _)| format!("{} ({:.40})", process.pid, process.title);
            let left = abridge(&Vec::from_iter(seen.targets.iter().map(name)));
            report.problem(
                Error::new(format!("cannot end the operator's pid {left}"))
                    .hint("log in as root, or as an account that may use sudo without a password"),
            );
        }
        seen.report_unknown(report);
        Ok(())
    }

    pub fn look(&mut self, server: &mut Server, report: &mut Report) -> Result<Sighting> {
        let table = server.processes()?;
        let mut lineup = line_up(&table, server)?;
        let unclaimed = server.trace(&mut lineup)?;
        lineup.add_strays(&table, &server.me);
        let alone = lineup.others.is_empty();
        let evidence =
            if alone { Evidence::default() } else { server.evidence(&lineup, unclaimed)? };
        if server.config.discover {
            note_other_daemons(&table, server, report);
        }
        let (mut sighting, mut guilty) = (Sighting::default(), Vec::new());
        for suspect in &lineup.others {
            match self.case.judge(suspect, &lineup.ours, &evidence) {
                Verdict::SomeoneElse => {}
                // Told to stay within its files, it does not look beyond its own daemon.
                _ if !server.config.discover && suspect.door != Door::Ours => {}
                Verdict::Operator => guilty.push(suspect),
                Verdict::Unknown if self.end_unknown => guilty.push(suspect),
                Verdict::Unknown => sighting.unknown.push(suspect.describe()),
            }
        }
        self.condemn(&table, &lineup, &guilty, &mut sighting);
        Ok(sighting)
    }

    /// Adds all that descends from the guilty or shares a session with them.
    fn condemn(
        &mut self,
        table: &Table,
        lineup: &Lineup,
        guilty: &[&Suspect],
        seen: &mut Sighting,
    ) {
        let mut seeds: Vec<Pid> = guilty.iter().flat_map(|suspect| suspect.pids()).collect();
        let fence = lineup.fence(table, &seeds);
        let audit_session = |pid| table.get(pid).and_then(|process| process.audit_session);
        let shared: BTreeSet<u32> = fence.iter().filter_map(|&pid| audit_session(pid)).collect();
        let tops = guilty.iter().filter_map(|suspect| suspect.connection.first());
        for top in tops {
            seen.connections.insert(top.pid);
            // Without PAM, a connection inherits its session from whoever started the daemon.
            let own = top.audit_session.filter(|&id| Some(id) != audit_session(top.parent));
            self.audit_sessions.extend(own.filter(|id| !shared.contains(id)));
        }
        let uids = self.case.places.operator_uids();
        seeds.extend(table.all().filter(|p| self.is_marked(p, &uids)).map(|p| p.pid));

        let family = table.family(seeds, &fence);
        let in_session = table.all().filter(|p| family.contains(&p.session)).map(|p| p.pid);
        let family = table.family(in_session.chain(family.iter().copied()).collect(), &fence);
        let innocent = table.all().filter(|process| !family.contains(&process.pid));
        let mixed_groups: BTreeSet<Pid> = innocent.map(|process| process.group).collect();
        for process in family.iter().filter_map(|&pid| table.get(pid)) {
            self.condemned.insert((process.pid, process.start));
            let whole_group = process.group > 1 && !mixed_groups.contains(&process.group);
            seen.targets.push((process.clone(), whole_group));
        }
        seen.jobs = &family - &lineup.daemons().collect();
    }

    /// The operator's by its own marks, wherever in the tree it is.
    fn is_marked(&self, process: &Process, operator_uids: &BTreeSet<u32>) -> bool {
        let uids = [Some(process.uid), process.login_uid, process.sudo_uid];
        let by_account = uids.iter().flatten().any(|uid| operator_uids.contains(uid));
        let by_session = process.audit_session.is_some_and(|id| self.audit_sessions.contains(&id));
        self.condemned.contains(&(process.pid, process.start))
            || (!process.is_root_daemon() && (by_session || (by_account && !process.contained)))
    }
}

fn line_up<'a>(table: &'a Table, server: &Server) -> Result<Lineup<'a>> {
    Lineup::of(table, &server.me).ok_or_else(|| {
        Error::new("cannot see the ssh connections, so the operator's may still be open")
            .hint("this takes Linux with OpenSSH or Dropbear, and root where /proc has hidepid")
    })
}

/// Whether the server's log says that we ourselves came in with one of the operator's keys.
pub fn logged_in_as_operator(server: &mut Server, case: &Case) -> Result<bool> {
    let table = server.processes()?;
    let Ok(lineup) = line_up(&table, server) else { return Ok(false) };
    let evidence = server.evidence(&lineup, Vec::new())?;
    Ok(case.by_log(&lineup.ours, &evidence) == Some(Verdict::Operator))
}

fn note_other_daemons(table: &Table, server: &Server, report: &mut Report) {
    let listeners = table.all().filter(|p| p.is_daemon() && p.title.contains(" [listener]"));
    let configs = listeners.filter_map(|listener| own_config(&listener.title));
    for config in configs.filter(|&config| Some(config) != own_config(&server.me.daemon_title)) {
        report.note(format!("the sshd that runs with {config} needs a [[server]] of its own"));
    }
}

fn abridge(items: &[String]) -> String {
    const SHOWN: usize = 5;
    match items.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}
