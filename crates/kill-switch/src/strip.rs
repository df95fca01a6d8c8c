//! Removing the operator's lines from a server's key files, each after its backup.

use jiff::Timestamp;
use leash_cli::{Error, Result, escape, print_error};
use leash_ssh::authorized_keys::Entry;

use crate::TOOL;
use crate::backup::Origin;
use crate::edit::Removal;
use crate::fleet::Fleet;
use crate::grant::operator_lines;
use crate::places::{Place, Places};
use crate::report::Report;
use crate::server::{ROUNDS, Server, Written};

pub struct Stripper<'a> {
    fleet: &'a Fleet,
    places: &'a Places,
    needs_backup: bool,
    /// Files that cannot be changed, and have been reported.
    given_up: Vec<String>,
}

impl<'a> Stripper<'a> {
    pub fn new(fleet: &'a Fleet, places: &'a Places, needs_backup: bool) -> Self {
        Self { fleet, places, needs_backup, given_up: Vec::new() }
    }

    fn removal(&self, place: &Place) -> Option<Removal> {
        let unwanted = |entry: &Entry| place.operator_key(entry, &self.fleet.keys).is_some();
        let hopeless = self.given_up.contains(&place.file.path);
        if hopeless { None } else { Removal::find(place.file.bytes(), unwanted) }
    }

    pub fn first_left<'p>(&self, found: &'p [Place]) -> Option<&'p str> {
        found.iter().find(|place| self.removal(place).is_some()).map(|p| p.file.path.as_str())
    }

    /// Reads again, and goes on, whenever a file has changed meanwhile.
    pub fn strip(
        &mut self,
        server: &mut Server,
        found: &[Place],
        report: &mut Report,
    ) -> Result<()> {
        let mut fresh: Option<Vec<Place>> = None;
        for _ in 0..ROUNDS {
            let mut stale = false;
            for place in fresh.as_deref().unwrap_or(found) {
                let Some(removal) = self.removal(place) else { continue };
                match self.strip_file(server, place, &removal, report)? {
                    Written::Changed => stale = true,
                    Written::Failed(error) => {
                        report.problem(error);
                        self.given_up.push(place.file.path.clone());
                    }
                    Written::Replaced | Written::InPlace => {}
                }
            }
            if !stale {
                break;
            }
            fresh = Some(self.places.read(server, report)?);
        }
        Ok(())
    }

    fn strip_file(
        &self,
        server: &mut Server,
        place: &Place,
        removal: &Removal,
        report: &mut Report,
    ) -> Result<Written> {
        let (file, owner) = (place.file.path.clone(), place.file.owner);
        if let Err(error) = place.file.check_not_steered() {
            return Ok(Written::Failed(error));
        }
        let (time, uids) = (Timestamp::now(), place.uids.clone());
        let origin =
            Origin { time, server: report.server.clone(), file: file.clone(), owner, uids };
        let backup = match self.fleet.backups.save(origin, removal) {
            Err(error) if self.needs_backup => return Ok(Written::Failed(error)),
            saved => saved,
        };
        if let Err(error) = &backup {
            print_instead(error, &format!("{}:{file}", report.server), removal);
        }
        let written = server.write(&place.file, &removal.strip())?;
        if matches!(written, Written::Replaced | Written::InPlace) {
            report.lines.extend(operator_lines([place], &self.fleet.keys));
        }
        match (&written, backup) {
            (Written::InPlace, _) => {
                report.note(format!("cannot replace {file}, so the lines are overwritten with #"));
            }
            (Written::Changed, Ok(path)) => {
                self.fleet
                    .backups
                    .discard(&path)
                    .unwrap_or_else(|error| report.note(error.message));
            }
            _ => {}
        }
        Ok(written)
    }
}

/// Before the write, so that no interruption can lose the lines.
fn print_instead(cause: &Error, file: &str, removal: &Removal) {
    let warning = cause.clone().hint(format_args!("to undo, put these lines back into {file}"));
    let lines: Vec<_> = removal.lines().map(|line| escape(line.trim_ascii_end())).collect();
    print_error(format_args!("{}\n{}", warning.render(TOOL, "warning"), lines.join("\n")));
}
