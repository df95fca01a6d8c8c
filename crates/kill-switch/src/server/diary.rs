//! What `ssh -v` says: which key logged in, and why a connection failed.

use std::io::{BufRead, BufReader, Read};
use std::sync::mpsc::Sender;

const MAX_LINE_BYTES: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub struct Diary {
    /// Fingerprints of the keys that logged in, at jump hosts too.
    pub keys: Vec<String>,
    /// The last login was by one plain key, and `keys` has it.
    pub plain_key: bool,
    pub logged_in: bool,
    /// The last lines that were meant for people.
    pub complaints: Vec<String>,
    accepted: Option<(String, bool)>,
}

impl Diary {
    /// Sends what is known when the remote command starts, and again when ssh ends.
    pub fn follow(stderr: impl Read, updates: &Sender<Self>) {
        let (mut diary, mut stderr, mut line) = (Self::default(), BufReader::new(stderr), vec![]);
        while (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|n| n > 0) {
            let before = diary.logged_in;
            // ssh may cut into a line that the server is still writing.
            let start = memchr::memmem::find(&line, b"debug1: ").unwrap_or(0);
            diary.read(String::from_utf8_lossy(&line[start..]).trim());
            if diary.logged_in && !before {
                let _ = updates.send(diary.clone());
            }
            line.truncate(start.min(MAX_LINE_BYTES as usize));
        }
        let _ = updates.send(diary);
    }

    fn read(&mut self, line: &str) {
        const CHATTER: [&str; 4] = ["debug", "OpenSSH_", "Transferred: ", "Bytes per second"];
        let message = line.strip_prefix("debug1: ").unwrap_or(line);
        if let Some(key) = message.strip_prefix("Server accepts key: ") {
            let fingerprint = key.split(' ').rfind(|word| word.starts_with("SHA256:"));
            self.accepted = fingerprint.map(|found| (found.into(), !key.contains("-CERT ")));
        } else if message.starts_with("Trying private key") || message.starts_with("Next auth") {
            self.accepted = None;
        } else if message.starts_with("Authenticated ") || message.starts_with("Authentication suc")
        {
            if let Some((fingerprint, plain)) = self.accepted.take() {
                self.keys.push(fingerprint);
                self.plain_key = plain;
            }
        } else if message.starts_with("Authenticating to ") {
            self.plain_key = false;
        } else if message.starts_with("Sending command") {
            self.logged_in = true;
            self.complaints.clear();
        } else if !line.is_empty() && !CHATTER.iter().any(|start| line.starts_with(start)) {
            self.complaints.push(line.into());
            self.complaints.drain(..self.complaints.len().saturating_sub(2));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_that_logged_in_counts_and_a_complaint_is_pieced_together() {
        let stderr = "debug1: Server accepts key: /a ED25519 SHA256:unused\r\n\
            debug1: Server accepts key: /b SHA256:name ED25519 SHA256:used agent\r\n\
            Authenticated to nas ([::1]:22) using \"publickey\".\r\n\
            debug1: Sending command: sh\r\n\
            sudodebug1: exit-status\r\n: no\n";
        let (news, updates) = std::sync::mpsc::channel();
        Diary::follow(stderr.as_bytes(), &news);
        let diary = updates.try_iter().last().unwrap();
        assert!(diary.logged_in && diary.plain_key);
        assert_eq!(diary.keys, ["SHA256:used"]);
        assert_eq!(diary.complaints, ["sudo: no"]);
    }
}
