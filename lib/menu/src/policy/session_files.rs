//! Files whose names are secrets: the id in a session file's name logs a visitor in.
//!
//! The masks hide those ids in any output. Here they are kept from globs and from find's tests,
//! with which a caller could guess one letter by letter.

use std::ffi::OsString;

use leash_cli::MASK;

/// What stands in front of the id: PHP's, Django's and CodeIgniter's.
const PREFIXES: [&str; 3] = ["sess_", "sessionid", "ci_session"];
const SHORTEST_ID: usize = 22;

/// A file's name with a mask in place of its id, if it has one or is masked already.
pub fn masked(name: &str) -> Option<String> {
    let is_id = |rest: &str| {
        rest == MASK || rest.get(..SHORTEST_ID).is_some_and(|id| !id.contains(['.', '_']))
    };
    let starts = PREFIXES.iter().flat_map(|prefix| name.match_indices(prefix));
    let id = starts.map(|(at, prefix)| at + prefix.len()).filter(|at| is_id(&name[*at..])).min()?;
    Some(format!("{}{MASK}", &name[..id]))
}

/// Where find's arguments end in a test that could tell two ids apart, makes that false for all.
pub fn guard_last_test(arguments: &mut Vec<OsString>) {
    let [.., test, pattern] = &arguments[..] else { return };
    let subject = match test.to_str().unwrap_or_default() {
        "-regex" | "-iregex" => "-name",
        _ if is_blind_to_ids(&pattern.to_string_lossy()) => return,
        "-name" | "-iname" | "-path" | "-ipath" | "-wholename" | "-iwholename" => "-name",
        "-lname" | "-ilname" => "-lname",
        _ => return,
    };
    let id = "[!._/]".repeat(SHORTEST_ID);
    let others = PREFIXES.map(|prefix| ["!".into(), subject.into(), format!("*{prefix}{id}*")]);
    let opening = ["(".to_owned()].into_iter().chain(others.into_iter().flatten());
    let at = arguments.len() - 2;
    arguments.splice(at..at, opening.map(OsString::from));
    arguments.push(")".into());
}

/// Whether a glob asks for a whole name, for an ending, or for every session file.
fn is_blind_to_ids(glob: &str) -> bool {
    let name = glob.rsplit('/').next().unwrap_or_default();
    let is_plain = |text: &str| !text.contains(['*', '?', '[', ']']);
    let start = name.strip_suffix('*').map(|start| start.trim_start_matches('*'));
    is_plain(name.strip_prefix("*.").unwrap_or(name))
        || start.is_some_and(|start| ["", "sess"].contains(&start) || PREFIXES.contains(&start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_masks_know_the_same_prefixes_and_length() {
        let masks: toml::Table =
            include_str!("../../../../menus/masks/default.toml").parse().unwrap();
        let mut rules = masks["rule"].as_array().unwrap().iter();
        let words = PREFIXES.join(" ").into();
        let rule =
            rules.find(|rule| rule.get("words") == Some(&words)).expect("a rule with these words");
        assert!(rule["value"].as_str().unwrap().ends_with(&format!("{{{SHORTEST_ID}}}")));
    }
}
