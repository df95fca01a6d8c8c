use std::path::Path;
use std::process::ExitCode;

use leash_cli::{Error, Result, print};
use leash_host::{AUDIT_GROUP, Setup, find_program, own_binary};
use leash_menu::built_in_menus;
use leash_ssh::PublicKey;
use leash_ssh::authorized_keys::restricted_line;
use nix::unistd::Group;

use crate::cli::{Install, Places};
use crate::serve::{KEY_VARIABLE, LINE_VARIABLE};
use crate::{ACCOUNT, TOOL};

const SUDOERS_NAME: &str = "operator-ro";

/// Their members may read the system's logs.
const LOG_GROUPS: [&str; 2] = ["adm", "systemd-journal"];

pub fn install(places: &Places, request: &Install, key_name: Option<String>) -> Result<ExitCode> {
    if *places != Places::default() {
        return Err(Error::new("install sets up the default menu, log and disabled file, which the other tools share")
            .hint("drop --menu, --log and --disabled-file; they are for a forced command that you write yourself"));
    }
    let mut setup = Setup::new(request.dry_run)?;
    let binary = own_binary()?;
    let (key, comment) = PublicKey::read(&request.key)?;
    let name = key_name.unwrap_or_else(|| name_for(&request.key));
    let line = restricted_line(
        &key,
        &comment,
        Some(&request.from),
        &[&binary, &format!("--key-name={name}")],
    )?;

    // First what can fail for want of sudo, last what lets the key in.
    setup.sudoers(SUDOERS_NAME, &sudo_rules(&binary))?;
    setup.account(ACCOUNT)?;
    setup.audit_log()?;
    setup.membership(ACCOUNT, AUDIT_GROUP)?;
    for group in LOG_GROUPS {
        if Group::from_name(group)?.is_some() {
            setup.membership(ACCOUNT, group)?;
        }
    }
    setup.config_folder()?;
    if places.menu.symlink_metadata().is_err() {
        setup.file(&places.menu, first_menu()?.as_bytes(), 0o644, "root")?;
    } else {
        places.load_menu()?;
    }
    setup.authorize(ACCOUNT, &key, &line)?;
    setup.finish();
    if request.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    if !leash_host::sshd::report_problems(TOOL, ACCOUNT, &request.from)? {
        return Ok(ExitCode::FAILURE);
    }
    print(format_args!(
        "next: `ro-menu doctor` here, and `ssh {ACCOUNT}@THIS-SERVER help` from {}",
        request.from
    ));
    Ok(ExitCode::SUCCESS)
}

pub fn uninstall(dry_run: bool) -> Result<()> {
    let mut setup = Setup::new(dry_run)?;
    setup.remove(&Path::new("/etc/sudoers.d").join(SUDOERS_NAME))?;
    setup.remove_account(ACCOUNT)?;
    setup.finish();
    print(format_args!("kept: {} and {}", crate::DEFAULT_MENU, leash_audit::DEFAULT_LOG));
    Ok(())
}

fn name_for(key_file: &Path) -> String {
    let stem = key_file.file_stem().unwrap_or_default().to_string_lossy();
    stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-@".contains(c), "-")
}

/// The command has no wildcard and no free argument: the line travels in the environment.
fn sudo_rules(binary: &str) -> String {
    let plain = leash_host::plain_sudo(&format!(":{ACCOUNT}"));
    format!(
        "# Written by `ro-menu install`. `as-root` checks the line again, against root's menu.\n\
         {plain}Defaults:{ACCOUNT} env_keep += \"{LINE_VARIABLE} SSH_CONNECTION {KEY_VARIABLE}\"\n\
         {ACCOUNT} ALL=(root) NOPASSWD: {binary} as-root\n"
    )
}

/// Includes the built-in menus whose programs this server has.
fn first_menu() -> Result<String> {
    let mut includes = String::new();
    for menu in built_in_menus().iter().filter(|menu| menu.name != "cat") {
        let header = menu.header()?;
        let wanted = header
            .detect
            .is_none_or(|programs| programs.iter().any(|program| find_program(program).is_some()));
        let item = format!("{}\"{}\",", if wanted { "" } else { "# " }, menu.name);
        includes += &format!("  {item:<16} # {}\n", header.about);
    }
    Ok(include_str!("first-menu.toml").replace("  # INCLUDES\n", &includes))
}
