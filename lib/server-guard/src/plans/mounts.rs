//! What mounts do to a change's files: a filesystem may be missing, and a mount of a single file, as
//! containers have, keeps the old one after an atomic write.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::journal::{Header, SavedFile};

/// Fields of mountinfo.
const SOURCE: usize = 3;
const MOUNT_POINT: usize = 4;

/// The system's. A hardened sshd gives its logins more, which the service that rolls back never has.
pub fn mount_points() -> Vec<String> {
    mounts_of(Path::new("/proc/1"), MOUNT_POINT)
}

/// The one of `points` that the file is in. `None` for the root, which is always there.
pub fn mount_point_of(file: &str, points: &[String]) -> Option<String> {
    let mut folders = Path::new(file).ancestors().skip(1).filter_map(Path::to_str);
    folders.find(|it| *it != "/" && points.iter().any(|point| point == it)).map(Into::into)
}

/// Without it, the file would seem to be gone, or would be put on the disk beneath.
pub fn missing_mount(file: &SavedFile) -> Option<&str> {
    file.mount_point.as_deref().filter(|point| !is_mounted(point))
}

fn is_mounted(point: &str) -> bool {
    let is_listed = || mount_points().iter().any(|it| it == point);
    // An automounter waits for a look inside.
    is_listed() || Path::new(point).join(".").exists() && is_listed()
}

fn mounts_of(process: &Path, field: usize) -> Vec<String> {
    let mounts = fs::read(process.join("mountinfo")).unwrap_or_default();
    let mounts = String::from_utf8_lossy(&mounts);
    // A plan's paths have no control characters.
    let unescape = |path: &str| path.replace("\\040", " ").replace("\\134", "\\");
    mounts.lines().filter_map(|it| it.split(' ').nth(field)).map(unescape).collect()
}

/// A note for the change's result, if one of its files is still mounted so.
pub fn stale_mount(header: &Header) -> Option<String> {
    let paths = || header.files.iter().map(|file| &file.place.path);
    paths().next()?;
    let mut namespaces = HashSet::new();
    let processes = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path());
    let path = processes
        .filter(|it| it.join("ns/mnt").read_link().is_ok_and(|it| namespaces.insert(it)))
        .flat_map(|process| mounts_of(&process, SOURCE))
        .find_map(|source| {
            // It starts at the root of its filesystem, which may be above or below ours.
            let source = source.strip_suffix("//deleted")?;
            paths().find(|path| path.ends_with(source) || source.ends_with(*path))
        })?;
    Some(format!("a container has an earlier copy of {path} until it is restarted"))
}
