use std::path::Path;

use leash_cli::Result;

use crate::places::Places;
use crate::{Decision, Rules, Verdict, allow, scan};

/// The rules, and the places that they speak of on this machine.
#[derive(Clone, Debug)]
pub struct Gate {
    pub(crate) rules: Rules,
    pub(crate) places: Places,
}

impl Gate {
    /// `started_in` is the workspace, unless the rules name one.
    pub fn load(rules_file: &Path, log: &Path, started_in: &Path) -> Result<Self> {
        let rules = Rules::load(rules_file)?;
        let mut places = Places::new(&rules, std::env::home_dir().unwrap_or_default(), started_in);
        places.protect_running_gate(&[rules_file, log]);
        Ok(Self { rules, places })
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
