//! The lines of a change's journal: a `Header`, then a `Status` for each new state.
//! key-window-plan(5) describes the format.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use leash_cli::{Context, Result, to_json};
use leash_plan::Version;
use leash_protocol::approval::Outcome;
use leash_protocol::change::{ChangeId, State};
use leash_protocol::clock::Moment;
use leash_protocol::digest;
use serde::{Deserialize, Serialize};

use super::place::Place;
use super::rights::Rights;
use crate::args::GuardArgs;
use crate::guard::account::find_user;
use crate::guard::approver;

pub const FORMAT: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub id: ChangeId,
    pub time: Timestamp,
    pub why: String,
    pub summary: String,
    pub undoes: Option<ChangeId>,
    pub after_undo: Option<String>,
    #[serde(flatten)]
    pub origin: Origin,
    /// The old content of each is in a file named by its index.
    pub files: Vec<SavedFile>,
}

/// What a later process needs in order to act as the guard would have.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub key: Option<String>,
    pub account: Option<String>,
    pub sudo: bool,
    pub approver: Option<PathBuf>,
    pub receipt: Option<String>,
}

impl Origin {
    pub fn of(args: &GuardArgs) -> Self {
        Self {
            key: Some(args.common.key_name.to_string()),
            account: args.account.clone(),
            sudo: args.policy.sudo,
            approver: args.policy.approval.approver.clone(),
            receipt: None,
        }
    }

    pub fn rights(&self) -> Result<Rights> {
        Rights::of(find_user(self.account.as_deref().filter(|_| !self.sudo))?.as_ref())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedFile {
    #[serde(flatten)]
    pub place: Place,
    /// The other paths by which the plan named it.
    pub spellings: Vec<String>,
    /// Where its filesystem was mounted, unless that is the root.
    #[serde(default)]
    pub mount_point: Option<String>,
    pub old: Option<Version>,
    /// The digest of each content that the plan gives it, or `None` for a removal.
    pub written: Vec<Option<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Status {
    pub time: Timestamp,
    pub state: State,
    pub reason: Option<String>,
    /// One for each file, once the steps are over.
    pub left: Option<Vec<Left>>,
    /// How often a rollback has started `after_undo`.
    pub after_undo_tries: u8,
    pub confirmation: Option<Confirmation>,
    /// Every step was taken, and no rollback has begun.
    pub has_applied: bool,
    /// The owner's phone shows this state.
    pub told: bool,
}

/// How the plan left a file.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Left {
    NotReached,
    /// With this digest of its `Version`.
    As(String),
    /// What it holds could not be read or not be kept, and so must not be overwritten.
    Unknown,
}

impl Left {
    pub fn of(version: Option<&Version>) -> Self {
        Self::As(digest(to_json(&version).as_bytes()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Confirmation {
    pub applied: Moment,
    pub deadline: Moment,
    /// The `SSH_CONNECTION` that the plan came over.
    pub connection: Option<String>,
}

impl Header {
    /// A state may claim what was done to the files only once that would outlast a power cut.
    pub fn sync_folders(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        let mut places = self
            .files
            .iter()
            .map(|file| &file.place)
            .filter(|it| seen.insert(Path::new(&it.path).parent()));
        places.try_for_each(|place| {
            place.sync().context(format_args!("cannot sync the folder of {}", place.path))
        })
    }

    pub fn tell_owner(&self, text: String, alarming: bool, limit: Duration) -> Result<()> {
        let Origin { approver: Some(program), receipt: Some(receipt), .. } = &self.origin else {
            return Ok(());
        };
        approver::tell(program, &Outcome { receipt: receipt.clone(), text, alarming }, limit)
            .context("cannot tell the owner")
    }
}

impl Status {
    pub fn first(header: &Header) -> Self {
        Self {
            time: header.time,
            state: State::Applying,
            reason: None,
            left: None,
            after_undo_tries: 0,
            confirmation: None,
            has_applied: false,
            told: false,
        }
    }
}
