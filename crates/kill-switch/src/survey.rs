//! The first look at a server's key files, which engage, status and drill share.

use leash_cli::{Error, Result};

use crate::blame::Case;
use crate::edit::entries;
use crate::fleet::Fleet;
use crate::grant::{Grant, Grants};
use crate::keys::Keys;
use crate::places::{Place, Places};
use crate::report::Report;
use crate::server::Server;

pub struct Survey {
    pub places: Places,
    pub found: Vec<Place>,
    grants: Grants,
}

impl Survey {
    pub fn take(fleet: &Fleet, server: &mut Server, report: &mut Report) -> Result<Self> {
        let places = Places::discover(server, report)?;
        let found = places.read(server, report)?;
        let grants = Grants::gather(&found, &fleet.backups.of(&report.server), &fleet.keys);
        let mut survey = Self { places, found, grants };
        survey.note_unlisted(&fleet.keys, report);
        if survey.grants.operator.is_empty() {
            survey.recall_grants(fleet, report);
        }
        survey.look_for_own_key(server, report);
        Ok(survey)
    }

    /// No line is in sight, but a session outlives the line that let it in.
    fn recall_grants(&mut self, fleet: &Fleet, report: &mut Report) {
        let backups = self.found.iter().flat_map(|place| fleet.backups.explaining(&place.file));
        self.grants = Grants::gather(&self.found, &Vec::from_iter(backups), &fleet.keys);
        if !self.grants.operator.is_empty() {
            return;
        }
        let uids = self.found.iter().flat_map(|place| &place.uids).copied().collect();
        self.grants.operator.push(Grant::unlimited(uids));
        // It is likely to be in an account that is closed to us.
        if !self.has_listed_file() && !report.unread_accounts.is_empty() {
            let error = Error::new("none of the keys is in a file that this login can read");
            report.problem(error.hint("log in with root's rights, or name the file in `files`"));
        }
    }

    /// The key that let us in is in some file. If the search missed that, it proves nothing.
    fn look_for_own_key(&self, server: &Server, report: &mut Report) {
        let diary = &server.shell.diary;
        let Some(own) = diary.keys.last().filter(|_| diary.plain_key) else { return };
        let holds_it = |place: &Place| {
            entries(place.file.bytes()).iter().any(|(_, entry)| entry.key.fingerprint() == *own)
        };
        let mut ours = self.found.iter().filter(|place| place.uids.contains(&server.me.uid));
        let told = self.has_listed_file() || !server.config.vouch_for.is_empty();
        if !told && report.confirmed() && !ours.any(holds_it) {
            let error = Error::new("your own key is in none of the files that were searched");
            report.problem(error.hint("the server reads another file: name it in `files`"));
        }
    }

    fn has_listed_file(&self) -> bool {
        self.found.iter().any(|place| place.listed)
    }

    pub fn case<'a>(&'a self, keys: &'a Keys) -> Case<'a> {
        Case { keys, places: &self.places, grants: &self.grants }
    }

    /// A key that the config has forgotten is stopped by the flag alone.
    fn note_unlisted(&self, keys: &Keys, report: &mut Report) {
        let uids = self.places.uids_of(&["operator-ro", "operator-rw"]);
        for Place { file, .. } in self.found.iter().filter(|place| place.uids.is_subset(&uids)) {
            for (_, entry) in entries(file.bytes()) {
                if keys.name_of(&entry.key).is_none() {
                    let key = entry.key.fingerprint();
                    report.note(format!("{key} in {} is not in `keys`", file.path));
                }
            }
        }
    }
}
