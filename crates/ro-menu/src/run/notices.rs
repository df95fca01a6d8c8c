//! Tells the caller, once, that masks have changed the answer.

use std::sync::atomic::Ordering;

use leash_cli::Error;
use leash_menu::{CheckedLine, Masking, Pipeline, Program, Step};

use super::answer::Answer;
use crate::mask::{Report, arguments, opens_files};

pub fn add(answer: &mut Answer, line: &CheckedLine, report: &Report) {
    // Where only whole lines were picked, an answer without a mask is the original text.
    let is_empty = answer.bytes() == 0;
    let is_plain = || !is_empty && line.pipelines.iter().all(all_keep_lines);
    if answer.holds_a_mask() || report.masked.load(Ordering::SeqCst) && !is_plain() {
        let what = Error::new("secrets are hidden, also from searches, counts and checksums");
        let hint = "a command that the owner approves, through the write key, can show a value";
        answer.note("masked", &what.hint(hint));
    }
    if report.decompressed.load(Ordering::SeqCst) && !is_plain() {
        let what = Error::new(
            "a compressed or UTF-16 file was read as its text, also for counts and checksums",
        );
        answer.note("decompressed", &what.hint("`ls -l` shows the size of the file itself"));
    }
    report.failures().iter().for_each(|failure| answer.note("incomplete", failure));
}

fn all_keep_lines(pipeline: &Pipeline<Step>) -> bool {
    let mut steps = pipeline.commands.iter().enumerate();
    steps.all(|(index, step)| step.program().is_none_or(|it| keeps_lines(it, index > 0)))
}

fn keeps_lines(program: &Program, follows_a_pipe: bool) -> bool {
    let measures = |word: &String| word.starts_with("-c") || word.starts_with("-b") || word == "-o";
    match &*program.name {
        _ if arguments::rewrite(program).1.is_some() => false,
        // What it makes of masked text is unknown.
        _ if program.entry.mask != Masking::Input => {
            (program.entry.no_input || !follows_a_pipe) && !opens_files(program)
        }
        "cat" | "tac" | "sort" | "uniq" | "echo" | "true" => true,
        "head" | "tail" | "grep" | "egrep" | "fgrep" => !program.argv().iter().any(measures),
        _ => false,
    }
}
