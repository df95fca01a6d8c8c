//! What the owner is shown of a plan, and what the audit log keeps of it.
//!
//! Every line of a file or a command starts with a sign, so none can pass for a line of ours.

use std::collections::BTreeSet;

use leash_cli::{Error, Result, counted, escape};
use leash_config::{Size, Span};
use leash_protocol::change::{FileChange, Outline};

use crate::diff::Hunks;
use crate::masked_text::MaskedText;
use crate::plan::Plan;
use crate::secrets::{Exposure, Secrets};
use crate::transition::{Side, Transition};

/// Leaves room, in what the chat services take, for spelling out odd characters.
const MAX_PROMPT: Size = Size(4 << 20);
/// Where an undo stops showing diffs, so that the rest of its prompt still fits.
const MAX_UNDO_DIFFS: usize = 3500 << 10;
const MAX_RECORDED_DIFFS: usize = 192 << 10;

pub struct Prompt<'a> {
    plan: &'a Plan,
    secrets: &'a Secrets,
    steps: Vec<u8>,
    diffs: Vec<String>,
    outline: Outline,
    added: usize,
    removed: usize,
    not_shown: usize,
    recorded_bytes: usize,
}

impl<'a> Prompt<'a> {
    pub fn new(plan: &'a Plan, secrets: &'a Secrets) -> Self {
        let outline = Outline {
            why: plan.why.clone(),
            undoes: plan.undoes.clone(),
            check: plan.check.clone(),
            after_undo: plan.after_undo.clone(),
            confirm_seconds: plan.confirm_seconds,
            ..Outline::default()
        };
        Self {
            plan,
            secrets,
            steps: Vec::new(),
            diffs: Vec::new(),
            outline,
            added: 0,
            removed: 0,
            not_shown: 0,
            recorded_bytes: 0,
        }
    }

    fn next_number(&self) -> usize {
        self.outline.files.len() + self.outline.commands.len() + 1
    }

    pub fn add_command(&mut self, command: &str) {
        self.steps.extend(format!("{}. Run:\n{}", self.next_number(), quoted(command)).bytes());
        self.outline.commands.push(command.into());
    }

    pub fn add_file(&mut self, file: &Transition) -> Result<()> {
        let path = &file.paths[0];
        let verb = match (file.old, file.new) {
            (None, None) => "Leave absent",
            (None, _) => "Create",
            (_, None) => "Remove",
            _ => "Change",
        };
        self.steps.extend(format!("{}. {verb} {}\n", self.next_number(), escape(path)).bytes());
        let nothing = MaskedText::default();
        let [mut old, mut new] = file.texts().map(|text| text.unwrap_or(&nothing));
        let mut notes = file.notes();
        let hide = |text, side: Option<&Side>| {
            let mode = side.map_or(0, |it| it.version.attributes.mode);
            self.secrets.hide(text, file.paths, file.exposure, mode)
        };
        let as_read = hide(MaskedText::new(new.bytes().to_vec(), Vec::new()), file.new);
        if new.hides_more_than(&as_read) {
            notes.push("WARNING: after this, a secret in it is no longer masked".into());
        }
        if self.secrets.hides_every_file() {
            notes.push("all of its text is masked, since ro-menu's menu does not load".into());
        }
        self.steps.extend(notes.iter().flat_map(|note| format!("({note})\n").into_bytes()));
        // The change that is undone may have taken a secret out of the context that marks it.
        let both;
        if self.plan.undoes.is_some() && file.exposure != Exposure::Secret {
            both = [old.hiding_values_of(new)?, new.hiding_values_of(old)?];
            [old, new] = both.each_ref();
        }
        let mut hunks = Hunks::between(old, new);
        // An undo cannot be split, and writes nothing that was not on the server before.
        let is_too_long =
            self.plan.undoes.is_some() && self.steps.len() + hunks.text.len() > MAX_UNDO_DIFFS;
        if is_too_long {
            self.steps.extend(b"(the diff is too long to show)\n");
            hunks.text.clear();
        }
        self.not_shown += usize::from(is_too_long || file.leaves_out_new_content());
        // A blank at the end of a line would be spelt out.
        let lines = hunks.text.split_inclusive(|&byte| byte == b'\n');
        self.steps.extend(lines.flat_map(|line| if line == b" \n" { b"\n" } else { line }));
        (self.added, self.removed) = (self.added + hunks.added, self.removed + hunks.removed);
        self.diffs.push(file.unified(&hunks));

        let is_recorded = file.exposure <= Exposure::Unlisted && !hunks.text.is_empty();
        // The record also hides the secrets that the operator supplied. Most often there are none.
        let diff = is_recorded.then(|| match file.old.is_some_and(|it| it.is_supplied) {
            false if !as_read.hides_more_than(new) => file.unified(&hunks),
            _ => {
                let old = hide(old.clone(), file.old);
                file.unified(&Hunks::between(&old, &as_read.hiding_all_of(new)))
            }
        });
        let digest = |side: Option<&Side>| side.map(|it| it.version.sha256.clone());
        let diff = diff.map(|diff| self.cut_for_record(diff));
        self.outline.files.push(FileChange {
            path: path.clone(),
            old_sha256: digest(file.old),
            new_sha256: digest(file.new),
            diff,
        });
        check_length(&self.steps)
    }

    fn cut_for_record(&mut self, mut diff: String) -> String {
        let room = MAX_RECORDED_DIFFS.saturating_sub(self.recorded_bytes);
        if diff.len() > room {
            let kept = memchr::memrchr(b'\n', &diff.as_bytes()[..room]).map_or(0, |end| end + 1);
            diff.replace_range(
                kept..,
                &format!("\\ {} more bytes are not recorded\n", diff.len() - kept),
            );
        }
        self.recorded_bytes += diff.len();
        diff
    }

    /// The text, each file's diff, and the record.
    pub fn finish(mut self) -> Result<(Vec<u8>, Vec<String>, Outline)> {
        let Plan { why, check, after_undo, confirm_seconds, undoes, .. } = self.plan;
        self.outline.summary = self.summary();
        let reason = match undoes {
            Some(_) => why.clone(),
            None => format!("In the operator's own words: {why}"),
        };
        let mut end = String::new();
        if let Some(command) = check {
            end += &format!("Check:\n{}", quoted(command));
        }
        if let Some(seconds) = confirm_seconds {
            end += &format!(
                "Undone unless confirmed over a new connection within {}.\n",
                Span::seconds(*seconds)
            );
        }
        if let Some(command) = after_undo {
            let when = if undoes.is_some() {
                "Then run"
            } else {
                "After an undo, even once the window is closed, run"
            };
            end += &format!("{when}:\n{}", quoted(command));
        }
        let has_commands =
            !self.outline.commands.is_empty() || check.is_some() || after_undo.is_some();
        end += match (self.outline.files.is_empty(), has_commands) {
            (true, _) => "Commands cannot be undone.\n",
            (_, false) => "Files can be undone, and go back if anything fails.\n",
            _ => "Files can be undone, and go back if anything fails. Commands cannot be undone.\n",
        };
        let text = [
            format!("{reason}\n{}\n", self.outline.summary).as_bytes(),
            &self.steps,
            end.as_bytes(),
        ]
        .concat();
        check_length(&text)?;
        Ok((text, self.diffs, self.outline))
    }

    fn summary(&self) -> String {
        let files = self.outline.files.iter().map(|file| &file.path).collect::<BTreeSet<_>>().len();
        let Plan { check, after_undo, undoes, .. } = self.plan;
        let commands =
            self.outline.commands.len() + usize::from(undoes.is_some() && after_undo.is_some());
        let not_shown = match self.not_shown {
            0 => String::new(),
            count => format!(", {count} not shown"),
        };
        let parts = [
            (
                files > 0,
                format!(
                    "{}, +{} −{}{not_shown}",
                    counted(files as u64, "file"),
                    self.added,
                    self.removed
                ),
            ),
            (commands > 0, counted(commands as u64, "command")),
            (check.is_some(), "a check".into()),
            (undoes.is_none() && after_undo.is_some(), "a command after undo".into()),
        ];
        parts
            .into_iter()
            .filter_map(|(applies, part)| applies.then_some(part))
            .collect::<Vec<_>>()
            .join("; ")
    }
}

fn check_length(prompt: &[u8]) -> Result<()> {
    if prompt.len() as u64 > MAX_PROMPT.0 {
        return Err(Error::new(format!(
            "the plan is too long to show the owner (over {MAX_PROMPT})"
        ))
        .hint("split it, or upload a large text compressed and unpack it in a `run` step"));
    }
    Ok(())
}

fn quoted(command: &str) -> String {
    let lines = command.strip_suffix('\n').unwrap_or(command).split('\n').enumerate();
    lines.map(|(index, line)| format!("{} {line}\n", if index == 0 { '$' } else { '>' })).collect()
}
