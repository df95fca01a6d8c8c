//! What the owner is told of, and in which words.

use std::collections::BTreeSet;

use jiff::Timestamp;
use leash_audit::{BREAKER_EVENT, MAX_RECORD_BYTES};
use leash_cli::escape;
use serde_json::Value;

use super::journal::{Entry, Event};
use crate::name::Name;

/// One run's share of the owner's attention, and one sender's share of that.
const MOST: usize = 20;
const MOST_OF_A_SENDER: usize = 8;
const MAX_FIELD_CHARS: usize = 120;

pub struct Notice {
    pub time: Option<Timestamp>,
    text: String,
}

impl Notice {
    /// From the receiver's journal.
    pub fn of_entry(line: &[u8]) -> Option<Self> {
        let entry: Entry = serde_json::from_slice(line).ok()?;
        matches!(entry.event, Event::Break | Event::Gap | Event::Quiet | Event::Full)
            .then(|| Self { time: Some(entry.time), text: entry.describe() })
    }

    /// From a sender's log. Its words are the sender's, so they are cut and quoted.
    pub fn of_record(line: &[u8]) -> Option<Self> {
        let header = crate::skim::header(line)?;
        let what = match (&*header.tool, &*header.event) {
            ("key-window", "open") => "window opened",
            ("key-window", "extend") => "window extended",
            ("key-window", "close") => "window closed",
            ("key-window", "lease-open") => "window opened on this server",
            ("key-window", "lease-extend") => "window extended on this server",
            ("key-window", "lease-close") => "window closed on this server",
            (_, BREAKER_EVENT) => "breaker tripped",
            _ => return None,
        };
        let time = header.time.parse::<Timestamp>().ok();
        let mut text = time.map_or(what.to_owned(), |time| format!("{what} at {time:.0}"));
        // Parsed, a line can take thirty times its size.
        let whole = &line[..line.len().min(MAX_RECORD_BYTES + 1)];
        let record: Value = serde_json::from_slice(whole).unwrap_or_default();
        let tool = (header.event == BREAKER_EVENT).then_some("tool");
        for field in tool.into_iter().chain(["limit", "key", "seconds", "who", "reason"]) {
            match &record[field] {
                Value::Number(number) => text += &format!(", {field} {number}"),
                Value::String(words) if !words.is_empty() => {
                    let cut: String = words.chars().take(MAX_FIELD_CHARS).collect();
                    let rest = if cut.len() < words.len() { "…" } else { "" };
                    text += &format!(", {field} {cut:?}{rest}");
                }
                _ => {}
            }
        }
        Some(Self { time, text })
    }
}

/// The notices of one run. No sender's flood can crowd out another's break.
#[derive(Default)]
pub struct Digest {
    urgent: Vec<(Name, String)>,
    routine: Vec<(Name, String)>,
    taken_of_sender: (Option<Name>, usize),
    left_out: u64,
    left_out_of: BTreeSet<Name>,
}

impl Digest {
    /// A sender's notices come together, the urgent ones first.
    pub fn add(&mut self, sender: &Name, notice: Notice, urgent: bool) {
        if self.taken_of_sender.0.as_ref() != Some(sender) {
            self.taken_of_sender = (Some(sender.clone()), 0);
        }
        self.taken_of_sender.1 += 1;
        if self.taken_of_sender.1 > MOST_OF_A_SENDER {
            return self.leave_out(sender);
        }
        let list = if urgent { &mut self.urgent } else { &mut self.routine };
        list.push((sender.clone(), notice.text));
    }

    fn leave_out(&mut self, sender: &Name) {
        self.left_out += 1;
        self.left_out_of.insert(sender.clone());
    }

    /// One notice a line; empty if there is none.
    pub fn into_text(mut self) -> String {
        let all = [std::mem::take(&mut self.urgent), std::mem::take(&mut self.routine)].concat();
        let (told, rest) = all.split_at(all.len().min(MOST));
        rest.iter().for_each(|(sender, _)| self.leave_out(sender));
        let mut text: String =
            told.iter().map(|(sender, text)| format!("{sender}: {}\n", escape(text))).collect();
        if self.left_out > 0 {
            let named: Vec<&str> = self.left_out_of.iter().take(10).map(Name::as_str).collect();
            let others = if named.len() < self.left_out_of.len() { " and others" } else { "" };
            text += &format!(
                "{} more notices, of {}{others}: see `log-shipper status` and `show` on the log host\n",
                self.left_out,
                named.join(", ")
            );
        }
        text
    }
}
