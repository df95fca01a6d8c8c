//! The operator's keys on the laptop, and the files that follow from them.

use leash_cli::{Context, Error, Result};
use leash_protocol::Name;
use leash_protocol::key_list::{KeyList, ListedKey};
use leash_ssh::{Destination, PublicKey};
use toml_edit::{Item, table, value};

use super::aliases::{Aliases, SSH_CONFIG};
use crate::machine::{Machine, words};

pub const KEYS_CONFIG: &str = "/etc/operator/keys.toml";
pub const GATE_RULES: &str = "/etc/operator/gate.toml";
const OPERATOR: &str = "10001";

pub struct Laptop {
    pub machine: Machine,
    /// As of the last `read_list`.
    pub list: KeyList,
}

pub fn destination_of(key: &ListedKey) -> Result<Destination> {
    key.destination.parse().map_err(Error::new)
}

pub fn find_key<'a>(list: &'a KeyList, name: &Name) -> Result<&'a ListedKey> {
    list.get(name).ok_or_else(|| {
        Error::new(format!("the laptop has no key {name}")).hint("`leash add` its server again")
    })
}

impl Laptop {
    pub fn new(machine: Machine) -> Result<Self> {
        let mut laptop = Self { machine, list: KeyList::default() };
        laptop.read_list().map(|()| laptop)
    }

    pub fn read_list(&mut self) -> Result<()> {
        let json = self.machine.run(&["key-window", "list", "--json"]);
        self.list = serde_json::from_str(&json.hint("run `leash init LAPTOP` again")?)?;
        Ok(())
    }

    pub fn key(&self, name: &Name) -> Result<&ListedKey> {
        find_key(&self.list, name)
    }

    pub fn pin(&mut self, server: &Destination, host_keys: &[PublicKey]) -> Result<()> {
        let pin = words(["pin", &self.list.known_hosts, &server.known_hosts_name()]);
        self.machine.run(&[pin, words(host_keys)].concat()).map(drop)
    }

    /// A machine that names another's address, such as the log host's, must not replace its pin.
    pub fn check_unclaimed(
        &mut self,
        address: &Destination,
        host_keys: &[PublicKey],
    ) -> Result<()> {
        let (file, host) = (&self.list.known_hosts, address.known_hosts_name());
        let ask = [words(["is_pinned_to_another", file, &host]), words(host_keys)].concat();
        if self.machine.output(&ask)?.status != 0 {
            return Ok(());
        }
        Err(Error::new(format!(
            "it gives {host} as its address, which the laptop knows as another machine"
        ))
        .hint(format_args!(
            "if that machine is gone, run `sudo ssh-keygen -R '{host}' -f {file}` on the laptop"
        )))
    }

    /// Makes a key unless there is one, and has it lead to `to`. `publish` hands it to the operator.
    pub fn provide_key(
        &mut self,
        name: &Name,
        to: &Destination,
        jump: Option<&Name>,
        flags: &[&str],
    ) -> Result<()> {
        let (old, destination) = (self.list.get(name), to.to_string());
        let is_routed = old.map_or(jump.is_none(), |old| {
            old.destination == destination && old.jump.as_ref() == jump
        });
        if old.is_none() {
            let add = ["key-window", "add", "--no-reload", name.as_str(), &destination];
            self.machine.change(format_args!("make the key {name}"), &[&add, flags].concat())?;
        }
        if !is_routed {
            self.machine.edit(KEYS_CONFIG, |config| {
                let key = &mut config["keys"][name.as_str()];
                key["destination"] = value(destination);
                key["jump"] = jump.map_or(Item::None, |jump| value(jump.as_str()));
            })?;
        }
        Ok(())
    }

    /// Ends these keys' windows and commands, as far as their servers can still be reached.
    pub fn close_windows<'a>(&mut self, names: impl IntoIterator<Item = &'a Name>) -> Result<()> {
        for name in names.into_iter().filter(|name| self.list.open.contains(name)) {
            if self.machine.announce(format_args!("close the window of {name}")) {
                self.machine.output(&["key-window", "close", "--now", name.as_str(), "leash"])?;
            }
        }
        Ok(())
    }

    /// Deletes keys with their aliases, and the files and pins that no other key uses.
    pub fn drop_keys(&mut self, names: &[Name]) -> Result<()> {
        let (dropped, kept): (Vec<ListedKey>, Vec<ListedKey>) =
            self.list.keys.iter().cloned().partition(|key| names.contains(&key.name));
        if names.is_empty()
            || !self.machine.announce(format_args!("delete {}", words(names).join(", ")))
        {
            return Ok(());
        }
        self.close_windows(names)?;
        let host_of = |key: &ListedKey| destination_of(key).map(|it| it.known_hosts_name());
        let is_kept =
            |file: &String| kept.iter().flat_map(ListedKey::pairs).any(|it| it.file == *file);
        // The laptop's own log-shipper has its pin in the same file.
        let shipping = self.machine.read("/etc/operator/ship.toml")?.unwrap_or_default();
        for key in &dropped {
            for pair in key.pairs().filter(|pair| !is_kept(&pair.file)) {
                self.machine.run(&["delete_key", &pair.file])?;
            }
            let host = host_of(key)?;
            let has_key = kept.iter().flat_map(host_of).any(|other| other == host);
            if !has_key && !shipping.contains(&format!("@{host}\"")) {
                self.machine.run(&["unpin", &self.list.known_hosts, &host])?;
            }
        }
        for (path, section) in [(GATE_RULES, "hosts"), (KEYS_CONFIG, "keys")] {
            self.machine.edit(path, |config| {
                if let Some(table) = config.get_mut(section).and_then(Item::as_table_like_mut) {
                    names.iter().for_each(|name| drop(table.remove(name.as_str())));
                }
            })?;
        }
        self.publish()
    }

    /// Brings the operator's aliases, the gate, the agent and the network into line with keys.toml.
    pub fn publish(&mut self) -> Result<()> {
        self.read_list()?;
        let Self { machine, list } = self;
        let aliases = Aliases::read(machine)?;
        machine.write(SSH_CONFIG, &aliases.wanted)?;
        machine.edit(GATE_RULES, |rules| {
            for key in list.keys.iter().filter(|key| key.guarded) {
                // The owner may have made the gate stricter.
                rules.entry("hosts").or_insert(table())[key.name.as_str()]
                    .or_insert(value(if key.always { "menu" } else { "guard" }));
            }
        })?;
        if machine.dry_run {
            return Ok(());
        }
        // It fails for any one bad key, and serves the others.
        if let Err(error) = machine.run(&["key-window", "reload"]) {
            machine.note(error);
        }
        if machine.read_toml(KEYS_CONFIG)?.contains_key("network") {
            machine
                .change("update the container's network", &["key-window", "network", "apply"])?;
            // That this arrives shows that the rules have left the owner's way in.
            let status = machine.run(&["key-window", "network", "status", "--json"])?;
            if !serde_json::from_str::<serde_json::Value>(&status)?["seconds_left"].is_null() {
                machine.run(&["key-window", "network", "confirm"])?;
            }
        }
        Ok(())
    }

    /// After an upgrade. A restart would end the open windows, so it is then left to the owner.
    pub fn restart_services(&mut self) -> Result<()> {
        let restart = ["systemctl", "try-restart", "key-window", "key-window-network"];
        self.read_list()?;
        if self.list.open.is_empty() {
            return self.machine.change("restart key-window", &restart).map(drop);
        }
        let restart = restart.join(" ");
        self.machine
            .note(format_args!("a window is open; once it has closed, run `sudo {restart}` there"));
        Ok(())
    }

    /// The group that may use the agent's socket.
    pub fn operator_group(&mut self) -> Result<String> {
        let config = self.machine.read_toml(KEYS_CONFIG)?;
        let group = config.get("group").and_then(Item::as_str).unwrap_or(OPERATOR);
        let entry = self.machine.output(&["getent", "group", group])?.text();
        Ok(entry.split(':').nth(2).unwrap_or(group).into())
    }

    /// What runs a command as the operator, in its container if that runs; and its ssh_config there.
    pub fn as_operator(&mut self) -> Result<(Vec<String>, &'static str)> {
        let container = self.machine.run(&["operator_container"])?;
        Ok(match container.lines().next() {
            Some(id) => (words(["docker", "exec", id]), "/etc/ssh/ssh_config"),
            None => (words(["as_operator", &self.operator_group()?]), SSH_CONFIG),
        })
    }
}
