//! The checks of the laptop.

use leash_cli::{Error, Findings, Result};

use super::machines::{check_common, check_job, check_shipping, include, init_again, require};
use crate::fleet::Fleet;
use crate::laptop::{Aliases, GATE_RULES, Laptop, SSH_CONFIG, container, set_up};

pub fn check(laptop: &mut Laptop, fleet: &Fleet, findings: &mut Findings) -> Result<()> {
    let (fix, user) = (&init_again(fleet), format!("10001:{}", laptop.operator_group()?));
    let Laptop { machine, list } = laptop;
    include(machine, &["key-window", "doctor", "--json", "--user", &user], fix, findings);
    let selftest = machine.run(&["command-gate", "selftest"]).map(drop);
    findings.check(
        "the gate's rules hold",
        selftest.map_err(|it| it.hint(format_args!("correct {GATE_RULES}"))),
    );

    let is_enabled = machine.holds(&["systemctl", "is-enabled", "key-window"])?;
    require(
        is_enabled,
        "key-window starts at boot".into(),
        "key-window does not start at boot".into(),
        fix,
        findings,
    );
    set_up::JOBS.iter().try_for_each(|job| check_job(machine, job, fix, findings))?;
    if machine.holds(&["systemctl", "is-enabled", container::UNIT])? {
        let runs = !machine.run(&["operator_container"])?.is_empty();
        let fix = format!("`journalctl -u {}` there says why", container::UNIT);
        require(
            runs,
            "the container runs".into(),
            "the container does not run".into(),
            &fix,
            findings,
        );
    }
    let is_fresh = Aliases::read(machine).is_ok_and(|aliases| aliases.are_fresh());
    require(
        is_fresh,
        "the aliases follow keys.toml".into(),
        format!("{SSH_CONFIG} differs from keys.toml"),
        fix,
        findings,
    );

    let rules = machine.read_toml(GATE_RULES)?;
    let hosts = rules.get("hosts").and_then(|hosts| hosts.as_table_like());
    for name in list.keys.iter().filter(|key| key.guarded).map(|key| &key.name) {
        let in_gate = hosts.is_some_and(|hosts| hosts.contains_key(name.as_str()));
        require(
            in_gate,
            format!("the gate knows {name}"),
            format!("the gate lacks {name}"),
            fix,
            findings,
        );
        let is_listed = fleet.inventory.holder_of(name).is_some();
        let adopt = "`leash add` its server, which adopts it, or take it out of keys.toml";
        require(
            is_listed,
            format!("the inventory has {name}"),
            format!("the key {name} is not in the inventory"),
            adopt,
            findings,
        );
    }
    for (host, _) in hosts.iter().flat_map(|hosts| hosts.iter()) {
        if !list.keys.iter().any(|key| key.name.as_str() == host) {
            let fix = format!("take it out of [hosts] in {GATE_RULES}");
            findings.note(
                Error::new(format!("the gate admits {host}, for which there is no key")).hint(fix),
            );
        }
    }
    if fleet.inventory.logs.is_some() {
        check_shipping(machine, fix, findings)?;
    }
    check_common(machine, fleet, fix, findings);
    Ok(())
}
