//! The operator's ssh_config. It needs nothing but the socket's folder.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use leash_cli::{Context, Error, Result, print};
use leash_protocol::Name;
use leash_protocol::key_list::SSH_CONFIG_OPTION;
use nix::unistd::{Uid, User, geteuid};

use crate::addresses::addresses_of;
use crate::args::SshConfigArgs;
use crate::config::{Config, Key};
use crate::publish::{identity_file, known_hosts_file, unloaded_file};

pub fn run(args: &SshConfigArgs) -> Result<ExitCode> {
    let config = Config::load(&args.config.path)?;
    let public_dir = args.mount.as_deref().unwrap_or(config.public_dir());
    let control_dir = match &args.control_dir {
        Some(folder) => escape(folder)?,
        // In the laptop's /tmp, any account could put a socket of its own there first.
        None if operator_has_home(&config) => "%d".into(),
        None => "/tmp".into(),
    };
    let text = header(args)? + &aliases(&config, &View { public_dir, control_dir })?;
    print(text.trim_end());
    Ok(ExitCode::SUCCESS)
}

fn header(args: &SshConfigArgs) -> Result<String> {
    let mut text =
        "# Written by `key-window ssh-config`. scp, sftp and rsync do not pass a guard:\n\
                    # send a file with ssh HOST upload NAME < FILE, and place it with a plan\n"
            .to_owned();
    for (option, folder) in [("mount", &args.mount), ("control-dir", &args.control_dir)] {
        if let Some(folder) = folder {
            text += &format!("{SSH_CONFIG_OPTION}--{option}={}\n", checked(folder)?);
        }
    }
    Ok(text)
}

/// The operator's account has the name or the number of the sockets' group.
fn operator_has_home(config: &Config) -> bool {
    let account = |group: &str| match group.parse() {
        Ok(id) => User::from_uid(Uid::from_raw(id)).ok()?,
        Err(_) => User::from_name(group).ok()?,
    };
    let owns_home = |user: User| user.dir.metadata().is_ok_and(|it| it.uid() == user.uid.as_raw());
    config.group.as_deref().and_then(account).is_some_and(owns_home)
}

/// Where things are as the operator sees them.
struct View<'a> {
    public_dir: &'a Path,
    /// In ssh_config's notation.
    control_dir: String,
}

fn aliases(config: &Config, view: &View) -> Result<String> {
    let mut text = String::new();
    let socket = view.public_dir.join(config.socket.file_name().unwrap_or_default());
    for (name, key) in &config.keys {
        let mut settings = Vec::new();
        // ssh includes only files of root's, or of the account that runs it.
        if geteuid().is_root() || config.group.is_none() {
            settings.push(("Include", quote(&unloaded_file(view.public_dir, name))?));
        }
        settings.extend(route(config, key).context(name)?);
        settings.extend([
            ("Port", key.destination.port.to_string()),
            ("User", key.destination.user.clone()),
            ("IdentityAgent", quote(&socket)?),
            ("IdentityFile", quote(&identity_file(view.public_dir, name))?),
            ("IdentitiesOnly", "yes".into()),
            ("UserKnownHostsFile", quote(&known_hosts_file(view.public_dir))?),
        ]);
        settings.extend(COMMON.map(|(setting, value)| (setting, value.into())));
        settings.extend(sharing(config, name, key, view));
        text += &format!("\nHost {name}\n");
        text.extend(settings.iter().map(|(setting, value)| format!("    {setting} {value}\n")));
    }
    Ok(text)
}

/// The narrow network has no DNS. A jump host resolves the names behind it.
fn route(config: &Config, key: &Key) -> Result<Vec<(&'static str, String)>> {
    let by_name = ("HostName", key.destination.host.clone());
    Ok(match (&key.jump, &config.network) {
        (Some(jump), _) => vec![by_name, ("ProxyJump", jump.to_string())],
        (None, None) => vec![by_name],
        (None, Some(_)) => {
            let first = addresses_of(&key.destination)?.pop_first();
            let by_address = first.map_or(by_name, |address| ("HostName", address.to_string()));
            vec![by_address, ("HostKeyAlias", key.destination.known_hosts_name())]
        }
    })
}

const COMMON: [(&str, &str); 8] = [
    ("GlobalKnownHostsFile", "/dev/null"),
    ("StrictHostKeyChecking", "yes"),
    ("UpdateHostKeys", "no"),
    ("BatchMode", "yes"),
    ("ForwardAgent", "no"),
    ("RequestTTY", "no"),
    ("ConnectTimeout", "10"),
    ("ServerAliveInterval", "30"),
];

fn sharing(config: &Config, name: &Name, key: &Key, view: &View) -> Vec<(&'static str, String)> {
    if !key.is_guarded() {
        return vec![("ControlMaster", "no".into()), ("ControlPath", "none".into())];
    }
    // Not ssh's %C, under which two keys for one account would share a connection.
    let identity = format!("{name} {} {}", key.destination, config.socket.display());
    let digest = leash_protocol::digest(identity.as_bytes());
    let folder = view.control_dir.trim_end_matches('/');
    let path = format!("\"{folder}/operator-%i-{}.master\"", &digest[..12]);
    vec![("ControlMaster", "auto".into()), ("ControlPath", path), ("ControlPersist", "10m".into())]
}

fn quote(path: &Path) -> Result<String> {
    Ok(format!("\"{}\"", escape(path)?))
}

fn escape(path: &Path) -> Result<String> {
    Ok(checked(path)?.replace('%', "%%"))
}

fn checked(path: &Path) -> Result<String> {
    let text = path.to_string_lossy();
    if text.contains(['"', '\\', '$']) || text.contains(char::is_control) {
        return Err(Error::new(format!("ssh_config cannot hold the path {text}"))
            .hint("use one without quotes, backslashes or dollar signs"));
    }
    Ok(text.into_owned())
}
