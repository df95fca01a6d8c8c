//! The processes of one pipeline, which start and end together.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Instant;

use leash_cli::{Result, status};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use tempfile::TempDir;

use super::wiring::{Wiring, Woken};

pub enum Ending {
    /// With the last process's status.
    Exited(u8),
    TimedOut,
    CallerGone,
}

/// Dropping it kills whatever is left of them.
#[derive(Default)]
pub struct Group {
    /// The first leads the process group. None is reaped before the kill, so its id cannot be reused.
    children: Vec<Child>,
    scratch: Vec<TempDir>,
    /// What to say if the child at that index fails.
    excuses: Vec<(usize, String)>,
}

impl Group {
    /// Takes the command, so that our copies of its pipes close.
    pub fn spawn(&mut self, mut command: Command) -> io::Result<()> {
        command.process_group(self.leader().map_or(0, |leader| leader.as_raw_nonzero().get()));
        self.children.push(command.spawn()?);
        Ok(())
    }

    /// For the next process, whose own error messages are not shown.
    pub fn say_on_failure(&mut self, excuse: String) {
        self.excuses.push((self.children.len(), excuse));
    }

    /// A private folder that lasts as long as the group.
    pub fn scratch_folder(&mut self) -> io::Result<PathBuf> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("ro-menu.").permissions(private).tempdir()?;
        let path = folder.path().to_owned();
        self.scratch.push(folder);
        Ok(path)
    }

    pub fn finish(mut self, wiring: &mut Wiring, deadline: Instant) -> Result<Ending> {
        for child in &self.children {
            let exited: OwnedFd = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
            match wiring.pump_until(&exited, deadline)? {
                Woken::Ready => {}
                Woken::Deadline => return Ok(Ending::TimedOut),
                Woken::CallerGone => return Ok(Ending::CallerGone),
            }
        }
        self.kill();
        let mut last = 0;
        for (index, mut child) in self.children.drain(..).enumerate() {
            last = status::of_command(child.wait()?);
            let excuses = self.excuses.iter().filter(|(about, _)| *about == index && last != 0);
            excuses.for_each(|(_, excuse)| wiring.tell(excuse));
        }
        wiring.drain()?;
        Ok(Ending::Exited(last))
    }

    fn leader(&self) -> Option<Pid> {
        self.children.first().map(Pid::from_child)
    }

    /// A step that sudo runs is beyond our signals. It ends itself when our pipes close.
    fn kill(&self) {
        if let Some(leader) = self.leader() {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        super::strays::end();
    }
}
