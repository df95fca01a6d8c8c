//! The config files that ssh or sshd names in its debug log.

/// Whether it is certain that none of the files named after `marker` has a line that `is_sought`.
/// That gets each line but the comments, trimmed and in lower case.
pub fn config_lacks(log: &[u8], marker: &str, is_sought: impl Fn(&str) -> bool) -> bool {
    let log = String::from_utf8_lossy(log);
    let lacks = |text: String| {
        !text.to_lowercase().lines().map(str::trim).any(|it| !it.starts_with('#') && is_sought(it))
    };
    let mut paths = log.lines().filter_map(|line| Some(line.split_once(marker)?.1.trim_end()));
    log.contains(marker) && paths.all(|path| std::fs::read_to_string(path).is_ok_and(lacks))
}
