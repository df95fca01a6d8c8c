//! The log host's check, each minute: quiet senders, and the owner's notices.
//!
//! It runs apart from `receive` and only reads what that has stored, so no
//! notice can hold up shipping, and the receiver needs no token.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use leash_cli::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::journal::{Event, Fields, Journal};
use super::notice::{Digest, Notice};
use super::state::SenderState;
use super::store::{Folder, JOURNAL, Store};
use crate::generations::FileId;
use crate::lines::{Lines, opening};

pub const DEFAULT_STATE: &str = "/var/lib/operator/watch";
const NOTIFY_WAIT: Duration = Duration::from_secs(45);
/// In a file that is seen for the first time, anything older is history.
const NEWS: SignedDuration = SignedDuration::from_hours(1);

/// How far each `SENDER/NAME` has been told of.
#[derive(Default, Serialize, Deserialize)]
struct Told {
    files: BTreeMap<String, (FileId, u64)>,
}

/// Returns what the owner should hear of on stderr.
pub fn watch(store: &Store, state: &Path) -> Result<Vec<Error>> {
    let folders = store.folders()?;
    let lock = fs::create_dir_all(state).and_then(|()| File::open(state));
    let lock = lock.context(format_args!("cannot use {}", state.display()));
    let lock = lock.hint("run this with sudo")?;
    if lock.try_lock().is_err() {
        return Ok(Vec::new());
    }
    let quiet = |folder: &Folder| note_silence(store, folder).context(&folder.sender).err();
    let mut problems: Vec<Error> = folders.iter().filter_map(quiet).collect();
    if store.config.notify.is_empty() {
        return Ok(problems);
    }

    let path = state.join("told.json");
    let mut told: Told = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Told::default(),
        // Starting afresh repeats an hour's notices at worst.
        read => serde_json::from_slice(&read?).unwrap_or_default(),
    };
    let mut digest = Digest::default();
    for folder in &folders {
        problems.extend(gather(folder, &mut told, &mut digest).context(&folder.sender).err());
    }
    match tell(&store.config.notify, &digest.into_text()) {
        Ok(()) => save(&told, &path)?,
        Err(error) => problems.push(error.hint("the next run tries again")),
    }
    Ok(problems)
}

/// Each silence is recorded, and is an error, once.
fn note_silence(store: &Store, folder: &Folder) -> Result<()> {
    let mut journal = Journal::read(folder)?;
    let sender = SenderState::of(store, folder, &journal)?;
    let (since, silence) = match sender.dropped.values().max().zip(sender.dropped_logs()) {
        _ if sender.quiet => (
            sender.last_contact,
            Error::new(format!("no contact since {:.0}", sender.last_contact))
                .hint("run `log-shipper ship` on that machine to see why"),
        ),
        Some((due, dropped)) => (*due, dropped),
        None => return Ok(()),
    };
    if journal.quiet >= Some(since) {
        return Ok(());
    }
    let reason = Some(silence.message.clone());
    journal.record(Event::Quiet, Fields { reason, ..Fields::default() })?;
    Err(silence)
}

fn gather(folder: &Folder, told: &mut Told, digest: &mut Digest) -> Result<()> {
    let logs = folder.logs()?;
    for name in [JOURNAL].into_iter().chain(logs.iter().map(|log| log.as_str())) {
        let file = File::open(folder.path.join(name))?;
        let (id, length) = file.metadata().map(|file| (FileId::of(&file), file.len()))?;
        let key = format!("{}/{name}", folder.sender);
        let known = told.files.get(&key).filter(|(known, end)| *known == id && *end <= length);
        let start = known.map(|(_, end)| *end);
        let mut input = BufReader::with_capacity(1 << 16, file);
        if start == Some(length) || opening(&mut input)?.is_none() {
            continue;
        }
        let urgent = name == JOURNAL;
        let parse = if urgent { Notice::of_entry } else { Notice::of_record };
        let oldest = Timestamp::now() - NEWS;
        let is_news = |notice: &Notice| start.is_some() || notice.time.is_none_or(|t| t > oldest);

        input.seek(SeekFrom::Start(start.unwrap_or(0)))?;
        let mut lines = Lines::new(input);
        while let Some(line) = lines.next_line()?.filter(|line| line.ends_with(b"\n")) {
            if let Some(notice) = parse(line).filter(is_news) {
                digest.add(&folder.sender, notice, urgent);
            }
        }
        told.files.insert(key, (id, start.unwrap_or(0) + lines.whole_bytes));
    }
    Ok(())
}

fn tell(command: &[String], notices: &str) -> Result<()> {
    let ([program, arguments @ ..], false) = (command, notices.is_empty()) else { return Ok(()) };
    leash_config::check_trusted(Path::new(program))?;
    let input = super::as_stdin(notices)?;
    let child = leash_host::system_command(program).args(arguments).stdin(input).spawn();
    let mut child = child.context(format_args!("cannot run {program}"))?;
    let deadline = Instant::now() + NOTIFY_WAIT;
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill()?;
    match child.wait()? {
        status if status.success() => Ok(()),
        status => Err(Error::new(format!("{program} did not send the notices ({status})"))),
    }
}

fn save(told: &Told, path: &Path) -> Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(crate::generations::folder_of(path))?;
    draft.write_all(&serde_json::to_vec(told)?)?;
    draft.persist(path).context(format_args!("cannot write {}", path.display()))?;
    Ok(())
}
