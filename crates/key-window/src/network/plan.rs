//! All that the container may reach, with the servers' names resolved.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use leash_cli::{Context, Error, Result, to_json};
use leash_ssh::Destination;
use serde::{Deserialize, Serialize};

use super::{STATE_FOLDER, Settings};
use crate::files;
use crate::keys::Config;

/// The default reaches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub servers: BTreeSet<SocketAddr>,
    pub proxy: Settings,
}

/// The file is `{"v1": PLAN}`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stored {
    V1(Plan),
}

impl Plan {
    pub fn of(config: &Config) -> Result<Self> {
        let proxy = config.network.clone().ok_or_else(|| {
            Error::new("keys.toml has no [network] table")
                .hint("add one, with a line such as domains = [\"api.anthropic.com\"]")
        })?;
        let mut servers = BTreeSet::new();
        for (name, key) in config.keys.iter().filter(|(_, key)| key.jump.is_none()) {
            let addresses = addresses_of(&key.destination).context(name)?;
            servers
                .extend(addresses.into_iter().map(|ip| SocketAddr::new(ip, key.destination.port)));
        }
        Ok(Self { servers, proxy })
    }

    fn file() -> PathBuf {
        Path::new(STATE_FOLDER).join("confirmed.json")
    }

    /// It holds addresses, so that a boot needs no DNS, and DNS cannot widen it.
    pub fn confirmed() -> Result<Self> {
        Ok(files::read_json(&Self::file())?.map_or_else(Self::default, |Stored::V1(plan)| plan))
    }

    pub fn save_as_confirmed(&self) -> Result<()> {
        files::replace(&Self::file(), to_json(&Stored::V1(self.clone())).as_bytes(), 0o644)?;
        for path in [Self::file(), STATE_FOLDER.into()] {
            std::fs::File::open(&path).and_then(|file| file.sync_all()).context(path.display())?;
        }
        Ok(())
    }
}

/// The addresses at which a container can reach a server, IPv4 first. There is at least one.
pub fn addresses_of(server: &Destination) -> Result<BTreeSet<IpAddr>> {
    let host = server.host.as_str();
    let found = (host, server.port)
        .to_socket_addrs()
        .context(format_args!("cannot resolve {host}"))
        .hint("correct the name in keys.toml, or add it to /etc/hosts")?;
    let usable: BTreeSet<IpAddr> =
        found.map(|address| address.ip().to_canonical()).filter(is_routable).collect();
    if usable.is_empty() {
        return Err(Error::new(format!("{host} has no address that a container can reach"))
            .hint("name the server by its address on the network"));
    }
    Ok(usable)
}

fn is_routable(address: &IpAddr) -> bool {
    let on_link = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
    !(address.is_loopback() || address.is_unspecified() || on_link)
}
