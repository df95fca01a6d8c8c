//! What key-window prints about the laptop's keys, for kill-switch and leash on the PC.

use serde::{Deserialize, Serialize};

use crate::Name;

/// Starts a line of the operator's ssh_config that names an option of `key-window ssh-config`,
/// so that leash can give it again.
pub const SSH_CONFIG_OPTION: &str = "# Option: ";

/// The output of `key-window list --json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyList {
    pub keys: Vec<ListedKey>,
    /// The windows that are open as far as the laptop knows. Their keys need not be in `keys`.
    pub open: Vec<Name>,
    /// Those of them whose key is in the agent.
    pub loaded: Vec<Name>,
    pub known_hosts: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedKey {
    pub name: Name,
    /// `user@host` or `user@[host]:port`
    pub destination: String,
    pub always: bool,
    pub guarded: bool,
    pub jump: Option<Name>,
    pub key: KeyPair,
    pub lease: Option<KeyPair>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyPair {
    /// The private half.
    pub file: String,
    /// `ALGORITHM BASE64`, or `None` if neither half can be read.
    pub public: Option<String>,
    pub has_passphrase: bool,
}

impl KeyList {
    pub fn get(&self, name: &Name) -> Option<&ListedKey> {
        self.keys.iter().find(|key| key.name == *name)
    }
}

impl ListedKey {
    /// The key itself, then its lease key if it has one.
    pub fn pairs(&self) -> impl Iterator<Item = &KeyPair> {
        std::iter::once(&self.key).chain(&self.lease)
    }
}
