//! Masks only the end of a file for `tail`, so that a large log costs no more than a small one.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use leash_mask::log::{LogFile, is_record};
use leash_mask::{MASK, Masker, Rules, Source};
use leash_menu::policy::Program;

use super::argv::{Arguments, name_of};
use super::packed::may_be_packed;
use super::worker::pass_file;

const FIRST_WINDOW_BYTES: u64 = 16 << 10;
/// A `tail` that wants more than this gets the whole file.
const MAX_WINDOW_BYTES: u64 = 16 << 20;
/// How much before the window informs the masks, if the window has only a log's records, and if not.
const LOOK_BACK_IN_A_LOG: u64 = 256 << 10;
const LOOK_BACK: u64 = 4 << 20;

#[derive(Clone, Copy)]
pub enum Tail {
    Lines(usize),
    Bytes(usize),
}

impl Tail {
    /// `None` unless the program is `tail`, counts from the end and has no flag that is unknown here.
    pub fn of(program: &Program) -> Option<Self> {
        let mut arguments = (name_of(program) == "tail").then(|| Arguments::of(program))?;
        let lines = arguments.take(&["-n", "--lines"], true).pop();
        let bytes = arguments.take(&["-c", "--bytes"], true).pop();
        let is_known = |word: &str| !word.starts_with(['-', '+']) || ["-q", "-v"].contains(&word);
        match (lines, bytes) {
            _ if !arguments.0.iter().all(|it| is_known(&it.text.to_string_lossy())) => None,
            (lines, None) => lines.map_or(Some(10), |lines| at_most(&lines)).map(Self::Lines),
            (None, Some(bytes)) => at_most(&bytes).map(Self::Bytes),
            _ => None,
        }
    }

    /// An end of the masked text that holds all that `tail` will print. `None` if that takes the whole file.
    pub fn masked_end(
        self,
        file: &File,
        size: u64,
        rules: &Rules,
        source: Source,
    ) -> io::Result<Option<Vec<u8>>> {
        let windows = (0..).map(|doublings| FIRST_WINDOW_BYTES << doublings);
        for window in windows.take_while(|&it| it <= MAX_WINDOW_BYTES && it < size) {
            let end = read_at(file, size - window, window)?;
            if may_be_packed(&end) {
                break;
            }
            let Some(line_end) =
                memchr::memchr(b'\n', &end).filter(|at| self.is_within(&end[at + 1..]))
            else {
                continue;
            };
            let mut lines = end[line_end + 1..].split_inclusive(|byte| *byte == b'\n');
            let look_back = if lines.all(is_record) { LOOK_BACK_IN_A_LOG } else { LOOK_BACK };
            if look_back + window >= size {
                break;
            }
            let mut text = read_at(file, size - window - look_back, look_back + window)?;
            let context = look_back as usize + line_end + 1;
            // This changes the lengths of lines, and not their number.
            let lines = memchr::memchr_iter(b'\n', &text[..context]).count();
            pass_file(
                LogFile::from_middle(rules),
                &*std::mem::take(&mut text),
                || false,
                &mut text,
            )?;
            let context = memchr::memchr_iter(b'\n', &text).nth(lines - 1).map_or(0, |at| at + 1);
            let mut masker = Masker::new(rules, source, Vec::new()).with_context(context as u64);
            masker.write_all(&text)?;
            // A mask can stand for many lines.
            let (masked, _) = masker.finish()?;
            if self.is_within(&masked) {
                return Ok(Some(masked));
            } else if masked == MASK.as_bytes() {
                break;
            }
        }
        Ok(None)
    }

    /// The first line does not count: it may be the rest of a value that began earlier.
    fn is_within(self, text: &[u8]) -> bool {
        let rest = memchr::memchr(b'\n', text).map_or(&[][..], |at| &text[at + 1..]);
        match self {
            Self::Lines(wanted) => memchr::memchr_iter(b'\n', rest).count() > wanted,
            Self::Bytes(wanted) => rest.len() > wanted,
        }
    }
}

/// An amount such as `20`, `-20` or `4kB`, with each unit taken as the larger, binary one.
fn at_most(amount: &str) -> Option<usize> {
    let amount = amount.trim_start_matches('-').trim_end_matches('B');
    let (digits, unit) = match (amount.strip_suffix(['k', 'K']), amount.strip_suffix('M')) {
        (Some(digits), _) => (digits, 1 << 10),
        (_, Some(digits)) => (digits, 1 << 20),
        _ => (amount, 1),
    };
    digits.parse::<usize>().ok().filter(|_| !amount.starts_with('+'))?.checked_mul(unit)
}

fn read_at(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset).map(|()| bytes)
}
