//! The kill switch on this PC, driven through its own commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use leash_cli::{Context, Error, Result, escape, print};
use leash_config::files;
use leash_process::Child;
use leash_protocol::Name;
use leash_protocol::key_list::KeyPair;
use leash_protocol::record::SwitchOutcome;
use leash_remote::prompt;
use leash_ssh::authorized_keys::Entry;
use serde::Deserialize;

use crate::machine::{Logins, Output, words};

pub const KILL_SWITCH: &str = "kill-switch";
/// Windows allows a command line 32,767 characters.
const KEYS_AT_ONCE: usize = 100;

pub struct Switch {
    /// The public keys that its config names.
    keys: PathBuf,
    logins: Arc<Logins>,
    dry_run: bool,
}

/// What `kill-switch --json status` prints.
#[derive(Debug, Deserialize)]
pub struct Status {
    pub servers: Vec<ServerStatus>,
    pub laptop: Option<LaptopStatus>,
}

#[derive(Debug, Deserialize)]
pub struct ServerStatus {
    pub server: String,
    pub outcome: SwitchOutcome,
    lines: Vec<Line>,
    pub problems: Vec<Error>,
}

#[derive(Debug, Deserialize)]
pub struct LaptopStatus {
    pub problems: Vec<Error>,
}

#[derive(Debug, Deserialize)]
struct Line {
    file: String,
    text: String,
}

impl Status {
    pub fn of(&self, ssh: &str) -> Option<&ServerStatus> {
        self.servers.iter().find(|status| status.server == ssh)
    }
}

impl ServerStatus {
    /// The `from=` option of one of our accounts' lines.
    pub fn sources_of(&self, account: &str) -> Option<String> {
        let line = self.lines.iter().find(|line| line.file.contains(&format!("/{account}/")))?;
        Entry::parse(line.text.as_bytes())?.option("from")
    }

    pub fn sees(&self, pair: &KeyPair) -> bool {
        let has_line = |public: &String| self.lines.iter().any(|line| line.text.contains(public));
        pair.public.as_ref().is_some_and(has_line)
    }
}

impl Switch {
    pub fn new(folder: &Path, logins: Arc<Logins>, dry_run: bool) -> Self {
        Self { keys: folder.join("keys"), logins, dry_run }
    }

    /// Whether there is one that knows of laptops.
    pub fn is_installed(&self) -> bool {
        run(command().args(["add", "--help"])).is_ok_and(|output| output.status == 0)
    }

    /// The servers in its config.
    pub fn servers(&self) -> Result<Vec<String>> {
        let config: toml::Table = run(command().args(["add", "--dry-run"]))?.ok()?.parse()?;
        let servers = config.get("server").and_then(toml::Value::as_array).into_iter().flatten();
        Ok(words(servers.filter_map(|server| server.get("ssh")?.as_str())))
    }

    pub fn set_laptop(&self, ssh: &str) -> Result<()> {
        if self.dry_run {
            print(escape(&format!("would tell the kill switch that the laptop is {ssh}")));
            return Ok(());
        }
        run(command().args(["add", "--laptop", ssh]))?.ok().map(drop)
    }

    pub fn add(&self, servers: &[&str], keys: &[&KeyPair]) -> Result<()> {
        self.edit("add", servers, keys).map(drop)
    }

    pub fn remove(&self, servers: &[&str], keys: &[&KeyPair]) -> Result<()> {
        self.edit("remove", servers, keys)?.iter().try_for_each(|copy| files::remove(copy))
    }

    /// Returns the keys' files.
    fn edit(&self, verb: &str, servers: &[&str], keys: &[&KeyPair]) -> Result<Vec<PathBuf>> {
        if self.dry_run {
            return Ok(Vec::new());
        }
        let copies = keys.iter().filter_map(|pair| self.copy(pair).transpose());
        let copies = copies.collect::<Result<Vec<_>>>()?;
        // With no keys, the servers still need their one call.
        for some in copies.chunks(KEYS_AT_ONCE).chain(copies.is_empty().then_some(&[][..])) {
            let keys = some.iter().flat_map(|copy| ["--key".as_ref(), copy.as_os_str()]);
            run(command().arg(verb).args(keys).arg("--").args(servers))?.ok()?;
        }
        Ok(copies)
    }

    /// The name has a digest in it, so that an old and a new key can both be listed.
    fn copy(&self, KeyPair { file, public, .. }: &KeyPair) -> Result<Option<PathBuf>> {
        let Some(public) = public else { return Ok(None) };
        let name = file.rsplit('/').next().unwrap_or_default().trim_end_matches(".new");
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
        let digest = leash_protocol::digest(public.as_bytes());
        let path = self.keys.join(format!("{name}.{}.pub", &digest[..8]));
        if !path.exists() {
            files::create_folder(&self.keys, 0o700)?;
            files::replace(&path, format!("{public}\n").as_bytes(), 0o600)?;
        }
        Ok(Some(path))
    }

    /// Our copies of a key that the laptop has lost already, and of its lease key.
    pub fn copies_of(&self, key: &Name) -> Vec<KeyPair> {
        let read = |path: PathBuf| {
            let file = path.file_stem()?.to_str()?.rsplit_once('.')?.0.to_owned();
            file.split_once('-').filter(|(_, name)| *name == key.as_str())?;
            let public = Some(std::fs::read_to_string(&path).ok()?.trim().into());
            Some(KeyPair { file, public, has_passphrase: false })
        };
        let entries = std::fs::read_dir(&self.keys).into_iter().flatten().flatten();
        entries.filter_map(|entry| read(entry.path())).collect()
    }

    /// Of these servers, or of all. Without `prompts`, it reads what it can without a password.
    pub fn status(&self, servers: &[&str], prompts: bool) -> Result<Status> {
        self.report(command().args(["--json", "status", "--"]).args(servers), prompts)
    }

    /// What `restore` would put back.
    pub fn removed_lines(&self, server: &str) -> Result<Status> {
        self.report(command().args(["--json", "restore", "--dry-run", "--", server]), false)
    }

    fn report(&self, command: &mut Command, prompts: bool) -> Result<Status> {
        if prompts {
            prompt::hand_over(&self.logins.passwords(), command)?;
        } else {
            command.env_remove("SSH_ASKPASS");
        }
        let output = run(command)?;
        serde_json::from_slice(&output.stdout).map_err(|_| output.error())
    }
}

/// The one beside this program is of the same release.
fn command() -> Command {
    let name = format!("{KILL_SWITCH}{}", std::env::consts::EXE_SUFFIX);
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name(&name));
    let mut command = Command::new(beside.filter(|path| path.exists()).unwrap_or(name.into()));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(command: &mut Command) -> Result<Output> {
    let mut child = Child::spawn(command).hint("install kill-switch on this PC")?;
    let stderr = leash_process::read_in_background(child.stderr.take())?;
    let stdout = child.stdout.take().map(std::io::read_to_string).transpose()?.unwrap_or_default();
    let stderr = String::from_utf8_lossy(&stderr.recv()?).into_owned();
    Ok(Output { status: u8::from(!child.wait()?.success()), stdout: stdout.into(), stderr })
}
