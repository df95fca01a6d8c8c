//! Reads a file's lines from the last one back, at a cost that does not depend on its size.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

const FIRST_READ: u64 = 2048;

pub struct Tail<'a> {
    file: &'a File,
    /// The file's bytes from `start` to its end.
    bytes: Vec<u8>,
    start: u64,
    /// How many of the last bytes have been handed out.
    taken: usize,
    /// How far back to go.
    limit: usize,
}

impl<'a> Tail<'a> {
    pub fn new(file: &'a File, length: u64, limit: usize) -> Self {
        Self { file, bytes: Vec::new(), start: length, taken: 0, limit }
    }

    /// The line before those handed out, with its newline if it has one.
    /// `None` at the start of the file, or past the limit.
    pub fn previous_line(&mut self) -> io::Result<Option<&[u8]>> {
        loop {
            let end = self.bytes.len() - self.taken;
            let begin = match memchr::memrchr(b'\n', &self.bytes[..end.saturating_sub(1)]) {
                Some(newline) => newline + 1,
                None if self.start == 0 && end > 0 => 0,
                None if self.start == 0 || self.bytes.len() >= self.limit => return Ok(None),
                None => {
                    self.read_more()?;
                    continue;
                }
            };
            self.taken += end - begin;
            return Ok(Some(&self.bytes[begin..end]));
        }
    }

    /// Everything handed out so far, in the file's order.
    pub fn taken(&self) -> &[u8] {
        &self.bytes[self.bytes.len() - self.taken..]
    }

    pub fn reached_start(&self) -> bool {
        self.start == 0 && self.taken == self.bytes.len()
    }

    fn read_more(&mut self) -> io::Result<()> {
        let count = (self.bytes.len() as u64).max(FIRST_READ).min(self.start);
        self.start -= count;
        let mut earlier = vec![0; count as usize];
        self.file.seek(SeekFrom::Start(self.start))?;
        self.file.read_exact(&mut earlier)?;
        earlier.append(&mut self.bytes);
        self.bytes = earlier;
        Ok(())
    }
}
