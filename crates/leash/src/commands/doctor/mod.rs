//! `doctor`: each machine's own checks, and whether the lists agree. It changes nothing.

mod laptop;
mod lists;
mod machines;
mod table;

use std::panic::resume_unwind;

use leash_cli::{Findings, Result};

use crate::batch::in_parallel;
use crate::fleet::Fleet;
use crate::server::open_all;
use table::Table;

pub fn run(fleet: &mut Fleet, json: bool) -> Result<bool> {
    let (fleet, mut table) = (&*fleet, Table::default());
    let inventory = &fleet.inventory;
    let mut laptop = table.reach(&inventory.laptop, fleet.laptop());
    let mut log_host =
        inventory.logs.as_ref().and_then(|ssh| table.reach(ssh, fleet.log_host())?);
    let list = laptop.as_ref().map(|laptop| laptop.list.clone());
    let (on_laptop, (mut servers, unreachable)) = std::thread::scope(|scope| {
        let on_laptop = (laptop.as_mut())
            .map(|laptop| scope.spawn(|| examine(|it| laptop::check(laptop, fleet, it))));
        let logins = open_all(&fleet.logins, inventory.servers.clone());
        (on_laptop.map(|thread| thread.join().unwrap_or_else(|it| resume_unwind(it))), logins)
    });
    for (name, _, error) in unreachable {
        table.reach::<()>(name.as_str(), Err(error));
    }
    let operator_logs_in = on_laptop.as_ref().is_some_and(Findings::healthy);
    let on_servers = in_parallel(&mut servers, |server| {
        examine(|it| machines::check_server(server, list.as_ref(), operator_logs_in, fleet, it))
    });
    on_laptop.into_iter().for_each(|found| table.add(&inventory.laptop, found));
    for (server, found) in servers.iter().zip(on_servers) {
        table.add(server.name.as_str(), found);
    }
    if let Some(log_host) = &mut log_host {
        let found = examine(|it| machines::check_log_host(&mut log_host.machine, fleet, it));
        table.add(&log_host.machine.ssh, found);
    }
    // Last, when the sudo passwords are known. Each connection of ours would be one more to trace.
    drop((laptop, log_host, servers));
    let switch = fleet.switch.status(&[], true);
    table.add("kill-switch", examine(|it| lists::check_switch(switch, fleet, list.as_ref(), it)));
    Ok(table.report(json))
}

/// What could not be checked is a problem too.
fn examine(check: impl FnOnce(&mut Findings) -> Result<()>) -> Findings {
    let mut findings = Findings::default();
    if let Err(error) = check(&mut findings) {
        findings.problem(error);
    }
    findings
}
