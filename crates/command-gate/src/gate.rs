use std::path::Path;

use leash_cli::Result;

use crate::paths::resolve;
use crate::places::Places;
use crate::ssh::Logins;
use crate::{Decision, Rules, Verdict, allow, scan};

/// The rules, and the places that they speak of on this machine.
#[derive(Clone, Debug)]
pub struct Gate {
    pub(crate) rules: Rules,
    pub(crate) places: Places,
    pub(crate) logins: Logins,
    /// Whether the next call will say where a `cd` has led.
    pub(crate) follows_cd: bool,
}

impl Gate {
    /// `started_in` is the workspace, unless the rules name one.
    pub fn load(rules_file: &Path, log: &Path, started_in: &Path) -> Result<Self> {
        let rules = Rules::load(rules_file)?;
        let mut places = Places::new(&rules, std::env::home_dir().unwrap_or_default(), started_in);
        places.protect_running_gate(&[rules_file, log]);
        Ok(Self { logins: Logins::new(&rules, None), rules, places, follows_cd: true })
    }

    /// Whether later calls can still be judged once the shell is in `folder`.
    pub(crate) fn may_enter(&self, folder: &Path) -> bool {
        self.follows_cd || self.places.workspaces.iter().any(|top| resolve(folder).starts_with(top))
    }

    /// Judges a line that a shell would run in `folder`.
    pub fn judge_line(&self, line: &str, folder: &Path) -> Decision {
        match scan::objection(self, line, folder) {
            Some(objection) if objection.verdict == Verdict::Block => objection,
            Some(objection) => objection.and(allow::judge(self, line, folder)),
            None => allow::judge(self, line, folder),
        }
    }
}
