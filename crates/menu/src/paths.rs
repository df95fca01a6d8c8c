//! Which paths may be listed, and which may be read.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// Names, sizes and times.
    List,
    Read,
    /// Reading, with everything below a folder.
    ReadTree,
}

/// Each list holds glob patterns. One that starts with `/` covers that path
/// and all below it; any other covers a file or folder of that name anywhere.
#[derive(Clone, Debug, Default)]
pub struct PathRules {
    pub readable: Vec<String>,
    /// Never read, even inside a readable folder.
    pub secret: Vec<String>,
    /// Neither read nor listed.
    pub private: Vec<String>,
}

/// Why a path is out of bounds. Reads on from the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barred {
    Private,
    Secret,
    NotReadable,
    NotAFile,
    Unresolvable,
    OddName,
}

impl Barred {
    pub fn why(self) -> &'static str {
        match self {
            Self::Private => "holds the operator's own policy or records",
            Self::Secret => "may hold secrets",
            Self::NotReadable => "is outside the readable folders",
            Self::NotAFile => "is a device, pipe or socket, and reading it may never end",
            Self::Unresolvable => "leads through a process's links in /proc, or a loop of links",
            Self::OddName => "has a control character in its name",
        }
    }
}

impl PathRules {
    /// Checks an absolute path as it is spelled and where it leads, and returns the latter.
    pub fn check(&self, path: &Path, right: Right) -> Result<PathBuf, Barred> {
        let resolved = resolve(path);
        let spelled = normalize(path);
        let real = resolved.as_ref().map(|resolved| resolved.path.as_path());
        let covered = |patterns: &[String]| {
            covers_any(patterns, &spelled) || real.is_some_and(|real| covers_any(patterns, real))
        };
        if covered(&self.private) {
            return Err(Barred::Private);
        }
        if right == Right::List {
            return Ok(spelled);
        }
        if covered(&self.secret) {
            return Err(Barred::Secret);
        }
        // Scripts such as zgrep have been tricked by newlines in names.
        if path.as_os_str().as_encoded_bytes().iter().any(u8::is_ascii_control) {
            return Err(Barred::OddName);
        }
        let real = real.ok_or(Barred::Unresolvable)?;
        if real == Path::new("/dev/null") {
            return Ok(real.to_owned());
        }
        if !covers_any(&self.readable, real)
            && !self.readable.iter().any(|root| leads_into(root, &spelled, real))
        {
            return Err(Barred::NotReadable);
        }
        match real.metadata() {
            Ok(found) if !found.is_file() && !found.is_dir() => Err(Barred::NotAFile),
            _ => Ok(real.to_owned()),
        }
    }

    /// Makes the barring patterns hold at the far end of their links too, as when /var/log is one.
    pub fn follow_links(&mut self) {
        for patterns in [&mut self.private, &mut self.secret] {
            let moved: Vec<String> = patterns
                .iter()
                .filter_map(|pattern| relocated(pattern))
                .map(|(moved, _)| moved)
                .collect();
            patterns.extend(moved);
        }
    }

    /// Whether a glob that matches nothing today spells out a private folder, as `/var/log/oper*/x` does.
    pub fn is_aimed_at_private(&self, glob: &Path) -> bool {
        let glob = normalize(glob);
        self.private.iter().map(Path::new).any(|private| {
            let start: PathBuf = glob.iter().take(private.iter().count()).collect();
            !start.ends_with("*") && matches(&start.to_string_lossy(), private)
        })
    }
}

/// A readable root may itself be a link, like /etc/os-release, if root made it.
fn leads_into(root: &str, spelled: &Path, real: &Path) -> bool {
    covers(root, spelled)
        && relocated(root).is_some_and(|(moved, by_root)| by_root && covers(&moved, real))
}

/// The pattern with its fixed start resolved, if that changes it, and whether every link was root's.
fn relocated(pattern: &str) -> Option<(String, bool)> {
    let fixed = fixed_start(pattern);
    if !pattern.starts_with('/') {
        return None;
    }
    let resolved =
        resolve(Path::new(fixed)).filter(|resolved| resolved.path != Path::new(fixed))?;
    Some((
        Pattern::escape(resolved.path.to_str()?) + &pattern[fixed.len()..],
        resolved.links_are_roots,
    ))
}

/// The whole components in front of a pattern's first wildcard.
fn fixed_start(pattern: &str) -> &str {
    match pattern.find(['*', '?', '[']) {
        Some(wildcard) => &pattern[..pattern[..wildcard].rfind('/').unwrap_or(0)],
        None => pattern,
    }
}

fn covers_any(patterns: &[String], path: &Path) -> bool {
    patterns.iter().any(|pattern| covers(pattern, path))
}

fn covers(pattern: &str, path: &Path) -> bool {
    let fixed = fixed_start(pattern);
    let absolute = pattern.starts_with('/');
    if absolute && !path.starts_with(fixed) {
        return false;
    }
    if fixed.len() == pattern.len() {
        return absolute || path.iter().any(|name| name.eq_ignore_ascii_case(pattern));
    }
    let Ok(pattern) = Pattern::new(pattern) else { return false };
    // Names are matched in any case: SERVER.KEY is as secret as server.key.
    let options = MatchOptions { case_sensitive: absolute, ..WITHIN_COMPONENTS };
    if absolute {
        path.ancestors().any(|folder| pattern.matches_with(&folder.to_string_lossy(), options))
    } else {
        path.iter().any(|name| pattern.matches_with(&name.to_string_lossy(), options))
    }
}

const WITHIN_COMPONENTS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

fn matches(pattern: &str, path: &Path) -> bool {
    Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_path_with(path, WITHIN_COMPONENTS))
}

/// Removes `.` and `..` without looking at the disk, as a shell's `cd` does.
pub fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

struct Resolved {
    path: PathBuf,
    links_are_roots: bool,
}

/// Follows links as the kernel would. What does not exist is taken as spelled.
fn resolve(path: &Path) -> Option<Resolved> {
    const MAX_LINKS: usize = 40;
    let reversed = |path: &Path| path.iter().rev().map(PathBuf::from).collect::<Vec<_>>();
    let mut resolved = Resolved { path: PathBuf::new(), links_are_roots: true };
    let (mut ahead, mut links) = (reversed(path), 0);
    while let Some(part) = ahead.pop() {
        if part == Path::new("..") {
            resolved.path.pop();
        } else if part != Path::new(".") {
            resolved.path.push(part);
        }
        let Some(link) = resolved.path.symlink_metadata().ok().filter(|found| found.is_symlink())
        else {
            continue;
        };
        links += 1;
        // A process's cwd, root and fd links lead elsewhere for the program than for us.
        if links > MAX_LINKS || covers("/proc/[0-9]*", &resolved.path) {
            return None;
        }
        resolved.links_are_roots &= link.uid() == 0;
        ahead.extend(reversed(&resolved.path.read_link().ok()?));
        resolved.path.pop();
    }
    Some(resolved)
}
