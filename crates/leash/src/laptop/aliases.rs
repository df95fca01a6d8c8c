//! The operator's ssh_config, which key-window prints and leash writes anew at each change.

use leash_cli::Result;

use crate::machine::Machine;

pub const SSH_CONFIG: &str = "/etc/operator/ssh_config";
const CONTROL_PATH: &str = "ControlPath \"";

pub struct Aliases {
    pub written: Option<String>,
    /// What keys.toml makes of them now, with the `--control-dir` that the written ones were given.
    pub wanted: String,
}

impl Aliases {
    pub fn read(laptop: &mut Machine) -> Result<Self> {
        let written = laptop.read(SSH_CONFIG)?;
        let Some(folder) = written.as_deref().and_then(own_control_dir) else {
            return Ok(Self { written, wanted: laptop.run(&["key-window", "ssh-config"])? });
        };
        let option = format!("--control-dir={}/", folder.replace("%%", "%"));
        let mut wanted = laptop.run(&["key-window", "ssh-config", &option])?;
        if !wanted.contains(CONTROL_PATH) {
            wanted += &format!("# For the next alias: {CONTROL_PATH}{folder}/operator-%i-\"\n");
        }
        Ok(Self { written, wanted })
    }

    pub fn are_fresh(&self) -> bool {
        self.written.as_ref() == Some(&self.wanted)
    }
}

/// A default is not kept, as key-window leaves /tmp once the operator has a home.
fn own_control_dir(text: &str) -> Option<&str> {
    let folder =
        |line| Some(str::split_once(line, CONTROL_PATH)?.1.rsplit_once("/operator-%i-")?.0);
    text.lines().find_map(folder).filter(|folder| !["%d", "/tmp"].contains(folder))
}
