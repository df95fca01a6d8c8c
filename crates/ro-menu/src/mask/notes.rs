//! Masks what the wider runs print, and passes on only a note about each line.

use std::io::{self, ErrorKind, PipeReader};
use std::sync::mpsc::SyncSender;

use leash_mask::Rules;
use leash_mask::log::{Entries, Format, Line, Note, Omissions, Senders};

use super::{lines, packed};

/// How one stream of a run has ended.
pub struct Reading {
    pub entries: usize,
    pub is_cut_short: bool,
    pub is_within_a_value: bool,
}

/// Reads `limit` entries from one stream of each run.
pub fn take_notes(
    pipes: Vec<(PipeReader, Option<Omissions>)>,
    format: Format,
    limit: usize,
    rules: &Rules,
    sender: &SyncSender<Vec<Note>>,
) -> io::Result<Vec<Reading>> {
    let (mut senders, mut readings) = (Senders::new(rules, Omissions::default()), Vec::new());
    for (pipe, omits) in pipes {
        if let Some(omits) = omits {
            senders = Senders::new(rules, omits);
        }
        let (mut entries, mut count) = (Entries::new(format), 0);
        // No lines stand for the end.
        let mut note = |lines: Option<&[u8]>| {
            let mut notes = Vec::new();
            let mut review = |line: &mut Line| {
                notes.push(Note::of(line, rules));
                Ok(())
            };
            let add = |entry| senders.mask(entry, &mut review).map(|_| count += 1);
            match lines {
                Some(lines) if packed::is_plain(lines) => entries.add(lines, add),
                // As in the answer, whose lines are looked up by their text.
                Some(lines) => entries.add(&lines::edit(lines, packed::hide_binary), add),
                None => entries.finish(add),
            }?;
            sender.send(notes).map_err(|_| ErrorKind::BrokenPipe)?;
            if count < limit { Ok(()) } else { Err(ErrorKind::QuotaExceeded.into()) }
        };
        match lines::for_each_run(pipe, || false, |it| note(Some(it))).and_then(|()| note(None)) {
            Err(error) if error.kind() != ErrorKind::QuotaExceeded => return Err(error),
            ending => readings.push(Reading {
                entries: count,
                is_cut_short: ending.is_err(),
                is_within_a_value: senders.is_within_a_value(),
            }),
        }
    }
    Ok(readings)
}
