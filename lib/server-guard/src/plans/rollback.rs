//! Puts a change's files back, and runs its `after_undo`.

use std::time::{Duration, Instant};

use leash_cli::{Context, Error, Result};
use leash_config::Span;
use leash_plan::Version;
use leash_process::{system_command, tree};
use leash_protocol::change::{State, StepKind};

use super::change::Change;
use super::commands::{Ran, Runner};
use super::journal::{Header, Left};
use super::mounts::{missing_mount, stale_mount};
use super::rights::Rights;
use crate::guard::grace::protect_package_manager;
use crate::guard::output::TICK;

/// The owner approved it as a part of the way back, so the window's end does not stop it. This does.
const LONGEST_AFTER_UNDO: Span = Span::seconds(300);
/// One that brings the server down, such as a reboot, must not do so at every boot.
const MAX_AFTER_UNDO_TRIES: u8 = 2;
const TIME_TO_BOOT: Duration = Duration::from_secs(120);
const TIME_FOR_DETACHED: Duration = Duration::from_secs(2);

/// Goes on whatever fails, and can be repeated. Says whether every file is back.
pub fn roll_back(
    change: &mut Change,
    rights: &Rights,
    runner: &mut Runner,
    reason: String,
) -> bool {
    change.status.has_applied = false;
    // If the journal fails, the change stays pending, and is rolled back again.
    if change.status.state != State::RollingBack {
        let _ = change.enter(runner, State::RollingBack, None, Some(reason.clone()));
    }
    // What the plan left running could write its files again.
    if !protect_package_manager() {
        tree::end_descendants();
    }
    let mut problems = Vec::new();
    let mut files = Vec::from_iter(change.header.files.iter().enumerate().rev());
    // A missing filesystem may come back with one of the other files, such as fstab.
    files.sort_by_cached_key(|(_, file)| missing_mount(file).is_some());
    let deadline = Instant::now() + TIME_TO_BOOT;
    for (index, file) in files {
        let started = Instant::now();
        let Some(restored) = restore(change, index, rights, deadline).transpose() else { continue };
        let ran = Ran::of(&restored, started);
        runner.report(&change.header, StepKind::Restore, &file.place.path, &ran);
        problems.extend(restored.context(format_args!("{} is not back", file.place.path)).err());
    }
    change.header.files.iter().rev().for_each(|file| file.place.clean_up(rights, change.header.id));
    problems.extend(change.header.sync_folders().err());
    let files_are_back = problems.is_empty();
    // A filesystem may be missing, or a service that `after_undo` needs. The change stays pending.
    if is_system_down(change.header.after_undo.is_some()) {
        return files_are_back;
    }
    if change.header.after_undo.is_some() {
        let ran = count_try(change).and_then(|()| run_after_undo(&change.header, runner));
        problems.extend(ran.context("the files are back").err().filter(|_| files_are_back));
    }
    let state = if problems.is_empty() { State::RolledBack } else { State::Incomplete };
    let notes = problems.iter().take(3).map(Error::to_string).chain(stale_mount(&change.header));
    let reason = notes.fold(reason, |reason, note| format!("{reason}; {note}"));
    let _ = change.enter(runner, state, None, Some(reason));
    files_are_back
}

/// Whether the system is going down, or has not got past the early boot, as in emergency mode.
fn is_system_down(wait_for_boot: bool) -> bool {
    let mut state = system_command("timeout");
    state.args([&TIME_TO_BOOT.as_secs().to_string(), "systemctl", "is-system-running"]);
    state.args(wait_for_boot.then_some("--wait")).output().is_ok_and(|it| {
        matches!(it.stdout.trim_ascii(), b"initializing" | b"maintenance" | b"stopping")
    })
}

fn count_try(change: &mut Change) -> Result<()> {
    if change.status.after_undo_tries >= MAX_AFTER_UNDO_TRIES {
        return Err(Error::new("after_undo was cut short twice"));
    }
    change.status.after_undo_tries += 1;
    // The way back must not depend on the journal.
    let _ = change.save();
    Ok(())
}

pub fn run_after_undo(header: &Header, runner: &mut Runner) -> Result<()> {
    let Some(line) = &header.after_undo else { return Ok(()) };
    let ran = runner.run(header, line, Some(LONGEST_AFTER_UNDO), &|_| None);
    runner.report(header, StepKind::AfterUndo, line, &ran);
    ran.verdict("after_undo")?;
    let started = Instant::now();
    while tree::reap() {
        if started.elapsed() > TIME_FOR_DETACHED {
            return Err(Error::new(
                "after_undo left a process behind, which will be ended; start it as a service",
            ));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// What a file is now, compared with what a change did to it.
#[derive(PartialEq, Eq)]
pub enum FileState {
    /// It is as before the change.
    NothingToUndo,
    AsLeft,
    EditedSince,
}

/// A file that the change never got to need not even be readable.
pub fn was_reached(change: &Change, index: usize) -> bool {
    change.status.left.as_ref().is_none_or(|left| left[index] != Left::NotReached)
}

/// Only for a file that the change has reached.
pub fn file_state(change: &Change, index: usize, now: Option<&Version>) -> FileState {
    let file = &change.header.files[index];
    let is_as_left = match change.status.left.as_ref().map(|left| &left[index]) {
        _ if now == file.old.as_ref() => return FileState::NothingToUndo,
        Some(left) => *left == Left::of(now),
        // The guard died before it could note anything.
        None => file.written.contains(&now.map(|it| it.sha256.clone())),
    };
    if is_as_left { FileState::AsLeft } else { FileState::EditedSince }
}

/// `None` if there was nothing to do. It waits for the file's filesystem until `deadline`.
fn restore(
    change: &Change,
    index: usize,
    rights: &Rights,
    deadline: Instant,
) -> Result<Option<()>> {
    let file = &change.header.files[index];
    if !was_reached(change, index) {
        return Ok(None);
    }
    while let Some(point) = missing_mount(file) {
        if Instant::now() > deadline {
            return Err(Error::new(format!("{point} is not mounted")));
        }
        std::thread::sleep(TICK);
    }
    let now = file.place.version(rights)?;
    match file_state(change, index, now.as_ref()) {
        FileState::NothingToUndo => Ok(None),
        FileState::EditedSince => Err(Error::new("it was edited since, and is left as it is")),
        FileState::AsLeft => {
            let saved = change.open_saved(index)?;
            // A write that was cut short may hold the room that this one needs.
            file.place.clean_up(rights, change.header.id);
            file.place
                .put(rights, change.header.id, now.as_ref(), file.old.as_ref().zip(saved.as_ref()))
                .map(Some)
        }
    }
}
