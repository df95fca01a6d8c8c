//! The live rules as Markdown, for the agent's instructions.

use std::collections::BTreeSet;

use leash_cli::{Result, escape};
use leash_menu::Menu;

use crate::rules::{Host, Subject};
use crate::{Gate, Verdict, allow};

const TIERS: [(Verdict, &str); 3] = [
    (Verdict::Allow, "Allow: runs at once"),
    (Verdict::Ask, "Ask: waits for the owner"),
    (Verdict::Block, "Block: never runs"),
];

const ADVICE: &str = "# What you may run

A gate judges and records each tool call. The strictest part of a line decides.
Pipes, `;`, `&&`, `||`, `2>&1`, `2>/dev/null`, `timeout` and a quoted here-document for ssh
need no approval. Variables, `~`, substitutions, loops and other redirects do, so
write values out and quote remote commands.
If a call is blocked, tell the owner what you need; do not look for another way.";

const ALWAYS_BLOCKED: [&str; 5] = [
    "ssh, scp, sftp or rsync to a host that is not named above, or as another user.",
    "ssh options that swap the key, agent, configuration or host-key checks, jump, proxy, forward or run a local command.",
    "Touching private keys, the key agent or its variables.",
    "The owner's commands, such as `key-window open` and `kill-switch`.",
    "Editing the gate's rules or log, ssh's configuration or your own hook settings.",
];

pub fn markdown(gate: &Gate) -> Result<String> {
    let items = items(gate)?;
    let mut text = ADVICE.to_owned();
    for (tier, title) in TIERS {
        text += &format!("\n\n## {title}\n");
        let mut listed = items.iter().filter(|(verdict, _)| *verdict == tier).peekable();
        if listed.peek().is_none() {
            text += "\nNothing.";
        }
        listed.for_each(|(_, item)| text.extend(["\n- ", &escape(item)]));
    }
    Ok(text)
}

fn items(Gate { rules, places, .. }: &Gate) -> Result<Vec<(Verdict, String)>> {
    let mut items = Vec::new();
    for (alias, host) in &rules.hosts {
        let (verdict, what) = match host {
            Host::Menu => (Verdict::Allow, "the server runs read-only commands; `help` lists them"),
            Host::Guard => {
                (Verdict::Allow, "the server needs an open window, and may ask the owner")
            }
            Host::Ask => (Verdict::Ask, "nothing on the server checks it"),
        };
        items.push((verdict, format!("`ssh {} 'COMMAND'`: {what}.", alias.0)));
    }
    let workspace = quoted(places.workspaces.iter().map(|folder| folder.display()));
    let readable = places.workspaces.iter().chain(rules.readable.iter().map(|path| &path.0));
    let readable = quoted(readable.map(|folder| folder.display()));
    let reads = format!(
        "Reading logs, system state and the readable folders ({readable}), secrets excepted, with the read-only forms of {}.",
        quoted(programs()?.iter())
    );
    items.push((rules.defaults.read, reads));
    items.push((
        rules.defaults.write,
        format!("Writing ordinary files in the workspace ({workspace}) with your file tools."),
    ));
    for rule in &rules.own {
        let kind = if matches!(rule.subject, Subject::Tool(_)) { "The tool " } else { "" };
        let reason = rule.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        items.push((rule.verdict, format!("{kind}`{}`{reason}", rule.spelling())));
    }
    let unproven = rules.defaults.other.max(Verdict::Ask);
    items.push((unproven, "Lines that the gate cannot fully parse.".into()));
    items.push((unproven, "scp, sftp and rsync with a listed host.".into()));
    items.push((rules.defaults.other, "Any other command or tool.".into()));
    items.extend(ALWAYS_BLOCKED.map(|item| (Verdict::Block, item.into())));
    items.extend(
        rules
            .protected
            .iter()
            .map(|path| (Verdict::Block, format!("Editing `{}`.", path.0.display()))),
    );
    Ok(items)
}

fn programs() -> Result<BTreeSet<String>> {
    let entries = Menu::parse(&allow::included_menus(), "the gate's menu")?.entries(None)?;
    let names =
        entries.iter().filter(|entry| entry.refused.is_none()).flat_map(|entry| &entry.names);
    Ok(names.cloned().chain(allow::workspace_programs().map(str::to_owned)).collect())
}

fn quoted(names: impl Iterator<Item = impl std::fmt::Display>) -> String {
    let names: Vec<String> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
