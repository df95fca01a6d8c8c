//! The log host's folders: one for each sender, with its logs and two files of the receiver's own.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leash_cli::{Context, Error, Result};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

use super::config::Config;
use crate::cli::StoreArgs;
use crate::name::Name;

pub const DEFAULT_STORE: &str = "/var/log/operator/received";
pub const JOURNAL: &str = ".receiver.jsonl";
/// Stays empty. Its time is the last contact, and its lock keeps two runs apart.
pub const CONTACT: &str = ".contact";

/// Less than a sender's default deadline, so that it hears why.
const LOCK_WAIT: Duration = Duration::from_secs(45);

pub struct Store {
    pub root: PathBuf,
    pub config: Config,
}

impl Store {
    pub fn open(args: &StoreArgs) -> Result<Self> {
        let root = args.store.clone().unwrap_or_else(|| DEFAULT_STORE.into());
        Ok(Self { root, config: Config::load(args.store_config.as_deref())? })
    }

    pub fn folder(&self, sender: &Name) -> Folder {
        Folder::new(&self.root, sender)
    }

    pub fn folders(&self) -> Result<Vec<Folder>> {
        let names = names_in(&self.root)
            .context(format_args!("cannot read {}", self.root.display()))
            .hint("run this on the log host, which `log-shipper install-receiver` sets up")?;
        let folders = names.iter().map(|sender| self.folder(sender));
        Ok(folders.filter(|folder| folder.path.join(JOURNAL).exists()).collect())
    }

    pub fn quota(&self, sender: &Name) -> Result<u64> {
        let disk = rustix::fs::statvfs(&self.root)?;
        Ok(self.config.quota(sender, disk.f_blocks.saturating_mul(disk.f_frsize)))
    }
}

/// One sender's folder.
pub struct Folder {
    pub sender: Name,
    pub path: PathBuf,
}

impl Folder {
    pub fn new(root: &Path, sender: &Name) -> Self {
        Self { sender: sender.clone(), path: root.join(sender) }
    }

    pub fn logs(&self) -> io::Result<Vec<Name>> {
        names_in(&self.path)
    }

    pub fn used_bytes(&self) -> io::Result<u64> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.metadata()?.len())).sum()
    }

    /// When the sender last made contact (`CONTACT`), or last offered a log.
    pub fn time_of(&self, file: &str) -> Result<Timestamp> {
        Ok(self.path.join(file).metadata()?.modified()?.try_into()?)
    }

    /// Waits for any other run of this sender, and notes the time. Closing the file ends the turn.
    pub fn make_contact(&self, offered: &[Name]) -> Result<File> {
        let path = self.path.join(CONTACT);
        let contact = File::options().append(true).create(true).mode(0o640).open(&path);
        let contact = contact
            .context(format_args!("cannot open {}", path.display()))
            .hint("run `log-shipper install-receiver` for this sender again")?;
        let deadline = Instant::now() + LOCK_WAIT;
        while let Err(refusal) = contact.try_lock() {
            match refusal {
                TryLockError::Error(error) => return Err(error.into()),
                TryLockError::WouldBlock if Instant::now() > deadline => {
                    return Err(Error::new(format!("another run of {} is not done", self.sender))
                        .hint("the next run carries on"));
                }
                TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        // The logs first, so that none ever seems left behind. One that is not there yet is no matter.
        offered.iter().for_each(|log| drop(touch(&self.path.join(log))));
        touch(&path)?;
        Ok(contact)
    }

    /// The length of a stored log, if there is one.
    pub fn length_of(&self, log: &Name) -> io::Result<Option<u64>> {
        match self.path.join(log).metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => Ok(Some(found?.len())),
        }
    }
}

/// Whether `path` is a stored log, whose name is its sender's choice and says nothing of it.
pub fn is_received(path: &Path) -> bool {
    path.with_file_name(JOURNAL).exists()
}

/// Sets a file's times to now, the one time that an append-only file accepts.
fn touch(path: &Path) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(utimensat(
        CWD,
        path,
        &Timestamps { last_access: now, last_modification: now },
        AtFlags::empty(),
    )?)
}

fn names_in(folder: &Path) -> io::Result<Vec<Name>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.extend(entry?.file_name().to_str().and_then(|name| name.parse().ok()));
    }
    names.sort();
    Ok(names)
}
