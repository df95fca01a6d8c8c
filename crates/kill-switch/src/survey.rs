//! The first look at a server's key files, which engage, status and drill share.

use leash_cli::{Error, Result};

use crate::blame::Case;
use crate::edit::entries;
use crate::fleet::Fleet;
use crate::grant::Grants;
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
        let survey = Self { places, found, grants };
        survey.note_unlisted(&fleet.keys, report);

        // A key that is nowhere in sight is likely to be in an account that is closed to us.
        let no_trace = survey.grants.operator.is_empty()
            && server.config.files.is_empty()
            && !survey.found.iter().any(|place| fleet.backups.explain(&place.file));
        if no_trace && !report.unread_accounts.is_empty() {
            let error = Error::new("none of the keys is in a file that this login can read");
            report.problem(error.hint("log in with root's rights, or name the file in `files`"));
        }
        Ok(survey)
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
