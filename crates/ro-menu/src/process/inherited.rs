//! What a program inherits: its environment, its priority and its limits.

use std::path::Path;
use std::process::Command;
use std::{fs, io, thread};

use leash_config::Size;
use rustix::process::{Resource, Rlimit, getrlimit, setpriority_process, setrlimit};

/// Low, but not so low that a read times out on the overloaded server that it is to explain.
const NICE: i32 = 10;
/// Stops a single allocation that would outrun the budget's samples.
const MAX_DATA_BYTES: u64 = 2 << 30;
/// Nothing of the client's environment gets through: sshd passes LANG and LC_* with any value.
pub fn command(program: &Path, folder: &Path) -> Command {
    let mut command = command_here(program);
    command.current_dir(folder);
    command
}

/// The same in our own folder, which the program's account need not be able to enter.
pub fn command_here(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", leash_process::SYSTEM_PATH);
    command.envs([("HOME", "/"), ("LANG", "C.UTF-8"), ("TERM", "dumb"), ("PAGER", "")]);
    command
}

/// Starts a thread that reads for a program, at that program's priority.
pub fn spawn_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    thread::Builder::new().stack_size(256 << 10).spawn(|| {
        lower_priority();
        work()
    })
}

/// The nice value belongs to a thread. This fails only where it is lower already.
pub fn lower_priority() {
    let _ = setpriority_process(None, NICE);
}

/// Set on ourselves, for the children to inherit.
pub fn limit_resources(max_memory: Option<Size>) -> io::Result<()> {
    // Should the server run out of memory all the same, a read goes before any of its services.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let data = MAX_DATA_BYTES.max(max_memory.map_or(0, |size| size.0.saturating_mul(2)));
    for (resource, wanted) in [(Resource::Data, data), (Resource::Core, 0)] {
        let limit = Some(getrlimit(resource).current.map_or(wanted, |current| current.min(wanted)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}
