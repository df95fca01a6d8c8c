//! What the live sshd configuration means for one of our accounts.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use leash_cli::{Context, Error, Result};
use leash_process::{run, system_command};
use leash_ssh::config_lacks;
use nix::unistd::User;

use crate::authorized_keys_of;

/// Stands for a client whose address is not known.
const ANY_CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

/// Each line of `sshd -T`, as a name in lower case and a value.
type Values = Arc<[(String, String)]>;

/// sshd's effective settings for one connection, `Match` blocks included.
#[derive(Debug)]
pub struct Settings {
    values: Values,
    account: String,
    pub client: IpAddr,
    pub server: SocketAddr,
}

impl Settings {
    /// For each pair of an address in `from`, a key's `from=` list, and an address and port
    /// that sshd listens on. Never empty.
    pub fn for_each_connection(account: &str, from: Option<&str>) -> Result<Vec<Self>> {
        let patterns = from.unwrap_or_default().split([',', '/']);
        let mut clients: Vec<IpAddr> = patterns.filter_map(|it| it.trim().parse().ok()).collect();
        if clients.is_empty() {
            clients.push(ANY_CLIENT);
        }
        let first = Self::read(account, clients[0], (ANY_CLIENT, 22).into())?;
        let servers = first.listeners()?;
        if servers.is_empty() {
            return Ok(vec![first]);
        }
        let pairs =
            clients.iter().flat_map(|client| servers.iter().map(move |server| (client, server)));
        pairs.map(|(client, server)| Self::read(account, *client, *server)).collect()
    }

    fn read(account: &str, client: IpAddr, server: SocketAddr) -> Result<Self> {
        static FOR_EVERY_CONNECTION: LazyLock<Option<Values>> = LazyLock::new(read_unless_matched);
        let (laddr, lport) = (server.ip(), server.port());
        let connection = format!(
            "user={account},host={client},addr={client},laddr={laddr},lport={lport},rdomain="
        );
        let for_this_one = || run(sshd().args(["-T", "-C", &connection])).map(|text| parse(&text));
        let values = (FOR_EVERY_CONNECTION.clone().map_or_else(for_this_one, Ok))
            .context("cannot read sshd's settings")
            .hint("install OpenSSH's server, and correct what `sudo sshd -t` reports")?;
        Ok(Self { values, account: account.into(), client, server })
    }

    /// The same connection, for another account.
    pub fn for_account(&self, account: &str) -> Result<Self> {
        Self::read(account, self.client, self.server)
    }

    /// A wildcard stands for each of this machine's addresses that another machine can use.
    fn listeners(&self) -> Result<BTreeSet<SocketAddr>> {
        let own = nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
            let address = interface.address?;
            let v6 = address
                .as_sockaddr_in6()
                .map(|it| it.ip())
                .filter(|it| !it.is_unicast_link_local());
            address.as_sockaddr_in().map(|it| it.ip().into()).or(v6.map(IpAddr::from))
        });
        let mut own: Vec<IpAddr> = own.collect();
        if !own.iter().all(IpAddr::is_loopback) {
            own.retain(|address| !address.is_loopback());
        }
        let mut listeners = BTreeSet::new();
        for listener in self.words("listenaddress").filter_map(|it| it.parse::<SocketAddr>().ok()) {
            if listener.ip().is_unspecified() {
                let same_family = own.iter().filter(|it| it.is_ipv4() == listener.is_ipv4());
                listeners.extend(same_family.map(|it| SocketAddr::new(*it, listener.port())));
            } else {
                listeners.insert(listener);
            }
        }
        Ok(listeners)
    }

    /// Every word that a setting has, over all its lines.
    fn words<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.values
            .iter()
            .filter(move |(found, _)| found == name)
            .flat_map(|(_, value)| value.split(' '))
    }

    fn is_set(&self, name: &str) -> bool {
        self.words(name).any(|value| !matches!(value, "none" | "no"))
    }

    /// The files in which sshd looks for a user's keys.
    pub fn key_files(&self, user: &User) -> Vec<PathBuf> {
        let (home, uid) = (user.dir.to_string_lossy(), user.uid.to_string());
        let expand = |pattern| leash_ssh::expand_key_file(pattern, &user.name, &uid, &home).into();
        self.words("authorizedkeysfile").map(expand).collect()
    }

    pub fn accepts(&self, algorithm: &str) -> bool {
        let signature = if algorithm == "ssh-rsa" { "rsa-sha2-512" } else { algorithm };
        let lists =
            self.words("pubkeyacceptedalgorithms").chain(self.words("pubkeyacceptedkeytypes"));
        lists.flat_map(|list| list.split(',')).any(|it| it == signature || it == algorithm)
    }

    /// What gets round the account's forced command. No key should be authorised meanwhile.
    pub fn bypasses(&self) -> Vec<Error> {
        self.to_override(&[
            (
                self.is_set("forcecommand"),
                "ForceCommand overrides the key's command",
                "ForceCommand none",
            ),
            (
                self.words("acceptenv").any(steers_programs),
                "AcceptEnv lets the client set variables that steer programs",
                "AcceptEnv LANG LC_*",
            ),
        ])
    }

    /// What shuts out a key of this algorithm, and would not explain itself in a trial login.
    pub fn obstacles(&self, user: &User, algorithm: &str) -> Vec<Error> {
        let key_suffices =
            self.words("authenticationmethods").any(|ways| matches!(ways, "any" | "publickey"));
        self.to_override(&[
            (
                self.is_set("chrootdirectory"),
                "ChrootDirectory hides the server",
                "ChrootDirectory none",
            ),
            (
                !self.is_set("pubkeyauthentication"),
                "key logins are off",
                "PubkeyAuthentication yes",
            ),
            (
                !key_suffices,
                "AuthenticationMethods wants more than a key",
                "AuthenticationMethods publickey",
            ),
            (
                !self.key_files(user).contains(&authorized_keys_of(&user.name)),
                "AuthorizedKeysFile leaves out the key file",
                "AuthorizedKeysFile .ssh/authorized_keys",
            ),
            (
                !self.accepts(algorithm),
                &format!("PubkeyAcceptedAlgorithms, or the crypto policy, bars {algorithm} keys"),
                &format!("PubkeyAcceptedAlgorithms +{algorithm}"),
            ),
        ])
    }

    pub fn channel_timeout(&self) -> Option<Error> {
        let cuts = "ChannelTimeout cuts off a command that is silent for long";
        self.to_override(&[(self.is_set("channeltimeout"), cuts, "ChannelTimeout none")]).pop()
    }

    /// Each check is whether it found a problem, the problem, and the line that overrides it.
    fn to_override(&self, checks: &[(bool, &str, &str)]) -> Vec<Error> {
        let (name, port) = (&self.account, self.server.port());
        let explain = |(_, what, line): &(bool, &str, &str)| {
            Error::new(format!("sshd: {what} for {name} on port {port}")).hint(format_args!(
                "in sshd_config, put `{line}` under `Match User {name}`, ahead of any other \
                 Match block, and reload sshd"
            ))
        };
        checks.iter().filter(|(found, ..)| *found).map(explain).collect()
    }
}

fn sshd() -> Command {
    // sshd insists on this folder, which is missing while a socket unit stands in for it.
    let _ = std::fs::DirBuilder::new().mode(0o755).create("/run/sshd");
    system_command("sshd")
}

fn parse(printed: &str) -> Values {
    let settings = printed.lines().filter_map(|line| line.split_once(' '));
    settings.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned())).collect()
}

/// sshd's settings, if it is certain that no `Match` block makes them differ between connections.
fn read_unless_matched() -> Option<Values> {
    let output = sshd().args(["-T", "-dd"]).output().ok().filter(|it| it.status.success())?;
    config_lacks(&output.stderr, "load_server_config: filename ", |line| line.contains("match"))
        .then(|| parse(&String::from_utf8_lossy(&output.stdout)))
}

/// These act on the login shell, before a forced command can clear them.
fn steers_programs(accepted: &str) -> bool {
    let dangerous = ["LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "BASH_ENV", "ENV", "GCONV_PATH"];
    glob::Pattern::new(accepted)
        .is_ok_and(|pattern| dangerous.iter().any(|name| pattern.matches(name)))
}
