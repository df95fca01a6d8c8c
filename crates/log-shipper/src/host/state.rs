//! How a sender stands with the log host.

use jiff::Timestamp;
use leash_cli::{Error, Result, print};
use serde::Serialize;

use super::journal::{Event, Fields, Journal};
use super::store::{Folder, JOURNAL, Store};
use crate::name::Name;
use crate::protocol::{MAX_FRAME_BYTES, Standing};

#[derive(Serialize)]
pub struct SenderState {
    #[serde(flatten)]
    pub standing: Standing,
    pub last_contact: Timestamp,
    pub quiet: bool,
    pub full: bool,
    pub retired: bool,
    pub used_bytes: u64,
    pub quota_bytes: u64,
}

impl SenderState {
    pub fn of(store: &Store, folder: &Folder, journal: &Journal) -> Result<Self> {
        let last_contact = folder.last_contact()?;
        let silence = Timestamp::now().duration_since(last_contact);
        let patience = store.config.quiet_after(&folder.sender).0;
        let (used_bytes, quota_bytes) = (folder.used_bytes()?, store.quota(&folder.sender)?);
        let no_room = used_bytes + MAX_FRAME_BYTES as u64 >= quota_bytes;
        Ok(Self {
            standing: journal.standing(&folder.sender),
            last_contact,
            // A contact in the future means that the clock was set back, and proves nothing.
            quiet: !journal.retired && silence.unsigned_abs() > patience,
            full: !journal.retired && no_room && journal.full.is_some(),
            retired: journal.retired,
            used_bytes,
            quota_bytes,
        })
    }

    pub fn is_healthy(&self) -> bool {
        !self.quiet && !self.full && self.standing.unacknowledged == 0
    }
}

pub fn acknowledge(store: &Store, sender: &Name, reason: Option<String>) -> Result<()> {
    let folder = store.folder(sender);
    if !folder.path.join(JOURNAL).exists() {
        return Err(Error::new(format!("there is no sender named {sender} here"))
            .hint("run this on the log host, where `log-shipper status` lists them"));
    }
    let mut journal = Journal::read(&folder)?;
    match journal.standing(sender).check() {
        Ok(()) => print("nothing to acknowledge"),
        Err(open) => {
            let who = ["SUDO_USER", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
            journal.record(Event::Acknowledge, Fields { reason, who, ..Fields::default() })?;
            print(format_args!("acknowledged: {}", leash_cli::escape(&open.message)));
        }
    }
    Ok(())
}
