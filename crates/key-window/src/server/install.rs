//! `install-guard` and `uninstall-guard`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use leash_cli::{Context, Error, Result, print};
use leash_host::{Setup, find_program, is_plain, own_binary, run, system_command};
use leash_ssh::PublicKey;
use leash_ssh::authorized_keys::restricted_line;

use super::{LEASE_FOLDER, schedulers};
use crate::TOOL;
use crate::cli::{InstallArgs, Policy};
use crate::protocol::{KeyName, LEASE_ACCOUNT, WRITE_ACCOUNT};

/// Commands start here, and have it as HOME: the account's real home must stay root's.
pub const WORK_FOLDER: &str = "/var/lib/operator/work";
const SUDOERS: &str = "operator-key-window";

/// An account, and the one thing that its one key may run.
struct Door {
    account: &'static str,
    command: Vec<String>,
    key_line: String,
}

pub fn install(args: &InstallArgs) -> Result<ExitCode> {
    let mut setup = Setup::new(args.dry_run)?;
    let binary = own_binary()?;
    let doors = plan_doors(args, &binary)?;
    check_untraceable(args)?;

    setup.untraceable_account(WRITE_ACCOUNT)?;
    setup.account(LEASE_ACCOUNT)?;
    setup.folder(Path::new(WORK_FOLDER), 0o700, WRITE_ACCOUNT, WRITE_ACCOUNT)?;
    setup.config_folder()?;
    setup.audit_log()?;
    schedulers::deny(&mut setup)?;
    setup.sudoers(SUDOERS, &sudo_rules(&binary, &doors, args.policy.sudo))?;
    if !args.dry_run {
        doors.iter().try_for_each(check_sudo)?;
    }
    // The keys come last, when all that restrains them is in place. Each replaces any earlier one.
    for Door { account, key_line, .. } in &doors {
        setup.authorize_alone(account, key_line)?;
    }
    setup.finish();

    if args.policy.sudo {
        print(format_args!(
            "note: {WRITE_ACCOUNT} has full sudo. A command that runs as root can undo anything on \
             this server, the guard and its log included, and can outlast its window."
        ));
    }
    check_logins(&args.from)
}

pub fn uninstall(dry_run: bool) -> Result<ExitCode> {
    let mut setup = Setup::new(dry_run)?;
    // Access ends first. Without its lease, a running guard ends its command.
    setup.remove(&Path::new("/etc/sudoers.d").join(SUDOERS))?;
    setup.remove(Path::new(LEASE_FOLDER))?;
    setup.remove_account(LEASE_ACCOUNT)?;
    if Path::new(WORK_FOLDER).exists() {
        // Its files are kept, out of reach of whoever gets the account's uid next.
        setup.folder(Path::new(WORK_FOLDER), 0o700, "root", "root")?;
    }
    let user_manager = schedulers::user_manager()?;
    setup.remove_account(WRITE_ACCOUNT)?;
    schedulers::forget(&mut setup, user_manager)?;
    setup.finish();
    Ok(ExitCode::SUCCESS)
}

/// Checks every argument, before anything is changed.
fn plan_doors(args: &InstallArgs, binary: &str) -> Result<[Door; 2]> {
    let (write_key, lease_key) = (PublicKey::read(&args.key)?, PublicKey::read(&args.lease_key)?);
    if write_key.0 == lease_key.0 {
        return Err(Error::new(
            "the write key is also the lease key, so it could open its own window",
        )
        .hint("make two keys, as `key-window add` does"));
    }
    let sudo = find_program("sudo").ok_or_else(|| {
        Error::new("sudo is not installed").hint("install the package sudo, and run this again")
    })?;
    let name = key_name(args)?;
    let door = |account, (key, comment): &(PublicKey, String), arguments: String| {
        let id = leash_audit::digest(key.blob());
        let command = format!("{binary} {arguments} --key-name {name} --key-id {}", &id[..16]);
        let command: Vec<String> = command.split(' ').map(str::to_owned).collect();
        let sudo = sudo.to_string_lossy();
        let forced: Vec<&str> =
            ["exec", &sudo, "-n"].into_iter().chain(command.iter().map(String::as_str)).collect();
        let key_line = restricted_line(key, comment, Some(&args.from), &forced)?;
        Ok::<_, Error>(Door { account, command, key_line })
    };
    Ok([
        door(WRITE_ACCOUNT, &write_key, guard_arguments(&args.policy)?)?,
        door(LEASE_ACCOUNT, &lease_key, format!("lease --max {}", args.limit.max))?,
    ])
}

fn key_name(args: &InstallArgs) -> Result<KeyName> {
    if let Some(name) = &args.key_name {
        return Ok(name.clone());
    }
    let stem = args.key.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.strip_prefix("operator-").unwrap_or(&stem).parse();
    name.map_err(Error::new).hint("name the key with --key-name")
}

fn guard_arguments(policy: &Policy) -> Result<String> {
    let Policy { approval, sudo, grace, max_grace, log_stdin } = policy;
    let approval = match &approval.approver {
        Some(program) => format!("--approver {}", approver_path(program)?.display()),
        None => "--no-approval".to_owned(),
    };
    let sudo = if *sudo { " --sudo" } else { "" };
    let log_stdin = if *log_stdin { " --log-stdin" } else { "" };
    Ok(format!(
        "guard --account {WRITE_ACCOUNT} {approval} --grace {grace} --max-grace {max_grace}{sudo}{log_stdin}"
    ))
}

fn approver_path(program: &Path) -> Result<PathBuf> {
    let named = program.to_string_lossy();
    let named = if named.contains('/') { std::path::absolute(program)? } else { program.into() };
    let path = find_program(&named.to_string_lossy()).ok_or_else(|| {
        Error::new(format!("the approver {} is not an executable file", program.display()))
            .hint("install it first, or correct its path")
    })?;
    if !is_plain(&path) {
        return Err(Error::new(format!("{} has blanks or special characters", path.display()))
            .hint("install the approver in /usr/local/bin"));
    }
    leash_config::check_owned_by_root(&path).context("the approver runs as root")?;
    Ok(path)
}

fn sudo_rules(binary: &str, doors: &[Door], full_sudo: bool) -> String {
    let mut rules = format!(
        "# Written by `key-window install-guard`.\n\
         Cmnd_Alias KEY_WINDOW = {binary} guard *, {binary} lease *\n\
         Defaults:{WRITE_ACCOUNT},{LEASE_ACCOUNT} !fqdn\n\
         Defaults!KEY_WINDOW env_keep += \"SSH_ORIGINAL_COMMAND SSH_CONNECTION\"\n"
    );
    rules += &leash_host::plain_sudo("!KEY_WINDOW");
    if full_sudo {
        // An open connection keeps the forced command of an earlier install, with its options.
        rules += &format!("{WRITE_ACCOUNT} ALL=(ALL:ALL) NOPASSWD: ALL, !KEY_WINDOW\n");
    }
    for Door { account, command, .. } in doors {
        rules += &format!("{account} ALL=(root) NOPASSWD: {}\n", command.join(" "));
    }
    rules
}

/// Refuses a server on which a command could trace the next login, and so get round its guard.
fn check_untraceable(args: &InstallArgs) -> Result<()> {
    let sysctl = |name| std::fs::read_to_string(Path::new("/proc/sys").join(name)).ok();
    if args.policy.sudo || sysctl("kernel/yama/ptrace_scope").is_some_and(|scope| scope != "0\n") {
        return Ok(());
    }
    let cause = if Path::new("/etc/ssh/sshrc").exists() {
        "/etc/ssh/sshrc"
    } else if sysctl("fs/suid_dumpable").is_some_and(|mode| mode == "1\n") {
        "the sysctl fs.suid_dumpable=1"
    } else {
        return Ok(());
    };
    Err(Error::new(format!("{cause} lets a command take over a login, and so outlast its window"))
        .hint("do without it, or set the sysctl kernel.yama.ptrace_scope to 1"))
}

fn check_sudo(Door { account, command, .. }: &Door) -> Result<()> {
    let listed = run(system_command("sudo").args(["-n", "-l", "-U", account]).args(command));
    listed.map(drop).map_err(|_| {
        Error::new(format!("sudo does not let {account} run its forced command"))
            .hint("with visudo, put `@includedir /etc/sudoers.d` at the end of /etc/sudoers")
    })
}

/// Fails if sshd would shut an account out, now that both exist with their groups.
fn check_logins(from: &str) -> Result<ExitCode> {
    let mut outcome = ExitCode::SUCCESS;
    for account in [WRITE_ACCOUNT, LEASE_ACCOUNT] {
        if !leash_host::sshd::report_problems(TOOL, account, from)? {
            outcome = ExitCode::FAILURE;
        }
    }
    Ok(outcome)
}
