//! Makes the plan that takes a change back.

use leash_cli::{Context, Failure};
use leash_plan::{FileStep, Operation, Plan, Step};
use leash_protocol::change::State;

use super::change::Change;
use super::mounts::missing_mount;
use super::prepare::{Prepared, prepare};
use super::rights::Rights;
use super::rollback::{FileState, file_state, was_reached};
use super::store::Store;

#[derive(Clone, Copy, Default)]
pub struct UndoOptions {
    /// Without it, a file that was edited since, or a missing mount, is a reason to refuse.
    pub force: bool,
    /// Leaves `after_undo` out.
    pub files_only: bool,
}

pub fn prepare_undo(
    store: &Store,
    rights: &Rights,
    change: &Change,
    UndoOptions { force, files_only }: UndoOptions,
) -> Result<Prepared, Failure> {
    let (id, state) = (change.header.id, change.status.state);
    if !matches!(state, State::Applied | State::Unconfirmed | State::Incomplete) {
        return Err(Failure::refused(
            format_args!("change {id} is {state}"),
            "only what is applied can be undone",
        ));
    }
    let files = change.header.files.iter().enumerate().rev();
    let files = files.filter(|(index, _)| was_reached(change, *index));
    // Before any other refusal, whose `--force` would lift this one too.
    if !force && let Some(point) = files.clone().find_map(|(_, file)| missing_mount(file)) {
        return Err(Failure::refused(
            format_args!("{point} is not mounted"),
            format_args!(
                "mount it, and try again; if its files have moved to that very path, run `key-window undo {id} --force` on the server"
            ),
        ));
    }
    let (mut steps, mut saved, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    for (index, file) in files {
        let path = file.place.path.clone();
        let now = file.place.version(rights).context(&path).map_err(Failure::Refused)?;
        match file_state(change, index, now.as_ref()) {
            FileState::NothingToUndo => continue,
            FileState::EditedSince if !force => {
                return Err(Failure::refused(
                    format_args!("{path} was edited after change {id}"),
                    format_args!(
                        "undo the later change first, or propose an edit; on the server, `key-window undo {id} --force` overwrites it"
                    ),
                ));
            }
            _ => {}
        }
        saved.extend(change.open_saved(index).context(&path)?);
        let operation = file.old.clone().map_or(Operation::Remove, Operation::Restore);
        steps.push(Step::File(FileStep { path, operation, mode: None, owner: None }));
        seen.push(now);
    }
    if steps.is_empty() {
        return Err(Failure::refused(
            format_args!("change {id} has no file to put back"),
            "commands cannot be undone",
        ));
    }
    let why = match change.header.undoes {
        Some(first) => format!("undid {first}"),
        None => format!("the operator explained so: {:.400}", change.header.why),
    };
    let plan = Plan {
        why: format!("Undo of change {id}, which {why}"),
        steps,
        after_undo: change.header.after_undo.clone().filter(|_| !files_only),
        undoes: Some(id.to_string()),
        ..Plan::default()
    };
    let prepared = prepare(store, rights, plan, saved, &change.header.files)?;
    if !prepared.targets.iter().map(|it| it.old_version()).eq(seen.iter().map(Option::as_ref)) {
        return Err(Failure::refused("a file changed while it was read", "try again"));
    }
    Ok(prepared)
}
