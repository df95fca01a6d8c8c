//! Opens the files that a plan names, and has a worker find out what it would do to them.

use std::fs::File;
use std::os::fd::AsFd;

use jiff::Timestamp;
use leash_cli::{Context, Error, Failure, Result};
use leash_plan::{Action, Draft, Operand, Operation, Plan, Secrets, Step, Subject, Version};
use leash_protocol::change::{ChangeId, Proposed};

use super::change::Change;
use super::journal::{FORMAT, Header, Origin, SavedFile};
use super::mounts::{mount_point_of, mount_points};
use super::rights::Rights;
use super::store::Store;
use super::target::{Target, find_target};
use super::uploads::open_upload;
use super::worker::{Worker, secrets};

pub struct Prepared {
    pub id: ChangeId,
    pub plan: Plan,
    pub undoes: Option<ChangeId>,
    pub targets: Vec<Target>,
    pub operands: Vec<Operand>,
    pub draft: Draft,
}

pub fn parse(text: &[u8]) -> Result<Plan, Failure> {
    Worker::start(&[], || Plan::parse(text))?.finish()?.map_err(Failure::Refused)
}

/// For an undo, `saved` has the content of each step that restores a file, in their order, and
/// `undone` has what the change noted of its files.
pub fn prepare(
    store: &Store,
    rights: &Rights,
    plan: Plan,
    saved: Vec<File>,
    undone: &[SavedFile],
) -> Result<Prepared, Failure> {
    let undoes = plan.undoes.as_deref().and_then(|id| id.parse().ok());
    let (mut targets, mut operands, mut saved) = (Vec::new(), Vec::new(), saved.into_iter());
    for (index, step) in plan.steps.iter().enumerate() {
        let Step::File(step) = step else { continue };
        let mut open = || -> Result<Operand> {
            let content = match &step.operation {
                Operation::Upload(name) => open_upload(store, name)?,
                Operation::Restore(_) => {
                    saved.next().ok_or_else(|| Error::new("its saved copy is gone"))?
                }
                _ => leash_process::memory_file()?,
            };
            let subject = find_target(&mut targets, rights, step, undoes.is_some())?;
            Ok(Operand { subject, content })
        };
        let operand = open().context(format_args!("step {}: {}", index + 1, step.path));
        operands.push(operand.map_err(Failure::Refused)?);
    }
    check_no_overlap(store, &targets, undoes).map_err(Failure::Refused)?;
    // A file may be secret only by the name of a link to it.
    for target in &mut targets {
        let noted = undone.iter().filter(|file| file.place.path == target.place.path);
        target.paths.extend(noted.flat_map(|file| file.spellings.clone()));
    }

    let subjects: Vec<Subject> = targets.iter().map(Target::subject).collect();
    let old_files = targets.iter().flat_map(|target| &target.old).map(|old| old.content.as_fd());
    let files: Vec<_> = old_files.chain(operands.iter().map(|it| it.content.as_fd())).collect();
    // The change that is undone may be the one that broke the menu.
    let load = secrets();
    let secrets = || load().or_else(|error| undoes.map(|_| Secrets::of_every_file()).ok_or(error));
    let worker =
        Worker::start(&files, || leash_plan::draft(&plan, &subjects, &operands, &secrets()?))?;
    let draft = worker.finish()?.map_err(Failure::Refused)?;

    let prepared = Prepared { id: store.new_id()?, plan, undoes, targets, operands, draft };
    for (index, new) in prepared.puts() {
        let target = &prepared.targets[index];
        target.check_allowed(rights, new).context(&target.place.path).map_err(Failure::Refused)?;
    }
    Ok(prepared)
}

impl Prepared {
    pub fn header(&self, origin: Origin) -> Header {
        let mount_points = mount_points();
        let saved = |(index, target): (usize, &Target)| {
            let puts = self.puts().filter(|(target, _)| *target == index);
            let written = puts.map(|(_, new)| new.map(|it| it.sha256.clone())).collect();
            SavedFile {
                place: target.place.clone(),
                spellings: target.paths[1..].to_vec(),
                mount_point: mount_point_of(&target.place.path, &mount_points),
                old: target.old_version().cloned(),
                written,
            }
        };
        Header {
            format: FORMAT,
            id: self.id,
            time: Timestamp::now(),
            why: self.plan.why.clone(),
            summary: self.draft.outline.summary.clone(),
            undoes: self.undoes,
            after_undo: self.plan.after_undo.clone(),
            origin,
            files: self.targets.iter().enumerate().map(saved).collect(),
        }
    }

    pub fn record(&self, origin: &Origin) -> Proposed {
        let outline = self.draft.outline.clone();
        Proposed { change: self.id.to_string(), key: origin.key.clone(), outline }
    }

    /// The index of its target, and the new version, for each action that changes a file.
    fn puts(&self) -> impl Iterator<Item = (usize, Option<&Version>)> {
        self.draft.actions.iter().filter_map(|action| match action {
            Action::Put { operand, new } => Some((self.operands[*operand].subject, new.as_ref())),
            Action::Run(_) => None,
        })
    }
}

/// A change that may yet be rolled back must find its files as it left them.
pub fn check_no_overlap(store: &Store, targets: &[Target], except: Option<ChangeId>) -> Result<()> {
    for id in store.pending()?.into_iter().filter(|id| Some(*id) != except) {
        let Some(other) = Change::read(store, id)?.filter(Change::is_open) else { continue };
        let mut paths = other.header.files.iter().map(|file| &file.place.path);
        if let Some(path) = paths.find(|path| targets.iter().any(|it| it.place.path == **path)) {
            return Err(Error::new(format!(
                "{path} is a part of change {id}, which is {}",
                other.status.state
            ))
            .hint("confirm or undo that change, or wait for its end"));
        }
    }
    Ok(())
}
