//! Checks a hash chain as its bytes go by, for `verify` and for the receiver.

use std::fmt;

use leash_audit::{Header, ROTATE_EVENT, TORN_EVENT, Torn};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::lines::MAX_LINE_BYTES;
use crate::skim;

type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub line: u64,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Kind {
    Unreadable { lines: u64 },
    Altered { seq: u64 },
    Missing { after: u64, seq: u64 },
    OutOfOrder { after: u64, seq: u64 },
    Restarted { after: u64 },
    Torn { bytes: usize },
    Rotated { seq: u64 },
    Differs { seq: u64 },
    Shortened { after: u64, seq: u64 },
}

impl Kind {
    /// The others are only worth a mention.
    pub fn is_break(self) -> bool {
        !matches!(self, Self::Torn { .. } | Self::Rotated { .. })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unreadable { lines: 1 } => write!(f, "unreadable: a line is not a record"),
            Self::Unreadable { lines } => write!(f, "unreadable: {lines} lines are not records"),
            Self::Altered { seq } => {
                write!(f, "altered: record {seq} does not hold the hash of the line before it")
            }
            Self::Missing { after: 0, seq } => write!(f, "missing: all before record {seq}"),
            Self::Missing { after, seq } => write!(f, "missing: record {seq} follows {after}"),
            Self::OutOfOrder { after, seq } => {
                write!(f, "out-of-order: record {seq} follows {after}")
            }
            Self::Restarted { after } => {
                write!(f, "restarted: a new chain begins after record {after}")
            }
            Self::Torn { bytes } => {
                write!(f, "torn: the next record vouches for {bytes} bytes of a failed write")
            }
            Self::Rotated { seq } => {
                write!(f, "rotated: the files before record {seq} are not here, and not checked")
            }
            Self::Differs { seq } => write!(f, "differs: record {seq} is not the one in the copy"),
            Self::Shortened { after, seq } => {
                write!(f, "shortened: the log ends at record {after}, and the copy at {seq}")
            }
        }
    }
}

/// Whether `record` names `hash` as that of the line before it.
fn follows(record: &Header, hash: &Hash) -> bool {
    // Unlike a table, arithmetic lets the compiler do many digits at once.
    let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
    let mut hex = [[0; 2]; 32];
    for (pair, byte) in hex.iter_mut().zip(hash) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
    hex.as_flattened() == record.prev.as_bytes()
}

/// Lines that are not records, until the next record says whether a failed write left them.
#[derive(Default)]
struct Debris {
    first_line: u64,
    lines: u64,
    bytes: usize,
    all: Sha256,
    last: Hash,
}

impl Debris {
    fn add(&mut self, line: &[u8], hash: Hash) {
        let separator: &[u8] = if self.lines == 0 { b"" } else { b"\n" };
        for part in [separator, line] {
            self.all.update(part);
            self.bytes += part.len();
        }
        (self.lines, self.last) = (self.lines + 1, hash);
    }

    fn unreadable(&self) -> Finding {
        Finding { line: self.first_line, kind: Kind::Unreadable { lines: self.lines } }
    }
}

#[derive(Default)]
pub struct Checker {
    /// The last record's number and hash: zeros before the first, as in `GENESIS`.
    seq: u64,
    hash: Hash,
    /// Whether the first record is taken as it comes.
    joining: bool,
    records: u64,
    line: u64,
    unfinished: Vec<u8>,
    debris: Option<Debris>,
    findings: Vec<Finding>,
}

impl Checker {
    /// For a chain whose beginning is elsewhere.
    pub fn joining() -> Self {
        Self { joining: true, ..Self::default() }
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    /// Takes the next bytes, cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Finding> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            if self.unfinished.is_empty() {
                self.check(&bytes[start..end]);
            } else {
                self.hold(&bytes[..end]);
                self.check_held();
            }
            start = end + 1;
        }
        self.hold(&bytes[start..]);
        std::mem::take(&mut self.findings)
    }

    /// Ends a file. The chain may go on in another.
    pub fn end_file(&mut self) -> Vec<Finding> {
        if !self.unfinished.is_empty() {
            self.check_held();
        }
        self.findings.extend(self.debris.take().map(|debris| debris.unreadable()));
        self.line = 0;
        std::mem::take(&mut self.findings)
    }

    /// Keeps just enough of an overlong line to know that it is one.
    fn hold(&mut self, part: &[u8]) {
        let room = MAX_LINE_BYTES + 1 - self.unfinished.len();
        self.unfinished.extend_from_slice(&part[..part.len().min(room)]);
    }

    fn check_held(&mut self) {
        let line = std::mem::take(&mut self.unfinished);
        self.check(&line);
    }

    fn check(&mut self, line: &[u8]) {
        self.line += 1;
        let hash = Sha256::digest(line).into();
        let Some(record) = skim::header(line).filter(|_| line.len() <= MAX_LINE_BYTES) else {
            let fresh = || Debris { first_line: self.line, ..Debris::default() };
            return self.debris.get_or_insert_with(fresh).add(line, hash);
        };
        let finding = match self.debris.take() {
            _ if self.joining => None,
            Some(debris) if self.is_vouched_for(&debris, &record, line) => {
                Some(Finding { line: debris.first_line, kind: Kind::Torn { bytes: debris.bytes } })
            }
            Some(debris) => Some(debris.unreadable()),
            None => self.judge(&record).map(|kind| Finding { line: self.line, kind }),
        };
        self.findings.extend(finding);
        (self.seq, self.hash, self.joining) = (record.seq, hash, false);
        self.records += 1;
    }

    fn judge(&self, record: &Header) -> Option<Kind> {
        let (after, seq) = (self.seq, record.seq);
        match seq.checked_sub(after) {
            Some(1) if follows(record, &self.hash) => None,
            Some(1) => Some(Kind::Altered { seq }),
            Some(2..) if self.records == 0 && record.event == ROTATE_EVENT => {
                Some(Kind::Rotated { seq })
            }
            Some(2..) => Some(Kind::Missing { after, seq }),
            _ if seq == 1 && follows(record, &Hash::default()) => Some(Kind::Restarted { after }),
            _ => Some(Kind::OutOfOrder { after, seq }),
        }
    }

    fn is_vouched_for(&self, debris: &Debris, record: &Header, line: &[u8]) -> bool {
        let expected = Torn {
            torn_bytes: debris.bytes,
            torn_sha256: hex::encode(debris.all.clone().finalize()),
            resumes: hex::encode(self.hash),
        };
        record.event == TORN_EVENT
            && debris.bytes <= MAX_LINE_BYTES
            && record.seq.checked_sub(self.seq) == Some(1)
            && follows(record, &debris.last)
            && serde_json::from_slice(line).ok() == Some(expected)
    }
}
