//! The man pages are written by hand, so these tests keep them true to the flags.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use operator_leash_tests::{Run, binary, repository};

/// Every subcommand and long flag that `--help` shows, at any depth.
fn documented_by_help(tool: &str, path: &[&str], found: &mut BTreeSet<String>) {
    let help = Command::new(binary(tool)).args(path).arg("-h").run().succeeds().stdout;
    let mut section = "";
    for line in help.lines() {
        let mut words = line.split_whitespace();
        if !line.starts_with(' ') {
            section = line;
        } else if section == "Commands:" && !line.starts_with("   ") {
            let name = words.next().unwrap();
            if name != "help" {
                found.insert(name.to_owned());
                documented_by_help(tool, &[path, &[name]].concat(), found);
            }
        } else if section == "Options:" && line.trim_start().starts_with('-') {
            found.extend(words.find(|word| word.starts_with("--")).map(str::to_owned));
        }
    }
}

fn pages() -> Vec<PathBuf> {
    fs::read_dir(repository().join("man")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The page's `Cm` words and `Fl -` flags. Other programs' flags are written with `Ql`.
fn documented_by_page(tool: &str) -> BTreeSet<String> {
    let page = pages().into_iter().find(|page| page.file_stem().unwrap() == tool);
    let text =
        fs::read_to_string(page.unwrap_or_else(|| panic!("no man page for {tool}"))).unwrap();
    let mut found = BTreeSet::new();
    for line in text.lines().filter_map(|line| line.strip_prefix('.')) {
        let words: Vec<&str> = line.split_whitespace().collect();
        for pair in words.windows(2) {
            match pair {
                ["Fl", flag] if flag.starts_with('-') && flag.len() > 1 => {
                    found.insert(format!("-{flag}"))
                }
                ["Cm", name] => found.insert((*name).to_owned()),
                _ => false,
            };
        }
    }
    found
}

fn page_matches_help(tool: &str) {
    let mut help = BTreeSet::new();
    documented_by_help(tool, &[], &mut help);
    let page = documented_by_page(tool);
    let standard = |name: &&String| !matches!(name.as_str(), "--help" | "--version");
    let missing: Vec<_> = help.difference(&page).filter(standard).collect();
    let stale: Vec<_> =
        page.difference(&help).filter(|name| name.starts_with("--")).filter(standard).collect();
    assert!(
        missing.is_empty() && stale.is_empty(),
        "{tool}: not in the page: {missing:?}; only there: {stale:?}"
    );
    Command::new(binary(tool)).args(["completions", "bash"]).run().succeeds().prints("complete -F");
}

macro_rules! page_tests {
    ($($test:ident: $tool:literal,)*) => {$(
        #[test]
        fn $test() {
            page_matches_help($tool);
        }
    )*};
}

page_tests! {
    ro_menu_page_matches_its_flags: "ro-menu",
    key_window_page_matches_its_flags: "key-window",
    kill_switch_page_matches_its_flags: "kill-switch",
    log_shipper_page_matches_its_flags: "log-shipper",
    ask_owner_page_matches_its_flags: "ask-owner",
    command_gate_page_matches_its_flags: "command-gate",
}

#[test]
fn pages_pass_mandoc_lint() {
    let report = Command::new("mandoc").arg("-Tlint").args(pages()).run().stdout;
    // Which other pages are installed says nothing about ours.
    let faults: Vec<_> =
        report.lines().filter(|line| !line.contains("referenced manual not found")).collect();
    assert_eq!(faults, [""; 0]);
}
