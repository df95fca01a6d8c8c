//! Whose a connection or a job is. Pure, so that a dry run and the real one agree.

mod suspect;

use std::collections::BTreeSet;
use std::net::IpAddr;

pub use suspect::{Door, Lineup, Suspect};

use crate::grant::{Grant, Grants};
use crate::keys::Keys;
use crate::login::Login;
use crate::places::Places;
use crate::socket::Link;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Operator,
    Unknown,
    SomeoneElse,
}

/// What the key files say.
pub struct Case<'a> {
    pub keys: &'a Keys,
    pub places: &'a Places,
    pub grants: &'a Grants,
}

/// What the server's logs and sockets say.
#[derive(Debug, Default)]
pub struct Evidence {
    /// Oldest first.
    pub logins: Vec<Login>,
    /// Connections to the ssh port that no process could be tied to.
    pub unclaimed: Vec<Link>,
}

impl Case<'_> {
    pub fn judge(&self, suspect: &Suspect, ours: &Suspect, evidence: &Evidence) -> Verdict {
        let runs_as = |uids: BTreeSet<u32>| suspect.uid.is_some_and(|uid| uids.contains(&uid));
        if runs_as(self.places.operator_uids()) {
            Verdict::Operator
        } else if runs_as(self.places.spared_uids()) {
            Verdict::SomeoneElse
        } else {
            self.by_log(suspect, evidence)
                .unwrap_or_else(|| self.by_traits(suspect, ours, evidence))
        }
    }

    /// Pids and ports come round again, and anyone can write to syslog, so lines may disagree.
    pub fn by_log(&self, suspect: &Suspect, evidence: &Evidence) -> Option<Verdict> {
        let client = suspect.link.map(|link| link.client);
        let by_pid = |login: &Login| suspect.connection.iter().any(|p| Some(p.pid) == login.pid);
        // A line without a pid is from our own daemon's file, and says nothing of another's clients.
        let applies = |login: &Login| login.pid.is_some() || suspect.door != Door::Unrelated;
        let by_client = |login: &Login| Some(login.client) == client && applies(login);
        let verdicts = |fits: &dyn Fn(&Login) -> bool| -> Vec<Verdict> {
            evidence.logins.iter().filter(|login| fits(login)).map(|l| self.of_login(l)).collect()
        };
        if suspect.connection.is_empty() {
            let all = verdicts(&by_client);
            return all.first().copied().filter(|first| all.iter().all(|other| other == first));
        }
        if verdicts(&|login| by_pid(login) && by_client(login)).contains(&Verdict::Operator) {
            return Some(Verdict::Operator);
        }
        // No one else can have had an open connection's pid or port since its login.
        verdicts(&|login| match (login.pid, client) {
            (Some(_), Some(_)) => by_pid(login) && by_client(login),
            _ => by_pid(login) || by_client(login),
        })
        .pop()
    }

    fn of_login(&self, login: &Login) -> Verdict {
        let uids = self.places.uids_of(&[&login.account]);
        let among = |others: BTreeSet<u32>| !uids.is_disjoint(&others);
        let by_key = self.keys.name_among(&login.fingerprints).is_some();
        if among(self.places.operator_uids()) || (by_key && !among(self.places.spared_uids())) {
            Verdict::Operator
        } else {
            Verdict::SomeoneElse
        }
    }

    /// Without a line in the log: could the operator's key have done what this has done?
    fn by_traits(&self, suspect: &Suspect, ours: &Suspect, evidence: &Evidence) -> Verdict {
        let links = suspect.link.as_ref().map_or(&evidence.unclaimed[..], std::slice::from_ref);
        let known = suspect.link.is_some() || suspect.door == Door::Ours;
        let clients: Vec<IpAddr> = links.iter().filter(|_| known).map(|l| l.client.ip()).collect();
        let fits = |grant: &&Grant| could_be(suspect, grant, &clients);
        let grants: Vec<&Grant> = self.grants.operator.iter().filter(fits).collect();
        if grants.is_empty() || suspect.door == Door::Unrelated || suspect.sibling {
            return Verdict::SomeoneElse;
        }
        let Some(uid) = suspect.uid.filter(|_| suspect.door == Door::Ours) else {
            return Verdict::Unknown;
        };
        // Behind one router, the owner and the operator share an address.
        let own_address = ours.link.map(|link| link.client.ip());
        let named = |&client| Some(client) != own_address && grants.iter().any(|g| g.names(client));
        let from_its_address = !clients.is_empty() && clients.iter().all(named);
        let only_its_command = suspect.jobs.iter().any(|job| job.forced)
            && grants.iter().any(|grant| grant.forced)
            && !self.grants.forced_for_others.contains(&uid)
            && !ours.jobs.iter().any(|job| job.forced);
        if only_its_command || from_its_address { Verdict::Operator } else { Verdict::Unknown }
    }
}

fn could_be(suspect: &Suspect, grant: &Grant, clients: &[IpAddr]) -> bool {
    suspect.uid.is_none_or(|uid| grant.uids.contains(&uid))
        && (grant.terminal || !suspect.has_terminal())
        && !(grant.forced && suspect.has_login_shell())
        && (clients.is_empty() || clients.iter().any(|&client| grant.may_admit(client)))
}
