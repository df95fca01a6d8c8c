//! The laptop's first set-up: its programs, the operator's account, the gate and key-window.

use std::sync::Arc;

use leash_cli::{Error, Result};
use leash_protocol::key_list::KeyList;
use toml_edit::value;

use super::aliases::{Aliases, SSH_CONFIG};
use super::keys::{GATE_RULES, KEYS_CONFIG, Laptop};
use crate::machine::Machine;
use crate::packages::{Package, Packages};

pub const JOBS: [&str; 2] = ["key-window-check", "command-gate-check"];

/// Refuses a machine that cannot be the laptop, and returns what it needs. It changes nothing.
pub fn check(
    machine: &mut Machine,
    packages: &Packages,
    more_tools: &[&str],
) -> Result<Vec<Arc<Package>>> {
    let needed = machine
        .missing(packages, &[&["key-window", "command-gate", "leash-mcp"], more_tools].concat())?;
    let programs = [
        ("sudo", "sudo"),
        ("useradd", "passwd"),
        ("ssh", "openssh-client"),
        ("bash", "bash"),
        ("setpriv", "util-linux"),
    ];
    machine.facts.require(&programs)?;
    if !machine.facts.has("systemd") {
        return Err(Error::new("it does not run systemd")
            .hint("the guide for a set-up by hand does without"));
    }
    if let Some(name) = operator_account(machine)?
        && name != "operator-agent"
        && !machine.facts.has(KEYS_CONFIG)
    {
        return Err(Error::new(format!("the operator's id, 10001, belongs to {name}")).hint(format_args!(
            "if that account is meant to get the operator's keys, put group = \"10001\" in {KEYS_CONFIG}; otherwise give it another id"
        )));
    }
    Ok(needed)
}

pub fn operator_account(machine: &mut Machine) -> Result<Option<String>> {
    let entry = machine.output(&["getent", "passwd", "10001"])?.text();
    Ok(entry.split_once(':').map(|(name, _)| name.into()))
}

pub fn run(mut machine: Machine, packages: &[Arc<Package>]) -> Result<Laptop> {
    let is_upgrade = machine.facts.program("key-window").is_some()
        && packages.iter().any(|package| package.tool == "key-window");
    machine.install(packages)?;
    if operator_account(&mut machine)?.is_none() {
        machine
            .change("create the account operator-agent, as 10001:10001", &["create_operator"])?;
    }
    machine
        .change("prepare the operator's ssh config and the gate's log", &["prepare_operator"])?;
    let gets_group = machine.edit(KEYS_CONFIG, |config| {
        config.entry("group").or_insert(value("10001"));
    })?;
    if machine.read(GATE_RULES)?.is_none() {
        machine.write(
            GATE_RULES,
            "# See gate.toml(5). leash keeps the hosts in step with keys.toml.\n[hosts]\n",
        )?;
    }
    machine.change(
        "start key-window, which holds the keys",
        &["systemctl", "--quiet", "enable", "--now", "key-window"],
    )?;
    if gets_group && machine.facts.has(KEYS_CONFIG) {
        machine.change(
            "give key-window's socket to the operator",
            &["systemctl", "restart", "key-window"],
        )?;
    }
    machine.schedule(&JOBS)?;
    if machine.dry_run && !machine.holds(&["key-window", "list"])? {
        machine.announce(format_args!("write {SSH_CONFIG}"));
        return Ok(Laptop { machine, list: KeyList::default() });
    }
    keep_own_aliases(&mut machine)?;
    let mut laptop = Laptop::new(machine)?;
    if is_upgrade {
        laptop.restart_services()?;
    }
    laptop.publish().map(|()| laptop)
}

/// From now on the file is written anew at each change.
fn keep_own_aliases(machine: &mut Machine) -> Result<()> {
    let Aliases { written, wanted } = Aliases::read(machine)?;
    let copy = format!("{SSH_CONFIG}.before-leash");
    if let Some(old) = written.filter(|old| *old != wanted)
        && machine.read(&copy)?.is_none()
    {
        machine.write(&copy, &old)?;
        machine.note(format_args!(
            "the operator's ssh_config differs from what key-window prints; {copy} keeps it"
        ));
    }
    Ok(())
}
