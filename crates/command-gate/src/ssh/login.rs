//! The user and the port that an alias stands for. A line may repeat them.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::Rules;
use crate::rules::Host;

#[derive(Clone, Debug)]
pub struct Login {
    pub user: String,
    pub port: String,
}

/// ssh is asked once about each listed host, and only if a line names a user or a port.
#[derive(Clone, Debug)]
pub struct Logins(BTreeMap<String, (Host, OnceLock<Option<Login>>)>);

impl Logins {
    /// With `known`, ssh is never asked.
    pub fn new(rules: &Rules, known: Option<Login>) -> Self {
        let login = known.map_or_else(OnceLock::new, |login| Some(login).into());
        let hosts = rules.hosts.iter();
        Self(hosts.map(|(alias, host)| (alias.0.clone(), (*host, login.clone()))).collect())
    }

    pub fn is_own_user(&self, alias: &str, user: &str) -> bool {
        match (self.0.get(alias), user) {
            (Some((Host::Menu, _)), "operator-ro") | (Some((Host::Guard, _)), "operator-rw") => {
                true
            }
            // It is what ssh reports to root about any alias that sets no user.
            (_, "root") => false,
            _ => self.login(alias).is_some_and(|login| login.user == user),
        }
    }

    pub fn is_own_port(&self, alias: &str, port: &str) -> bool {
        self.login(alias).is_some_and(|login| login.port == port)
    }

    fn login(&self, alias: &str) -> Option<&Login> {
        self.0.get(alias)?.1.get_or_init(|| ask_ssh(alias)).as_ref()
    }
}

fn ask_ssh(alias: &str) -> Option<Login> {
    let ssh = Command::new("ssh").args(["-G", "--", alias]).stdin(Stdio::null()).output().ok()?;
    let settings = String::from_utf8_lossy(&ssh.stdout);
    let value = |key| settings.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
    Some(Login { user: value("user ")?, port: value("port ")? })
}
