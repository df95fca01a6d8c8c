//! What the live sshd configuration means for one of our accounts.

use std::ffi::CString;
use std::path::PathBuf;

use leash_cli::{Context, Error, Findings, Result};
use nix::unistd::{Group, User};

use crate::{authorized_keys_of, run, system_command};

/// sshd's effective settings for one account and client address, `Match` blocks included.
#[derive(Debug)]
pub struct Settings(Vec<(String, String)>);

impl Settings {
    pub fn read(account: &str, address: &str) -> Result<Self> {
        let connection = format!("user={account},host={address},addr={address}");
        // -G, unlike -T, needs neither host keys nor a running sshd's /run folder; it came with 9.3.
        let dump = |flag| run(system_command("sshd").args([flag, "-C", &connection]));
        let text = dump("-G").or_else(|_| dump("-T")).context("cannot read sshd's settings");
        let text = text.hint("run this as root, on a server where OpenSSH's sshd is running")?;
        let settings = text.lines().filter_map(|line| line.split_once(' '));
        Ok(Self(
            settings.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned())).collect(),
        ))
    }

    /// Every word that a setting has, over all its lines.
    pub fn words<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(move |(found, _)| found == name)
            .flat_map(|(_, value)| value.split(' '))
    }

    /// The files in which sshd looks for a user's keys.
    pub fn key_files(&self, user: &User) -> Vec<PathBuf> {
        let expand = |part: &str| {
            part.replace("%h", &user.dir.to_string_lossy())
                .replace("%u", &user.name)
                .replace("%U", &user.uid.to_string())
        };
        self.words("authorizedkeysfile")
            .map(|pattern| {
                user.dir.join(pattern.split("%%").map(expand).collect::<Vec<_>>().join("%"))
            })
            .collect()
    }

    fn is_set(&self, name: &str) -> bool {
        self.words(name).any(|value| !matches!(value, "none" | "no"))
    }

    /// Whether a list such as `AllowUsers` holds one of `names`; `None` if there is no list.
    fn lists(&self, list: &str, names: &[String]) -> Option<bool> {
        let mut patterns =
            self.words(list).map(|word| word.split('@').next().unwrap_or(word)).peekable();
        patterns.peek()?;
        Some(patterns.any(|pattern| {
            glob::Pattern::new(pattern)
                .is_ok_and(|pattern| names.iter().any(|name| pattern.matches(name)))
        }))
    }
}

/// The names of every group that a user is in.
pub fn groups_of(user: &User) -> Result<Vec<String>> {
    let ids = nix::unistd::getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
    Ok(ids.into_iter().filter_map(|id| Some(Group::from_gid(id).ok()??.name)).collect())
}

/// Settings that would shut the account out, or get round its forced command.
pub fn problems(user: &User, address: &str) -> Result<Vec<Error>> {
    let settings = Settings::read(&user.name, address)?;
    let mut problems = settings.bypasses(&user.name);
    problems.extend(settings.obstacles(user)?);
    Ok(problems)
}

impl Settings {
    /// What gets round the account's forced command. No key should be authorised meanwhile.
    pub fn bypasses(&self, name: &str) -> Vec<Error> {
        let checks = [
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
        ];
        to_override(name, &checks)
    }

    /// What shuts the account out.
    pub fn obstacles(&self, user: &User) -> Result<Vec<Error>> {
        let name = &user.name;
        let key_suffices =
            self.words("authenticationmethods").any(|ways| matches!(ways, "any" | "publickey"));
        let checks = [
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
                !self.key_files(user).contains(&authorized_keys_of(name)),
                "AuthorizedKeysFile leaves out the key file",
                "AuthorizedKeysFile .ssh/authorized_keys",
            ),
        ];
        let mut found = to_override(name, &checks);
        for (kind, names) in [("Users", vec![name.clone()]), ("Groups", groups_of(user)?)] {
            let (allow, deny) = (format!("Allow{kind}"), format!("Deny{kind}"));
            if self.lists(&allow.to_ascii_lowercase(), &names) == Some(false) {
                let fix = format!("add {name} to {allow} in sshd_config, and reload sshd");
                found.push(Error::new(format!("sshd: {allow} has no entry for {name}")).hint(fix));
            }
            if self.lists(&deny.to_ascii_lowercase(), &names) == Some(true) {
                let fix = format!("take it out of {deny} in sshd_config, and reload sshd");
                found.push(Error::new(format!("sshd: {deny} has an entry for {name}")).hint(fix));
            }
        }
        Ok(found)
    }
}

/// Each check is whether it found a problem, the problem, and the line that overrides it.
fn to_override(name: &str, checks: &[(bool, &str, &str)]) -> Vec<Error> {
    let explain = |(_, what, line): &(bool, &str, &str)| {
        Error::new(format!("sshd: {what} for {name}")).hint(format_args!(
            "in sshd_config, put `{line}` under `Match User {name}`, and reload sshd"
        ))
    };
    checks.iter().filter(|(found, ..)| *found).map(explain).collect()
}

/// These act on the login shell, before a forced command can clear them.
fn steers_programs(accepted: &str) -> bool {
    let dangerous = ["LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "BASH_ENV", "ENV", "GCONV_PATH"];
    glob::Pattern::new(accepted)
        .is_ok_and(|pattern| dangerous.iter().any(|name| pattern.matches(name)))
}

/// Adds the result of `problems` to a doctor's findings.
pub fn check(user: &User, address: &str, findings: &mut Findings) {
    match problems(user, address) {
        Ok(none) if none.is_empty() => {
            findings.ok(format_args!("sshd lets {} in, to its forced command", user.name))
        }
        Ok(problems) => problems.into_iter().for_each(|problem| findings.problem(problem)),
        Err(unknown) => findings.problem(unknown),
    }
}
