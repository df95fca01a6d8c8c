//! What mounts do to a change's files: a filesystem may be missing, and a mount of a single file, as
//! containers have, keeps the old one after an atomic write.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::journal::Header;

/// The system's. A hardened sshd gives its logins more, which the service that rolls back never has.
pub fn mount_points() -> Vec<String> {
    let mounts = fs::read("/proc/1/mountinfo").unwrap_or_default();
    let mounts = String::from_utf8_lossy(&mounts);
    mounts.lines().filter_map(|it| it.split(' ').nth(4)).map(unescape).collect()
}

/// The one of `points` that the file is in. `None` for the root, which is always there.
pub fn mount_point_of(file: &str, points: &[String]) -> Option<String> {
    let mut folders = Path::new(file).ancestors().skip(1).filter_map(Path::to_str);
    folders.find(|it| *it != "/" && points.iter().any(|point| point == it)).map(Into::into)
}

pub fn is_mounted(point: &str) -> bool {
    let is_listed = || mount_points().iter().any(|it| it == point);
    // An automounter waits for a look inside.
    is_listed() || Path::new(point).join(".").exists() && is_listed()
}

/// A plan's paths have no control characters.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\134", "\\")
}

/// A note for the change's result, if one of its files is still mounted so.
pub fn stale_mount(header: &Header) -> Option<String> {
    let paths = || header.files.iter().map(|file| &file.place.path);
    paths().next()?;
    let mut namespaces = HashSet::new();
    let processes = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path());
    let path = processes
        .filter(|it| it.join("ns/mnt").read_link().is_ok_and(|it| namespaces.insert(it)))
        .flat_map(|process| fs::read(process.join("mountinfo")))
        .find_map(|mounts| {
            let mounts = String::from_utf8_lossy(&mounts);
            let sources = mounts.lines().filter_map(|it| it.split(' ').nth(3));
            sources.filter_map(|it| it.strip_suffix("//deleted")).find_map(|source| {
                // It starts at the root of its filesystem, which may be above or below ours.
                let source = unescape(source);
                paths().find(|path| path.ends_with(&source) || source.ends_with(*path))
            })
        })?;
    Some(format!("a container has an earlier copy of {path} until it is restarted"))
}
