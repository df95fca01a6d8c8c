//! Ends processes that left their process group, as `setsid` does.

use std::fs;
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait, waitpid,
};

/// A process stuck on a dead disk must not hold up the answer.
const PATIENCE: Duration = Duration::from_millis(500);

/// From now on, an orphan among our descendants becomes our own child.
pub fn adopt() -> std::io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Kills and reaps children until none is left that we may signal. Each death hands us that one's children.
pub fn end() {
    let deadline = Instant::now() + PATIENCE;
    while let Ok(reaped) = wait(WaitOptions::NOHANG) {
        if reaped.is_some() {
            continue;
        }
        let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
        let children = children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
        // /proc can be another namespace's, where the same number is a stranger.
        let is_ours = |child: &Pid| {
            waitpid(Some(*child), WaitOptions::NOHANG).is_ok_and(|ended| ended.is_none())
        };
        let killed = children
            .filter(is_ours)
            .filter(|child| kill_process(*child, Signal::KILL).is_ok())
            .count();
        if killed == 0 || Instant::now() > deadline {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
