//! Checks the live set-up, as sshd, sudo and the kernel see it now.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use leash_cli::{Context, Error, Findings, Result};
use leash_config::check_owned_by_root;
use leash_host::sshd::{self, Settings, groups_of};
use leash_host::{AUDIT_GROUP, authorized_keys_of, is_append_only, run, system_command};
use leash_ssh::PublicKey;
use leash_ssh::authorized_keys::{Entry, lines};
use nix::unistd::{User, geteuid};

use crate::ACCOUNT;
use crate::cli::Places;

const REINSTALL: &str = "run `ro-menu install --key FILE.pub --from ADDR` again";

/// A key that may log in to the account.
struct Authorized {
    key: PublicKey,
    from: String,
    binary: String,
}

pub fn doctor(places: &Places) -> Findings {
    let mut findings = Findings::default();
    findings.check(format_args!("{} is a valid menu", places.menu.display()), places.load_menu());
    if let Err(unknown) = check_server(places, &mut findings) {
        findings.problem(unknown);
    }
    findings
}

fn check_server(places: &Places, findings: &mut Findings) -> Result<()> {
    if !geteuid().is_root() {
        return Err(Error::new("the account, sshd and sudo can be checked only by root")
            .hint("sudo ro-menu doctor"));
    }
    let user = User::from_name(ACCOUNT)?.ok_or_else(|| {
        Error::new(format!("there is no account {ACCOUNT}"))
            .hint("ro-menu install --key FILE.pub --from ADDR")
    })?;
    findings
        .check(format_args!("{ACCOUNT} has a safe shell, home and groups"), check_account(&user));
    findings.check(
        format_args!("{} is private and append-only", places.log.display()),
        check_log(&places.log, &user),
    );
    let keys = findings
        .check("each key is restricted to ro-menu and its addresses", authorized_keys())
        .unwrap_or_default();
    if let Some(first) = keys.first() {
        sshd::check(&user, &first.from, findings);
        findings.check("no other line lets these keys in", check_no_copies(&keys, &first.from));
        findings.check(
            format_args!("{ACCOUNT} can start ro-menu and read the menu"),
            check_as_account(&first.binary, &user),
        );
        findings.check("sudo allows the root step and nothing else", check_sudo(&first.binary));
    }
    match Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::WriteFile)
    {
        Ok(_) => findings.ok("the kernel has Landlock"),
        Err(_) => findings.note(
            Error::new("the kernel has no Landlock, so the menu is the only guard")
                .hint("add landlock to the kernel's lsm= list"),
        ),
    }
    if leash_config::is_disabled(&places.disabled_file) {
        findings.note(
            Error::new(format!(
                "{} exists, so everything is refused",
                places.disabled_file.display()
            ))
            .hint("kill-switch restore"),
        );
    }
    Ok(())
}

fn check_account(user: &User) -> Result<()> {
    if user.shell != Path::new("/bin/sh") {
        return Err(Error::new(format!("the shell of {ACCOUNT} is {}", user.shell.display()))
            .hint(REINSTALL));
    }
    check_owned_by_root(&user.dir)?;
    let entry = run(system_command("getent").args(["shadow", ACCOUNT]))?;
    if entry.split(':').nth(1) != Some("*") {
        return Err(Error::new(format!(
            "{ACCOUNT} has a password, or a lock that blocks key logins too"
        ))
        .hint(format_args!("usermod --password '*' {ACCOUNT}")));
    }
    let powerful = [
        "root",
        "sudo",
        "wheel",
        "admin",
        "docker",
        "podman",
        "lxd",
        "incus-admin",
        "libvirt",
        "disk",
        "shadow",
        "kmem",
    ];
    match groups_of(user)?.into_iter().find(|group| powerful.contains(&group.as_str())) {
        Some(group) => {
            Err(Error::new(format!("{ACCOUNT} is in the group {group}, which is as good as root"))
                .hint(format_args!("gpasswd --delete {ACCOUNT} {group}")))
        }
        None => Ok(()),
    }
}

fn check_log(path: &Path, user: &User) -> Result<()> {
    let shown = path.display();
    let log = File::open(path).context(format_args!("cannot open {shown}")).hint(REINSTALL)?;
    check_owned_by_root(path.parent().unwrap_or(path))?;
    let found = log.metadata()?;
    let group = nix::unistd::Group::from_gid(found.gid().into())?.map(|group| group.name);
    if found.uid() != 0 || found.mode() & 0o777 != 0o660 || group.as_deref() != Some(AUDIT_GROUP) {
        return Err(
            Error::new(format!("{shown} is not root:{AUDIT_GROUP} with mode 660")).hint(REINSTALL)
        );
    }
    if !groups_of(user)?.iter().any(|group| group == AUDIT_GROUP) {
        return Err(
            Error::new(format!("{ACCOUNT} cannot write {shown}, so nothing runs")).hint(REINSTALL)
        );
    }
    if !is_append_only(&log).unwrap_or(false) {
        return Err(Error::new(format!("{shown} is not append-only"))
            .hint(format_args!("chattr +a {shown}")));
    }
    Ok(())
}

fn authorized_keys() -> Result<Vec<Authorized>> {
    let path = authorized_keys_of(ACCOUNT);
    check_owned_by_root(&path).hint(REINSTALL)?;
    if path.metadata()?.mode() & 0o004 == 0 {
        return Err(Error::new(format!("sshd reads {} as {ACCOUNT}, and cannot", path.display()))
            .hint(format_args!("chmod 644 {}", path.display())));
    }
    let mut keys = Vec::new();
    for (index, line) in lines(&fs::read(&path)?).enumerate() {
        let Some(entry) = Entry::parse(line) else { continue };
        keys.push(
            restricted(entry)
                .context(format_args!("{}:{}", path.display(), index + 1))
                .hint(REINSTALL)?,
        );
    }
    if keys.is_empty() {
        return Err(Error::new(format!("{} holds no key", path.display()))
            .hint(format_args!("kill-switch restore, or {REINSTALL}")));
    }
    Ok(keys)
}

fn restricted(entry: Entry) -> Result<Authorized> {
    let option = |name| {
        entry.option(name).ok_or_else(|| Error::new(format!("the key has no `{name}` option")))
    };
    option("restrict")?;
    let reopened = [
        "pty",
        "port-forwarding",
        "agent-forwarding",
        "X11-forwarding",
        "user-rc",
        "environment",
        "cert-authority",
    ];
    if let Some(name) = reopened.into_iter().find(|name| entry.option(name).is_some()) {
        return Err(Error::new(format!("the key has the option `{name}`")));
    }
    let command = option("command")?;
    let words = shell_words::split(&command).unwrap_or_default();
    let binary = words.first().cloned().unwrap_or_default();
    // Any other flag would give it another menu, log or disabled file than those checked here.
    let only_a_name = match words.get(1..).unwrap_or_default() {
        [] => true,
        [name] => name.starts_with("--key-name="),
        [flag, _] => flag == "--key-name",
        _ => false,
    };
    if !binary.ends_with("/ro-menu")
        || !only_a_name
        || command.contains([';', '&', '|', '$', '`', '<', '>'])
    {
        return Err(Error::new(format!(
            "the key's command is {command}, not ro-menu with its default files"
        )));
    }
    check_owned_by_root(Path::new(&binary))?;
    Ok(Authorized { from: option("from")?, key: entry.key, binary })
}

/// sshd takes the first line that passes, in any account: a plain copy of the key is a shell.
fn check_no_copies(keys: &[Authorized], from: &str) -> Result<()> {
    let mut files = BTreeSet::<PathBuf>::new();
    for name in run(system_command("getent").arg("passwd"))?
        .lines()
        .filter_map(|line| line.split(':').next())
    {
        let Some(user) = User::from_name(name)? else { continue };
        files.extend(Settings::read(name, from)?.key_files(&user));
    }
    files.remove(&authorized_keys_of(ACCOUNT));
    // A user could have put a pipe there.
    for path in files.iter().filter(|path| path.is_file()) {
        let content = fs::read(path).context(format_args!("cannot read {}", path.display()))?;
        let is_copy = |line| {
            Entry::parse(line).is_some_and(|entry| keys.iter().any(|ours| ours.key == entry.key))
        };
        if let Some(index) = lines(&content).position(is_copy) {
            return Err(Error::new(format!(
                "{}:{} also lets the operator's key in, past ro-menu",
                path.display(),
                index + 1
            ))
            .hint("remove that line; give each account a key of its own"));
        }
    }
    Ok(())
}

fn check_as_account(binary: &str, user: &User) -> Result<()> {
    let mut describe = system_command(binary);
    describe.arg("describe").current_dir("/").uid(user.uid.as_raw()).gid(user.gid.as_raw());
    run(&mut describe)
        .map(drop)
        .hint(format_args!("let everyone read {binary}, {} and their folders", crate::DEFAULT_MENU))
}

fn check_sudo(binary: &str) -> Result<()> {
    let listing =
        run(system_command("sudo").args(["-n", "-l", "-U", ACCOUNT]).env("COLUMNS", "4096"))
            .hint(REINSTALL)?;
    let rules: Vec<&str> =
        listing.lines().map(str::trim).filter(|line| line.starts_with('(')).collect();
    let ours = format!("(root) NOPASSWD: {binary} as-root");
    if let Some(other) = rules.iter().find(|rule| **rule != ours) {
        return Err(Error::new(format!("sudo also lets {ACCOUNT} run {other}"))
            .hint("remove that rule with visudo"));
    }
    if rules.is_empty() {
        return Err(Error::new("sudo has no rule for the entries that need root").hint(
            format_args!(
                "{REINSTALL}, and check that /etc/sudoers has `@includedir /etc/sudoers.d`"
            ),
        ));
    }
    Ok(())
}
