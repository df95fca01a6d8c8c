//! The operator's ssh_config, which key-window prints and leash writes anew at each change.

use leash_cli::Result;
use leash_protocol::key_list::SSH_CONFIG_OPTION;

use crate::machine::Machine;

pub const SSH_CONFIG: &str = "/etc/operator/ssh_config";

pub struct Aliases {
    pub written: Option<String>,
    /// What keys.toml makes of them now, with the options that the written ones were given.
    pub wanted: String,
}

impl Aliases {
    pub fn read(laptop: &mut Machine) -> Result<Self> {
        let written = laptop.read(SSH_CONFIG)?;
        let lines = written.iter().flat_map(|text| text.lines());
        let mut command = vec!["key-window", "ssh-config"];
        command.extend(lines.filter_map(|line| line.strip_prefix(SSH_CONFIG_OPTION)));
        let wanted = laptop.run(&command)?;
        Ok(Self { written, wanted })
    }

    pub fn are_fresh(&self) -> bool {
        self.written.as_ref() == Some(&self.wanted)
    }
}
